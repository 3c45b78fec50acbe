"""A model version in memory: its terms and the scoring kernel."""
