"""Parquet output."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from duckbayes.io.cells import flatten_column
from duckbayes.io.readers.records import BATCH_BYTES, BATCH_ROWS
from duckbayes.io.writers.sink import Sink


class ParquetSink(Sink):
    """A Parquet file with full-size row groups, however small the batches are. Intervals and unions become text."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self._text_indices = [
            index
            for index, field in enumerate(schema)
            if pa.types.is_interval(field.type) or pa.types.is_union(field.type)
        ]
        for index in self._text_indices:
            schema = schema.set(index, schema.field(index).with_type(pa.string()))
        super().__init__(schema)
        # Probabilities neither repeat nor compress, and the attempt costs more than the rest of the writing.
        compressed_names = [field.name for field in schema if not pa.types.is_floating(field.type)]
        dictionary_names = [field.name for field in schema if pa.types.is_dictionary(field.type)]
        self._writer = pq.ParquetWriter(
            path,
            schema,
            use_dictionary=dictionary_names,
            compression=dict.fromkeys(schema.names, "none") | dict.fromkeys(compressed_names, "snappy"),
            write_statistics=[name for name in compressed_names if name not in dictionary_names],
            write_batch_size=1 << 17,
            max_rows_per_page=1 << 17,  # Pages are limited by their bytes anyway, and each has a fixed cost.
            store_schema=False,  # Readers then get strings, not Arrow dictionaries.
        )
        self._buffer: list[pa.RecordBatch] = []
        self._buffered_row_count = self._buffered_bytes = 0

    def write_batch(self, batch: pa.RecordBatch) -> None:
        for index in self._text_indices:
            batch = batch.set_column(index, self.schema.field(index), flatten_column(batch.column(index)))
        self._buffer.append(batch if batch.schema == self.schema else batch.cast(self.schema))
        self._buffered_row_count += batch.num_rows
        self._buffered_bytes += batch.get_total_buffer_size()
        if self._buffered_row_count >= BATCH_ROWS * 0.8 or self._buffered_bytes >= BATCH_BYTES:
            self._write_row_group()

    def _write_row_group(self) -> None:
        self._writer.write_table(pa.Table.from_batches(self._buffer, self.schema))
        self._buffer.clear()
        self._buffered_row_count = self._buffered_bytes = 0

    def finish_output(self) -> None:
        if self._buffer:
            self._write_row_group()

    def close(self) -> None:
        self._writer.close()
