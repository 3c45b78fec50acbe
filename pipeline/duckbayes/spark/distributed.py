"""A source whose rows are partitioned over Spark's tasks, and the way to run a function on each partition."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from inspect import signature
from typing import Any

import pyarrow as pa

from duckbayes import values
from duckbayes.io.columns import get_value_type
from duckbayes.io.readers.records import Records
from duckbayes.spark.session import Frame, Session

PartitionOpener = Callable[[int, Iterator[pa.RecordBatch]], Iterator[Records]]
"""Returns a partition's records, given its id and Spark's input batches. It is pickled, so it holds no Spark object."""

PartitionFunction = Callable[[int, Iterator[Records]], Iterable[pa.RecordBatch]]
"""Returns a partition's results, given its id and its records. A task may run twice, so it has no side effect."""

SparkType = Any  # pyspark.sql.types.DataType


class DistributedDataset(ABC):
    """Rows that every pass assigns to the same partitions, in the same order."""

    spark: Session
    name: str
    schema: pa.Schema
    roots: Sequence[str] = ()  # The URIs of the files and directories that the user named.

    @abstractmethod
    def list_files(self) -> list[str]:
        """Return the URIs of the input files, as far as they are known."""

    @abstractmethod
    def plan_partitions(self, columns: Sequence[str]) -> tuple[Frame, PartitionOpener]:
        """Return a partitioned frame, and the function that opens a partition as records with at least `columns`."""

    def get_column_type(self, column: str) -> SparkType:
        """Return the Spark type of `column`."""
        return to_spark_type(self.schema.field(column).type)

    def map_partitions(self, function: PartitionFunction, columns: Sequence[str], types: Sequence[SparkType]) -> Frame:
        """Return the results of `function`, which reads `columns`, as a lazy frame of `types` under aliases."""
        from pyspark import TaskContext
        from pyspark.sql.types import StructField, StructType

        frame, open_partition = self.plan_partitions(columns)
        result_type = StructType(list(map(StructField, make_aliases(len(types)), types)))
        schema = to_arrow_schema(result_type)

        def run_task(input_batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            partition_id = TaskContext.get().partitionId()
            for batch in function(partition_id, open_partition(partition_id, input_batches)):
                yield pa.record_batch(list(map(_cast_column, batch.columns, schema.types)), schema=schema)

        return frame.mapInArrow(run_task, result_type)


def make_aliases(column_count: int) -> list[str]:
    """Return column names that Spark cannot misparse, as it does a name with a dot or a backtick."""
    return [f"c{index}" for index in range(column_count)]


def to_spark_type(arrow_type: pa.DataType) -> SparkType:
    """Return the Spark type that holds every value of `arrow_type`, which is string if no other does."""
    from pyspark.errors import PySparkTypeError
    from pyspark.sql.pandas.types import from_arrow_type

    arrow_type = get_value_type(arrow_type)
    if pa.types.is_unsigned_integer(arrow_type):
        arrow_type = pa.decimal128(20) if arrow_type == pa.uint64() else pa.int64()
    elif pa.types.is_time(arrow_type) or pa.types.is_duration(arrow_type) or getattr(arrow_type, "precision", 0) > 38:
        arrow_type = pa.string()
    try:
        return from_arrow_type(arrow_type, prefer_timestamp_ntz=True)
    except PySparkTypeError:
        return from_arrow_type(pa.string())


def to_arrow_schema(struct_type: SparkType) -> pa.Schema:
    """Return the Arrow schema of a frame of `struct_type`, with timestamps in UTC."""
    from pyspark.sql.pandas import types

    # pyspark 4.0 assumes UTC, and later releases require the argument.
    arguments = {"timezone": "UTC"} if "timezone" in signature(types.to_arrow_schema).parameters else {}
    return types.to_arrow_schema(struct_type, **arguments)


def _cast_column(column: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    if column.type == arrow_type:
        return column
    return values.to_text(column) if arrow_type == pa.string() else column.cast(arrow_type)
