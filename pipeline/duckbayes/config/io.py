"""Options of the reader and the writer."""

from dataclasses import dataclass

from duckbayes.config.declare import declare_option


def declare_null() -> tuple[str, ...]:
    return declare_option((), "Text that means missing, such as NA. Repeatable.", metavar="TEXT")


def declare_keep_formulas() -> bool:
    return declare_option(False, "In CSV, put no ' before text that a spreadsheet would run as a formula.")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a source."""

    encoding: str | None = declare_option(
        None, "Text encoding, such as cp1252 or utf-16. [default: utf-8]", metavar="CODEC"
    )
    delimiter: str | None = declare_option(None, "Field separator. [default: inferred from the file]", metavar="CHAR")
    columns: tuple[str, ...] = declare_option((), "Column names, for a file with no header.", metavar="A,B,C")
    header_row: int | None = declare_option(
        None, "The line or row of the header. [default: inferred from the file]", metavar="N"
    )
    data_row: int | None = declare_option(
        None, "The line or row of the first record. [default: inferred from the file]", metavar="N"
    )
    keep_all_rows: bool = declare_option(False, "Read totals, notes and repeated headers as records.")
    null: tuple[str, ...] = declare_null()
    decimal: str | None = declare_option(
        None, "The decimal mark. [default: inferred from the values]", choices=(".", ",")
    )
    date_order: str | None = declare_option(
        None, "How to read 01/02/2024: day or month first. [default: inferred from the values]", choices=("dmy", "mdy")
    )
    as_typed: tuple[str, ...] = declare_option(
        (), "Do not read this column as local numbers or dates. Repeatable.", metavar="COL"
    )
    sheet: str | None = declare_option(None, "The sheet of a workbook.", metavar="NAME")
    table: str | None = declare_option(None, "The table to read at a database URL.", metavar="NAME")
    query: str | None = declare_option(None, "The query to read at a database URL.", metavar="SQL")


@dataclass(frozen=True)
class WriteOptions:
    """Where results go."""

    output: str | None = declare_option(
        None,
        "A .csv, .parquet, .jsonl or .xlsx file, or a database URL. [default: stdout]",
        metavar="FILE",
        short="-o",
        path=True,
    )
    into: str | None = declare_option(
        None, "Write this table, in the database or at the URL given to -o.", metavar="TABLE"
    )
    replace: bool = declare_option(False, "Replace the table if it exists.")
    append: bool = declare_option(False, "Add to the table if it exists.")
    keep_formulas: bool = declare_keep_formulas()

    @property
    def is_local_table(self) -> bool:
        """Whether the output is a table in the duckbayes database."""
        return self.into is not None and self.output is None
