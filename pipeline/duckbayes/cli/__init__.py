"""The command line. Each command parses options, calls one library function and prints.

The library is imported inside the commands, so that `--help` stays quick.
"""

from duckbayes.cli import analysis, data, exports, jobs, models, scoring
from duckbayes.cli.app import cli, main

__all__ = ["analysis", "cli", "data", "exports", "jobs", "main", "models", "scoring"]
