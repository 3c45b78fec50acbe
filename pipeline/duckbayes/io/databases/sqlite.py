"""SQLite."""

import re
import sqlite3
from collections.abc import Generator
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from duckbayes.io.cells import DOUBLE_DIGITS, format_column, to_python_values
from duckbayes.io.databases.client import Column, TableName, wrap_query
from duckbayes.io.databases.generic import SQLAlchemyClient

_CONSTRAINT_KEYWORD = r"(?i)\b(?:primary|unique|check|references|default|not|as|collate|strict|virtual|view)\b"


class SQLiteClient(SQLAlchemyClient):
    """A client of a SQLite file."""

    def __init__(self, connection: sa.Connection) -> None:
        super().__init__(connection)
        self._boolean_columns: set[str] = set()

    def begin_transaction(self, read_only: bool) -> None:
        # Python's driver would begin a transaction only at the first insert, after any DDL.
        self.execute_sql("pragma query_only = on" if read_only else "begin immediate")

    def get_columns(self, table: TableName) -> list[Column] | None:
        query = sa.text('select name, type, "notnull", dflt_value, pk from pragma_table_info(:name)')
        columns = []
        for name, declared_type, is_not_null, default, is_key in self.connection.execute(query, {"name": table.name}):
            # The rules of type affinity: https://www.sqlite.org/datatype3.html
            is_numeric = "INT" in declared_type.upper() or not re.search(
                "(?i)char|clob|text|blob|^any$|^$", declared_type
            )
            limit = 2**53 if re.search("(?i)real|floa|doub", declared_type) else 2**63
            is_rowid = is_key and declared_type.upper() == "INTEGER"
            is_required = bool(is_not_null) and default is None and not is_rowid
            columns.append(Column(name, is_required, is_numeric, exact_limit=limit))
        return columns or None

    def stream_query(self, query: str) -> Generator[pa.RecordBatch, None, None]:
        # Only a view exposes the declared types of a query. It also rejects any statement but a select.
        self.execute_sql("pragma query_only = off")
        self.execute_sql(f"create temporary view duckbayes_source as {query}")
        self.execute_sql("pragma query_only = on")
        columns = self.connection.exec_driver_sql("pragma temp.table_info(duckbayes_source)")
        self._boolean_columns = {column.name for column in columns if column.type.upper().startswith("BOOL")}
        yield from super().stream_query(query)

    def get_boolean_columns(self) -> set[str]:
        return self._boolean_columns

    def find_scanned_tables(self, query: str) -> set[str]:
        names = set()

        def record_read(action: int, table: str | None, *_: str | None) -> int:
            if action == sqlite3.SQLITE_READ and table:
                names.add(table.lower())
            return sqlite3.SQLITE_OK

        driver: Any = self.connection.connection.driver_connection
        driver.set_authorizer(record_read)
        self.execute_sql(f"explain {wrap_query(query)}")
        driver.set_authorizer(None)
        status = Path(self.connection.exec_driver_sql("pragma database_list").all()[0].file).stat()
        return {f"{status.st_dev}:{status.st_ino}/{name}" for name in names}

    def is_bare_table(self, table: TableName) -> bool:
        query = sa.text("select sql from sqlite_master where tbl_name = :name collate nocase")
        definitions = self.connection.scalars(query, {"name": table.name}).all()
        return len(definitions) == 1 and not re.search(_CONSTRAINT_KEYWORD, re.sub('"[^"]*"', "", definitions[0]))

    def get_type_sql(self, data_type: pa.DataType) -> str:
        # A numeric affinity would convert the text of a large number to a double. An untyped column converts nothing.
        is_wide = data_type == pa.uint64() or getattr(data_type, "precision", 0) > DOUBLE_DIGITS
        return "" if is_wide else super().get_type_sql(data_type)

    def quote_value(self, text: str) -> str:
        """Leave a number unquoted: an expression has no affinity, and every number is less than any text."""
        is_number = re.fullmatch(r"-?(?:0|[1-9]\d{0,18})(?:\.\d*[1-9])?(?:e[+-]\d+)?", text)
        return text if is_number else super().quote_value(text)

    def insert_rows(self, table: TableName, batch: pa.RecordBatch) -> None:
        names, placeholders = ", ".join(map(self.quote_name, batch.schema.names)), ", ".join("?" * batch.num_columns)
        rows = list(zip(*map(_convert_column, batch.columns), strict=True))
        self.connection.exec_driver_sql(
            f"insert into {self.quote_table(table)} ({names}) values ({placeholders})", rows
        )


def _convert_column(column: pa.Array) -> list[Any]:
    """Return the cells of `column` as the numbers and text that the driver accepts."""
    if pa.types.is_timestamp(column.type):
        return [cell and str(cell) for cell in to_python_values(column)]
    if pa.types.is_decimal(column.type) or column.type == pa.uint64():
        return [None if cell is None else _convert_number(Decimal(cell)) for cell in column.to_pylist()]
    return to_python_values(format_column(column) if pa.types.is_temporal(column.type) else column)


def _convert_number(number: Decimal) -> int | float | str:
    """Return `number` as an integer or a double if that is exact, else as text."""
    if number == int(number) and -(2**63) <= number < 2**63:
        return int(number)
    text = format(number, "f")
    return float(number) if "." in text and len(text.strip("-0.").replace(".", "")) <= DOUBLE_DIGITS else text
