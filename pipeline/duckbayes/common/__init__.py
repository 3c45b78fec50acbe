"""Errors, limits, names, paths, progress and SQL templates. This package imports no other package of duckbayes."""
