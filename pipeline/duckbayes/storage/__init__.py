"""The database file: its schema, its datasets and its model versions."""
