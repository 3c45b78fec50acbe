"""Training rows on a cluster. Tasks count, Spark adds up, and the driver gets merged counts and bounded samples."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.arrays import Codes
from duckbayes.common.errors import DuckbayesError, UsageError
from duckbayes.common.names import INTERNAL_COLUMNS, normalize_name
from duckbayes.common.serialization import deserialize_table, serialize_table
from duckbayes.config.declare import select_options
from duckbayes.config.engine import EngineOptions
from duckbayes.config.io import ReadOptions
from duckbayes.config.training import Settings
from duckbayes.io.readers.records import BATCH_ROWS, Records
from duckbayes.spark.distributed import DistributedDataset, PartitionFunction, make_aliases, to_spark_type
from duckbayes.spark.frames import FrameDataset, open_table
from duckbayes.spark.session import Frame
from duckbayes.spark.sources import open_distributed_dataset
from duckbayes.training.raw_counts import COUNTS_SCHEMA, MEASURES, RawCounts
from duckbayes.training.rows import Rows, StreamedRows, TableCounter
from duckbayes.training.source import SelectedRows, stream_records

_FORMAT_FOLD = -1  # An entry of the counts in this fold is one task's inferred format of a column.
_TASK_SHIFT = 33  # Spark's monotonically_increasing_id is the partition id, then this many bits of row index.


@contextmanager
def open_spark_rows(
    source: object, options: Mapping[str, Any], read_options: ReadOptions, engine: EngineOptions
) -> Iterator[SelectedRows]:
    """Yield the rows of `source` that pass the setting `where` of `options`."""
    settings = select_options(Settings, options)
    where = settings.get("where", "").strip()
    if settings.get("last"):
        raise UsageError("--last counts the batches of a loaded dataset, and Spark reads none. Pass --last 0.")
    with open_distributed_dataset(source, replace(read_options, null=settings.get("null", ())), engine) as dataset:
        rows = FrameRows(dataset) if isinstance(dataset, FrameDataset) and not where else SparkRows(dataset, where)
        with dataset.persist_if_nondeterministic() if isinstance(dataset, FrameDataset) else nullcontext():
            yield SelectedRows(rows, get_column_formats=lambda: rows.column_formats)


class SparkRows(Rows):
    """The rows of all tasks, one task after another."""

    def __init__(self, dataset: DistributedDataset, where: str = "") -> None:
        self.name, self._dataset, self._where = dataset.name, dataset, where
        self.columns = [name for name in dataset.schema.names if normalize_name(name) not in INTERNAL_COLUMNS]
        self.column_formats: dict[str, str] = {}  # Of the columns counted so far: the format that most tasks inferred.
        self._heads: dict[str, pa.ChunkedArray] = {}

    @cached_property
    def size(self) -> int:
        return int(self._partition_offsets[-1])

    def stream_tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Yield the rows at the cost of a cluster pass per table. Training reads at most the first."""
        for start in range(0, self.size, BATCH_ROWS):
            yield self.take_rows(np.arange(start, min(start + BATCH_ROWS, self.size)), columns)

    def read_head(self, row_count: int, columns: Sequence[str]) -> pa.Table:
        row_count = min(row_count, self.size)
        if uncached := [name for name in columns if len(self._heads.get(name, ())) < row_count]:
            self._heads.update(zip(uncached, self._read_first_rows(row_count, uncached).columns, strict=True))
        return pa.table({name: self._heads[name][:row_count] for name in columns})

    def take_rows(self, indices: Codes, columns: Sequence[str]) -> pa.Table:
        partition_ids = np.searchsorted(self._partition_offsets, indices, side="right") - 1
        table = self._take_by_partition(partition_ids, indices - self._partition_offsets[partition_ids], list(columns))
        self._check_row_count(table, len(indices))
        return table

    def collect_columns(self, columns: Sequence[str]) -> Rows:
        """Return `columns` of all rows in the driver's memory, at the cost of one cluster pass."""
        table = self._collect_tables(partial(_serialize_partition, self._where, list(columns)), list(columns))
        self._check_row_count(table, self.size)
        return StreamedRows.from_table(table, self.name)

    def count_values(self, counter: TableCounter) -> RawCounts:
        entries = self._sum_tasks(counter)
        is_format = pc.field("fold") == _FORMAT_FOLD
        formats = entries.filter(is_format).sort_by([("n", "ascending"), ("value", "ascending")])
        self.column_formats |= zip(formats["column"].to_pylist(), formats["value"].to_pylist(), strict=True)
        return RawCounts.from_arrow(entries.filter(~is_format))

    def _check_row_count(self, table: pa.Table, expected_count: int) -> None:
        if table.num_rows != expected_count:
            raise DuckbayesError(f"{self.name} changed while it was being read. Run again once it is fully written.")

    def _sum_tasks(self, counter: TableCounter) -> pa.Table:
        """Return the sum of all tasks' counts. They travel as rows, so Spark counts a retried task only once."""
        from pyspark.sql import functions

        schema = COUNTS_SCHEMA
        counts = self._map_partitions(partial(_count_partition, self._where, counter), counter.input_columns, schema)
        aliases = dict(zip(schema.names, make_aliases(len(schema)), strict=True))
        totals = [functions.sum(alias).alias(alias) for name, alias in aliases.items() if name in MEASURES]
        merged = counts.groupBy([alias for name, alias in aliases.items() if name not in MEASURES]).agg(*totals)
        return merged.select(*aliases.values()).toArrow().rename_columns(schema.names).cast(schema)

    @cached_property
    def _partition_offsets(self) -> Codes:
        """The index of each partition's first row, and then the number of rows."""
        partition_ids, sizes = (column.to_numpy() for column in self._count_partition_rows().toArrow().columns)
        offsets = np.zeros(partition_ids.max(initial=0) + 2, np.intp)
        offsets[partition_ids + 1] = sizes
        return np.cumsum(offsets)

    def _count_partition_rows(self) -> Frame:
        """Return a frame of each partition's id and row count."""
        return self._map_partitions(partial(_count_rows, self._where, self.columns[:1]), self.columns[:1], _SIZE_SCHEMA)

    def _read_first_rows(self, row_count: int, columns: list[str]) -> pa.Table:
        return self.take_rows(np.arange(row_count), columns)

    def _take_by_partition(self, partition_ids: Codes, indices: Codes, columns: list[str]) -> pa.Table:
        """Return `columns` of the rows at `indices` within `partition_ids`."""
        function = partial(_take_from_partition, self._where, columns, partition_ids, indices)
        return self._collect_tables(function, columns).combine_chunks()

    def _collect_tables(self, function: PartitionFunction, columns: list[str]) -> pa.Table:
        """Return the tables that `function` serializes, in order. The sort is stable, so a task's keep their order."""
        parts = self._map_partitions(function, columns, _TABLE_SCHEMA).toArrow()
        tables = [deserialize_table(cell.as_buffer()) for cell in parts.sort_by(parts.column_names[0]).column(1)]
        return pa.concat_tables(tables) if tables else pa.table({name: [] for name in columns})

    def _map_partitions(self, function: PartitionFunction, columns: Sequence[str], result_schema: pa.Schema) -> Frame:
        input_columns = self._dataset.schema.names if self._where else columns
        return self._dataset.map_partitions(function, input_columns, list(map(to_spark_type, result_schema.types)))


