"""The logistic regression that weights terms by their out-of-sample margins."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from duckbayes.common.arrays import Codes, Floats, Mask, sum_by_code
from duckbayes.training.auto.newton import Penalty, compute_log_loss, minimize_loss
from duckbayes.training.auto.sample import Float32s, TrainingSample
from duckbayes.training.trained import TermCounts, TrainedModel

MIN_STORED_SCORE = 1e-3
MAX_OFFSETS = 32  # Only the most frequent classes get one.
_MIN_OFFSET_ROWS = 100
_MIN_OFFSET = -30.0
_OFFSET_RIDGE, _SELECTED_RIDGE = 1.0, 1.5  # Toward 0.
_SINGLE_RIDGE = 8.0  # Toward the mean weight of the single features.
_MEAN_RIDGE = 0.05  # That mean, toward the textbook model's 1.
_BLEND_CENTER, _BLEND_RIDGE = np.array([0.5, 0.5, 1.0]), 8.0
_SELECTION_OPTIMISM = 3.0  # In nats, for a predictor that was the best of many candidates.
_MIN_TREE_SAVING = 1.5  # In nats over the held-out rows. For less, trees are only clutter.
_SCALE_RIDGE = 500.0  # On the sum of both score sets' weights, which would otherwise undo the regression's penalty.


@dataclass(eq=False)
class Predictor(ABC):
    """What one weight multiplies. Those with one `feature_name` share a prior weight of 1; without one, it is 0."""

    feature_name: str | None = field(default=None, kw_only=True)
    is_selected: bool = field(default=False, kw_only=True)  # Whether the labels chose its encoders.

    @abstractmethod
    def compute_margins(self, sample: TrainingSample) -> Float32s:
        """Return the margins of `sample`, a prefix of the training sample, each as if its row were not in training."""

    @abstractmethod
    def store_weight(self, trained: TrainedModel, weight: float) -> None:
        """Make `trained` add this predictor's scores times `weight`."""


@dataclass(eq=False)
class OffsetPredictor(Predictor):
    """A constant for one class."""

    class_id: int

    def compute_margins(self, sample: TrainingSample) -> Float32s:
        is_other = sample.other_classes == self.class_id
        margins: Float32s = is_other.astype(np.float32) - (sample.class_ids == self.class_id)
        return margins

    def store_weight(self, trained: TrainedModel, weight: float) -> None:
        assert trained.biases is not None
        trained.biases[self.class_id] += weight


def build_offsets(sample: TrainingSample) -> list[Predictor]:
    """Return offsets for the most frequent classes. In a small part of the rows, a rare class's would be noise."""
    rows = sample.slice_for_regression()
    frequent_count = np.count_nonzero(sum_by_code(rows.class_ids, rows.weights, 0) >= _MIN_OFFSET_ROWS)
    offset_count = np.clip(frequent_count, 1, MAX_OFFSETS) if 2 * len(rows) < len(sample) else MAX_OFFSETS
    return [
        OffsetPredictor(int(class_id)) for class_id in np.argsort(-sample.class_totals, kind="stable")[:offset_count]
    ]


def build_penalty(predictors: Sequence[Predictor]) -> Penalty:
    """Return a penalty that shrinks single features toward a common weight, and other `predictors` toward 0."""
    is_offset = np.array([isinstance(predictor, OffsetPredictor) for predictor in predictors])
    is_single = np.array([predictor.feature_name is not None for predictor in predictors])
    sizes = Counter(predictor.feature_name for predictor in predictors)
    center = is_single / np.array([sizes[predictor.feature_name] for predictor in predictors])
    ridges = np.where(is_offset, _OFFSET_RIDGE, _SELECTED_RIDGE)
    ridges[is_single] = _SINGLE_RIDGE / center[is_single] + _MEAN_RIDGE
    matrix = np.diag(ridges) - np.outer(is_single, is_single) * _SINGLE_RIDGE / max(center.sum(), 1)
    return Penalty(matrix, center, is_offset * _MIN_OFFSET)


