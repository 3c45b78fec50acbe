"""The tables and views of the file, by the names that users call them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import pyarrow as pa

from duckbayes.common import scratch
from duckbayes.common.errors import DuckbayesError, UsageError
from duckbayes.common.names import INTERNAL_COLUMNS, normalize_name, quote_identifier
from duckbayes.common.redaction import redact_passwords
from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.config.io import ReadOptions
from duckbayes.io import readers
from duckbayes.io.databases.duckdb_memory import limit_block_cache
from duckbayes.io.readers.records import BATCH_ROWS, Records
from duckbayes.io.urls import is_url

_VECTOR_ROW_COUNT = 2048


def is_reserved(name: str) -> bool:
    """Return whether `name` has a prefix of duckbayes's own tables and views."""
    return normalize_name(name).startswith(("nb_", "_nb_"))


def reject_url(name: str, kind: str) -> None:
    """Raise UsageError if `name` is a URL: a name is stored and printed unredacted."""
    if is_url(name):
        raise UsageError(f"{redact_passwords(name)} is a URL, and cannot name a {kind}. Give it as a source, or to -o.")


def check_name(name: str, kind: str) -> None:
    """Raise an error unless a user's dataset or table may be called `name`."""
    reject_url(name, kind)
    if not name.strip() or is_reserved(name):
        raise DuckbayesError(f"{name!r} cannot name a {kind}: nb_ and _nb_ names are duckbayes's own. Choose another.")


def list_relations(connection: Connection) -> dict[str, str]:
    """Return the quoted SQL name of each table and view, by the name that a user gives."""
    rows = connection.execute(render_sql("storage/relations")).fetchall()
    return {
        name: quote_identifier(name) if name == table else f"{quote_identifier(schema)}.{quote_identifier(table)}"
        for name, schema, table in rows
    }


def find_relation(connection: Connection, name: str) -> str | None:
    """Return the quoted SQL name of the table or view `name`, or None if there is none."""
    return next(
        (path for known, path in list_relations(connection).items() if normalize_name(known) == normalize_name(name)),
        None,
    )


def list_user_relations(connection: Connection) -> list[str]:
    """Return the names of the tables and views that are not reserved."""
    return sorted(name for name in list_relations(connection) if not is_reserved(name))


def get_column_names(connection: Connection, relation: str) -> list[str]:
    """Return the columns of the SQL `relation`, without those that `load` adds."""
    return [name for name in connection.sql(f"from {relation}").columns if name not in INTERNAL_COLUMNS]


def fetch_rows(
    connection: Connection, query: str, parameters: Sequence[Any] | dict[str, Any] = ()
) -> list[dict[str, Any]]:
    """Return the rows of `query` as dictionaries."""
    result = connection.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def fetch_count(connection: Connection, query: str, parameters: Sequence[Any] = ()) -> int:
    """Return the one integer that `query` gives: a count, or the number of rows that a statement changed."""
    return int(connection.execute(query, parameters).fetchall()[0][0])


def stream_relation(
    connection: Connection, relation: str, columns: Sequence[str], max_row_count: int = BATCH_ROWS
) -> Iterator[pa.RecordBatch]:
    """Yield the committed rows of `relation` in order, from a separate connection."""
    # Each column of a batch has a fixed cost, which only larger batches amortize when there are hundreds.
    cell_count = min(max(4_000_000, 8_192 * len(columns)), 16_384_000)
    row_count = max(_VECTOR_ROW_COUNT, min(max_row_count, cell_count // len(columns)))
    with scratch.configure_connection(connection.cursor()) as reader:
        query = f"select {', '.join(map(quote_identifier, columns))} from {relation}"
        yield from reader.sql(query).to_arrow_reader(row_count)


def open_relation(connection: Connection, name: str, relation: str, options: ReadOptions) -> Records:
    """Return the table or view `relation` as a source. A table is read in constant memory."""
    selection = ", ".join(map(quote_identifier, get_column_names(connection, relation)))
    schema = connection.sql(f"select {selection} from {relation} limit 0").to_arrow_table().schema
    query = (
        "from duckdb_tables() where lower(?) in (lower(table_name), lower(schema_name || '.' || table_name)) "
        f"and estimated_size > {_VECTOR_ROW_COUNT}"
    )
    is_large_table = bool(connection.execute(query, [name]).fetchall())  # A view's query may need memory.

    def read_batches(columns: list[str]) -> Iterator[pa.RecordBatch]:
        with ExitStack() as stack:
            if is_large_table:
                buffer_bytes = 2 * _estimate_vector_bytes(connection, relation, columns)
                stack.enter_context(limit_block_cache(connection, len(columns), buffer_bytes))
            yield from stream_relation(connection, relation, columns, BATCH_ROWS // 4)

    return readers.from_arrow(name, schema, read_batches, options)


def _estimate_vector_bytes(connection: Connection, table: str, columns: Sequence[str]) -> int:
    """Return an upper bound on the text in one vector of `columns`, from the statistics of `table`."""
    query = f"select {', '.join(f'stats({quote_identifier(name)})' for name in columns)} from {table} limit 1"
    with connection.cursor() as cursor:
        statistics = [column or {} for row in cursor.execute(query).fetchall() for column in row]
    return _VECTOR_ROW_COUNT * sum(column.get("max_string_length") or 0 for column in statistics)
