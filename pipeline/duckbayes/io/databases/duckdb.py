"""DuckDB: a table of the duckbayes database, or a file at a `duckdb:///` URL."""

import json
import math
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl

import duckdb
import pyarrow as pa

from duckbayes.common import scratch
from duckbayes.common.errors import DuckbayesError, get_first_line, is_interruption
from duckbayes.common.templates import render_sql
from duckbayes.common.transactions import open_transaction
from duckbayes.io.columns import get_value_type
from duckbayes.io.databases.client import Client, Column, RowFilter, TableName, wrap_query
from duckbayes.io.databases.duckdb_files import trace_scanned_files
from duckbayes.io.databases.duckdb_insert import insert_stream
from duckbayes.io.databases.duckdb_memory import limit_block_cache
from duckbayes.io.readers.records import BATCH_ROWS
from duckbayes.io.signatures import detect_database_format
from duckbayes.io.urls import get_database_file

_STATEMENT_ERRORS = (duckdb.ProgrammingError, duckdb.DataError, duckdb.IntegrityError, duckdb.DependencyException)
_BUFFERED_ROWS = 3 * BATCH_ROWS  # With a lower memory limit per thread, DuckDB inserts on one thread.
_STRING_HEADER_BYTES = 16


class DuckDBClient(Client):
    """A client on an open DuckDB connection."""

    def __init__(self, connection: scratch.Connection) -> None:
        self.connection = connection

    @classmethod
    @contextmanager
    def connect(cls, url: str, action: str, *, read_only: bool) -> Iterator[Self]:
        path = get_database_file(url)
        if path and path.exists() and detect_database_format(path) != "DuckDB":  # DuckDB would open a CSV in memory.
            raise DuckbayesError(f"Cannot {action}: {path} is not a DuckDB database. Check the path.")
        settings: dict[str, Any] = dict(parse_qsl(url.partition("?")[2]))
        try:
            try:
                connection = duckdb.connect(path or ":memory:", read_only and path is not None, settings)
            except duckdb.ConnectionException:  # This process has the file open for writing, and must reuse that mode.
                connection = duckdb.connect(path or ":memory:", False, settings)
            with scratch.configure_connection(connection):
                connection.execute("begin read only" if read_only else "begin")
                yield cls(connection)
                connection.execute("rollback" if read_only else "commit")
        except (duckdb.Error, OSError) as error:
            if is_interruption(error):
                raise
            raise _translate_error(error, action) from None

    @classmethod
    @contextmanager
    def wrap_connection(cls, connection: scratch.Connection, action: str) -> Iterator[Self]:
        """Yield a client on `connection`, in a new transaction or in the one that is already open."""
        try:
            with open_transaction(connection):
                yield cls(connection)
        except _STATEMENT_ERRORS as error:
            if is_interruption(error):
                raise
            raise _translate_error(error, action) from error

    def execute_sql(self, statement: str) -> None:
        self.connection.execute(statement)

    def _fetch_values(self, query: str, parameters: object = ()) -> list[Any]:
        return [value for (value,) in self.connection.execute(query, parameters).fetchall()]

    def get_database_name(self) -> str | None:
        return str(self._fetch_values("select current_database()")[0])

    def list_schemas(self) -> list[str]:
        return self._fetch_values("select schema_name from duckdb_schemas() where database_name = current_database()")

    def list_tables(self, schema: str | None) -> list[str]:
        return self._fetch_values(render_sql("databases/duckdb/tables"), {"schema_name": schema})

    def get_columns(self, table: TableName) -> list[Column] | None:
        parameters = {"schema_name": table.schema, "table_name": table.name}
        rows = self.connection.execute(render_sql("databases/duckdb/columns"), parameters).fetchall()
        limits = {"FLOAT": 2**24, "DOUBLE": 2**53}
        return [
            Column(name, is_required, is_numeric, is_integer, limits.get(type_name, math.inf))
            for type_name, name, is_required, is_numeric, is_integer in rows
        ] or None

    def _check_select(self, query: str) -> None:
        """Reject statements such as COPY, which write files even on a read-only connection."""
        types = [statement.type.name for statement in self.connection.extract_statements(query)]
        if types not in (["SELECT"], ["MULTI"]):  # PIVOT expands to multiple statements.
            raise duckdb.InvalidInputException("A source query must be one read-only select")

    def get_query_columns(self, query: str) -> list[str]:
        self._check_select(query)
        return self.connection.sql(query).columns

    def stream_query(self, query: str) -> Generator[pa.RecordBatch, None, None]:
        self._check_select(query)
        reader = self.connection.sql(query).to_arrow_reader(BATCH_ROWS // 4)
        yield pa.RecordBatch.from_pylist([], reader.schema)
        yield from reader

    def find_scanned_tables(self, query: str) -> set[str]:
        self._check_select(query)
        self.execute_sql("pragma disable_optimizer")  # It would remove a scan that cannot match any row.
        try:
            [(_, plan)] = self.connection.execute(f"explain (format json) {wrap_query(query)}").fetchall()
        finally:
            with suppress(duckdb.Error):  # The transaction is aborted, and the first error is the one to report.
                self.execute_sql("pragma enable_optimizer")
        [path] = self._fetch_values("select path from duckdb_databases() where database_name = current_database()")
        file_id = f"{Path(path).stat().st_dev}:{Path(path).stat().st_ino}" if path else "memory"
        return {f"{file_id}/{json.loads(name)}" for name in re.findall(r'"Table": ("(?:\\.|[^"\\])*")', plan)}

    def find_scanned_files(self, query: str) -> set[str]:
        with trace_scanned_files(self.connection, query) as paths:
            self.get_query_columns(query)
        return paths

    def is_bare_table(self, table: TableName) -> bool:
        parameters = {"schema_name": table.schema, "table_name": table.name}
        return any(self._fetch_values(render_sql("databases/duckdb/is_bare_table"), parameters))

    def get_type_sql(self, data_type: pa.DataType) -> str:
        return str(self.connection.from_arrow(pa.schema({"value": get_value_type(data_type)}).empty_table()).types[0])

    def _build_from_clause(self, table: TableName, row_filter: RowFilter) -> tuple[str, list[str]]:
        """Return `from table where ...` for `row_filter`, and its parameters."""
        comparisons = [("=", row_filter.equal), ("<", row_filter.before)]
        conditions = [f"{self.quote_name(name)} {operator} ?" for operator, values in comparisons for name in values]
        parameters = [*row_filter.equal.values(), *row_filter.before.values()]
        return f"from {self.quote_table(table)} where {' and '.join(conditions) or 'true'}", parameters

    def has_rows(self, table: TableName, row_filter: RowFilter) -> bool:
        clause, parameters = self._build_from_clause(table, row_filter)
        return bool(self._fetch_values(f"select 1 {clause} limit 1", parameters))

    def delete_rows(self, table: TableName, row_filter: RowFilter) -> None:
        clause, parameters = self._build_from_clause(table, row_filter)
        self.connection.execute(f"delete {clause}", parameters)

    def insert_batches(self, table: TableName, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        batches = iter(batches)
        if not (head := list(islice(batches, 2))):
            return
        with ExitStack() as stack:
            if len(head) > 1 and self.is_bare_table(table):  # An index must fit in memory.
                row_bytes = head[0].nbytes // max(head[0].num_rows, 1) + _STRING_HEADER_BYTES * len(schema)
                stack.enter_context(limit_block_cache(self.connection, len(schema), _BUFFERED_ROWS * row_bytes))
            insert_stream(self.connection, self.quote_table(table), "*", schema, chain(head, batches))


def _translate_error(error: Exception, action: str) -> DuckbayesError:
    cause = get_first_line(error)
    is_file_error = isinstance(error, duckdb.IOException | OSError)
    hint = (
        "the path, and that no other process has the file open" if is_file_error else "the names and the column types"
    )
    return DuckbayesError(f"Cannot {action}: {cause}. Check {hint}.")
