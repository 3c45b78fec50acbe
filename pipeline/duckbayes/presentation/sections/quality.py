"""The overview of the training data, and the held-out metrics."""

from duckbayes.model.metrics import Metrics
from duckbayes.presentation import charts
from duckbayes.presentation.sections.context import MAX_BARS, MAX_CLASSES, Record, ReportContext
from duckbayes.training.splits import RANDOM_SPLIT


def build_overview(context: ReportContext) -> Record:
    """Return the class balance and the most important features."""
    total_weight, classes = context.stored["versions"]["n"][0].as_py(), context.largest_classes
    top = context.ranking[: max(MAX_BARS, len(classes))]
    return {
        "total_weight": total_weight,
        "classes": classes,
        "balance": charts.build_bars([(row["class"], row["n"] / total_weight) for row in classes], ".1%"),
        "importance": charts.build_bars([(row["feature"], row["importance"]) for row in top], ".3f"),
    }


def build_quality(metrics: Metrics | None) -> Record | None:
    """Return the charts of the held-out `metrics`, or None if there are none."""
    if not metrics:
        return None
    sizes = {row["class"]: row["n"] for row in metrics["classes"]}
    errors = [row for row in metrics["confusion"] if row["predicted"] not in (row["actual"], None)]
    errors = sorted(errors, key=lambda row: -row["n"])[:MAX_BARS]
    curves = metrics.get("curves", [])
    default_class = min(reversed([curve["class"] for curve in curves]), key=sizes.__getitem__, default=None)
    if len(curves) > 2:  # The rarest of many classes has too few held-out rows for a curve.
        default_class = max((curve["class"] for curve in curves), key=sizes.__getitem__)
    return {
        "split": (RANDOM_SPLIT | metrics)["split_description"],
        "majority_class": max(sizes, key=sizes.__getitem__),
        "confusion": _build_confusion(metrics["confusion"], sizes),
        "errors": charts.build_bars([(f"{row['actual']} → {row['predicted']}", row["n"]) for row in errors], ",.0f"),
        "calibration": charts.build_calibration_chart(metrics["calibration"]),
        "curves": [
            curve
            | {"charts": charts.build_class_charts(curve["points"]), "is_default": curve["class"] == default_class}
            for curve in curves
        ],
    }


def _build_confusion(pairs: list[Record], sizes: dict[str, float]) -> charts.HeatTable:
    names = sorted(sorted(sizes, key=lambda name: -sizes[name])[:MAX_CLASSES])
    table = charts.HeatTable("True class", names, names)
    for pair in pairs:
        if pair["actual"] in names and pair["predicted"] in names:
            fraction = pair["n"] / sizes[pair["actual"]]
            tooltip = f"{pair['actual']}, predicted as {pair['predicted']}: {fraction:.1%}"
            position = names.index(pair["actual"]), names.index(pair["predicted"])
            table.cells[position] = charts.HeatCell(f"{pair['n']:,.0f}", fraction, tooltip)
    return table
