"""`evaluate`: cross-validate a method, or test a stored model."""

import logging

import numpy as np
import pyarrow as pa

from duckbayes.analysis.comparison import compare_methods
from duckbayes.analysis.cross_validation import CrossValidation
from duckbayes.analysis.leakage import find_leaking_columns
from duckbayes.analysis.overlap import describe_overlap
from duckbayes.analysis.scored_rows import score_test_rows
from duckbayes.analysis.split_hints import suggest_splits
from duckbayes.common import progress
from duckbayes.common.arrays import Floats
from duckbayes.common.errors import DuckbayesError, UsageError, format_names
from duckbayes.config.commands import EvaluateConfig
from duckbayes.config.declare import format_flag
from duckbayes.config.evaluation import EvaluateOptions
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.model.kernel import map_class_numbers
from duckbayes.model.metrics import Metrics, compute_metrics
from duckbayes.monitoring.columns import find_column_faults
from duckbayes.monitoring.gates import log_unseen_values
from duckbayes.scoring.decisions import read_costs
from duckbayes.storage import datasets, versions
from duckbayes.storage.database import Database
from duckbayes.storage.inputs import open_input
from duckbayes.storage.models import open_model
from duckbayes.training.inheritance import PlanBuilder
from duckbayes.training.plan import Plan
from duckbayes.training.rows import Rows, StreamedRows
from duckbayes.training.source import select_rows

log = logging.getLogger(__name__)

METHODS = ("naive", "auto")
_MAX_CACHED_CELLS = 5_000_000
_TEST_OPTIONS = ("null", "label", "positive", "costs")


def evaluate_model(database: Database, source: object, config: EvaluateConfig, *, test: object = None) -> Metrics:
    """Cross-validate on the rows of `source` or, given `test` rows, test the stored model that `source` names.

    Return what `evaluate --json` prints, as docs/evaluation.md describes it.
    """
    if test is not None:
        return _evaluate_stored_model(
            database, str(source), list(test) if isinstance(test, list | tuple) else [test], config
        )
    overrides = dict(config.settings)
    if config.evaluate.compare and overrides.get("max_order"):
        overrides.setdefault("method", "auto")  # The only method that has the setting.
    with database.read() as connection:
        history = versions.list_versions(connection, source) if isinstance(source, str) else []
        dataset = datasets.find_dataset(connection, source) if isinstance(source, str) else None
        inherited = history[-1].settings if history and not overrides.get("label") else {}
        if inherited:
            log.info("Using the settings of %s.", history[-1])
        builder = PlanBuilder.from_database(connection, history, dataset, overrides, inherited)
        with select_rows(database, connection, source, builder.settings, config.read) as selected:
            plan = builder.build_plan(selected.rows)
            return _run_cross_validation(_cache_rows(selected.rows), plan, config.evaluate)


def _cache_rows(rows: Rows) -> Rows:
    """Return `rows` in memory if they are few, so that they are read only once."""
    if not 0 < rows.size * len(rows.columns) <= _MAX_CACHED_CELLS:
        return rows
    return StreamedRows.from_table(pa.concat_tables(rows.stream_tables(rows.columns)), rows.name)


def _run_cross_validation(rows: Rows, plan: Plan, options: EvaluateOptions) -> Metrics:
    methods = METHODS if options.compare else (plan.settings.method,)
    with progress.track_progress("Evaluating", options.folds * len(methods)) as advance:
        validation = CrossValidation(rows, plan, options)
        positive, costs = _resolve_decision_options(validation.full_model.label, options)
        results = {method: validation.evaluate_method(method, positive, costs, advance) for method in methods}
    leaks = dict(find_leaking_columns(validation.counts, validation.full_model))
    for column, accuracy in leaks.items():
        log.warning(
            "%r alone predicts the label in %.1f%% of rows. If it is known only afterwards, pass --ignore for it.",
            column,
            100 * accuracy,
        )
    suggestions = {} if plan.settings.time or plan.settings.group else suggest_splits(rows, plan)
    _warn_of_random_folds(suggestions)
    result = results[plan.settings.method] | {"giveaways": list(leaks), "suggested_splits": suggestions}
    if options.compare:
        result |= {"methods": results, "comparison": compare_methods(*results.values())}
    return result


def _warn_of_random_folds(suggestions: dict[str, list[str]]) -> None:
    if columns := suggestions.get("time"):
        log.warning(
            "The rows are in time order, so random folds may overestimate accuracy. To test on later rows, pass "
            "--time %r.",
            columns[0],
        )
    if columns := suggestions.get("group"):
        log.warning(
            "Rows repeat values of %s, so random folds may overestimate accuracy. To test on new ones, pass "
            "--group %r.",
            format_names(columns, max_count=3),
            columns[0],
        )


def _resolve_decision_options(label: CategoricalEncoder, options: EvaluateOptions) -> tuple[int | None, Floats | None]:
    """Return the index of the class that `--positive` names, and the matrix of `--costs`."""
    costs = read_costs(label, options.costs) if options.costs else None
    if options.positive is None:
        return None, costs
    return int(np.nanargmax(map_class_numbers(label, [(options.positive, 1)], "--positive"))), costs


def _evaluate_stored_model(
    database: Database, reference: str, sources: list[object], config: EvaluateConfig
) -> Metrics:
    changed = [name for name, value in vars(config.evaluate).items() if value != getattr(EvaluateOptions, name)]
    if unused := [name for name in [*config.settings, *changed] if name not in _TEST_OPTIONS]:
        raise UsageError(
            f"--test checks a model as it was trained, so {format_flag(unused[0])} has no effect. Leave it out."
        )
    model = open_model(database, reference)
    positive, costs = _resolve_decision_options(model.label, config.evaluate)
    with open_input(database, sources, config.read) as (records, paths):
        scored = score_test_rows(model, records, config.settings.get("label") or model.label.feature)
    outcomes = scored.outcomes
    log_unseen_values(model, scored.statistics)
    if faults := [f"  {fault.description}" for fault in find_column_faults(model, scored.statistics)]:
        log.warning("%s looks recoded, so `score` would refuse it.\n%s", records.name, "\n".join(faults[:10]))
    if unknown_labels := sorted(set(outcomes.classes) - set(model.classes)):
        problem = f"{records.name} has labels that {model.name} lacks: {format_names(unknown_labels)}."
        if costs is not None:
            raise DuckbayesError(f"{problem} They have no cost: remove those rows, or leave --costs out.")
        log.warning("%s They count as errors.", problem)
    if positive is not None:
        positive = scored.class_indices[positive]
    elif len(model.classes) == 2:
        positive = outcomes.find_rarest(scored.class_indices)
    split = {"split": "test", "split_description": f"from {records.name}"}
    if overlap := describe_overlap(database, scored, sources, [path for path in paths if path.is_file()]):
        split = {"split": "training", "split_description": f"from {records.name}; {overlap}"}
        log.warning(
            "The test rows are not new: %s, so the metrics of %s are too high. Pass rows that it has not seen, "
            "or leave out --test to cross-validate.",
            overlap,
            model.name,
        )
    return {"model": model.name, "method": model.settings.method} | split | compute_metrics(outcomes, positive, costs)
