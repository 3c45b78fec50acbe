"""The SQL types that text columns stand for, and each dataset's typed view."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from duckbayes.common import scratch
from duckbayes.common.names import BATCH_COLUMN, quote_identifier, quote_literal
from duckbayes.common.templates import render_sql
from duckbayes.storage import datasets, tables
from duckbayes.storage.dataset_table import DatasetTable

_SAMPLE_ROWS, _SAMPLE_CELLS = 1_000, 20_000


class ColumnType(NamedTuple):
    """A row of storage/column_types.sql."""

    sql_type: str
    is_padded: bool
    is_long_integer: bool

    @property
    def is_number(self) -> bool:
        return self.sql_type == "double"


def infer_column_types(columns: Sequence[pa.ChunkedArray]) -> list[ColumnType | None]:
    """Return the type of each of the string `columns`, or None for one that has only missing values."""
    cells = pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string())
    indices = pa.chunked_array([pa.repeat(index, len(column)) for index, column in enumerate(columns)], pa.int64())
    rows = scratch.query_tables(
        render_sql("storage/column_types"), _nb_cells=pa.table({"column_index": indices, "cell": cells})
    )
    types = {row.pop("column_index"): ColumnType(**row) for row in rows.to_pylist()}
    return [types.get(index) for index in range(len(columns))]


def get_cast_sql(expression: str, sql_type: str) -> str:
    """Return the SQL that reads the text `expression` as `sql_type`, and gives null for any other text."""
    if sql_type == "double":
        return f"nullif(_nb_number({expression}::varchar), 'inf'::double)"
    if sql_type == "timestamp":
        return f"_nb_cast_timestamp({expression}::varchar)"
    return f"try_cast({expression} as {sql_type})"


def create_typed_view(table: DatasetTable, *, temporary: bool = False) -> None:
    """Create the view <dataset>_typed, with the types that a sample shows, unless a user's object has that name."""
    view = f"{table.dataset}_typed"
    if not temporary:
        datasets.drop_typed_view(table.connection, view)
    if not table.columns or BATCH_COLUMN not in table.all_columns or tables.find_relation(table.connection, view):
        return
    expressions = []
    for name, column_type in zip(map(quote_identifier, table.columns), _sample_types(table), strict=True):
        if column_type is None or column_type.sql_type == "varchar":
            expressions.append(name)
        elif column_type.is_number and (column_type.is_padded or column_type.is_long_integer):
            expressions.append(name if column_type.is_padded else f"{get_cast_sql(name, 'hugeint')} as {name}")
        else:
            expressions.append(f"{get_cast_sql(name, column_type.sql_type)} as {name}")
    table.connection.execute(
        f"create {'temp ' if temporary else ''}view {quote_identifier(view)} as "
        f"select {', '.join(expressions)}, {BATCH_COLUMN} from {table.sql_name} where coalesce({BATCH_COLUMN}, 0) "
        "not in "
        f"(select batch from _nb_batches where dataset = {quote_literal(table.dataset)} and status = 'quarantined'); "
        f"comment on view {quote_identifier(view)} is {quote_literal(datasets.TYPED_VIEW_COMMENT)}"
    )


def _sample_types(table: DatasetTable) -> list[ColumnType | None]:
    """Infer the column types from some rows of the table and some of its newest live batch."""
    connection, names = table.connection, list(map(quote_identifier, table.columns))
    is_live = datasets.get_live_condition(connection, table.dataset)
    newest_batch = max(datasets.list_active_batches(connection, table.dataset)[1:], default=None)
    select = f"select {', '.join(f'{name}::varchar' for name in names)} from {table.sql_name}"
    limit = max(10, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(names)))
    conditions = [is_live] if newest_batch is None else [is_live, f"{BATCH_COLUMN} = {newest_batch}"]
    samples = [connection.sql(f"{select} where {condition} limit {limit}").to_arrow_table() for condition in conditions]
    types = infer_column_types(pa.concat_tables(samples).columns)
    if sparse_indices := [index for index, column_type in enumerate(types) if column_type is None]:
        extremes = ", ".join(f"[min({names[index]}), max({names[index]})]::varchar[]" for index in sparse_indices)
        [row] = connection.execute(f"select {extremes} from {table.sql_name} where {is_live}").fetchall()
        sparse_types = infer_column_types([pa.chunked_array([cells], pa.string()) for cells in row])
        for index, column_type in zip(sparse_indices, sparse_types, strict=True):
            types[index] = column_type
    return types