class FrameRows(SparkRows):
    """All rows of a DataFrame. Spark counts and samples them in the JVM, far faster than Python could."""

    _dataset: FrameDataset

    def _count_partition_rows(self) -> Frame:
        from pyspark.sql.functions import spark_partition_id

        return self._dataset.select_columns([]).select(spark_partition_id().alias("task")).groupBy("task").count()

    def _read_first_rows(self, row_count: int, columns: list[str]) -> pa.Table:
        return self._convert_rows(self._dataset.select_columns(columns).limit(row_count).toArrow(), columns)

    def _take_by_partition(self, partition_ids: Codes, indices: Codes, columns: list[str]) -> pa.Table:
        from pyspark.sql.functions import broadcast, monotonically_increasing_id

        requested = self._dataset.spark.createDataFrame(pa.table({"row_id": (partition_ids << _TASK_SHIFT) + indices}))
        rows = self._dataset.select_columns(columns).withColumn("row_id", monotonically_increasing_id())
        table = rows.join(broadcast(requested), "row_id", "left_semi").toArrow()
        return self._convert_rows(table.sort_by("row_id").drop_columns("row_id"), columns)

    def _convert_rows(self, table: pa.Table, columns: list[str]) -> pa.Table:
        records = open_table(self.name, columns, self._dataset.options, table)
        return pa.Table.from_batches(records.batches(), records.schema)


_SIZE_SCHEMA = pa.schema({"task": pa.int64(), "size": pa.int64()})
_TABLE_SCHEMA = pa.schema({"task": pa.int64(), "table": pa.binary()})


def _stream_partition(where: str, columns: list[str], partition: Iterator[Records]) -> Iterator[pa.Table]:
    for records in partition:
        yield from stream_records(records, where).stream_tables(columns)


def _count_rows(
    where: str, columns: list[str], partition_id: int, partition: Iterator[Records]
) -> list[pa.RecordBatch]:
    return [
        pa.record_batch([[partition_id], [sum(map(len, _stream_partition(where, columns, partition)))]], _SIZE_SCHEMA)
    ]


def _count_partition(
    where: str, counter: TableCounter, partition_id: int, partition: Iterator[Records]
) -> Iterator[pa.RecordBatch]:
    """Yield the counts of `partition`, and then an entry in _FORMAT_FOLD for each inferred column format."""
    formats: dict[str, str] = {}

    def stream_tables() -> Iterator[pa.Table]:
        for records in partition:
            yield from stream_records(records, where).stream_tables(counter.input_columns)
            formats.update(records.column_formats)

    yield from RawCounts.merge_parts(map(counter, stream_tables())).to_arrow().to_batches(BATCH_ROWS)
    if formats:
        vote = dict.fromkeys(MEASURES, 1.0) | {"fold": _FORMAT_FOLD}
        entries = [{"column": name, "value": column_format, **vote} for name, column_format in formats.items()]
        yield pa.RecordBatch.from_pylist(entries, COUNTS_SCHEMA)


def _serialize_partition(
    where: str, columns: list[str], partition_id: int, partition: Iterator[Records]
) -> Iterator[pa.RecordBatch]:
    for table in _stream_partition(where, columns, partition):
        yield pa.record_batch([[partition_id], [serialize_table(table)]], _TABLE_SCHEMA)


def _take_from_partition(
    where: str,
    columns: list[str],
    partition_ids: Codes,
    indices: Codes,
    partition_id: int,
    partition: Iterator[Records],
) -> list[pa.RecordBatch]:
    if not len(selected := indices[partition_ids == partition_id]):
        return []
    parts, start = [], 0
    for table in _stream_partition(where, columns, partition):
        parts.append(StreamedRows.from_table(table).take_rows(selected[selected >= start] - start, columns))
        if (start := start + table.num_rows) > selected[-1]:
            break
    return (
        [pa.record_batch([[partition_id], [serialize_table(pa.concat_tables(parts))]], _TABLE_SCHEMA)] if parts else []
    )
