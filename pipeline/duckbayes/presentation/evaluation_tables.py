"""The result of `evaluate` as tables."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.model.metrics import Metrics

SUMMARY_METRICS = (
    *("rows", "accuracy", "baseline_accuracy", "log_loss", "auc", "calibration_error"),
    *("average_precision", "brier_score", "ks", "expected_cost", "baseline_cost", "best_threshold"),
)
_THRESHOLD_METRICS = ("precision", "recall", "volume", "expected_cost")
_GAINS_COLUMNS = ("decile", "min_probability", "positives", "gain", "lift")
_MAX_MATRIX_CLASSES = 12
_MAX_LISTED_ERRORS = 20


def describe_evaluation(result: Metrics) -> str:
    """Return a sentence on how the rows of `result` were held out, and which class is positive."""
    folds = f" in {len(result['folds'])} folds" if len(result.get("folds", ())) > 1 else ""
    positive = "" if result["positive"] is None else f" The positive class is {result['positive']!r}."
    return f"Measured{folds} on {result['rows']:,} rows, {result['split_description']}.{positive}"


def build_long_table(result: Metrics) -> pa.Table:
    """Return one row per number: `method`, `metric`, `class`, `predicted`, `value` and `cutoff`.

    `cutoff` is the threshold of a metric named `threshold_...`, and the decile of `gain` and `lift`.
    """
    rows = [{"method": method} | row for method, metrics in _get_methods(result).items() for row in _list_rows(metrics)]
    rows += [
        {"method": "auto", "metric": f"{row['metric']}_{name}", "value": row[name]}
        for row in result.get("comparison", ())
        for name in ("difference", "p_value")
    ]
    text_fields = [(name, pa.string()) for name in ("method", "metric", "class", "predicted")]
    return pa.Table.from_pylist(rows, pa.schema([*text_fields, ("value", pa.float64()), ("cutoff", pa.float64())]))


def build_wide_tables(result: Metrics) -> dict[str, pa.Table]:
    """Return the tables for a terminal, by title."""
    methods = _get_methods(result)
    classes = {key: [row[key] for row in result["classes"]] for key in ("class", "n")} | {
        f"{method} {name}": [row[name] for row in metrics["classes"]]
        for method, metrics in methods.items()
        for name in ("precision", "recall")
    }
    thresholds = [
        {name: row[name] for name in ("threshold", *_THRESHOLD_METRICS) if name in row} for row in result["thresholds"]
    ]
    tables = {
        "Metrics" + ", ± the standard deviation over folds" * ("folds" in result): _build_summary(result),
        "Classes": pa.table(classes),
        f"Confusion, {result['method']} method": _build_confusion(result),
        f"Gains for {result['positive']!r}": pa.Table.from_pylist(
            [{name: row[name] for name in _GAINS_COLUMNS} for row in result["gains"]]
        ),
        f"Thresholds for {result['positive']!r}": pa.Table.from_pylist(thresholds),
    }
    return {title: _round_numbers(table) for title, table in tables.items() if table.num_rows}


def _round_numbers(table: pa.Table) -> pa.Table:
    """Return `table` with four decimals, except in a threshold, which is to be passed on exactly."""
    columns = [
        pc.round(column, 4) if pa.types.is_floating(column.type) and name != "threshold" else column
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    return pa.table(columns, table.column_names)


def _get_methods(result: Metrics) -> dict[str, Metrics]:
    return dict(result.get("methods") or {result["method"]: result})


def _list_rows(metrics: Metrics) -> Iterator[dict[str, Any]]:
    yield from ({"metric": name, "value": metrics[name]} for name in SUMMARY_METRICS if name in metrics)
    yield from ({"metric": f"{name}_std", "value": std} for name, std in metrics.get("fold_std", {}).items())
    for name in ("precision", "recall"):
        yield from ({"metric": name, "class": row["class"], "value": row[name]} for row in metrics["classes"])
    for row in metrics["confusion"]:
        yield {"metric": "confusion", "class": row["actual"], "predicted": row["predicted"], "value": row["n"]}
    for table, prefix, cutoff, names in (
        ("gains", "", "decile", ("gain", "lift")),
        ("thresholds", "threshold_", "threshold", _THRESHOLD_METRICS),
    ):
        yield from (
            {"metric": prefix + name, "class": metrics["positive"], "value": row[name], "cutoff": row[cutoff]}
            for row in metrics[table]
            for name in names
            if name in row
        )


def _build_summary(result: Metrics) -> pa.Table:
    """Return a row per metric, with a column per method and, after `--compare`, the test of their difference."""
    names = [name for name in SUMMARY_METRICS[1:] if result.get(name) is not None]
    columns = {"metric": names}
    for method, metrics in _get_methods(result).items():
        deviations = {name: f" ± {std:.4f}" for name, std in metrics.get("fold_std", {}).items() if std is not None}
        columns[method] = [
            str(metrics[name]) if name == "best_threshold" else f"{metrics[name]:.4f}{deviations.get(name, '')}"
            for name in names
        ]
    if "comparison" in result:
        verdicts = {
            row["metric"]: f"{row['better'] or 'within chance'} (p = {row['p_value']:.3f})"
            for row in result["comparison"]
        }
        columns["better"] = [verdicts.get(name, "") for name in names]
    return pa.table(columns)


def _build_confusion(result: Metrics) -> pa.Table:
    """Return the confusion matrix or, with many classes, its most frequent errors."""
    classes = [row["class"] for row in result["classes"]]
    if len(classes) > _MAX_MATRIX_CLASSES:
        errors = (row for row in result["confusion"] if row["actual"] != row["predicted"])
        return pa.Table.from_pylist(sorted(errors, key=lambda row: -row["n"])[:_MAX_LISTED_ERRORS])
    counts = {(row["actual"], row["predicted"]): row["n"] for row in result["confusion"]}
    headings: dict[str | None, str] = {name: f"as {name}" for name in classes}
    if any(predicted is None for _, predicted in counts):
        headings[None] = "no prediction"
    return pa.table(
        {"actual": classes}
        | {heading: [counts.get((actual, name), 0.0) for actual in classes] for name, heading in headings.items()}
    )
