"""A table or query at a database URL. It is read once, into a spool, so that every pass sees the same rows."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.arrays import coalesce_batches
from duckbayes.common.errors import DuckbayesError, UsageError
from duckbayes.common.names import find_column
from duckbayes.common.redaction import redact_passwords
from duckbayes.config.io import ReadOptions
from duckbayes.io import urls
from duckbayes.io.cells import format_column
from duckbayes.io.databases import Client, open_client
from duckbayes.io.databases.client import trim_query, wrap_query
from duckbayes.io.readers.records import BATCH_BYTES, BATCH_ROWS, Records
from duckbayes.io.readers.source import Source
from duckbayes.io.readers.stream import RawSource, RecordStream, check_names
from duckbayes.io.spool import Spool


class DatabaseSource(Source):
    """The rows of `options.table` or `options.query` at `url`."""

    def __init__(self, url: str, options: ReadOptions) -> None:
        if urls.is_connection_string(url):
            raise urls.make_invalid_url_error(url)
        self._location = redact_passwords(url)
        if (options.table is None) == (options.query is None):
            raise UsageError(f"To read {self._location}, pass either --table NAME or --query SQL.")
        self.identity = urls.get_database_identity(url, options.table or f"({options.query})")
        self.name = f"{'the query' if options.table is None else f'table {options.table!r}'} at {self._location}"
        self.path, self._url, self._options = urls.get_database_file(url), url, options
        self._cursor_column: str | None = None
        self._lower_bound: str | None = None

    def set_cursor(self, column: str, lower_bound: str | None) -> None:
        """Read only the rows whose `column` is null or at least `lower_bound`, in the order of `column`.

        After `open`, `cursor_value` is the highest value that was read, or None: the next `lower_bound`.
        """
        self._cursor_column, self._lower_bound = column, lower_bound

    @contextmanager
    def open_query(self) -> Iterator[tuple[Client, str]]:
        """Yield a read-only client, and the query of the source without its cursor."""
        if self.path and not self.path.is_file():
            raise DuckbayesError(f"{self.path} does not exist. Check the path: an absolute one follows four slashes.")
        with open_client(self._url, f"read {self.name}", read_only=True) as client:
            table, query = self._options.table, self._options.query or ""
            yield client, trim_query(query) if table is None else client.build_table_query(table, self._location)

    @contextmanager
    def open(self) -> Iterator[Records]:
        with closing(Spool(self.name)) as spool:
            with self.open_query() as (client, query):
                schema, row_count = self._fill_spool(client, query, spool)

            def read_batches(columns: list[str], keep_empty_rows: bool) -> Iterator[pa.RecordBatch]:
                return _read_spool(spool, pa.schema(map(schema.field, columns)))

            yield RecordStream(self.name, RawSource(schema, read_batches, row_count), self._options)

    def _fill_spool(self, client: Client, query: str, spool: Spool) -> tuple[pa.Schema, int]:
        """Write the rows of `query` to `spool`. Return the schema that fits all of them, and their count."""
        cursor_column, row_count, self.cursor_value = None, 0, None
        if self._cursor_column is not None:
            cursor_column = find_column(self._cursor_column, client.get_query_columns(query), self.name, "--cursor")
            query = _build_cursor_query(client, query, cursor_column, self._lower_bound)
        with closing(client.stream_query(query)) as batches:
            declared_schema = next(batches).schema
            check_names(declared_schema.names, self.name)
            column_types = {field.name: {field.type} for field in declared_schema}
            boolean_columns, long_integer_columns = client.get_boolean_columns(), set()
            for batch in batches:
                for field in batch.schema:
                    column_types[field.name].add(field.type)
                    if field.type == pa.int64() and not _fits_double(batch[field.name]):
                        long_integer_columns.add(field.name)
                boolean_columns = {name for name in boolean_columns if _is_binary(batch[name])}
                if cursor_column is not None and len(cursor_values := batch[cursor_column].drop_null()):
                    self.cursor_value = format_column(cursor_values[-1:])[0].as_py()
                spool.write(batch)
                row_count += batch.num_rows
        types = {name: _merge_types(types, name in long_integer_columns) for name, types in column_types.items()}
        return pa.schema((types | dict.fromkeys(boolean_columns, pa.bool_())).items()), row_count


def _build_cursor_query(client: Client, query: str, column: str, lower_bound: str | None) -> str:
    """Return `query` from `lower_bound` on. The database sorts, since only it knows the column's type and collation."""
    name = client.quote_name(column)
    condition = "" if lower_bound is None else f" where {name} >= {client.quote_value(lower_bound)} or {name} is null"
    return f"{wrap_query(query)}{condition} order by {name}"


def _is_binary(column: pa.Array) -> bool:
    """Return whether `column` holds only 0, 1 and null."""
    if not pa.types.is_integer(column.type):
        return bool(column.null_count == len(column))
    return set(pc.unique(column).to_pylist()) <= {0, 1, None}


def _fits_double(integers: pa.Array) -> bool:
    return all(abs(extreme or 0) <= 2**53 for extreme in pc.min_max(integers).as_py().values())


def _merge_types(types: set[pa.DataType], has_long_integers: bool) -> pa.DataType:
    """Return the type of a column whose batches had `types`, which drivers infer from the values."""
    types = types - {pa.null()}
    if len(types) == 1:
        return next(iter(types))
    if types and all(map(pa.types.is_decimal128, types)):
        scale = max(data_type.scale for data_type in types)
        precision = scale + max(data_type.precision - data_type.scale for data_type in types)
        return pa.decimal128(precision, scale) if precision <= 38 else pa.string()
    return pa.float64() if types == {pa.int64(), pa.float64()} and not has_long_integers else pa.string()


def _read_spool(spool: Spool, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Yield the small batches of `spool` as large batches of `schema`."""
    batches = (_cast_batch(batch.select(schema.names), schema) for batch in spool)
    for table in coalesce_batches(batches, BATCH_ROWS // 4, BATCH_BYTES):
        yield from table.combine_chunks().to_batches()


def _cast_batch(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    if batch.schema == schema:
        return batch
    columns = [
        format_column(column)
        if data_type == pa.string() and not pa.types.is_floating(column.type)
        else column.cast(data_type, safe=False)
        for column, data_type in zip(batch.columns, schema.types, strict=True)
    ]
    return pa.record_batch(columns, schema=schema)
