"""Options of the database file and of `load`."""

from dataclasses import dataclass

from duckbayes.common.errors import UsageError
from duckbayes.config.declare import declare_option

STORED_READ_OPTIONS = ("null", "decimal", "date_order", "as_typed")
"""The reader options that change a value's meaning. They are stored with a dataset, and apply to its later loads."""
DEFAULT_FILE_NAME = "duckbayes.duckdb"


@dataclass(frozen=True)
class DatabaseOptions:
    """The database file, its lock timeout and its resource limits."""

    db: str | None = declare_option(
        None, "The database file. [default: $DUCKBAYES_DB, else duckbayes.duckdb]", metavar="PATH", path=True
    )
    wait: float = declare_option(
        30.0, "How long to wait for a database that is in use. [default: 30]", metavar="SECONDS"
    )
    threads: int | None = declare_option(None, "Threads to use. [default: all cores]", metavar="N")
    memory_limit: str | None = declare_option(
        None, "DuckDB's memory, such as 2GB; the rest spills to disk.", metavar="SIZE"
    )

    def __post_init__(self) -> None:
        if self.threads is not None and self.threads < 1:
            raise UsageError(f"--threads cannot be {self.threads}. Give a number from 1 up.")


@dataclass(frozen=True)
class LoadOptions:
    """How `load` treats sources and rows that the dataset already has."""

    again: bool = declare_option(False, "Load files and rows even if they were loaded before.")
    replace: bool = declare_option(False, "A known file whose content changed replaces its old rows.")
    append: bool = declare_option(False, "A known file whose content changed adds to its old rows.")
    key: tuple[str, ...] = declare_option(
        (), "A row replaces the earlier row with the same key. Repeatable, and stored with the dataset.", metavar="COL"
    )
    cursor: str | None = declare_option(
        None, "Read from a database only the rows from this column's highest loaded value up.", metavar="COL"
    )
    allow_missing_columns: bool = declare_option(False, "Leave a column empty where a source lacks it.")

    def __post_init__(self) -> None:
        if self.replace and self.append:
            raise UsageError("--replace and --append contradict each other. Give one of them.")
        if self.replace and self.cursor:
            raise UsageError("--replace needs all rows of the source, and --cursor reads only new ones. Give one.")
