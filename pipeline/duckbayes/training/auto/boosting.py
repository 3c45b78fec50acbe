"""Gradient boosting of oblivious trees on the residual of the other terms."""

from dataclasses import dataclass

import numpy as np

from duckbayes.common.arrays import Codes, Mask
from duckbayes.training.auto.sample import Float32s, TrainingSample
from duckbayes.training.auto.trees import Split, Tree, Variable, select_splits
from duckbayes.training.splits import assign_round_robin

MAX_TREES = 256
MAX_TABLE_ENTRIES = 3_000_000  # Leaves times classes, over all trees.
MAX_BINNINGS = 1_000  # Each is a column in SQL, and PostgreSQL allows 1,664.
MIN_ROWS = 40
LEARNING_RATE = 0.2
_MAX_RIDGE, _MIN_RIDGE = 10.0, 0.5
_MAX_PASSES = 3  # Once there are MAX_TREES, further steps refit their leaves.
_MAX_STALLED_STEPS, _MIN_STEP_SAVING = 10, 0.1
_STEP_SURPLUS = 1.2  # All rows and the average of several folds support more steps than one fold does.
_ROW_FRACTION, _MAX_SEARCH_ROWS = 0.7, 8_000
_VARIABLE_FRACTION, _MIN_VARIABLES = 0.7, 5
_MAX_GRADIENT_DIMENSIONS = 6


@dataclass
class Ensemble:
    """Fitted `trees`. For rows where `is_held_out`, `held_out_scores` are those of trees fitted without the row."""

    trees: list[Tree]
    held_out_scores: Float32s
    is_held_out: Mask


class _Booster:
    """The scores of all rows under trees that are fitted to the rows where `is_training`."""

    def __init__(self, sample: TrainingSample, base_scores: Float32s, is_training: Mask) -> None:
        self.sample, self.scores = sample, base_scores.copy()
        self.training_rows, self.held_out_rows = np.flatnonzero(is_training), np.flatnonzero(~is_training)
        self.weights = sample.weights * is_training
        self.true_entries = sample.class_ids * len(sample) + np.arange(len(sample))
        self.trees: list[Tree] = []
        self._update_derivatives()

    def _update_derivatives(self) -> None:
        # Faster than normalize_scores: it finds no best class, and the floor on exponents avoids subnormal numbers.
        probabilities = np.exp(np.maximum(self.scores - self.scores.max(axis=0), -30))
        probabilities /= probabilities.sum(axis=0)
        held_out = probabilities.take(self.true_entries[self.held_out_rows])
        self.held_out_loss = float(-np.log(held_out + 1e-6) @ self.sample.weights[self.held_out_rows])
        self.gradients = probabilities * self.weights
        self.hessians = self.gradients * (1 - probabilities)
        self.gradients.reshape(-1)[self.true_entries] -= self.weights
        # The dispersion is 1 for calibrated scores, and near 0 where the labels have no noise to guard against.
        dispersion = float(np.vdot(self.gradients, self.gradients) / (self.hessians.sum(axis=0) @ self.weights + 1e-9))
        self.ridge = float(np.clip(_MAX_RIDGE * dispersion, _MIN_RIDGE, _MAX_RIDGE))

    def apply_tree(self, tree: Tree, learning_rate: float) -> Float32s:
        """Fit the leaves of `tree` to the residual, add them to the scores, and return them as classes by leaves."""
        class_count = self.sample.class_count
        step = tree.fit_leaves(self.gradients, self.hessians, self.ridge)
        step *= learning_rate * (class_count - 1) / class_count  # Friedman's factor, as all classes move at once.
        self.scores += step.take(tree.leaves, axis=1)
        self._update_derivatives()
        return step

    def search_splits(self, variables: list[Variable], max_order: int, generator: np.random.Generator) -> list[Split]:
        """Return the splits of the next tree, from random subsets of the rows and of `variables`."""
        rows, scales = self._sample_rows(generator)
        class_count = self.sample.class_count
        # A random projection keeps the cost of the search independent of the number of classes.
        directions = generator.standard_normal((class_count, min(class_count - 1, _MAX_GRADIENT_DIMENSIONS)))
        projection = np.linalg.qr(directions - directions.mean(axis=0))[0].T.astype(np.float32)
        gradients = projection @ self.gradients.take(rows, axis=1) * scales
        hessians = self.hessians.take(rows, axis=1).sum(axis=0) * scales / 2
        variable_count = max(_MIN_VARIABLES, round(_VARIABLE_FRACTION * len(variables)))
        subset = [variables[index] for index in generator.permutation(len(variables))[:variable_count]]
        return select_splits(subset, rows, gradients, hessians, self.ridge, max_order) if len(rows) else []

    def _sample_rows(self, generator: np.random.Generator) -> tuple[Codes, Float32s]:
        """Return training rows, drawn in proportion to their gradients, and the factors that undo that bias."""
        rows = self.training_rows
        norms = np.sqrt((self.gradients**2).sum(axis=0) + 0.1 * self.hessians.sum(axis=0))[rows] + 1e-9
        size = min(_MAX_SEARCH_ROWS, _ROW_FRACTION * len(rows))
        probabilities = np.minimum(norms * (size / norms.sum()), _ROW_FRACTION)
        is_drawn = generator.random(len(rows)) < probabilities
        return rows[is_drawn], (_ROW_FRACTION / probabilities[is_drawn]).astype(np.float32)


