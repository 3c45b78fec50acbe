"""The promotion gate: a new version becomes current unless it is clearly worse than the current one."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
import pyarrow as pa

from duckbayes.common.arrays import Floats
from duckbayes.common.errors import format_count
from duckbayes.model.kernel import Model
from duckbayes.model.metrics import compute_log_losses
from duckbayes.model.outcomes import get_row_weights, match_labelled_rows

MIN_ROWS = 50
MIN_RELATIVE_INCREASE = 0.1  # Of the current version's log loss.
MIN_ABSOLUTE_INCREASE = 0.01
MIN_Z_SCORE = 3


@dataclass(frozen=True)
class Promotion:
    """Whether the candidate version becomes current, and why."""

    is_promoted: bool
    reason: str


def compare_on_rows(current: Model, holdout_model: Model, rows: pa.Table) -> Promotion:
    """Compare log loss on `rows`. `current` predates them, and `holdout_model` is the candidate without them."""
    weights = get_row_weights(rows, holdout_model.settings.weight)
    is_usable = match_labelled_rows(holdout_model.encode_labels(rows[holdout_model.label.feature]), weights)
    if is_usable.sum() < MIN_ROWS:
        return Promotion(True, f"there are fewer than {MIN_ROWS} new labelled rows to compare it on")
    rows, weights = rows.filter(is_usable), weights[is_usable] / weights[is_usable].sum()
    before, after = _compute_losses(current, rows), _compute_losses(holdout_model, rows)
    differences = after - before
    error = sqrt(weights**2 @ (differences - weights @ differences) ** 2)
    description = f"{format_count(rows.num_rows, 'new row')} that neither was trained on"
    return _decide_promotion(current, float(weights @ before), float(weights @ after), error, description)


def compare_held_out(current: Model, candidate: Model) -> Promotion:
    """Compare the held-out log loss of two versions that have the same training rows, and so no new ones."""
    before, after = current.held_out, candidate.held_out
    if not before or not after or min(before["rows"], after["rows"]) < MIN_ROWS:
        return Promotion(True, "there are too few held-out rows to compare it on")
    # Per-row losses are not stored. A calibrated model's have a standard deviation of about the root of their mean.
    error = sqrt(abs(after["log_loss"] - before["log_loss"]) / min(before["rows"], after["rows"]))
    description = format_count(after["rows"], "held-out row")
    return _decide_promotion(current, before["log_loss"], after["log_loss"], error, description)


def _compute_losses(model: Model, rows: pa.Table) -> Floats:
    """Return each row's log loss. A class that `model` lacks has the probability 0."""
    class_ids, (_, posteriors) = model.encode_labels(rows[model.label.feature]), model.predict(model.encode(rows))
    probabilities = np.where(class_ids >= 0, posteriors[np.maximum(class_ids, 0), np.arange(rows.num_rows)], 0)
    return compute_log_losses(probabilities)


def _decide_promotion(current: Model, before: float, after: float, error: float, rows_description: str) -> Promotion:
    is_worse = after - before > max(MIN_RELATIVE_INCREASE * before, MIN_ABSOLUTE_INCREASE, MIN_Z_SCORE * error)
    return Promotion(
        not is_worse, f"its log loss is {after:.3f}, against {before:.3f} for {current.name}, on {rows_description}"
    )
