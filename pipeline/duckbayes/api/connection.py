"""`connect`: a method for each command."""

import datetime
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from duckbayes.api.frames import convert_row, to_frame
from duckbayes.common.errors import DuckbayesError, UsageError
from duckbayes.config.commands import (
    EvaluateConfig,
    ExplainConfig,
    ExportConfig,
    InferConfig,
    LoadConfig,
    QueryConfig,
    ReportConfig,
    ScoreConfig,
    TrainConfig,
    build_config,
)
from duckbayes.config.declare import OptionValue
from duckbayes.config.engine import is_spark_frame
from duckbayes.io.columns import format_cell
from duckbayes.jobs.run import run_job
from duckbayes.services import catalog
from duckbayes.services.evaluate import evaluate_model
from duckbayes.services.explain import explain_prediction
from duckbayes.services.export import export_model
from duckbayes.services.infer import infer_classes as infer_table
from duckbayes.services.load import accept_batch, load_dataset, unload_batch
from duckbayes.services.maintenance import delete_records, vacuum_database
from duckbayes.services.query import resolve_query, run_query, show_query
from duckbayes.services.score import score_source, score_to_memory
from duckbayes.services.status import get_status_summary, get_status_table
from duckbayes.services.train import save_model, train_model
from duckbayes.storage.database import Database
from duckbayes.storage.models import open_version

if TYPE_CHECKING:
    from duckbayes.api.estimator import NaiveBayes

StrPath = str | os.PathLike[str]


def connect(path: StrPath | None = None, **options: OptionValue) -> "Connection":
    """Return the database at `path`: by default $DUCKBAYES_DB, else duckbayes.duckdb.

    The `options` are wait, threads and memory_limit.
    """
    return Connection(Database(db=path, **options))


def infer(matrix: object, observed: Sequence[str] | str = (), **options: OptionValue) -> pd.DataFrame:
    """Return `class`, `posterior` and `rank` for each row of `matrix`, whose first column or index has the classes."""
    if isinstance(matrix, pd.DataFrame) and _has_classes_in_index(matrix):
        matrix = matrix.reset_index(names="class")
    return to_frame(infer_table(matrix, observed, build_config(InferConfig, options)))


def _has_classes_in_index(matrix: pd.DataFrame) -> bool:
    """Return whether the index names the classes. Integers do only in a named index, as filtering leaves them too."""
    if matrix.empty or "class" in matrix.columns or not pd.api.types.is_numeric_dtype(matrix.dtypes.iloc[0]):
        return False
    return matrix.index.name is not None or not pd.api.types.is_integer_dtype(matrix.index)


