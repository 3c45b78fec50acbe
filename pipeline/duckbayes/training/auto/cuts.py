"""Further bin edges for a feature of numbers: coarser, finer, and fitted to the label."""

import heapq
from collections.abc import Iterator

import numpy as np
from scipy.special import xlogy

from duckbayes.common.arrays import Floats, sum_by_code
from duckbayes.features.binned import compute_quantile_edges
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.numeric import MAX_CATEGORY_NUMBERS

FITTED_BINS = "fitted bins"
_RESOLUTIONS = (0.4, 0.6, 1.6, 6.4)  # Times --bins. Their edges seldom coincide, so their sum is a smooth curve.
_FINE_RESOLUTION = 100
_FITTED_BIN_COUNTS = (2, 4, 64)
_MAX_CANDIDATE_EDGES = 2_000


def has_ordered_values(column: ColumnCounts) -> bool:
    """Return whether the categorical `column` holds only plain numbers, and enough of them for ranges to matter."""
    raw_values = column.raw_values
    return not (np.isinf(raw_values.numbers) | raw_values.padded).any() and len(column.distribution[0]) > 3


def generate_edges(column: ColumnCounts, bin_count: int, class_count: int, unit: float) -> Iterator[tuple[str, Floats]]:
    """Yield a description and the edges of each further binning of `column`, in which `unit` is one row's weight."""
    numbers, weights = column.distribution
    if len(numbers) < 3:
        return
    fitted = _fit_edges(column, compute_quantile_edges(numbers, weights, _MAX_CANDIDATE_EDGES), class_count, unit)
    binnings = [(FITTED_BINS, np.sort(fitted[: size - 1])) for size in _FITTED_BIN_COUNTS]
    binnings += [("bins", compute_quantile_edges(numbers, weights, round(bin_count * scale))) for scale in _RESOLUTIONS]
    seen = {(), tuple(numbers[:-1])} if len(numbers) <= MAX_CATEGORY_NUMBERS else {()}  # Each is a level already.
    for noun, edges in binnings:
        if tuple(edges) not in seen:
            seen.add(tuple(edges))
            yield f"{len(edges) + 1} {noun}", edges


def compute_fine_edges(column: ColumnCounts, bin_count: int) -> Floats:
    """Return edges that keep nearly every number of `column` apart.

    The last edge is the largest number, so a larger one, such as a later date, is in an empty bin and adds nothing.
    """
    numbers, weights = column.distribution
    return np.append(compute_quantile_edges(numbers, weights, min(bin_count, 10) * _FINE_RESOLUTION), numbers[-1])


def _fit_edges(column: ColumnCounts, candidates: Floats, class_count: int, unit: float) -> Floats:
    """Return the `candidates` at which a tree on `column` alone splits, best first, by minimum description length."""
    numbers = column.raw_values.numbers[column.raw_indices]
    is_number = np.isfinite(numbers)
    cells = (np.searchsorted(candidates, numbers[is_number]) + 1) * class_count + column.class_id[is_number]
    counts = sum_by_code(cells, column.weight[is_number] / unit, (len(candidates) + 2) * class_count)
    cumulative = counts.reshape(-1, class_count).cumsum(axis=0)
    splits: list[tuple[float, int, int, int]] = []

    def push_best_split(start: int, end: int) -> None:
        if end - start > 1:
            inner, total = cumulative[start + 1 : end], cumulative[end] - cumulative[start]
            losses = _compute_total_loss(inner - cumulative[start]) + _compute_total_loss(cumulative[end] - inner)
            gain = _compute_total_loss(total) - losses.min()
            cost = np.log(len(inner)) + 1.5 * (np.count_nonzero(total) - 1)  # Of the edge, and of the new proportions.
            if gain > cost + 1e-6:
                heapq.heappush(splits, (float(cost - gain), start + 1 + int(losses.argmin()), start, end))

    push_best_split(0, len(candidates) + 1)
    selected: list[int] = []
    while splits and len(selected) < max(_FITTED_BIN_COUNTS):
        _, middle, start, end = heapq.heappop(splits)
        selected.append(middle - 1)
        push_best_split(start, middle)
        push_best_split(middle, end)
    return candidates[selected]


def _compute_total_loss(counts: Floats) -> Floats:
    """Return the total log loss of rows with the class `counts` of the last axis, under their own proportions."""
    counts = np.maximum(counts, 0)  # Differences of fractional weights can round below zero.
    totals = counts.sum(axis=-1)
    loss: Floats = xlogy(totals, totals) - xlogy(counts, counts).sum(axis=-1)
    return loss
