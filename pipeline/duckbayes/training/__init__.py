"""Training: SQL counts the rows, and the counts become a version."""
