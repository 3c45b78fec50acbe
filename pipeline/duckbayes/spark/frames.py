"""Rows that Spark reads itself: a DataFrame, a table of its catalog, or Parquet at a URL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa

from duckbayes.common.arrays import coalesce_batches
from duckbayes.config.io import ReadOptions
from duckbayes.io.columns import get_standard_type
from duckbayes.io.readers.records import BATCH_BYTES, BATCH_ROWS, Records
from duckbayes.io.readers.stream import RecordStream, check_names, from_table
from duckbayes.spark.distributed import DistributedDataset, PartitionOpener, SparkType, make_aliases, to_arrow_schema
from duckbayes.spark.session import Frame


class FrameDataset(DistributedDataset):
    """A Spark DataFrame."""

    def __init__(self, frame: Frame, name: str, options: ReadOptions) -> None:
        check_names(frame.columns, name)
        self.spark, self.name, self.options = frame.sparkSession, name, options
        self.schema = pa.schema((field.name, get_standard_type(field.type)) for field in to_arrow_schema(frame.schema))
        self._aliases = dict(zip(frame.columns, make_aliases(len(frame.columns)), strict=True))
        self._frame = frame.toDF(*self._aliases.values())

    def list_files(self) -> list[str]:
        return list(self._frame.inputFiles())

    def select_columns(self, columns: Sequence[str]) -> Frame:
        """Return `columns` of the frame, under their aliases."""
        return self._frame.select([self._aliases[name] for name in columns])

    def plan_partitions(self, columns: Sequence[str]) -> tuple[Frame, PartitionOpener]:
        return self.select_columns(columns), partial(_open_chunks, self.name, list(columns), self.options)

    def get_column_type(self, column: str) -> SparkType:
        spark_type = self._frame.schema[self._aliases[column]].dataType
        return super().get_column_type(column) if self.schema.field(column).type == pa.string() else spark_type

    @contextmanager
    def persist_if_nondeterministic(self) -> Iterator[None]:
        """Persist the rows on disk, if a shuffle or a random function could change them between passes."""
        from pyspark import StorageLevel

        query = self._frame._jdf.queryExecution()
        if query.optimizedPlan().deterministic() and query.executedPlan().nodeName() != "AdaptiveSparkPlan":
            yield
            return
        from pyspark.sql.functions import lit

        # With an extra column this is not the caller's plan, whose cache `unpersist` would otherwise drop.
        original, self._frame = (
            self._frame,
            self._frame.withColumn("persisted", lit(True)).persist(StorageLevel.DISK_ONLY),
        )
        try:
            yield
        finally:
            self._frame.unpersist()
            self._frame = original


def open_table(name: str, columns: Sequence[str], options: ReadOptions, table: pa.Table) -> Records:
    """Return the records of `table`, some rows of the frame `name` whose columns are `columns`."""
    return RecordStream(name, from_table(table.rename_columns(columns)), options)


def _open_chunks(
    name: str, columns: list[str], options: ReadOptions, partition_id: int, input_batches: Iterator[pa.RecordBatch]
) -> Iterator[Records]:
    """Yield each chunk of a partition as a source, since the reader may scan twice and Spark streams once."""
    for table in coalesce_batches(input_batches, 4 * BATCH_ROWS, 2 * BATCH_BYTES):
        yield open_table(name, columns, options, table)
