"""Inserting a stream of Arrow batches into a DuckDB table."""

from collections.abc import Iterable, Iterator

import duckdb
import pyarrow as pa

from duckbayes.common.scratch import Connection
from duckbayes.io.readers.records import BATCH_ROWS

_MAX_BATCH_BYTES = 128 << 20


def insert_stream(
    connection: Connection, table: str, selection: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> None:
    """Insert the SQL `selection` of `batches`, which have `schema`, into the SQL `table`, matching columns by name."""
    errors: list[BaseException] = []
    query = "select options['row_group_size']::integer from duckdb_databases() where database_name = current_database()"
    row_group_size = connection.execute(query).fetchall()[0][0] or BATCH_ROWS

    def read_batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from _align_to_row_groups(batches, row_group_size)
        except BaseException as error:  # DuckDB would return it as text inside an error of its own.
            errors.append(error)
            raise

    connection.execute("set write_buffer_row_group_count = 1")  # Write each row group as it fills, to reuse its memory.
    connection.register("_nb_incoming", pa.RecordBatchReader.from_batches(schema, read_batches()))
    try:
        connection.execute(f"insert into {table} by name select {selection} from _nb_incoming")
    except duckdb.Error:
        if errors:
            raise errors[0] from None
        raise
    connection.unregister("_nb_incoming")


def _align_to_row_groups(batches: Iterable[pa.RecordBatch], row_group_size: int) -> Iterator[pa.RecordBatch]:
    """Yield the rows in batches of one DuckDB row group. DuckDB writes any other size twice, to merge it."""
    pending: list[pa.RecordBatch] = []
    row_count = byte_count = 0
    for batch in batches:
        while batch.num_rows:
            part, batch = batch[: row_group_size - row_count], batch[row_group_size - row_count :]
            pending.append(part)
            row_count, byte_count = row_count + part.num_rows, byte_count + part.nbytes
            if row_count == row_group_size or byte_count >= _MAX_BATCH_BYTES:
                yield pending[0] if len(pending) == 1 else pa.concat_batches(pending)
                pending, row_count, byte_count = [], 0, 0
    if pending:
        yield pa.concat_batches(pending)
