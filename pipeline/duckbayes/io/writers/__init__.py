"""The one writer: files, standard output and tables, each of which is published completely or not at all."""

from duckbayes.io.writers.atomic import write_atomically
from duckbayes.io.writers.guard import OverwriteGuard
from duckbayes.io.writers.output import check_output, open_sink, write_table
from duckbayes.io.writers.sink import Sink
from duckbayes.io.writers.tables import ExistingRowsError, RowReplacement
from duckbayes.io.writers.target import is_table

__all__ = [
    "ExistingRowsError",
    "OverwriteGuard",
    "RowReplacement",
    "Sink",
    "check_output",
    "is_table",
    "open_sink",
    "write_atomically",
    "write_table",
]
