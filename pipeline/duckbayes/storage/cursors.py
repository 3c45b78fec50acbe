"""`load --cursor`: the highest value that was read from a database source, and the rows that tie on it."""

from dataclasses import dataclass

import pyarrow as pa

from duckbayes.common.names import normalize_name, quote_identifier, quote_literal
from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.storage import replacement
from duckbayes.storage.dataset_table import DatasetTable

_SAME_CURSOR = "dataset = ? and path = ? and cursor_column = ?"


@dataclass(frozen=True)
class CursorState:
    """A row of _nb_cursors."""

    value: str | None
    row_digests: list[str]


def find_cursor_state(connection: Connection, dataset: str, path: str, column: str) -> CursorState | None:
    """Return the state that the last load of `path` with the cursor `column` left, or None if there was none."""
    query = f"select cursor_value, row_digests from _nb_cursors where {_SAME_CURSOR}"
    row = connection.execute(query, [dataset, path, normalize_name(column)]).fetchone()
    return CursorState(*row) if row else None


def advance_cursor(
    table: DatasetTable, source_order: int, path: str, column: str, value: str | None, previous: CursorState | None
) -> int:
    """Store `value` as the cursor of `path`, and delete the new rows that `previous` lists. Return their number.

    Digests stand for the rows that tie on the cursor, so a row that was since deleted or updated is not read again.
    """
    connection = table.connection
    condition = f"_nb_batch = {source_order >> 32} and {table.source_order} = {source_order}"
    cells = (
        f"{quote_literal(normalize_name(name))} || '=' || {quote_identifier(name)}" for name in sorted(table.columns)
    )
    digest = f"md5(concat_ws(chr(31), {', '.join(cells)}))"
    query = render_sql(
        "storage/cursor_digests",
        records=table.sql_name,
        condition=condition,
        column=quote_identifier(column),
        digest=digest,
    )
    identity = [table.dataset, path, normalize_name(column)]
    value = previous.value if previous and value is None else value
    digests = connection.sql(query, params={"cursor_value": value}).to_arrow_table()
    connection.execute(f"delete from _nb_cursors where {_SAME_CURSOR}", identity)
    connection.register("_nb_digests", digests)
    connection.execute("insert into _nb_cursors select ?, ?, ?, ?, row_digests from _nb_digests", [*identity, value])
    connection.register(
        "_nb_digests", pa.table({"digest": pa.array(previous.row_digests if previous else [], pa.string())})
    )
    known_rows = (
        f"(select {source_order} as _nb_order, digest as _nb_digest, count(*) as _nb_count, "
        "null::integer as _nb_replaced_by from _nb_digests group by digest)"
    )
    removed_count = replacement.remove_duplicates(table, condition, digest, known_rows) if previous else 0
    connection.unregister("_nb_digests")
    return removed_count
