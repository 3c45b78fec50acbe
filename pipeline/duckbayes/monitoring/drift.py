"""The population stability index (PSI) of scored rows against the training rows."""

from dataclasses import dataclass

import numpy as np

from duckbayes.common.arrays import Floats
from duckbayes.features.encoder import FIRST_LEVEL, MISSING, UNSEEN
from duckbayes.model.kernel import Feature, Model
from duckbayes.scoring.statistics import ScoringStatistics

USUAL_LIMIT = 0.25
MIN_ROWS = 100
_MAX_GROUPS = 20
_MIN_FRACTION = 1e-4


@dataclass
class Drift:
    """The drift of one `feature`, or of the predicted classes if that is None."""

    feature: str | None
    psi: float
    drifted: bool
    unseen: int = 0
    missing: int = 0

    def __str__(self) -> str:
        return f"{'the predicted classes' if self.feature is None else self.feature} {self.psi:.3f}"


def measure_drift(model: Model, statistics: ScoringStatistics, limit: float | None) -> list[Drift]:
    """Return the drift of each feature and of the predictions, largest first. `limit` defaults to USUAL_LIMIT."""
    if not statistics.row_count:
        return []
    limit = USUAL_LIMIT if limit is None else limit
    drifts = []
    for feature, counts in zip(model.features, statistics.code_counts, strict=True):
        psi, drifted = _compute_psi(*_group_codes(feature, counts), limit)
        is_expected = feature.novelty == 1  # As with dates, of which each night has its own.
        drifts.append(Drift(feature.name, psi, drifted and not is_expected, int(counts[UNSEEN]), int(counts[MISSING])))
    if model.held_out:
        predicted_counts = {row["class"]: row["predicted"] for row in model.held_out["classes"]}
        expected = np.array([predicted_counts.get(name, 0.0) for name in model.classes], float)
        if expected.sum():
            expected *= model.held_out["rows"] / expected.sum()
            groups = _pool_rare_levels(expected, statistics.class_counts[1:].astype(float))
            drifts.append(Drift(None, *_compute_psi(*groups, limit)))
    return sorted(drifts, key=lambda drift: -drift.psi)


def _group_codes(feature: Feature, counts: Floats) -> tuple[Floats, Floats]:
    """Return the training and actual counts of the pooled levels, then of missing and of unseen cells.

    As many unseen cells as training predicts are counted with the rare levels.
    """
    expected, actual = _pool_rare_levels(feature.counts[FIRST_LEVEL:], counts[FIRST_LEVEL:])
    predicted_unseen = 0.0
    if not feature.counts[UNSEEN] and feature.novelty > 0:
        fraction = min(2 * feature.novelty, expected[-1] / feature.counts.sum())
        predicted_unseen = min(counts[UNSEEN], fraction * counts.sum())
    actual[-1] += predicted_unseen
    return (
        np.append(expected, feature.counts[:FIRST_LEVEL]),
        np.append(actual, [counts[MISSING], counts[UNSEEN] - predicted_unseen]),
    )


def _pool_rare_levels(expected: Floats, actual: Floats) -> tuple[Floats, Floats]:
    """Return both counts for the most frequent levels of `expected`, and for one group of all others."""
    frequent = np.flatnonzero(expected > max(1, 0.005 * expected.sum()))
    frequent = frequent[np.argsort(-expected[frequent], kind="stable")[:_MAX_GROUPS]]
    pooled = [np.append(counts[frequent], counts.sum() - counts[frequent].sum()) for counts in (expected, actual)]
    return pooled[0], pooled[1]


def _compute_psi(expected: Floats, actual: Floats, limit: float) -> tuple[float, bool]:
    """Return the PSI of two counts, and whether it exceeds `limit` by more than their sampling error."""
    if not actual.sum():
        return 0.0, False
    is_present = (expected > 1e-9) | (actual > 0)
    floor = max(_MIN_FRACTION, 0.5 / max(min(expected.sum(), actual.sum()), 1))
    before, after = (np.maximum(counts[is_present] / counts.sum(), floor) for counts in (expected, actual))
    psi = float((after - before) @ np.log(after / before))
    null_psi = (is_present.sum() - 1) * (1 / actual.sum() + 1 / max(expected.sum(), 1))
    return psi, bool(actual.sum() >= MIN_ROWS - 1e-6 and psi > limit + 2 * null_psi)