class Connection:
    """A database file. Each method is the command of that name, and takes its options as keywords.

    A source is what the command takes, or a pandas, Polars or Arrow table. The file is open only during a call, so
    there is nothing to close.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def path(self) -> Path:
        return self._database.path

    def __repr__(self) -> str:
        return f"duckbayes.connect({str(self.path)!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        return None

    def load(self, dataset: str, *sources: object, **options: OptionValue) -> dict[str, Any]:
        """Append `sources` to `dataset`. Return the `rows`, `files` and `batches` that were loaded."""
        result = load_dataset(self._database, dataset, _convert_sources(sources), build_config(LoadConfig, options))
        counts = {"files": result.file_count, "rows": result.row_count, "skipped": result.skipped_count}
        return {"dataset": result.dataset, "batches": result.batches} | counts

    def unload(self, dataset: str, batch: int) -> int:
        """Remove `batch` from `dataset`, and return its row count."""
        return unload_batch(self._database, dataset, batch)

    def accept(self, dataset: str, batch: int) -> None:
        """Let training use a batch that `run` quarantined."""
        accept_batch(self._database, dataset, batch)

    def delete(self, dataset: str, where: str, *, yes: bool = True) -> int:
        """Erase the rows that satisfy `where`, and their stored scores, without asking. Return their number."""
        if not yes:
            raise UsageError("Python does not prompt for confirmation. Leave out yes=False to delete the rows.")
        return delete_records(self._database, dataset, where).row_count

    def vacuum(self) -> int:
        """Rewrite the file without its free space, and return the number of bytes by which it shrank."""
        return vacuum_database(self._database)

    def train(self, dataset: object, **options: OptionValue) -> str:
        """Store a new version of a model, and return it as `name@version`."""
        return str(train_model(self._database, _convert_source(dataset), build_config(TrainConfig, options)).version)

    def score(self, model: str, *sources: object, **options: OptionValue) -> Any:
        """Return a row of scores per input row, under a pandas input's index; None with `output` or `into`.

        A Spark DataFrame gives a Spark DataFrame.
        """
        arguments = _convert_sources(sources)
        if options.get("output") or options.get("into"):
            score_source(self._database, model, arguments, build_config(ScoreConfig, options))
            return None
        scores = score_to_memory(self._database, model, arguments, build_config(ScoreConfig, options))
        return scores if is_spark_frame(scores) else to_frame(scores, arguments)

    def explain(self, model: str, *arguments: object, against: object = None, **options: OptionValue) -> pd.DataFrame:
        """Return the prior and each term's contribution, for a dictionary, a pandas row, or a source's row."""
        options["against"] = format_cell(against)
        return to_frame(
            explain_prediction(
                self._database, model, list(map(convert_row, arguments)), build_config(ExplainConfig, options)
            ).to_table()
        )

    def evaluate(self, dataset: object, *, test: object = None, **options: OptionValue) -> dict[str, Any]:
        """Return the metrics that `evaluate --json` prints."""
        options["positive"] = format_cell(options.get("positive"))
        return evaluate_model(
            self._database,
            _convert_source(dataset),
            build_config(EvaluateConfig, options),
            test=_convert_test_rows(test),
        )

    def infer(self, matrix: object, observed: Sequence[str] | str = (), **options: OptionValue) -> pd.DataFrame:
        """Return what `duckbayes.infer` does."""
        return infer(matrix, observed, **options)

    def sql(
        self, query: str | None = None, *, file: StrPath | None = None, **options: OptionValue
    ) -> pd.DataFrame | None:
        """Return the rows of `query`, or None if it has none or they go to `output`. It is read-only unless `write`."""
        source = None if file is None else os.fspath(file)
        text, config = resolve_query(query, source), build_config(QueryConfig, options)
        if config.query.output or config.query.format:
            show_query(self._database, text, config, source=source)
            return None
        with run_query(self._database, text, write=config.query.write) as rows:
            return None if rows is None else to_frame(rows.read_all())

    def export(self, model: str, **options: OptionValue) -> str | None:
        """Write a model in another `format` to `output`. Without an output, return the text."""
        return export_model(self._database, model, build_config(ExportConfig, options))

    def report(self, model: str, **options: OptionValue) -> Path | str:
        """Write a model's report to `output`, and return its path."""
        from duckbayes.services.report import write_report

        return write_report(self._database, model, build_config(ReportConfig, options))

    def run(self, job: StrPath, *, date: datetime.date | str | None = None, dry_run: bool = False) -> dict[str, Any]:
        """Run a job file, and return its record."""
        return run_job(self._database, job, date=date, dry_run=dry_run)

    def status(self, *, all_batches: bool = False, json: bool = False) -> pd.DataFrame | dict[str, Any]:
        """Return the rows that `duckbayes status` prints or, with `json`, its object as a dictionary."""
        if json:
            return get_status_summary(self._database, all_batches=all_batches)
        return to_frame(get_status_table(self._database, all_batches=all_batches))

    def history(self, model: str) -> pd.DataFrame:
        """Return a row for each version of `model`."""
        return to_frame(catalog.get_history(self._database, model))

    def rollback(self, model: str, version: int | None = None, *, release: bool = False) -> str:
        """Make an older version current, and return it as `name@version`."""
        return str(catalog.rollback_model(self._database, model, version, release=release))

    def drop(self, name: str, *, dataset: bool = False, model: bool = False, keep: int | None = None) -> None:
        """Remove a dataset, a model or old versions, without asking."""
        catalog.drop_objects(self._database, name, dataset=dataset, model=model, keep=keep)

    def save(self, name: str, estimator: "NaiveBayes") -> str:
        """Store a fitted estimator as the model's next version, and return that as `name@version`."""
        from duckbayes.api.estimator import NaiveBayes

        if not isinstance(estimator, NaiveBayes):
            raise DuckbayesError(f"A {type(estimator).__name__} cannot be saved. Pass a fitted NaiveBayes.")
        return str(save_model(self._database, name, estimator._get_state().to_version()))

    def model(self, model: str) -> "NaiveBayes":
        """Return the stored `model` as a fitted estimator that is independent of the file."""
        from duckbayes.api.estimator import NaiveBayes
        from duckbayes.api.fitted import FittedState

        with self._database.read() as connection:
            _, loaded, stored = open_version(connection, model)
        return NaiveBayes._from_state(FittedState.from_version(stored, loaded))


def _convert_test_rows(test: object) -> object:
    return _convert_sources([test])[0] if isinstance(test, list | tuple) and _is_row_list(test) else test


def _is_row_list(items: Sequence[Any]) -> bool:
    return bool(items) and all(
        isinstance(row, Mapping) and all(map(pd.api.types.is_scalar, row.values())) for row in items
    )


def _convert_source(source: object) -> object:
    return _convert_sources([source]) if isinstance(source, list | tuple) else source


def _convert_sources(sources: Sequence[Any]) -> Sequence[object]:
    """Return the `sources`, which were passed one by one or as one list. A list of dictionaries becomes a frame."""
    if len(sources) != 1 or not isinstance(sources[0], list | tuple):
        return sources
    return [pd.DataFrame(sources[0])] if _is_row_list(sources[0]) else sources[0]
