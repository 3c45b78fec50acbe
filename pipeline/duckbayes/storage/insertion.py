"""Inserting records into a dataset's table, as text."""

from collections.abc import Mapping

import pyarrow as pa

from duckbayes.common.names import BATCH_COLUMN, quote_identifier
from duckbayes.common.scratch import Connection
from duckbayes.io.databases.duckdb_insert import insert_stream


def insert_records(
    connection: Connection, table: str, batch: int, reader: pa.RecordBatchReader, targets: Mapping[str, str]
) -> None:
    """Insert the rows of `reader` into `table` as `batch`. `targets` maps each column to insert to a table column."""
    texts = [f"_nb_text({quote_identifier(name)}) as {quote_identifier(target)}" for name, target in targets.items()]
    selection = ", ".join([*texts, f"{batch} as {BATCH_COLUMN}"])
    insert_stream(connection, quote_identifier(table), selection, reader.schema, reader)
