"""What `score --threshold CLASS=P` would do on labelled rows, for many values of P."""

from typing import Any

import numpy as np

from duckbayes.common.arrays import Floats
from duckbayes.model.curves import ClassCurve, ScoreDistribution, to_records

THRESHOLD_TOLERANCE = 1e-12  # A probability this far below a threshold reaches it.
_TAIL = [0.001, 0.002, 0.005, 0.01, 0.02, 0.03]
TABLE_THRESHOLDS = np.round([*_TAIL, *np.arange(1, 20) / 20, 0.98, 0.99, 0.999], 3)
_RARE_FRACTION = 0.02  # Below it, steps of 0.01 would skip most of a class's useful thresholds.


class CostCurve:
    """The mean cost per row at any threshold, from each row's cost when it is flagged and when it is not."""

    def __init__(self, curve: ClassCurve, flagged_costs: Floats, unflagged_costs: Floats) -> None:
        weights = (1 if curve.weights is None else curve.weights) / curve.all_rows.total
        self._unflagged_cost = float(np.sum(weights * unflagged_costs))
        self._changes = ScoreDistribution(curve.scores, weights * (flagged_costs - unflagged_costs))

    def compute_costs(self, thresholds: Floats) -> Floats:
        costs: Floats = self._unflagged_cost + self._changes.sum_above(thresholds - THRESHOLD_TOLERANCE)
        return costs

    def find_best_threshold(self) -> float:
        """Return the threshold of least cost, rounded down to the fewest decimals that flag the same rows."""
        candidates = np.append(self._changes.scores, 1.0)[::-1]
        best = candidates[np.argmin(self.compute_costs(candidates))]
        scales = 10.0 ** np.arange(1, 16)
        rounded = np.append(np.floor(best * scales) / scales, best)
        first_flagged = np.searchsorted(self._changes.scores, rounded - THRESHOLD_TOLERANCE)
        return float(rounded[np.argmax(first_flagged == first_flagged[-1])])


def count_flagged(curve: ClassCurve, thresholds: Floats) -> tuple[Floats, Floats]:
    """Return the weights of the true positives and of the false positives at each of `thresholds`."""
    lowered = thresholds - THRESHOLD_TOLERANCE
    return curve.positives.sum_above(lowered).astype(float), curve.negatives.sum_above(lowered).astype(float)


def build_threshold_metrics(curve: ClassCurve, costs: CostCurve | None) -> dict[str, Any]:
    """Return the table `thresholds`. With `costs`, it has `expected_cost` and a row for `best_threshold`."""
    best = {} if costs is None else {"best_threshold": costs.find_best_threshold()}
    thresholds = np.union1d(TABLE_THRESHOLDS, list(best.values()))
    true_positives, false_positives = count_flagged(curve, thresholds)
    flagged = true_positives + false_positives
    with np.errstate(invalid="ignore"):
        rows = to_records(
            threshold=thresholds,
            precision=true_positives / flagged,
            recall=true_positives / curve.positives.total,
            volume=flagged / curve.all_rows.total,
            true_positives=true_positives,
            false_positives=false_positives,
            false_negatives=curve.positives.total - true_positives,
            true_negatives=curve.negatives.total - false_positives,
            **({} if costs is None else {"expected_cost": costs.compute_costs(thresholds)}),
        )
    return best | {"thresholds": rows}


def sample_curve(curve: ClassCurve) -> dict[str, Any]:
    """Return a few hundred points at most of `curve`, for the report's charts and slider.

    `points` holds [threshold, true positives, false positives] from the highest threshold down. It is exact at every
    multiple of `step`: the counts there are those of the last point whose threshold is at least as high.
    """
    step_count = 1_000 if curve.positives.total < _RARE_FRACTION * curve.all_rows.total else 100
    steps, fractions = np.arange(step_count + 1) / step_count, np.arange(1, 41) / 40
    quantiles = [part.find_thresholds(fractions) for part in (curve.positives, curve.negatives)]
    thresholds = np.unique(np.concatenate([steps, *quantiles]))[::-1]
    lowered = np.where(np.isin(thresholds, steps), thresholds - THRESHOLD_TOLERANCE, thresholds)
    points = np.column_stack([thresholds, curve.positives.sum_above(lowered), curve.negatives.sum_above(lowered)])
    points[:, 1:] = np.maximum.accumulate(points[:, 1:])
    is_change = np.diff(points[:, 1:], axis=0, prepend=0).any(axis=1)
    return {"step": 1 / step_count, "points": points[is_change].tolist()}
