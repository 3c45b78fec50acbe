"""`score`: a source, through a model, to a sink."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa

from duckbayes.common import progress
from duckbayes.common.errors import GateError, UsageError
from duckbayes.common.parallel import map_in_parallel
from duckbayes.config.commands import ScoreConfig
from duckbayes.config.engine import is_spark_frame, is_spark_run
from duckbayes.io import writers
from duckbayes.io.readers.find import NoInputError
from duckbayes.io.readers.records import Records
from duckbayes.io.writers.target import validate_write_options
from duckbayes.monitoring.gates import ScoreResult, ScoresRefusedError, check_gates, log_score_result
from duckbayes.monitoring.reference import TrainingReference
from duckbayes.scoring.scorer import Scorer
from duckbayes.scoring.statistics import ScoringStatistics
from duckbayes.services.outputs import build_guard, check_destination, resolve_local_table
from duckbayes.storage.database import Database
from duckbayes.storage.inputs import open_input
from duckbayes.storage.models import open_model
from duckbayes.storage.score_tables import register_score_table

Stamps = dict[str, pa.Scalar]
"""Constant columns that are appended to the output."""


class EmptyTableError(GateError, NoInputError):
    """A table or query has no rows and `min_rows` requires some: the equivalent of an absent file."""


def score_source(
    database: Database,
    model: str,
    sources: Sequence[object],
    config: ScoreConfig,
    *,
    stamps: Stamps | None = None,
    replacement: writers.RowReplacement | None = None,
    on_batch: Callable[[pa.RecordBatch], object] | None = None,
) -> ScoreResult:
    """Write one output row per row of `sources`, or nothing if a gate refuses. Return the statistics of the run.

    `replacement` selects the rows of an output table to delete. `on_batch` receives each output batch before the gates
    are checked; it is not called on Spark.
    """
    if is_spark_run(sources, config.engine):
        from duckbayes.spark.score import score_to_directory

        if config.write.output:
            build_guard(database, files=[config.score.costs]).check_directory(config.write.output)
        loaded_model = open_model(database, model)
        return score_to_directory(loaded_model, sources, stamps, config, TrainingReference(database, loaded_model.name))
    validate_write_options(config.write)  # Before any wait for the lock.
    with ExitStack() as stack:
        connection = stack.enter_context(database.write()) if config.write.is_local_table else None
        local_table = resolve_local_table(database, config.write)
        scorer, records, guard = stack.enter_context(_open_scoring(database, model, sources, config, stamps))
        sink = stack.enter_context(
            writers.open_sink(config.write, scorer.schema, guard, connection=connection, replacement=replacement)
        )

        def emit_batch(batch: pa.RecordBatch) -> None:
            sink.write(batch)
            if on_batch:
                on_batch(batch)

        try:
            result = score_records(scorer, records, emit_batch, TrainingReference(database, scorer.model.name))
        except ScoresRefusedError:
            if not sink.row_count and (guard.database_sources or guard.local_queries):
                raise EmptyTableError(f"There are no rows in {records.name}. Nothing was written.") from None
            raise
        if connection and local_table:
            register_score_table(connection, local_table, scorer.model.base_name, is_replaced=config.write.replace)
    log_score_result(result)
    return result


def check_scoring(
    database: Database,
    model: str,
    sources: Sequence[object],
    config: ScoreConfig,
    *,
    stamps: Stamps | None = None,
    replacement: writers.RowReplacement | None = None,
) -> None:
    """Raise if `score_source` would reject the columns of `sources` or of the output. Nothing is scored or written."""
    with _open_scoring(database, model, sources, config, stamps) as (scorer, _, guard):
        check_destination(database, config.write, scorer.schema, guard=guard, replacement=replacement)


@contextmanager
def _open_scoring(
    database: Database, model: str, sources: Sequence[object], config: ScoreConfig, stamps: Stamps | None
) -> Iterator[tuple[Scorer, Records, writers.OverwriteGuard]]:
    """Yield the scorer of `model` for the records of `sources`, those records, and the guard of all inputs."""
    with database.share_reads():
        loaded_model = open_model(database, model)
        guard = build_guard(database, sources, [config.score.costs], config.read)
    with open_input(database, sources, config.read) as (records, input_files):
        guard.input_files += [database.path, *input_files]
        scorer = Scorer(loaded_model, config.score, records.schema, records.name, stamps)
        if writers.is_table(config.write):
            scorer.require_passthrough_columns("A table has no row order")
        yield scorer, records, guard


def score_to_memory(database: Database, model: str, sources: Sequence[object], config: ScoreConfig) -> Any:
    """Return the output rows for `sources`: an Arrow table or, for a Spark DataFrame, a lazy Spark DataFrame."""
    is_spark = is_spark_run(sources, config.engine)
    if is_spark and not any(map(is_spark_frame, sources)):
        raise UsageError("Spark does not bring scores into memory. Pass a Spark DataFrame, or an output directory.")
    loaded_model = open_model(database, model)
    reference = TrainingReference(database, loaded_model.name)
    if is_spark:
        from duckbayes.spark.score import score_frame

        return score_frame(loaded_model, sources, config, reference)
    batches: list[pa.RecordBatch] = []
    with open_input(database, sources, config.read) as (records, _):
        scorer = Scorer(loaded_model, config.score, records.schema, records.name)
        log_score_result(score_records(scorer, records, batches.append, reference))
    return pa.Table.from_batches(batches, scorer.schema)


def score_records(
    scorer: Scorer, records: Records, emit: Callable[[pa.RecordBatch], object], reference: TrainingReference | None
) -> ScoreResult:
    """Score `records` on all cores, pass each output batch to `emit` in order, and then check the gates."""
    statistics = ScoringStatistics.create_empty(scorer.model)
    with progress.track_progress("Scoring", records.expected_rows) as advance_progress:
        for batch, batch_statistics in map_in_parallel(scorer, scorer.read_tables(records)):
            emit(batch)
            statistics.add(batch_statistics)
            advance_progress(batch.num_rows)
    return check_gates(scorer.model, statistics, scorer.options, records.name, reference)
