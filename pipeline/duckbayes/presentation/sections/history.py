"""The model over time: measured performance, drift, runs and versions."""

from datetime import date

from duckbayes.common.templates import render_sql
from duckbayes.monitoring.drift import USUAL_LIMIT
from duckbayes.presentation import charts
from duckbayes.presentation.sections.context import MAX_BARS, Record, ReportContext
from duckbayes.storage.tables import fetch_rows

_MAX_ROWS = 100
_MAX_DRIFT_RUNS = 21


def build_history(context: ReportContext) -> Record:
    """Return `performance`, `drift`, `runs` and `versions`, newest first, over all versions of the model."""

    def fetch_newest(query: str) -> list[Record]:
        return fetch_rows(context.connection, f"{query} limit {_MAX_ROWS}", {"model": context.version.model})

    drift_query = f"from nb_drift where model = ? qualify dense_rank() over (order by run desc) <= {_MAX_DRIFT_RUNS}"
    performance = fetch_newest(render_sql("presentation/performance"))
    return {
        "performance": {"rows": performance, "chart": _build_performance_chart(performance)} if performance else None,
        "drift": _build_drift(
            fetch_rows(context.connection, f"{drift_query} order by psi desc", [context.version.model])
        ),
        "runs": fetch_newest("from nb_runs where model = $model order by run desc"),
        "versions": [
            row | {"trained": f"{row['trained_at']:%Y-%m-%d %H:%M}", "status": "current" if row["is_current"] else None}
            for row in fetch_newest("from nb_all_models where model = $model order by version desc")
        ],
    }


def _build_performance_chart(rows: list[Record]) -> charts.LineChart:
    """Return the measured and the held-out accuracy by run date."""
    markers = [
        (row["night"].toordinal(), row["accuracy"], f"{row['night']}: {row['accuracy']:.1%} of {row['n_labelled']:,}")
        for row in rows
    ]
    held_out = [
        (row["night"].toordinal(), row["held_out_accuracy"]) for row in rows if row["held_out_accuracy"] is not None
    ]
    first, last = markers[-1][0], markers[0][0]
    ticks = {float(day): date.fromordinal(day).isoformat() for day in (first, (first + last) // 2, last)}
    if first == last:
        first, last = first - 1, last + 1
        held_out = [(day, accuracy) for _, accuracy in held_out[:1] for day in (first, last)]
    accuracies = [point[1] for point in (*markers, *held_out)]
    y = charts.Axis.from_fractions("accuracy", min(accuracies), max(accuracies))
    return charts.LineChart(
        charts.Axis("night", first, last, ticks), y, [point[:2] for point in markers], held_out, markers
    )


def _build_drift(rows: list[Record]) -> charts.HeatTable | None:
    """Return the features that drifted most, by run, from `rows` of nb_drift in descending order of psi."""
    run_dates = dict(sorted({row["run"]: str(row["night"]) for row in rows}.items()))
    features = list(dict.fromkeys(row["feature"] for row in rows))[:MAX_BARS]
    names = ["(predicted classes)" if name is None else name for name in features]
    table = charts.HeatTable("Feature", names, list(run_dates.values()))
    for row in rows:
        if row["feature"] in features:
            tooltip = f"Run {row['run']}: {row['unseen']:,} unseen, {row['missing']:,} missing"
            position = features.index(row["feature"]), list(run_dates).index(row["run"])
            table.cells[position] = charts.HeatCell(f"{row['psi']:.2f}", row["psi"] / USUAL_LIMIT / 2, tooltip)
    return table if rows else None
