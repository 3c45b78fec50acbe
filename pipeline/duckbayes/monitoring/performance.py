"""Measured performance: scores are stored by key, labels are copied to them as they arrive, and nights are measured.

Only the nights whose labels changed are measured again, so a run's cost does not depend on the number of nights.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.arrays import combine_chunks, to_numpy
from duckbayes.common.names import BATCH_COLUMN, quote_identifier
from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.features.encoder import EncoderRecord
from duckbayes.model.kernel import Model
from duckbayes.model.metrics import Outcomes, compute_summary
from duckbayes.model.outcomes import encode_labels_with_unknown
from duckbayes.storage import datasets, tables
from duckbayes.storage.versions import Version
from duckbayes.values import ValueRules

METRICS = ("accuracy", "baseline_accuracy", "log_loss", "auc")
RECENT_RUN_DATES = 7


@dataclass(frozen=True)
class ScoredRun:
    """The scores that the run number `run` of the job `name` wrote for `run_date` with `version`."""

    run: int
    name: str
    run_date: date
    version: Version


def store_scores(connection: Connection, scored_run: ScoredRun, model: Model, scores: pa.RecordBatchReader) -> None:
    """Keep `scores`, which have the dataset's key columns, and measure those that have a label already."""
    dataset, label = str(scored_run.version.dataset), model.label
    identity = [
        scored_run.run,
        scored_run.name,
        scored_run.run_date,
        dataset,
        scored_run.version.model,
        scored_run.version.version,
    ]
    connection.execute(
        "insert into _nb_keyed_runs (run, name, night, dataset, model, version, label, label_encoder) "
        "values (?, ?, ?, ?, ?, ?, ?, ?)",
        [*identity, label.feature, _serialize_encoder(label)],
    )
    has_probabilities = set(model.probability_columns) <= set(scores.schema.names)  # --top leaves them out.
    probabilities = f"[{', '.join(map(quote_identifier, model.probability_columns))}]" if has_probabilities else "null"
    connection.register("_nb_new_scores", scores)
    connection.execute(
        _render_label_query(connection, "insert_scores", dataset, label.feature, probability_list=probabilities),
        {"run_number": scored_run.run, "dataset": dataset, "classes": model.classes},
    )
    connection.unregister("_nb_new_scores")
    _measure_groups(connection, _list_groups(connection, [scored_run.run]))


def delete_scores(connection: Connection, runs: list[int]) -> None:
    """Delete the keyed scores of `runs`, which a rerun replaces, and take them out of nb_performance."""
    if groups := runs and _list_groups(connection, runs):
        _delete_runs(connection, runs)
        _measure_groups(connection, groups)


def apply_labels(connection: Connection, dataset: str, batches: Sequence[int]) -> None:
    """Give stored scores the labels in `batches` of `dataset`, which were loaded or accepted."""
    if batches and _copy_labels(connection, dataset, f"{BATCH_COLUMN} in {list(batches)}"):
        _measure_groups(connection, _list_groups(connection, _list_labelled_runs(connection, dataset, batches)))


def revert_labels(connection: Connection, dataset: str, batch: int) -> None:
    """Take back the labels that `batch` gave, after it was quarantined or unloaded. Earlier labels apply again."""
    if runs := _list_labelled_runs(connection, dataset, [batch]):
        condition = f"label_batch = {batch} and run in {runs}"
        key = datasets.get_key_sql(datasets.get_key_columns(connection, dataset))
        connection.execute(f"update _nb_keyed_scores set label = null where {condition}")
        _copy_labels(connection, dataset, f"{key} in (select key from _nb_keyed_scores where {condition})")
        connection.execute(f"update _nb_keyed_scores set label_batch = null where {condition}")
        _measure_groups(connection, _list_groups(connection, runs))


def measure_all_run_dates(connection: Connection, dataset: str) -> None:
    """Measure every night of `dataset` that still has stored scores, after some of them were erased."""
    runs = _fetch_column(connection, "select run from _nb_keyed_runs where dataset = ?", [dataset])
    _measure_groups(connection, _list_groups(connection, runs))


def delete_expired_scores(connection: Connection, name: str, model: str, cutoff: date) -> None:
    """Delete the keyed scores of the job `name` from before `cutoff`. Their rows of nb_performance stay."""
    query = "select run from _nb_keyed_runs where name = ? and model = ? and night < ?"
    _delete_runs(connection, _fetch_column(connection, query, [name, model, cutoff]))


def list_recent_performance(connection: Connection, model: str) -> list[dict[str, Any]]:
    """Return the rows of nb_performance for the newest RECENT_RUN_DATES of `model` that have labels, newest first."""
    query = (
        "select * exclude (model) from nb_performance where model = ? and n_labelled > 0 "
        f"order by night desc, version desc limit {RECENT_RUN_DATES}"
    )
    return tables.fetch_rows(connection, query, [model])


