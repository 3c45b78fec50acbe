"""Files that Spark assigns whole to tasks, which read them as one machine would."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path

import pyarrow as pa

from duckbayes.common.errors import DuckbayesError, UsageError, format_names
from duckbayes.common.names import normalize_name
from duckbayes.common.paths import expand_path
from duckbayes.common.redaction import redact_passwords
from duckbayes.config.io import ReadOptions
from duckbayes.io import readers
from duckbayes.io.readers.chain import ChainedRecords
from duckbayes.io.readers.records import Records
from duckbayes.spark.distributed import DistributedDataset, PartitionOpener
from duckbayes.spark.session import Frame, Session

TASK_BYTES = 128 << 20


class MountedFiles(DistributedDataset):
    """Files that the driver and every executor find at the same path."""

    def __init__(self, spark: Session, path_texts: Sequence[str], options: ReadOptions) -> None:
        paths = [expand_path(text).absolute() for text in path_texts]  # Executors have other working directories.
        sources = readers.find_sources(paths, options)
        self._paths = [source.path for source in sources if source.path]
        if len(self._paths) < len(sources):
            raise UsageError("Spark cannot read a pipe. Pass files.")
        self.spark, self.name, self.schema = spark, ", ".join(path_texts), ChainedRecords(sources).schema
        self.roots = [f"file:{path.resolve()}" for path in paths]
        sizes = [path.stat().st_size for path in self._paths]
        partition_bytes = min(TASK_BYTES, sum(sizes) / spark.sparkContext.defaultParallelism)
        partition_ids = [
            (end - size / 2) // partition_bytes for end, size in zip(accumulate(sizes), sizes, strict=True)
        ]
        runs = groupby(zip(partition_ids, sources, strict=True), key=lambda pair: pair[0])
        self._partitions = [[source for _, source in run] for _, run in runs]

    def list_files(self) -> list[str]:
        return [path.resolve().as_uri() for path in self._paths]

    def plan_partitions(self, columns: Sequence[str]) -> tuple[Frame, PartitionOpener]:
        partition_count = len(self._partitions)
        return self.spark.range(partition_count, numPartitions=partition_count), partial(
            _open_mounted_files, self._partitions, self.schema
        )


class FetchedFiles(DistributedDataset):
    """Text files at a URL. Spark fetches the bytes of each."""

    def __init__(self, contents: Frame, name: str, options: ReadOptions) -> None:
        """`contents` is a frame in Spark's binaryFile format."""
        self.spark, self.name, self._options = contents.sparkSession, name, options
        self._contents = contents.where("length > 0").select("path", "content")
        self.schema = pa.schema([(column, pa.string()) for column in self._read_column_names()])

    def list_files(self) -> list[str]:
        return list(self._contents.inputFiles())

    def plan_partitions(self, columns: Sequence[str]) -> tuple[Frame, PartitionOpener]:
        return self._contents, partial(_open_fetched_files, self._options, self.schema)

    def _read_column_names(self) -> list[str]:
        options = self._options

        def read_names(input_batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for source in _write_local_copies(input_batches, options):
                yield pa.record_batch({"name": ChainedRecords([source]).schema.names})

        first = self.spark.read.format("binaryFile").load(_escape_glob(self._get_first_path()))
        return list(first.select("path", "content").mapInArrow(read_names, "name string").toArrow()["name"].to_pylist())

    def _get_first_path(self) -> str:
        if (path := self._contents.selectExpr("min(path)").first()[0]) is None:
            raise DuckbayesError(f"{self.name} holds only empty files. Check the step that wrote it.")
        return str(path)


def _escape_glob(path: str) -> str:
    return "".join("\\" + character if character in "\\*?[]{}" else character for character in path)


def _open_mounted_files(
    partitions: list[list[readers.Source]],
    schema: pa.Schema,
    partition_id: int,
    input_batches: Iterator[pa.RecordBatch],
) -> Iterator[Records]:
    list(input_batches)  # Spark starts a new Python after a task that leaves its input unread.
    if absent := [source.name for source in partitions[partition_id] if source.path and not source.path.exists()]:
        raise DuckbayesError(
            f"An executor cannot find {absent[0]}. Mount it at that path on every worker, or pass the URL of shared "
            "storage, such as s3a://bucket/events."
        )
    return iter([_chain_sources(partitions[partition_id], schema)])


def _open_fetched_files(
    options: ReadOptions, schema: pa.Schema, partition_id: int, input_batches: Iterator[pa.RecordBatch]
) -> Iterator[Records]:
    for source in _write_local_copies(input_batches, options):
        yield _chain_sources([source], schema)


def _write_local_copies(input_batches: Iterator[pa.RecordBatch], options: ReadOptions) -> Iterator[readers.Source]:
    """Yield each file as a temporary local copy, under the directories whose names may be partition columns."""
    for batch in input_batches:
        for url, content in zip(batch["path"].to_pylist(), batch["content"], strict=True):
            with tempfile.TemporaryDirectory(prefix="duckbayes-") as directory:
                copy = Path(directory, *url.split("/")[1:])
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content.as_buffer())
                [source] = readers.find_sources([copy], options)
                source.name = redact_passwords(url)
                yield source


def _chain_sources(sources: list[readers.Source], schema: pa.Schema) -> Records:
    """Return the records of `sources` in `schema`, which has the names and types over all files."""
    chain = ChainedRecords(sources)
    if differing := set(map(normalize_name, schema.names)) ^ set(map(normalize_name, chain.schema.names)):
        raise DuckbayesError(
            f"{chain.name} and the first file have different columns: {format_names(sorted(differing))}. "
            "Make them the same."
        )
    chain.schema = schema
    return chain
