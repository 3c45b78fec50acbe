"""Options of `export` and `sql`."""

from dataclasses import dataclass
from pathlib import PurePath

from duckbayes.common.errors import UsageError
from duckbayes.config.declare import declare_option
from duckbayes.config.io import declare_keep_formulas

EXPORT_PARTS = ("scores", "runs", "drift", "performance")
_SUFFIXES = {".sql": "sql", ".pmml": "pmml", ".xml": "pmml", ".duckdb": "duckdb"}


@dataclass(frozen=True)
class ExportOptions:
    """The format and the output of an exported model."""

    output: str | None = declare_option(
        None, "The file to write. [default: stdout]", metavar="FILE", short="-o", path=True
    )
    format: str | None = declare_option(
        None, "What to write. [default: by the name of the file, else sql]", choices=("sql", "pmml", "duckdb")
    )
    table: str | None = declare_option(None, "With sql, the table that the query scores.", metavar="NAME")
    dialect: str | None = declare_option(
        None,
        "With sql, the database that runs the query. [default: duckdb]",
        choices=("duckdb", "postgres", "sqlite", "spark"),
    )
    include: tuple[str, ...] = declare_option(
        (), f"With duckdb, also copy the model's {', '.join(EXPORT_PARTS)}, or all. Repeatable.", metavar="PART"
    )

    def __post_init__(self) -> None:
        parts = {part.strip() for value in self.include for part in value.split(",")} - {""}
        if unknown_parts := parts - {*EXPORT_PARTS, "all"}:
            raise UsageError(f"--include cannot be {min(unknown_parts)!r}. Give {', '.join(EXPORT_PARTS)} or all.")
        object.__setattr__(self, "include", tuple(part for part in EXPORT_PARTS if {part, "all"} & parts))
        if self.output == "-":
            object.__setattr__(self, "output", None)
        if self.format is None:
            object.__setattr__(self, "format", _SUFFIXES.get(PurePath(self.output or "").suffix.lower(), "sql"))
        if self.format == "sql" and not (self.table or "").strip():
            raise UsageError("A query needs a table to score. Pass --table NAME, or another --format.")
        if self.format != "sql" and (self.table or self.dialect):
            raise UsageError(f"--table and --dialect do not apply to --format {self.format}. Leave them out.")
        if self.format != "duckdb" and self.include:
            raise UsageError(f"--include does not apply to --format {self.format}. Export to a .duckdb file.")
        if self.format == "duckdb" and not self.output:
            raise UsageError("--format duckdb writes a file. Name it with -o FILE.")


@dataclass(frozen=True)
class QueryOptions:
    """The permissions and the output of a query."""

    write: bool = declare_option(False, "Allow the query to change the database.")
    format: str | None = declare_option(
        None,
        "How to write the rows. [default: by the name of the file; else table on a terminal, csv in a pipe]",
        choices=("table", "csv", "json", "markdown"),
    )
    output: str | None = declare_option(
        None, "A .csv, .parquet, .json, .md or .xlsx file. [default: stdout]", metavar="FILE", short="-o", path=True
    )
    keep_formulas: bool = declare_keep_formulas()
