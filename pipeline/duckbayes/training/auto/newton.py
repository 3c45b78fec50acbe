"""Penalized multinomial logistic regression with lower bounds, by Newton's method.

A design is an array of predictors by other classes by rows, which holds each predictor's margins.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csc_array

from duckbayes.common.arrays import Floats
from duckbayes.training.auto.sample import Float32s

_MIN_PROBABILITY = 3e-4  # A class with less probability is left out of the Hessian.
_MAX_STEPS = 20
_BLOCK_SIZE = 16_384


@dataclass
class Penalty:
    """Half of (weights - center)' matrix (weights - center), and each weight's lower bound."""

    matrix: Floats
    center: Floats
    lower_bounds: Floats

    def compute_gradient(self, weights: Floats) -> Floats:
        return self.matrix @ (weights - self.center)

    def compute_cost(self, weights: Floats) -> float:
        return float((weights - self.center) @ self.compute_gradient(weights)) / 2


@dataclass
class Solution:
    weights: Floats
    probabilities: Float32s  # Of the other classes, in the layout of margins.
    hessian: Floats


def compute_log_loss(margins: Float32s, row_weights: Float32s) -> tuple[float, Float32s]:
    """Return the total loss of rows with `margins`, and the probabilities of their other classes."""
    maxima = np.maximum(margins.max(axis=0), 0)
    odds = np.exp(np.maximum(margins - maxima, -40))  # Lower exponents give subnormal numbers, which are slow.
    totals = odds.sum(axis=0) + np.exp(-maxima)
    return float(((np.log(totals) + maxima) * row_weights).sum(dtype=np.float64)), odds / totals


def compute_derivatives(design: Float32s, probabilities: Float32s, row_weights: Float32s) -> tuple[Floats, Floats]:
    """Return the gradient and the Hessian of the log loss in the predictors' weights."""
    flat = design.reshape(len(design), -1)
    gradient = (flat @ (probabilities * row_weights).ravel()).astype(np.float64)
    hessian = np.zeros((len(design), len(design)))
    step = max(1, _BLOCK_SIZE // len(probabilities))
    for start in range(0, probabilities.shape[1], step):
        classes, rows = np.nonzero(probabilities[:, start : start + step] > _MIN_PROBABILITY)
        rows += start
        selected, roots = probabilities[classes, rows], np.sqrt(row_weights[rows])
        block = flat.take(classes * probabilities.shape[1] + rows, axis=1)
        if len(probabilities) == 1:
            block *= np.sqrt(selected * (1 - selected)) * roots
        else:
            distinct_rows, indices = np.unique(rows, return_inverse=True)
            shape = len(distinct_rows), len(rows)
            means = csc_array((selected * roots, indices, np.arange(len(rows) + 1)), shape) @ block.T
            hessian -= means.T @ means
            block *= np.sqrt(selected) * roots
        hessian += block @ block.T
    return gradient, hessian + np.diag(1e-5 * np.abs(hessian.diagonal()))  # Covers the rounding of single precision.


def minimize_loss(
    design: Float32s, offsets: Float32s, row_weights: Float32s, penalty: Penalty, start: Floats
) -> Solution:
    """Return the weights that minimize the penalized log loss of the margins `offsets` + weights * `design`."""
    weights, margins = start, offsets + np.tensordot(start.astype(np.float32), design, 1)
    loss, probabilities = compute_log_loss(margins, row_weights)
    loss += penalty.compute_cost(weights)
    for _ in range(_MAX_STEPS):
        gradient, hessian = compute_derivatives(design, probabilities, row_weights)
        gradient, hessian = gradient + penalty.compute_gradient(weights), hessian + penalty.matrix
        target = _minimize_quadratic(hessian, gradient, weights, penalty.lower_bounds)
        direction, previous_loss = np.tensordot((target - weights).astype(np.float32), design, 1), loss
        for step_size in (0.5**exponent for exponent in range(12)):
            trial_weights, trial_margins = (
                (1 - step_size) * weights + step_size * target,
                margins + step_size * direction,
            )
            trial_loss, trial_probabilities = compute_log_loss(trial_margins, row_weights)
            trial_loss += penalty.compute_cost(trial_weights)
            if trial_loss < loss:
                weights, margins, loss, probabilities = trial_weights, trial_margins, trial_loss, trial_probabilities
                break
        if previous_loss - loss < max(0.1, 2e-4 * loss):
            break
    return Solution(weights, probabilities, hessian)


def _minimize_quadratic(hessian: Floats, gradient: Floats, origin: Floats, lower_bounds: Floats) -> Floats:
    """Return the minimum above `lower_bounds` of the quadratic expansion at `origin`, by non-negative least squares."""
    eigenvalues, eigenvectors = np.linalg.eigh(hessian)
    roots = np.sqrt(np.maximum(eigenvalues, 1e-3))
    matrix = roots[:, None] * eigenvectors.T
    target = matrix @ (origin - lower_bounds) - gradient @ eigenvectors / roots
    minimum: Floats = lower_bounds + nnls(matrix, target, maxiter=100 * len(origin))[0]
    return minimum
