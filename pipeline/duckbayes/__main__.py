"""`python -m duckbayes`."""

from duckbayes.cli import main

main()
