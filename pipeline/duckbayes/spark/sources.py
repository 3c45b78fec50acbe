"""Opens a source as a dataset on the cluster."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from duckbayes.common.errors import DuckbayesError, UsageError
from duckbayes.common.redaction import redact_passwords
from duckbayes.config.engine import EngineOptions, is_spark_frame
from duckbayes.config.io import ReadOptions
from duckbayes.io import readers
from duckbayes.spark.distributed import DistributedDataset
from duckbayes.spark.files import FetchedFiles, MountedFiles
from duckbayes.spark.frames import FrameDataset
from duckbayes.spark.session import Frame, Session, is_url, open_session, translate_spark_errors

_TABLE_NAME = re.compile(r"(?:\w+|`[^`]+`)(?:\.(?:\w+|`[^`]+`)){0,2}").fullmatch
_TEXT_FILE = re.compile(r"(?i).*\.(?:csv|tsv|txt|json|jsonl|ndjson)(?:\.(?:gz|zst|bz2))?").fullmatch
_PARTITION_TYPE_INFERENCE = "spark.sql.sources.partitionColumnTypeInference.enabled"


@contextmanager
def open_distributed_dataset(
    source: object, options: ReadOptions, engine: EngineOptions
) -> Iterator[DistributedDataset]:
    """Yield the rows of `source`, or of a list of sources, in a Spark session that lasts for the block."""
    sources: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    if options.table or options.query:
        raise UsageError("--table and --query do not work on Spark. Give the name of a Spark table as the source.")
    is_frames = all(map(is_spark_frame, sources))
    if not sources or not (is_frames or all(isinstance(each, str | os.PathLike) and each != "-" for each in sources)):
        raise UsageError("Spark reads files, Spark tables and Spark DataFrames. Pass one kind, or drop --engine.")
    with open_session(engine.master, sources[0].sparkSession if is_frames else None) as spark, translate_spark_errors():
        if is_frames:
            yield FrameDataset(
                reduce(lambda left, right: left.unionByName(right), sources), "the Spark DataFrame", options
            )
        else:
            yield _open_named_source(spark, list(map(os.fspath, sources)), options)


def _open_named_source(spark: Session, sources: list[str], options: ReadOptions) -> DistributedDataset:
    if any(map(is_url, sources)):
        if not all(map(is_url, sources)):
            raise UsageError("The sources mix URLs and paths. Write the paths as file:// URLs.")
        return _open_urls(spark, sources, options)
    name = sources[0]
    if len(sources) > 1 or Path(name).exists() or not _TABLE_NAME(name):
        return MountedFiles(spark, sources, options)
    if not spark.catalog.tableExists(name):
        raise readers.NoInputError(
            f"Spark finds no file or table {name!r}. Check the name. For a table in the DuckDB file, drop --engine."
        )
    return FrameDataset(spark.table(name), name, options)


def _open_urls(spark: Session, urls: list[str], options: ReadOptions) -> DistributedDataset:
    name = ", ".join(map(redact_passwords, urls))
    for url in urls:
        _check_url(spark, url)
    contents = spark.read.load(urls, "binaryFile", recursiveFileLookup=True)
    if not (files := contents.inputFiles()):
        raise readers.NoInputError(f"{name} holds no file. Check the URL.")
    text_files = [file for file in files if _TEXT_FILE(file)]
    if 0 < len(text_files) < len(files):
        raise DuckbayesError(f"{name} holds both text files and others. Name one kind with a pattern, such as *.csv.")
    dataset = (
        FetchedFiles(contents, name, options)
        if text_files
        else FrameDataset(_read_parquet(spark, urls, files), name, options)
    )
    dataset.roots = urls
    return dataset


def _read_parquet(spark: Session, urls: list[str], files: list[str]) -> Frame:
    """Return a frame of all `files`, whose partition columns are strings: `month=01` is not 1."""
    previous_setting = spark.conf.get(_PARTITION_TYPE_INFERENCE)
    spark.conf.set(_PARTITION_TYPE_INFERENCE, False)
    try:
        # Without recursiveFileLookup, Spark skips plain subdirectories; with it, it ignores partition columns.
        is_recursive = not any("=" in file.rpartition("/")[0] for file in files)
        frame = spark.read.load(urls, "parquet", mergeSchema=True, recursiveFileLookup=is_recursive)
    finally:
        spark.conf.set(_PARTITION_TYPE_INFERENCE, previous_setting)
    if skipped := sorted(set(files) - set(frame.inputFiles())):
        raise DuckbayesError(f"Spark would skip {redact_passwords(skipped[0])}. Lay out all directories alike.")
    return frame.drop(*(name for name in frame.columns if re.fullmatch(r"__index_level_\d+__", name)))


def _check_url(spark: Session, url: str) -> None:
    directory = spark._jvm.org.apache.hadoop.fs.Path(url)
    filesystem = directory.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
    if not filesystem.globStatus(directory):
        raise readers.NoInputError(f"{redact_passwords(url)} does not exist. Check the URL.")
    if any(filesystem.exists(directory.suffix(log)) for log in ("/_delta_log", "/.hoodie")):
        raise DuckbayesError(
            f"{redact_passwords(url)} is a Delta or Hudi table, whose files include deleted rows. "
            "Give the table's name."
        )
