"""The geometry of the report's charts, in fractions of their width and height. assets/charts.html draws them.

Charts are HTML and inline SVG, so text wraps at any width, prints, and needs neither a script nor a library.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from duckbayes.analysis.explanation import Explanation

Point = tuple[float, float]

MAX_WATERFALL_TERMS = 12


@dataclass
class Bar:
    """A horizontal bar from `start` to `end`, with its label and its value as text."""

    label: str
    text: str
    start: float
    end: float
    style: str = ""
    tooltip: str = ""


@dataclass
class Axis:
    """A linear scale from `low` to `high`, with a label at each key of `ticks`."""

    title: str
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def from_fractions(cls, title: str, low: float = 0.0, high: float = 1.0) -> "Axis":
        """Return an axis of percentages that covers `low` to `high`, with at most six round ticks."""
        step = next(step for step in (1, 2, 5, 10, 20, 25) if _count_steps(low, high, step) <= 5)
        first = min(math.floor(100 * low / step + 1e-9), 100 // step - 1)
        percents = [step * (first + index) for index in range(max(_count_steps(low, high, step), 1) + 1)]
        return cls(title, percents[0] / 100, percents[-1] / 100, {value / 100: f"{value}%" for value in percents})

    def scale_value(self, value: float) -> float:
        """Return the position of `value` as a percentage of the axis's length."""
        return round(100 * (value - self.low) / ((self.high - self.low) or 1), 2)


@dataclass
class LineChart:
    """A line, a dashed reference line, and markers with tooltips."""

    x: Axis
    y: Axis
    line: Sequence[Point]
    reference: Sequence[Point]
    markers: Sequence[tuple[float, float, str]] = ()

    def format_points(self, points: Sequence[Point]) -> str:
        """Return `points` as the attribute of an SVG polyline in a 100 by 100 view box."""
        return " ".join(f"{self.x.scale_value(x):g},{100 - self.y.scale_value(y):g}" for x, y in points)


@dataclass
class HeatCell:
    text: str
    shade: float  # From 0 to 1.
    tooltip: str


@dataclass
class HeatTable:
    """A table of shaded cells, keyed by row index and column index."""

    corner: str
    rows: Sequence[str]
    columns: Sequence[str]
    cells: dict[tuple[int, int], HeatCell] = field(default_factory=dict)


def build_bars(items: Iterable[tuple[str, float]], number_format: str) -> list[Bar]:
    """Return a bar for each label and value in `items`, scaled so that the largest fills the width."""
    items = list(items)
    largest = max((value for _, value in items), default=0) or 1
    return [Bar(label, format(value, number_format), 0, value / largest) for label, value in items]


def build_waterfall(explanation: Explanation) -> list[Bar]:
    """Return bars for the prior, the largest contributions and their total, which starts at log odds 0.

    An infinite contribution is drawn half as long again as the longest finite one.
    """
    prior, *terms = explanation.steps
    steps = [("prior", prior.contribution, prior.evidence)]
    steps += [(f"{step.term} = {step.value}", step.contribution, step.evidence) for step in terms[:MAX_WATERFALL_TERMS]]
    if others := terms[MAX_WATERFALL_TERMS:]:
        steps.append((f"{len(others):,} more", sum(step.contribution for step in others), ("", "")))
    max_length = 1.5 * max((abs(value) for _, value, _ in steps if math.isfinite(value)), default=0) or 1
    bars, end = [], 0.0
    for label, value, evidence in steps:
        start, end = end, end + max(-max_length, min(value, max_length))
        tooltip = " against ".join(filter(None, evidence))
        bars.append(Bar(label, _format_signed(value), start, end, "against" if value < 0 else "", tooltip))
    bars.append(Bar("log odds", _format_signed(explanation.cumulative_log_odds[-1]), 0, end, "total"))
    low, high = min(0, *(bar.end for bar in bars)), max(0, *(bar.end for bar in bars))
    for bar in bars:
        bar.start, bar.end = ((edge - low) / (high - low or 1) for edge in (bar.start, bar.end))
    return bars


def build_calibration_chart(curve: Sequence[dict[str, float]]) -> LineChart:
    """Return the accuracy of the predictions against their stated probability."""
    low = min(min(point["probability"], point["accuracy"]) for point in curve)
    x, y = (Axis.from_fractions(title, low) for title in ("stated probability", "accuracy"))
    markers = [
        (
            point["probability"],
            point["accuracy"],
            "{n:,.0f} rows: stated {probability:.1%}, correct {accuracy:.1%}".format(**point),
        )
        for point in curve
    ]
    return LineChart(x, y, [marker[:2] for marker in markers], [(x.low, x.low), (1, 1)], markers)


def build_class_charts(points: Sequence[Sequence[float]]) -> dict[str, LineChart]:
    """Return the `roc`, `precision-recall` and `gains` charts of rows of threshold, true and false positives."""
    _, positives, negatives = points[-1]
    total, diagonal = positives + negatives, [(0.0, 0.0), (1.0, 1.0)]
    recall_axis = Axis.from_fractions("recall")
    roc = [(false / negatives, true / positives) for _, true, false in points]
    precision = [(true / positives, true / (true + false)) for _, true, false in points]
    gains = [((true + false) / total, true / positives) for _, true, false in points]
    base_rate = [(0.0, positives / total), (1.0, positives / total)]
    return {
        "roc": LineChart(Axis.from_fractions("false positive rate"), recall_axis, [(0, 0), *roc], diagonal),
        "precision-recall": LineChart(
            recall_axis, Axis.from_fractions("precision"), [(0, precision[0][1]), *precision], base_rate
        ),
        "gains": LineChart(Axis.from_fractions("rows flagged"), recall_axis, [(0, 0), *gains], diagonal),
    }


def _count_steps(low: float, high: float, step: int) -> int:
    return math.ceil(100 * high / step - 1e-9) - math.floor(100 * low / step + 1e-9)


def _format_signed(value: float) -> str:
    return f"{value:+.2f}".replace("inf", "∞").replace("-", "−")