class Regression:
    """Predictors and their optimal weights on `rows`, a prefix of `sample`."""

    def __init__(self, sample: TrainingSample, predictors: Sequence[Predictor]) -> None:
        self.sample, self.rows = sample, sample.slice_for_regression()
        self.predictors: list[Predictor] = []
        self.weights: Floats = np.empty(0)
        self._offsets = self.rows.to_margins(self.rows.compute_log_priors())
        self._design = np.empty((0, *self._offsets.shape), np.float32)
        self.add_predictors(predictors)

    def add_predictors(self, predictors: Sequence[Predictor]) -> None:
        """Append `predictors`, and fit all weights again."""
        design = np.empty((len(self.predictors) + len(predictors), *self._offsets.shape), np.float32)
        design[: len(self.predictors)] = self._design
        for index, predictor in enumerate(predictors, len(self.predictors)):
            design[index] = predictor.compute_margins(self.rows)
        self.predictors += predictors
        self._design, start = design, np.pad(self.weights, (0, len(predictors)))
        solution = minimize_loss(design, self._offsets, self.rows.weights, build_penalty(self.predictors), start)
        self.weights, self.probabilities, self._hessian = solution.weights, solution.probabilities, solution.hessian
        importances = self.weights**2 * solution.hessian.diagonal()
        self.importances = dict(zip(self.predictors, importances.tolist(), strict=True))

    def estimate_optimisms(self) -> Floats:
        """Return by how much fitting each weight to these rows understates their loss: its degrees of freedom."""
        is_active = self.weights > 0
        optimisms: Floats = np.zeros(len(self.weights))
        active = np.ix_(is_active, is_active)
        shrinkage = np.linalg.solve(self._hessian[active], build_penalty(self.predictors).matrix[active])
        optimisms[is_active] = 1 - shrinkage.diagonal()
        is_selected = np.array([predictor.is_selected for predictor in self.predictors])
        optimisms[is_active & is_selected] += _SELECTION_OPTIMISM
        return optimisms

    def compute_score_statistic(self, margins: Float32s) -> float:
        """Return about twice the log loss that a further predictor with `margins` would save: the score test."""
        products = self.probabilities * margins
        means = products.sum(axis=0)
        curvature = ((products * margins).sum(axis=0) - means**2) @ self.rows.weights
        return float(max(-means @ self.rows.weights, 0) ** 2 / (curvature + _SELECTED_RIDGE))


def compute_scores(sample: TrainingSample, predictors: Sequence[Predictor], weight_sets: Floats) -> Float32s:
    """Return the out-of-sample scores of `sample`, without priors, for each row of weights in `weight_sets`."""
    margin_sets = np.zeros((len(weight_sets), *sample.other_classes.shape), np.float32)
    for predictor, weights in zip(predictors, weight_sets.T.astype(np.float32), strict=True):
        if weights.any():
            margin_sets += weights[:, None, None] * predictor.compute_margins(sample)
    return np.array([sample.to_scores(margins) for margins in margin_sets])


def fit_blend(sample: TrainingSample, score_sets: Float32s, optimisms: Floats, is_held_out: Mask) -> Floats:
    """Return the weights of the additive, the combined and the trees' `score_sets`, fitted where `is_held_out`.

    Each set is charged its element of `optimisms` per unit of weight. The trees' weight is 0 if their set is absent or
    saves less than _MIN_TREE_SAVING.
    """
    design = np.array([sample.to_margins(scores)[:, is_held_out] for scores in score_sets])
    offsets, row_weights = sample.to_margins(sample.compute_log_priors())[:, is_held_out], sample.weights[is_held_out]
    costs, matrix = optimisms * is_held_out.mean(), _BLEND_RIDGE * np.eye(3)
    matrix[:2, :2] += _SCALE_RIDGE

    def fit_first_sets(count: int) -> tuple[float, Floats]:
        center = _BLEND_CENTER[:count] - np.linalg.solve(matrix[:count, :count], costs[:count])  # Adds the linear cost.
        penalty = Penalty(matrix[:count, :count], center, np.zeros(count))
        weights = minimize_loss(design[:count], offsets, row_weights, penalty, _BLEND_CENTER[:count]).weights
        loss, _ = compute_log_loss(offsets + np.tensordot(weights.astype(np.float32), design[:count], 1), row_weights)
        return loss + costs[:count] @ weights, np.pad(weights, (0, 3 - count))

    (loss_without_trees, without_trees), (loss, with_trees) = fit_first_sets(2), fit_first_sets(len(score_sets))
    return with_trees if loss < loss_without_trees - _MIN_TREE_SAVING else without_trees


def add_learned_term(
    trained: TrainedModel, encoder_ids: Sequence[int], cells: Codes, counts: Floats, scores: Floats, weight: float
) -> None:
    """Append a term whose `counts` and `scores` are arrays of `cells` by classes, and give it a unique name."""
    names = {term.name for term in trained.terms} | {
        encoder.name for encoder in trained.encoders[: trained.primary_count]
    }
    name = stem = " × ".join(trained.encoders[encoder_id].name for encoder_id in encoder_ids)
    suffix = 1
    while name in names:
        name = f"{stem} #{(suffix := suffix + 1)}"
    # Only differences between classes matter. Around the median, most classes of a cell need no stored score.
    scores = scores - np.median(scores, axis=1, keepdims=True)
    indices, class_ids = np.nonzero((counts > 0) | (np.abs(weight * scores) > MIN_STORED_SCORE))
    term = TermCounts(list(encoder_ids), cells[indices], class_ids, counts[indices, class_ids], weight, name=name)
    term.scores = scores[indices, class_ids]
    if len(indices):
        trained.terms.append(term)