def _render_label_query(connection: Connection, name: str, dataset: str, label: str, **fragments: str) -> str:
    return render_sql(
        f"monitoring/{name}",
        key_sql=datasets.get_key_sql(datasets.get_key_columns(connection, dataset)),
        label_column=quote_identifier(label),
        live_rows=datasets.get_live_rows_sql(connection, dataset),
        **fragments,
    )


def _copy_labels(connection: Connection, dataset: str, condition: str) -> int:
    """Copy the labels of the rows of `dataset` that meet `condition`, and return the number of scores updated."""
    query, updated_count = "select label, list(run) from _nb_keyed_runs where dataset = ? group by label", 0
    for label, runs in connection.execute(query, [dataset]).fetchall():
        statement = _render_label_query(connection, "update_labels", dataset, label, condition=condition)
        updated_count += connection.execute(statement, {"runs": runs}).fetchall()[0][0]
    return updated_count


def _list_labelled_runs(connection: Connection, dataset: str, batches: Sequence[int]) -> list[int]:
    query = f"select distinct run from _nb_keyed_scores where label_batch in {list(batches)} and dataset = ?"
    return _fetch_column(connection, query, [dataset])


def _fetch_column(connection: Connection, query: str, parameters: list[object]) -> list[int]:
    return [value for (value,) in connection.execute(query, parameters).fetchall()]


def _delete_runs(connection: Connection, runs: list[int]) -> None:
    for table in ("_nb_keyed_scores", "_nb_keyed_runs") if runs else ():
        connection.execute(f"delete from {table} where run in {runs}")


def _list_groups(connection: Connection, runs: list[int]) -> list[tuple[str, int, date]]:
    """Return the model, version and night of `runs`."""
    query = "select distinct model, version, night from _nb_keyed_runs where list_contains(?::integer[], run)"
    return connection.execute(query, [runs]).fetchall()


def _measure_groups(connection: Connection, groups: Iterable[tuple[str, int, date]]) -> None:
    """Rewrite the row of _nb_performance for each model, version and night in `groups`."""
    condition = "model = ? and version = ? and night = ?"
    for group in groups:
        connection.execute(f"delete from _nb_performance where {condition}", group)
        if not (runs := tables.fetch_rows(connection, f"from _nb_keyed_runs where {condition}", list(group))):
            continue
        scores = f"from _nb_keyed_scores where run in {[run['run'] for run in runs]}"
        [(scored_count,)] = connection.execute(f"select count(*) {scores}").fetchall()
        query = f"select label, prediction, probabilities {scores} and label is not null"
        labelled = connection.sql(query).to_arrow_table()
        metrics = _compute_metrics(labelled, _deserialize_encoder(runs[0]["label_encoder"]))
        connection.execute(
            f"insert into _nb_performance (model, version, night, n_scored, n_labelled, {', '.join(METRICS)}) "
            "values (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [*group, scored_count, metrics.get("rows", 0), *map(metrics.get, METRICS)],
        )


def _serialize_encoder(encoder: CategoricalEncoder) -> str:
    record = encoder.serialize()
    columns = [pa.table(part).to_pydict() for part in (record.levels, record.dictionary)]
    return json.dumps([record.feature, *columns, record.parameters, astuple(encoder.rules)])


def _deserialize_encoder(text: str) -> CategoricalEncoder:
    feature, levels, dictionary, parameters, (exact, null_keys) = json.loads(text)
    levels, dictionary = ({name: pa.array(cells) for name, cells in part.items()} for part in (levels, dictionary))
    record = EncoderRecord(feature, levels, dictionary, parameters)
    return CategoricalEncoder.deserialize(record, ValueRules(exact, tuple(null_keys)))


def _compute_metrics(labelled: pa.Table, encoder: CategoricalEncoder) -> dict[str, Any]:
    """Return the metrics of `labelled` scores. A label that `encoder` lacks is a class with probability 0."""
    if not labelled.num_rows:
        return {}
    labels, class_count = pc.dictionary_encode(combine_chunks(labelled["label"])), len(encoder.levels)
    label_ids, all_classes = encode_labels_with_unknown(encoder, labels.dictionary)
    actual = label_ids[to_numpy(labels.indices)]
    if not len(indices := np.flatnonzero(actual >= 0)):
        return {}
    posteriors = np.zeros((len(all_classes), len(indices)))
    if has_probabilities := not labelled["probabilities"].null_count:
        probabilities = to_numpy(pc.list_flatten(labelled["probabilities"]), 0.0)
        posteriors[:class_count] = probabilities.reshape(-1, class_count)[indices].T
    predicted = to_numpy(labelled["prediction"], -1)[indices]
    outcomes = Outcomes(all_classes, actual[indices], predicted, posteriors, np.ones(len(indices)))
    return compute_summary(outcomes) | ({} if has_probabilities else {"log_loss": None, "auc": None})
