"""Classification metrics of predictions on labelled rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckbayes.common.arrays import Codes, Floats
from duckbayes.model.curves import BLOCK_ROWS, ClassCurve, to_records
from duckbayes.model.kernel import find_best_indices, find_least_cost_indices
from duckbayes.model.thresholds import CostCurve, build_threshold_metrics, sample_curve

Metrics = dict[str, Any]

MIN_PROBABILITY = 1e-15  # Keeps log loss finite where the true class has probability 0.
CALIBRATION_BINS = 10
MAX_CURVE_CLASSES = 30
RANKING_METRICS = ("auc", "average_precision", "ks")


@dataclass
class Outcomes:
    """Predictions for labelled rows. `actual` and `predicted` index `classes`; -1 is no prediction."""

    classes: Sequence[str]
    actual: NDArray[np.signedinteger]
    predicted: NDArray[np.signedinteger]
    posteriors: Floats  # Classes by rows.
    weights: Floats

    @cached_property
    def varying_weights(self) -> Floats | None:
        """The weights, or None if all are 1, which NumPy counts and sorts much faster."""
        return None if (self.weights == 1).all() else self.weights

    def select_rows(self, rows: slice | Codes) -> "Outcomes":
        """Return the outcomes of `rows`, a slice or indices."""
        posteriors = self.posteriors[:, rows] if isinstance(rows, slice) else self.posteriors.take(rows, axis=1)
        return Outcomes(self.classes, self.actual[rows], self.predicted[rows], posteriors, self.weights[rows])

    def sum_blocks(self, compute_sums: Callable[["Outcomes"], Any]) -> Floats:
        """Return the total of `compute_sums` over blocks of rows, so that its temporary arrays stay small."""
        blocks = (
            self.select_rows(slice(start, start + BLOCK_ROWS)) for start in range(0, len(self.actual), BLOCK_ROWS)
        )
        return np.asarray(sum(map(compute_sums, blocks)), float)

    def build_curve(self, class_index: int) -> ClassCurve:
        return ClassCurve(self.posteriors[class_index], self.actual == class_index, self.varying_weights)

    @cached_property
    def class_weights(self) -> Floats:
        """The weight of each true class."""
        return self.sum_blocks(lambda block: np.bincount(block.actual, block.varying_weights, len(self.classes)))

    def find_rarest(self, class_indices: Sequence[int]) -> int:
        """Return the one of `class_indices` with the least weight; of several, the last."""
        return min(reversed(class_indices), key=lambda index: self.class_weights[index])

    @property
    def default_positive(self) -> int | None:
        """The rarer of two classes; None unless there are two classes."""
        return self.find_rarest([0, 1]) if len(self.classes) == 2 else None


def compute_summary(outcomes: Outcomes, positive: int | None = None) -> Metrics:
    """Return `rows` and the metrics that are single numbers. `positive` is the index of the class of interest.

    Without `positive`, each of RANKING_METRICS is the mean over classes against the rest, weighted by class size, as
    `auc` always is for more than two classes. They are None where the rows lack a positive or a negative.
    """
    total_weight = outcomes.class_weights.sum()
    means = outcomes.sum_blocks(partial(_sum_losses, positive)) / total_weight
    return (
        {"rows": len(outcomes.actual), "baseline_accuracy": float(outcomes.class_weights.max() / total_weight)}
        | dict(zip(("accuracy", "log_loss", "brier_score"), means.tolist(), strict=True))
        | _compute_ranking_metrics(outcomes, positive)
    )


def compute_metrics(outcomes: Outcomes, positive: int | None = None, costs: Floats | None = None) -> Metrics:
    """Return the metrics that `evaluate --json` prints, as plain values.

    `positive` defaults to the rarer of two classes. `costs` holds true classes by predicted classes.
    """
    positive = outcomes.default_positive if positive is None else positive
    confusion = outcomes.sum_blocks(_count_confusion)
    metrics = compute_summary(outcomes, positive) | _compute_calibration(outcomes)
    metrics |= {"classes": _build_class_rows(outcomes, confusion), "confusion": _list_pairs(outcomes, confusion)}
    metrics |= {"positive": None if positive is None else outcomes.classes[positive], "gains": [], "thresholds": []}
    if costs is not None:
        metrics["expected_cost"] = float(outcomes.sum_blocks(partial(_sum_costs, costs)) / outcomes.class_weights.sum())
        metrics["baseline_cost"] = float((outcomes.class_weights @ costs).min() / outcomes.class_weights.sum())
    if positive is not None and outcomes.class_weights[positive]:
        curve = outcomes.build_curve(positive)
        cost_curve = None if costs is None else _build_cost_curve(outcomes, curve, positive, costs)
        metrics |= {"gains": curve.compute_gains()} | build_threshold_metrics(curve, cost_curve)
    return metrics


def compute_holdout_metrics(outcomes: Outcomes) -> Metrics:
    """Return the metrics that a version stores: each class's `curves` replace the tables that follow from them."""
    metrics = compute_metrics(outcomes)
    del metrics["gains"], metrics["thresholds"]
    return metrics | {"curves": compute_class_curves(outcomes)}


