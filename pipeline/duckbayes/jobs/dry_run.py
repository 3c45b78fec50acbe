"""`run --dry-run`: connects to each source and output of a job and checks the columns, without writing."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import islice

import pyarrow as pa

from duckbayes.common.errors import DuckbayesError, format_count, format_names, suggest_name
from duckbayes.common.names import normalize_name
from duckbayes.config.commands import LoadConfig, ReportConfig, ScoreConfig, TrainConfig
from duckbayes.config.declare import Overrides
from duckbayes.config.engine import is_spark_run
from duckbayes.io import readers
from duckbayes.io.readers.database import DatabaseSource
from duckbayes.jobs.job import Job
from duckbayes.jobs.load_step import list_unused_columns
from duckbayes.jobs.score_step import build_replacement, build_stamps
from duckbayes.jobs.steps import check_output_files
from duckbayes.jobs.train_step import resolve_source
from duckbayes.model.kernel import Model
from duckbayes.services.outputs import check_destination
from duckbayes.services.report import resolve_report_output
from duckbayes.services.score import check_scoring
from duckbayes.services.train import train_table
from duckbayes.storage import datasets, files, tables, versions
from duckbayes.storage.database import Database
from duckbayes.storage.inputs import open_input
from duckbayes.storage.models import read_model
from duckbayes.training.plan import make_plan

SAMPLE_ROWS = 10_000
_ROW_SETTINGS = ("method", "max_order", "where", "last", "prior", "time")  # A sample is trained without them.


def check_job(database: Database, job: Job) -> list[str]:
    """Return a line for each check that passed, or raise the error that a run would have.

    A source that matches no file is only noted, since the night's files may be yet to come.
    """
    check_output_files(database, job, is_dry_run=True)
    if "report" in job.steps:
        resolve_report_output(job.steps["report"]["model"], job.build_config(ReportConfig))
    checker = _JobChecker(database, job)
    checks = {"load": checker.check_load, "train": checker.check_train, "score": checker.check_score}
    for step, check_step in checks.items():
        if step in job.steps and job.is_spark_step(step):
            checker.lines.append(f"{step}: not checked, as it would start Spark")
        elif step in job.steps:
            check_step()
    return [job.redact_secrets(line) for line in checker.lines]


class _JobChecker:
    def __init__(self, database: Database, job: Job) -> None:
        self.database, self.job = database, job
        self.lines: list[str] = []
        self.sample: pa.Table | None = None  # The first labelled rows, which stand for a model that does not exist yet.
        self.unused_keys = set(map(normalize_name, list_unused_columns(job)))
        self.model_name = job.trained_model

    def check_load(self) -> None:
        """Open each source that has not been loaded, and check that it has the columns that the job names or uses."""
        options, config = self.job.steps["load"], self.job.build_config(LoadConfig)
        model = self._find_model(self.model_name)
        with self.database.read() as connection:
            dataset = datasets.find_dataset(connection, options["dataset"]) or ""
            required = [*(config.load.key or datasets.get_key_columns(connection, dataset))]
            read_options = datasets.inherit_read_options(config.read, datasets.get_read_rules(connection, dataset)[0])
        required += filter(None, [config.load.cursor, options.get("time")])
        train = self.job.steps.get("train", {})
        if train.get("dataset") == options["dataset"] and not config.load.allow_missing_columns:
            required += [*filter(None, [train.get("label")]), *self._list_features(model)]
        for pattern in map(self.job.resolve_path, options["sources"]):
            try:
                sources = readers.find_sources([pattern], read_options)
            except readers.NoInputError as error:
                self.lines.append(f"load: {error}")
                continue
            candidates = list(map(files.IncomingFile, sources))
            with self.database.read() as connection:
                incoming_files = files.select_incoming_files(connection, dataset, candidates, config.load)
            new_sources = [incoming.source for incoming in incoming_files]
            for source in new_sources:
                rows = _read_first_rows(source)
                _require_columns(required, rows.column_names, source.name)
                self.sample = self.sample or rows
            self.lines.append(f"load: opened {format_count(len(new_sources), 'new source')} at {pattern}")

    def check_train(self) -> None:
        """Check that the columns which [train] names exist."""
        name, config = self.job.steps["train"]["dataset"], self.job.build_config(TrainConfig)
        with self.database.read() as connection:
            relation = tables.find_relation(connection, name)
            if relation and self.sample is None:
                self.sample = connection.sql(f"from {relation} limit {SAMPLE_ROWS}").to_arrow_table()
            columns = tables.get_column_names(connection, relation) if relation else []
        if not relation and name != self.job.steps.get("load", {}).get("dataset"):
            try:
                with open_input(self.database, [self.job.resolve_path(name)], config.read) as (records, _):
                    columns, self.sample = records.schema.names, None
            except readers.NoInputError as error:
                self.lines.append(f"train: {error}")
        if columns := list(dict.fromkeys([*columns, *(() if self.sample is None else self.sample.column_names)])):
            model = self._find_model(self.model_name)
            plan = make_plan(name, columns, config.settings, {"label": model.label.feature} if model else {})
            self.lines.append(f"train: {name} has the label {plan.settings.label!r} and every column named")

    def check_score(self) -> None:
        """Check the sources against the model's features, and the output against the scores' columns."""
        options, config = self.job.steps["score"], self.job.build_config(ScoreConfig)
        sources = [resolve_source(self.database, self.job, "score", source) for source in options["sources"]]
        model = self._find_model(options["model"], is_required=options["model"] != self.model_name)
        model_name = model.base_name if model else options["model"]
        replacement = build_replacement(self.job, model_name)
        if not is_spark_run(sources, config.engine):
            check_destination(self.database, config.write, replacement=replacement)
        self.lines.append(f"score: can write to {' at '.join(filter(None, [config.write.into, config.write.output]))}")
        try:
            if model and len(self._list_features(model)) == len(model.features):
                stamps = build_stamps(self.job, 0, model_name, 0)
                check_scoring(self.database, model.name, sources, config, stamps=stamps, replacement=replacement)
            else:
                with open_input(self.database, sources, config.read) as (records, _):
                    features = self._list_features(model) if model else self._infer_features()
                    _require_columns(features, records.schema.names, records.name)
        except readers.NoInputError as error:
            self.lines.append(f"score: {error}")
        else:
            self.lines.append(f"score: opened {', '.join(sources)}, and found every feature")

    def _find_model(self, reference: str | None, is_required: bool = False) -> Model | None:
        with self.database.read() as connection:
            if reference and (is_required or versions.list_versions(connection, reference)):
                return read_model(connection, versions.resolve_version(connection, reference).id)
        return None

    def _list_features(self, model: Model | None) -> list[str]:
        """Return the features of `model` that the next version will have too."""
        names = [feature.name for feature in model.features] if model else []
        return [name for name in names if normalize_name(name) not in self.unused_keys]

    def _infer_features(self) -> list[str]:
        """Return the features that the first version will have, going by the sample."""
        if not self.sample or "train" not in self.job.steps:
            return []
        config = self.job.build_config(TrainConfig)
        roles = {key: value for key, value in config.settings.items() if key not in _ROW_SETTINGS}
        training, _ = train_table(
            self.sample, "the sample", config._replace(settings=Overrides(roles)), previous=None, is_partial=True
        )
        key_keys = set(map(normalize_name, self.job.steps.get("load", {}).get("key", ())))
        return [
            encoder.feature for encoder in training.trained.encoders if normalize_name(encoder.feature) not in key_keys
        ]


def _read_first_rows(source: readers.Source) -> pa.Table:
    """Return the first batch of `source`. Opening a database source would read all of it."""
    if isinstance(source, DatabaseSource):
        with source.open_query() as (client, query), closing(client.stream_query(query)) as batches:
            return pa.Table.from_batches(list(islice(batches, 2))[-1:])[:SAMPLE_ROWS]  # The first has no rows.
    with source.open() as records:
        return pa.Table.from_batches(islice(records.batches(), 1), records.schema)[:SAMPLE_ROWS]


def _require_columns(required: Iterable[str], columns: Sequence[str], source: str) -> None:
    keys = set(map(normalize_name, columns))
    if absent := [name for name in dict.fromkeys(required) if normalize_name(name) not in keys]:
        raise DuckbayesError(
            f"{source} has no column {format_names(absent)}, which the job needs.{suggest_name(absent[0], columns)} "
            "Add it there, or change the job file."
        )
