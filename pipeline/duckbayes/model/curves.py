"""One class against the rest: the ranking metrics, and the counts at any probability threshold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from duckbayes.common.arrays import Floats, Mask

BLOCK_ROWS = 65_536
DECILES = np.arange(1, 11) / 10


class ScoreDistribution:
    """Scores in ascending order, with their weights.

    Without `weights`, each is 1 and `scores` is sorted in place.
    """

    def __init__(self, scores: Floats, weights: Floats | None = None) -> None:
        self.weights, self._tail_weights = None, None
        if weights is None:  # np.sort is several times as fast as np.argsort.
            self.scores = scores
            scores.sort()
        else:
            order = np.argsort(scores)
            self.scores, self.weights = scores[order], weights[order]
            self._tail_weights = np.append(np.cumsum(self.weights[::-1])[::-1], 0.0)
        self.total = float(self.sum_above(-np.inf))

    def sum_above(self, thresholds: Floats | float, *, inclusive: bool = True) -> Any:
        """Return the weight of the scores above each of `thresholds`, and equal to it if `inclusive`."""
        indices = np.searchsorted(self.scores, thresholds, "left" if inclusive else "right")
        return len(self.scores) - indices if self._tail_weights is None else self._tail_weights[indices]

    def find_thresholds(self, fractions: Floats) -> Floats:
        """Return the highest score with at least each of `fractions` of the weight at or above it."""
        tail = np.arange(1.0, len(self.scores) + 1) if self._tail_weights is None else self._tail_weights[-2::-1]
        return self.scores[::-1].take(np.searchsorted(tail, fractions * self.total * (1 - 1e-12)), mode="clip")


@dataclass
class ClassCurve:
    """The predicted probabilities of one class, in the rows that have it (positives) and in the others (negatives)."""

    scores: Floats
    is_positive: Mask
    weights: Floats | None

    def _select_rows(self, mask: Mask) -> ScoreDistribution:
        return ScoreDistribution(self.scores[mask], None if self.weights is None else self.weights[mask])

    @cached_property
    def positives(self) -> ScoreDistribution:
        return self._select_rows(self.is_positive)

    @cached_property
    def negatives(self) -> ScoreDistribution:
        return self._select_rows(~self.is_positive)

    @cached_property
    def all_rows(self) -> ScoreDistribution:
        return ScoreDistribution(self.scores.copy(), self.weights)

    def compute_ranking_metrics(self) -> dict[str, float]:
        """Return `auc`, `average_precision` and `ks`. There must be a positive and a negative row.

        Recall changes only at a positive row's score, so the curves are evaluated at those scores alone.
        """
        positives, negatives = self.positives, self.negatives
        false_rate_sum = precision_sum = ks = 0.0
        for start in range(0, len(positives.scores), BLOCK_ROWS):
            scores = positives.scores[start : start + BLOCK_ROWS]
            weights = 1 if positives.weights is None else positives.weights[start : start + BLOCK_ROWS]
            true_positives, false_positives = positives.sum_above(scores), negatives.sum_above(scores)
            false_rate = false_positives / negatives.total
            strict_false_rate = negatives.sum_above(scores, inclusive=False) / negatives.total
            strict_recall = positives.sum_above(scores, inclusive=False) / positives.total
            false_rate_sum += np.sum(weights * (false_rate + strict_false_rate)) / 2  # A tie counts half.
            precision_sum += np.sum(weights * true_positives / (true_positives + false_positives))
            ks = max(
                ks, (true_positives / positives.total - false_rate).max(), (strict_false_rate - strict_recall).max()
            )
        return {
            "auc": float(1 - false_rate_sum / positives.total),
            "average_precision": float(precision_sum / positives.total),
            "ks": float(ks),
        }

    def compute_gains(self) -> list[dict[str, float]]:
        """Return one row per decile of weight, from the highest scores down.

        Rows whose scores tie across a decile's edge are divided pro rata, so row order never matters.
        """
        rows, positives = self.all_rows, self.positives
        edges = rows.find_thresholds(DECILES)
        rows_above, positives_above = (part.sum_above(edges, inclusive=False) for part in (rows, positives))
        tie_fraction = (DECILES * rows.total - rows_above) / (rows.sum_above(edges) - rows_above)
        captured = positives_above + tie_fraction * (positives.sum_above(edges) - positives_above)
        in_decile = np.diff(captured, prepend=0)
        return to_records(
            decile=np.arange(1, 11),
            min_probability=edges,
            n=np.full(10, rows.total / 10),
            positives=in_decile,
            gain=captured / positives.total,
            lift=10 * in_decile / positives.total,
            cumulative_lift=captured / positives.total / DECILES,
        )


def to_records(**columns: Any) -> list[dict[str, Any]]:
    """Return one dictionary of plain values per row of the NumPy arrays `columns`. NaN becomes None."""
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [{name: value if value == value else None for name, value in zip(columns, row, strict=True)} for row in rows]
