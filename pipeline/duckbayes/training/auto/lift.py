"""The formula of sql/views/45_lift.sql, with each row left out of the counts that score it."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, softmax

from duckbayes.common.arrays import Codes, Floats, factorize_keys, sum_by_code
from duckbayes.features.encoder import UNSEEN
from duckbayes.features.evidence import compute_dirichlet_evidence
from duckbayes.training.auto.sample import Float32s, rotate_classes

_EPSILON = np.float32(1e-20)
_SMOOTHING_GRID = 2.0 ** np.arange(-5, 7, dtype=np.float64)


def count_by_class(indices: Codes, class_ids: Codes, weights: NDArray[Any], size: int, class_count: int) -> Float32s:
    """Return the sums of `weights` as `size` rows, one per value of `indices`, by classes."""
    counts = sum_by_code((indices * class_count + class_ids).ravel(), weights, size * class_count)
    return counts.astype(np.float32).reshape(size, class_count)


def compute_log_lift(observed: NDArray[Any], expected: NDArray[Any], smoothing: float) -> NDArray[Any]:
    """Return the log of the `observed` counts over the `expected` ones, with `smoothing` added to both."""
    lifts: NDArray[Any] = np.log((observed + smoothing) / (expected + smoothing))
    return lifts


class LiftTable:
    """One term's counts, and those of its tail (the last encoder) and its head (the encoders before that)."""

    def __init__(
        self, radices: Sequence[int], cells: Codes, class_ids: Codes, n: NDArray[Any], class_count: int
    ) -> None:
        """`cells`, `class_ids` and `n` have one element per count. `entry_indices` gives each one's row of `counts`."""
        self.cells, self.entry_indices = factorize_keys(cells, prod(radices))
        self.class_count = class_count
        weights = np.where(cells == UNSEEN, 0, n)
        # The last row is for cells that do not occur.
        self.counts = count_by_class(self.entry_indices, class_ids, weights, len(self.cells) + 1, class_count)
        self.totals = self.counts.sum(axis=0, dtype=np.float64).astype(np.float32)
        self.marginals: list[tuple[Codes, Float32s]] = []
        if len(radices) > 1:
            for keys, key_count in zip(
                np.divmod(self.cells, radices[-1]), (prod(radices[:-1]), radices[-1]), strict=True
            ):
                distinct, indices = factorize_keys(keys, key_count)
                counts = count_by_class(indices[self.entry_indices], class_ids, weights, len(distinct), class_count)
                self.marginals.append((np.append(indices, 0), counts))

    def locate_cells(self, cells: Codes) -> Codes:
        """Return the row of `counts` for each of `cells`, which are a single encoder's codes."""
        indices = np.full(max(self.cells.max(initial=0), cells.max(initial=0)) + 1, len(self.cells))
        indices[self.cells] = np.arange(len(self.cells))
        return indices.take(cells)

    def compute_table(self, smoothing: float) -> Float32s:
        """Return the lifts as `cells` by classes."""
        indices = np.arange(len(self.cells))
        return self._compute_lifts(indices, np.zeros_like(indices), np.zeros(1, np.float32), [smoothing])[0].T

    def compute_margins(
        self, indices: Codes, class_ids: Codes, weights: Float32s, smoothings: Sequence[float]
    ) -> list[Float32s]:
        """Return the leave-one-out margins at each of `smoothings`, of rows that were counted at `indices`."""
        keys, key_indices = indices * self.class_count + class_ids, np.arange(len(indices))
        if len(weights) and weights.min() == weights.max():  # Then rows of one cell and class have equal margins.
            (keys, key_indices), weights = factorize_keys(keys, self.counts.size), weights[:1]
        indices, class_ids = np.divmod(keys, self.class_count)
        lifts = self._compute_lifts(indices, class_ids, weights, smoothings)
        return [(lift[1:] - lift[0]).take(key_indices, axis=1) for lift in lifts]

    def _compute_lifts(
        self, indices: Codes, class_ids: Codes, weights: Float32s, smoothings: Sequence[float]
    ) -> list[Float32s]:
        """Return lifts in the class order of `rotate_classes`, with `weights` left out of `class_ids`."""
        rotated = rotate_classes(class_ids, self.class_count)

        def subtract_row(counts: Float32s, rows: Codes | int) -> Float32s:
            remaining: Float32s = counts.take(rows * self.class_count + rotated)
            remaining[0] = np.maximum(remaining[0] - weights, 0)
            return remaining

        observed, proportions = subtract_row(self.counts, indices), subtract_row(self.totals, 0)
        if self.marginals:
            head, tail = (subtract_row(counts, rows[indices]) for rows, counts in self.marginals)
            proportions = head * tail / np.maximum(proportions, _EPSILON)
        expected = proportions / np.maximum(proportions.sum(axis=0), _EPSILON) * observed.sum(axis=0)
        return [compute_log_lift(observed, expected, added) for added in np.array(smoothings, np.float32)]


def estimate_smoothing(cells: Codes, class_ids: Codes, n: Floats) -> tuple[float, float]:
    """Return the smoothing for one encoder's counts, and the log Bayes factor for its dependence on the class.

    The smoothing is a posterior mean on the log scale, from the Dirichlet-multinomial evidence and a log-normal prior.
    """
    level_count, totals = len(np.unique(cells)), sum_by_code(class_ids, n, 0)
    evidences = compute_dirichlet_evidence(n, totals, level_count, _SMOOTHING_GRID, gammaln)
    posterior = softmax(evidences - np.log(2 * _SMOOTHING_GRID) ** 2 / 2)
    null_likelihood = n @ np.log(sum_by_code(cells, n, 0)[cells] / n.sum())
    return float(np.exp(posterior @ np.log(_SMOOTHING_GRID))), float(evidences.max() - null_likelihood)