def compute_class_curves(outcomes: Outcomes) -> list[Metrics]:
    """Return the ranking metrics and the sampled curve of each of the largest classes, for the report."""
    largest = np.argsort(-outcomes.class_weights, kind="stable")[:MAX_CURVE_CLASSES]
    curves = ((outcomes.classes[index], outcomes.build_curve(index)) for index in np.sort(largest))
    return [
        {"class": name} | curve.compute_ranking_metrics() | sample_curve(curve)
        for name, curve in curves
        if curve.positives.total and curve.negatives.total
    ]


def _compute_ranking_metrics(outcomes: Outcomes, positive: int | None) -> Metrics:
    present = np.flatnonzero(outcomes.class_weights).tolist()
    if len(present) < 2:
        return dict.fromkeys(RANKING_METRICS)
    if positive is not None and len(outcomes.classes) == 2:
        return outcomes.build_curve(positive).compute_ranking_metrics()
    by_class = {index: outcomes.build_curve(index).compute_ranking_metrics() for index in present}
    means = {
        name: float(np.average([by_class[index][name] for index in present], weights=outcomes.class_weights[present]))
        for name in RANKING_METRICS
    }
    return means if positive is None else by_class.get(positive, dict.fromkeys(means)) | {"auc": means["auc"]}


def _build_cost_curve(outcomes: Outcomes, curve: ClassCurve, positive: int, costs: Floats) -> CostCurve:
    """Return the costs of predicting `positive` from a threshold up, and otherwise the most probable other class."""
    others = np.delete(np.arange(len(outcomes.classes)), positive)
    if len(others) > 1:
        others = others[find_best_indices(np.log(np.maximum(outcomes.posteriors[others], 1e-320)))]
    unflagged = others if len(others) else positive
    return CostCurve(curve, costs[outcomes.actual, positive], costs[outcomes.actual, unflagged])


def compute_log_losses(true_probabilities: Floats) -> Floats:
    """Return each row's log loss, from the probability of its true class."""
    losses: Floats = -np.log(np.maximum(true_probabilities, MIN_PROBABILITY))
    return losses


def _sum_losses(positive: int | None, block: Outcomes) -> Floats:
    """Return the weighted sums of correct predictions, log loss and squared error."""
    true_probability = np.take_along_axis(block.posteriors, block.actual[None], axis=0)[0]
    if positive is None:
        squared_errors = np.einsum("cr,cr->r", block.posteriors, block.posteriors) - 2 * true_probability + 1
    else:
        squared_errors = (block.posteriors[positive] - (block.actual == positive)) ** 2
    losses = block.predicted == block.actual, compute_log_losses(true_probability), squared_errors
    return np.array([np.sum(loss * block.weights) for loss in losses])


def _sum_costs(costs: Floats, block: Outcomes) -> Any:
    """Return the weighted cost of predicting the class of least expected cost."""
    return np.sum(costs[block.actual, find_least_cost_indices(costs, block.posteriors)] * block.weights)


def _sum_calibration_bins(block: Outcomes) -> Floats:
    """Return each calibration bin's weight, weighted probability and weight of correct predictions."""
    confidence = block.posteriors.max(axis=0)
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
    addends = 1, confidence, block.predicted == block.actual
    return np.array([np.bincount(bins, addend * block.weights, CALIBRATION_BINS) for addend in addends])


def _compute_calibration(outcomes: Outcomes) -> Metrics:
    sizes, stated, correct = outcomes.sum_blocks(_sum_calibration_bins)
    used = sizes > 0
    return {
        "calibration_error": float(np.abs(correct - stated).sum() / sizes.sum()),
        "calibration": to_records(
            n=sizes[used], probability=stated[used] / sizes[used], accuracy=correct[used] / sizes[used]
        ),
    }


def _count_confusion(block: Outcomes) -> Any:
    """Return the weights as true classes by predictions. Column 0 is no prediction."""
    class_count = len(block.classes)
    pairs = block.actual.astype(np.intp) * (class_count + 1) + block.predicted + 1
    return np.bincount(pairs, block.varying_weights, class_count * (class_count + 1)).reshape(class_count, -1)


def _build_class_rows(outcomes: Outcomes, confusion: Floats) -> list[Metrics]:
    predicted, correct = confusion[:, 1:].sum(axis=0), confusion[:, 1:].diagonal()
    with np.errstate(invalid="ignore"):
        return to_records(
            **{"class": np.array(outcomes.classes, object)},
            n=outcomes.class_weights,
            predicted=predicted,
            precision=correct / predicted,
            recall=correct / outcomes.class_weights,
        )


def _list_pairs(outcomes: Outcomes, confusion: Floats) -> list[Metrics]:
    names, (actual, predicted) = np.array([None, *outcomes.classes], object), np.nonzero(confusion)
    return to_records(actual=names[actual + 1], predicted=names[predicted], n=confusion[actual, predicted])
