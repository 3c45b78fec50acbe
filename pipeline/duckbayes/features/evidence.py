"""Held-out evidence from counts alone, for role decisions. A gain is log likelihood over the class prior, in nats."""

from collections.abc import Callable
from math import lgamma

import numpy as np

from duckbayes.common.arrays import Codes, Floats, sum_by_code

_PRIOR_STRENGTHS = (0.5, 2.0, 8.0, 32.0, 128.0)  # In rows: how far a level's class rates are shrunk to the prior.
_NEIGHBOUR_COUNTS = (1, 3, 10)  # On each side.


def compute_leave_one_out_gain(levels: Codes, class_ids: Codes, n: Floats) -> float:
    """Return the gain of predicting each row's class from the other rows of its level.

    The arguments have one element per entry of a count table, and entries may repeat a level and class.
    """
    class_count = int(class_ids.max()) + 1
    pairs, pair_indices = np.unique(levels * class_count + class_ids, return_inverse=True)
    n = np.maximum(sum_by_code(pair_indices, n, 0), 0)
    levels, class_ids = np.divmod(pairs, class_count)
    level_totals = sum_by_code(levels, n, 0)[levels]
    return _compute_best_gain(np.maximum(n - 1, 0), np.maximum(level_totals - 1, 0), class_ids, n)


def compute_neighbour_gain(ranks: Codes, class_ids: Codes, n: Floats) -> float:
    """Return the gain of predicting each row's class from the levels next to its own in `ranks`, but not from that."""
    class_count, level_count = int(class_ids.max()) + 1, int(ranks.max()) + 1
    counts = sum_by_code((ranks + 1) * class_count + class_ids, n, (level_count + 1) * class_count)
    cumulative = counts.reshape(-1, class_count).cumsum(axis=0)
    gains = []
    for width in _NEIGHBOUR_COUNTS:
        indices = np.arange(level_count)
        window = cumulative[np.minimum(indices + width + 1, level_count)] - cumulative[np.maximum(indices - width, 0)]
        neighbours = np.maximum(window - np.diff(cumulative, axis=0), 0)
        gains.append(_compute_best_gain(neighbours[ranks, class_ids], neighbours.sum(axis=1)[ranks], class_ids, n))
    return max(gains)


def _compute_best_gain(matches: Floats, totals: Floats, class_ids: Codes, n: Floats) -> float:
    """Return the highest gain over the prior strengths, if each entry's class has `matches` of `totals` other rows."""
    priors = np.maximum(sum_by_code(class_ids, n, 0)[class_ids] / n.sum(), 1e-12)
    return max(float(n @ np.log((matches / priors + strength) / (totals + strength))) for strength in _PRIOR_STRENGTHS)


_log_gamma = np.vectorize(lgamma, otypes=[float])


def compute_dirichlet_evidence(
    counts: Floats,
    totals: Floats,
    level_counts: Floats | int,
    alphas: Floats,
    log_gamma: Callable[[Floats], Floats] = _log_gamma,
) -> Floats:
    """Return the Dirichlet-multinomial log likelihood of several distributions' `counts`, for each of `alphas`.

    `totals` and `level_counts` hold each distribution's sum of counts and number of levels. The default `log_gamma`
    is slower than SciPy's, and avoids importing it.
    """
    distinct_counts, frequencies = np.unique(counts, return_counts=True)
    grid = alphas[:, None]
    evidences: Floats = _compute_log_rising(grid, distinct_counts, log_gamma) @ frequencies
    evidences -= _compute_log_rising(grid * level_counts, totals, log_gamma).sum(axis=1)
    return evidences


def compute_row_evidences(counts: Floats) -> Floats:
    """Return the Dirichlet-multinomial log likelihood of each row of `counts`, under a uniform prior."""
    evidences: Floats = _compute_log_rising(np.ones(1), counts).sum(axis=1)
    return evidences - _compute_log_rising(np.full(1, counts.shape[1]), counts.sum(axis=1))


def _compute_log_rising(starts: Floats, lengths: Floats, log_gamma: Callable[[Floats], Floats] = _log_gamma) -> Floats:
    """Return the logarithm of the rising factorial of `starts`, with `lengths` factors."""
    return log_gamma(starts + lengths) - log_gamma(starts)
