"""Tolerances that Python and SQL share."""

TIE = 1e-9  # Log scores that differ by no more than this are equal.
