"""Token scores for text and tags: a blend of a linear support vector machine and Naive Bayes, on IDF weights."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from duckbayes.common.arrays import Codes, Floats
from duckbayes.features.bags import MAX_VOCABULARY, BagEncoder
from duckbayes.features.encoder import FIRST_LEVEL
from duckbayes.training.auto.lift import compute_log_lift
from duckbayes.training.auto.regression import Predictor, add_learned_term
from duckbayes.training.auto.sample import Float32s, TrainingSample
from duckbayes.training.splits import assign_round_robin
from duckbayes.training.trained import TrainedModel

MAX_TABLE_ENTRIES = 2_000_000  # Tokens times classes, per feature.
_FOLD_COUNT = 4
_SVM_COST = 0.5
_SMOOTHING = 0.1

SparseMatrix = Any
Learner = Callable[[SparseMatrix, Codes, Float32s, int], Floats]
"""From rows by codes, class indices, row weights and the class count, to coefficients as codes by classes."""


@dataclass(eq=False)
class TokenTable:
    """The term of `encoder`, which sums its predictors' scores. `counts` and `scores` are codes by classes."""

    encoder: BagEncoder
    counts: Floats
    scores: Floats

    def store_term(self, trained: TrainedModel) -> None:
        """Append the term to `trained`, unless all its scores are 0."""
        if self.scores.any():
            if self.encoder not in trained.encoders:
                trained.encoders.append(self.encoder)
            cells = np.arange(FIRST_LEVEL, self.encoder.radix)
            encoder_ids = [trained.encoders.index(self.encoder)]
            add_learned_term(trained, encoder_ids, cells, self.counts[cells], self.scores[cells], 1.0)


@dataclass(eq=False)
class TokenPredictor(Predictor):
    """One learner's `coefficients` from all rows, and its out-of-fold `scores`."""

    table: TokenTable
    coefficients: Floats
    scores: Float32s

    def compute_margins(self, sample: TrainingSample) -> Float32s:
        return sample.to_margins(self.scores)

    def store_weight(self, trained: TrainedModel, weight: float) -> None:
        assert trained.biases is not None
        trained.biases += weight * self.coefficients[-1]
        self.table.scores += weight * self.coefficients[:-1]


def fit_token_predictors(trained: TrainedModel, sample: TrainingSample) -> list[TokenPredictor]:
    """Return a predictor for each learner and each multi-valued encoder of `trained`."""
    predictors = []
    for encoder in [encoder for encoder in trained.encoders if isinstance(encoder, BagEncoder)]:
        column = sample.table[encoder.feature]
        max_size = min(MAX_VOCABULARY, MAX_TABLE_ENTRIES // sample.class_count)
        encoder = encoder.refit_for_auto(column, trained.rules, max_size)
        matrix = encoder.to_sparse(encoder.parse(column))
        if not matrix.nnz:
            continue
        counts = _sum_by_class(matrix.sign(), sample.class_ids, sample.weights, sample.class_count) * sample.weight_unit
        table = TokenTable(encoder, counts, np.zeros_like(counts))
        for learner in (_fit_svm, _fit_naive_bayes):
            coefficients, scores = _fit_out_of_fold(learner, matrix, sample)
            predictors.append(TokenPredictor(table, coefficients, scores))
    return predictors


def _fit_out_of_fold(learner: Learner, matrix: SparseMatrix, sample: TrainingSample) -> tuple[Floats, Float32s]:
    """Return the coefficients of `learner` on all rows, whose last row is the intercepts, and out-of-fold scores."""
    document_counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
    scales = np.log((len(sample) + 1) / (document_counts + 1)) + 1
    scales /= np.sqrt(((matrix.data * scales[matrix.indices]) ** 2).sum() / len(sample))  # Rows of unit mean square.
    scaled = matrix.multiply(scales).tocsr()
    folds, scores = (
        assign_round_robin(sample.class_ids, _FOLD_COUNT),
        np.zeros((sample.class_count, len(sample)), np.float32),
    )
    for fold in range(_FOLD_COUNT):
        training, held_out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        coefficients = learner(
            scaled[training], sample.class_ids[training], sample.weights[training], sample.class_count
        )
        scores[:, held_out] = (scaled[held_out] @ coefficients[:-1] + coefficients[-1]).T
    coefficients = learner(scaled, sample.class_ids, sample.weights, sample.class_count)
    coefficients[:-1] *= scales[:, None]
    return coefficients, scores


def _fit_svm(matrix: SparseMatrix, class_ids: Codes, weights: Float32s, class_count: int) -> Floats:
    from sklearn.svm import LinearSVC  # Slow to import.

    coefficients = np.zeros((matrix.shape[1] + 1, class_count))
    if len(classes := np.unique(class_ids)) < 2:
        return coefficients
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    with warnings.catch_warnings(action="ignore"):  # The blend needs no convergence, and classes may be many.
        model = LinearSVC(C=_SVM_COST, dual=True, tol=0.1, max_iter=30, random_state=0).fit(matrix, class_ids, weights)
    fitted = np.vstack([model.coef_.T, model.intercept_])
    coefficients[-1] = -1  # The target of a class that has no rows.
    coefficients[:, classes] = np.hstack([-fitted, fitted]) if len(classes) == 2 else fitted
    return coefficients


def _fit_naive_bayes(matrix: SparseMatrix, class_ids: Codes, weights: Float32s, class_count: int) -> Floats:
    observed = _sum_by_class(matrix, class_ids, weights, class_count)
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / max(observed.sum(), 1e-9)
    return np.vstack([compute_log_lift(observed, expected, _SMOOTHING), np.zeros(class_count)])


def _sum_by_class(matrix: SparseMatrix, class_ids: Codes, weights: Float32s, class_count: int) -> Floats:
    """Return the weighted sums of the rows of `matrix`, as codes by classes."""
    indicators = np.zeros((len(class_ids), class_count))
    indicators[np.arange(len(class_ids)), class_ids] = weights
    sums: Floats = matrix.T @ indicators
    return sums
