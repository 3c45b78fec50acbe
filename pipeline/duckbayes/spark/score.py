"""`score` on a cluster: every task runs the one scorer, and the driver applies the gates to their statistics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from duckbayes.common import progress
from duckbayes.common.errors import UsageError
from duckbayes.config.commands import ScoreConfig
from duckbayes.config.io import WriteOptions
from duckbayes.io.readers.records import Records
from duckbayes.model.kernel import Model
from duckbayes.monitoring.gates import ScoreResult, check_gates, log_score_result
from duckbayes.monitoring.reference import TrainingReference
from duckbayes.scoring.scorer import Scorer
from duckbayes.scoring.statistics import ScoringStatistics
from duckbayes.spark.distributed import DistributedDataset, to_spark_type
from duckbayes.spark.output_directory import OutputDirectory
from duckbayes.spark.session import Frame
from duckbayes.spark.sources import open_distributed_dataset

_OTHER_FORMATS = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx", ".md", ".gz", ".zst")


def score_to_directory(
    model: Model,
    sources: Sequence[object],
    stamps: dict[str, pa.Scalar] | None,
    config: ScoreConfig,
    reference: TrainingReference,
) -> ScoreResult:
    """Write a directory of Parquet files, or nothing if a gate refuses."""
    output = _get_output(config.write)
    with open_distributed_dataset(sources, config.read, config.engine) as dataset, progress.track_progress("Scoring"):
        scorer, directory = _build_scorer(model, dataset, stamps, config), OutputDirectory(dataset.spark, output)
        directory.check_target(dataset.roots, dataset.list_files())
        with directory.open_staging() as staging_url:
            totals = _write_scores(scorer, dataset, staging_url, "parquet")
            result = check_gates(model, totals.statistics, scorer.options, dataset.name, reference)
            directory.publish_staging(staging_url, totals.partition_ids)
    log_score_result(result)
    return result


def score_frame(model: Model, sources: Sequence[object], config: ScoreConfig, reference: TrainingReference) -> Frame:
    """Return the scores of `sources` as a lazy DataFrame. The gates first make a separate pass, which keeps no row."""
    with open_distributed_dataset(sources, config.read, config.engine) as dataset:
        scorer = _build_scorer(model, dataset, None, config)
        result = check_gates(
            model, _write_scores(scorer, dataset, None, "noop").statistics, scorer.options, dataset.name, reference
        )
        log_score_result(result)
        return build_score_frame(scorer, dataset, None)


@dataclass
class TaskStatistics:
    """The statistics of some tasks. Spark may add a retried task's result twice, so each names its task."""

    statistics: ScoringStatistics
    partition_ids: set[int] = field(default_factory=set)


class _StatisticsAccumulator:
    """Spark's AccumulatorParam protocol. It adds each partition's statistics once."""

    def zero(self, value: TaskStatistics | None) -> None:
        return None

    def addInPlace(self, total: TaskStatistics | None, addend: TaskStatistics | None) -> TaskStatistics | None:
        if total and addend and not addend.partition_ids & total.partition_ids:
            total.statistics.add(addend.statistics)
            total.partition_ids |= addend.partition_ids
        return total or addend


def _get_output(target: WriteOptions) -> str:
    if target.into is not None or target.append:
        raise UsageError(
            "--into and --append do not work on Spark, which writes a Parquet directory. Pass -o DIRECTORY."
        )
    if not target.output or target.output == "-" or Path(target.output).suffix.lower() in _OTHER_FORMATS:
        raise UsageError("Spark writes a directory of Parquet files. Name one with -o, such as -o scored/.")
    return target.output


def _build_scorer(
    model: Model, dataset: DistributedDataset, stamps: dict[str, pa.Scalar] | None, config: ScoreConfig
) -> Scorer:
    scorer = Scorer(model, config.score, dataset.schema, dataset.name, stamps)
    scorer.require_passthrough_columns("Spark's rows have no order")
    return scorer


def _write_scores(scorer: Scorer, dataset: DistributedDataset, url: str | None, file_format: str) -> TaskStatistics:
    accumulator = create_accumulator(dataset)
    build_score_frame(scorer, dataset, accumulator).write.save(
        url, file_format, "overwrite" if url is None else "error"
    )
    return accumulator.value or TaskStatistics(ScoringStatistics.create_empty(scorer.model))


def create_accumulator(dataset: DistributedDataset) -> Any:
    """Return a Spark accumulator of `TaskStatistics`."""
    return dataset.spark.sparkContext.accumulator(None, _StatisticsAccumulator())


def build_score_frame(scorer: Scorer, dataset: DistributedDataset, accumulator: Any) -> Frame:
    """Return the output rows, as a lazy frame whose tasks add their statistics to `accumulator`, if given."""
    types = [
        *map(dataset.get_column_type, scorer.passthrough_columns),
        *map(to_spark_type, scorer.schema.types[len(scorer.passthrough_columns) :]),
    ]
    return dataset.map_partitions(partial(_score_partition, scorer, accumulator), scorer.columns, types).toDF(
        *scorer.schema.names
    )


def _score_partition(
    scorer: Scorer, accumulator: Any, partition_id: int, partition: Iterator[Records]
) -> Iterator[pa.RecordBatch]:
    statistics = ScoringStatistics.create_empty(scorer.model)
    for records in partition:
        for batch, batch_statistics in map(scorer, scorer.read_tables(records)):
            statistics.add(batch_statistics)
            yield batch
    if accumulator is not None and statistics.row_count:
        accumulator.add(TaskStatistics(statistics, {partition_id}))