def boost_trees(sample: TrainingSample, variables: list[Variable], base_scores: Float32s, max_order: int) -> Ensemble:
    """Return the trees on `variables` that improve the out-of-sample `base_scores` of `sample`.

    Boosters that each hold out one fold select the splits and the number of steps. The leaves are fitted to all rows.
    """
    ensemble = Ensemble([], np.zeros_like(base_scores), np.ones(len(sample), np.bool_))
    if len(sample) < MIN_ROWS or not variables:
        return ensemble
    booster_count, fold_count = (4, 4) if len(sample) < 4_000 else (2, 6) if len(sample) < 12_000 else (1, 6)
    folds = assign_round_robin(sample.class_ids, fold_count)
    boosters = [_Booster(sample, base_scores, folds != fold) for fold in range(booster_count)]
    schedule, held_out_scores = _run_boosters(boosters, variables, max_order)
    if not schedule:
        return ensemble
    final_booster = _Booster(sample, base_scores, np.ones(len(sample), np.bool_))
    for tree in schedule:
        tree.scores = tree.scores + final_booster.apply_tree(tree, LEARNING_RATE / booster_count)
    return Ensemble(list(dict.fromkeys(schedule)), held_out_scores - base_scores, folds < booster_count)


def _run_boosters(boosters: list[_Booster], variables: list[Variable], max_order: int) -> tuple[list[Tree], Float32s]:
    """Step `boosters` until their held-out loss stalls. Return the trees of the steps to keep, and the best scores."""
    generator = np.random.default_rng(0)
    best_scores, class_count = boosters[0].scores.copy(), boosters[0].sample.class_count
    losses, best_step, entry_count = [sum(booster.held_out_loss for booster in boosters)], 0, 0
    steps: list[list[Tree]] = []
    binnings: set[tuple[Variable, tuple[int, ...]]] = set()
    max_search_steps = MAX_TREES // len(boosters)
    while (
        len(steps) < _MAX_PASSES * max_search_steps and len(steps) - best_step <= _MAX_STALLED_STEPS + len(steps) // 5
    ):
        if entry_count > MAX_TABLE_ENTRIES or len(binnings) > MAX_BINNINGS:
            max_search_steps = min(max_search_steps, len(steps))
        is_search = len(steps) < max_search_steps
        steps.append([])
        for booster in boosters:
            if is_search and (splits := booster.search_splits(variables, max_order, generator)):
                booster.trees.append(tree := Tree(splits))
                binnings.update(tree.list_thresholds())
                entry_count += tree.leaf_count * class_count
            elif booster.trees:
                tree = booster.trees[len(steps) % len(booster.trees)]
            else:
                continue
            booster.apply_tree(tree, LEARNING_RATE)
            steps[-1].append(tree)
        losses.append(sum(booster.held_out_loss for booster in boosters))
        if losses[-1] < losses[best_step] - _MIN_STEP_SAVING:
            best_step = len(steps)
            for booster in boosters:
                best_scores[:, booster.held_out_rows] = booster.scores[:, booster.held_out_rows]
    step_count = round(_STEP_SURPLUS * best_step)
    return [tree for step in steps[:step_count] for tree in step], best_scores
