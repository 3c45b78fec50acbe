"""A model as SQL in each dialect, and as PMML."""
