"""`train`: fits a model to a table, files or a frame, and stores it as a new version."""

import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from duckbayes.common import progress
from duckbayes.common.errors import UsageError
from duckbayes.common.names import BATCH_COLUMN
from duckbayes.common.scratch import Connection
from duckbayes.config.commands import TrainConfig
from duckbayes.config.engine import is_spark_run
from duckbayes.io.urls import is_url
from duckbayes.model.stored import StoredModel
from duckbayes.presentation.training_summary import format_summary
from duckbayes.storage import datasets, tables, versions
from duckbayes.storage.database import Database
from duckbayes.storage.versions import Version
from duckbayes.training import high_cardinality
from duckbayes.training.count_store import CountStore
from duckbayes.training.holdout import HELD_OUT_ROWS
from duckbayes.training.incremental import train_on_dataset
from duckbayes.training.inheritance import PlanBuilder
from duckbayes.training.learn import Holdout, Training, train_on_rows, train_on_snapshot
from duckbayes.training.plan import make_plan
from duckbayes.training.read_rules import select_column_formats
from duckbayes.training.rows import sample_indices
from duckbayes.training.snapshot import CountSnapshot
from duckbayes.training.source import SelectedRows, select_rows, select_table_rows
from duckbayes.training.table_rows import TableRows
from duckbayes.training.trained import TrainedModel

log = logging.getLogger(__name__)


@dataclass
class TrainResult:
    """The version that `train_model` stored, or found to be up to date."""

    version: Version
    training: Training

    @property
    def trained(self) -> TrainedModel:
        return self.training.trained

    def fit_holdout_model(self, batches: list[int]) -> Holdout | None:
        """Return a sample of the training rows in `batches`, and the model without it, or None if there are too few.

        The sample has half of those rows, up to HELD_OUT_ROWS. The database must have stayed open since training.
        """
        rows = self.training.rows
        if not isinstance(rows, TableRows) or self.version.batches is None:
            return None
        return self.training.hold_out(
            lambda row_count: sample_indices(row_count, min(HELD_OUT_ROWS, row_count // 2), seed=2),
            rows.columns,
            f"coalesce(list_contains({batches}::integer[], {BATCH_COLUMN}), false)",
        )


def train_model(database: Database, source: object, config: TrainConfig, *, as_candidate: bool = False) -> TrainResult:
    """Store a new version of the model of `source`, and make it current.

    A candidate, which the nightly job trains, inherits no setting but the label, is not made current, and is not stored
    if it equals the newest version.
    """
    # Spark reads nothing from the database, so others may use it for as long as the cluster works.
    with nullcontext() if is_spark_run(source, config.engine) else database.write() as writer:
        with database.read() as connection:
            name = config.train.name or infer_model_name(connection, source)
            versions.check_name(name)
            history = [] if config.train.reset else versions.list_versions(connection, name)
            dataset = datasets.find_dataset(connection, source) if writer and isinstance(source, str) else None
            read_options, formats = datasets.get_read_rules(connection, dataset) if dataset else (config.read, {})
            inherited = history[-1].settings if history else {}
            if as_candidate:
                inherited = {"label": inherited.get("label", "")}
            builder = PlanBuilder.from_database(connection, history, dataset, config.settings, inherited)
        with (
            select_rows(database, writer, source, builder.settings, config.read)
            if writer
            else _select_spark_rows(source, builder.settings, config) as selected,
            progress.track_progress(f"Training {name}"),
        ):
            rows = selected.rows
            plan = builder.build_plan(rows)
            if dataset and isinstance(rows, TableRows):
                store = CountStore(rows.connection, dataset, history[-1].model if history else name)
                training = train_on_dataset(rows, plan, store, reset=not history)
            else:
                training = train_on_rows(rows, plan)
        formats = dict(selected.get_column_formats()) if selected.get_column_formats else formats
        training.trained.column_formats = select_column_formats(training.trained, formats, read_options)
        stored = training.trained.to_stored_model()
        with database.write() as connection:
            for newest in versions.list_versions(connection, name)[-1:]:
                if as_candidate and (newest.digest, newest.batches) == (stored.header["digest"], selected.batches):
                    log.info("%s is up to date.", newest)
                    return TrainResult(newest, training)
            version = versions.save_version(connection, name, stored, rows.name, selected.batches)
            versions.save_training_files(connection, version, selected.paths)
            if not as_candidate:
                versions.make_current(connection, version)
    log.info("%s", format_summary(version, training.trained))
    return TrainResult(version, training)


def save_model(database: Database, name: str, stored: StoredModel) -> Version:
    """Store `stored`, which was fitted in memory, as the next version of the model `name`, and make it current."""
    with database.write() as connection:
        version = versions.save_version(connection, name, stored)
        versions.make_current(connection, version)
    return version


def train_table(
    table: pa.Table, source_name: str, config: TrainConfig, *, previous: CountSnapshot | None, is_partial: bool
) -> tuple[Training, CountSnapshot | None]:
    """Return the model of `table`, in no database, and the counts to which later rows can be added, if any can.

    If `is_partial`, the model includes the rows counted in `previous`, and more rows are expected.
    """
    rows = select_table_rows(table, source_name, config.settings.get("where", ""))
    plan = make_plan(rows.name, rows.columns, config.settings)
    training = train_on_snapshot(rows, plan, previous) if is_partial else train_on_rows(rows, plan, hold_out=False)
    if log.isEnabledFor(logging.INFO):
        log.info("%s", format_summary("the model", training.trained))
    if plan.settings.method == "auto":
        return training, None
    snapshot = CountSnapshot.from_counts(training.counts)
    # An identifier's values are kept only while further rows may yet show that they repeat.
    is_provisional = is_partial and training.trained.row_count <= high_cardinality.EXACT_ROWS
    return training, snapshot if is_provisional else snapshot.drop_sensitive_values(training.decisions)


def infer_model_name(connection: Connection, source: object) -> str:
    """Return the name of a model that is trained on `source` without `--name`."""
    if isinstance(source, str) and tables.find_relation(connection, source):
        return source
    if not isinstance(source, str | Path) or "*" in str(source) or is_url(source) or source == "-":
        raise UsageError("This source has no name to give the model. Pass --name.")
    return Path(source).name.split(".")[0] or Path(source).resolve().name


def _select_spark_rows(
    source: object, settings: dict[str, Any], config: TrainConfig
) -> AbstractContextManager[SelectedRows]:
    from duckbayes.spark.rows import open_spark_rows

    return open_spark_rows(source, settings, config.read, config.engine)
