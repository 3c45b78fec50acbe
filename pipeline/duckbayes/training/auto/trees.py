"""Oblivious decision trees, which apply one split to all nodes of a depth, so that a tree is one table of scores."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from duckbayes.common.arrays import Codes, Floats, Mask, factorize_keys
from duckbayes.features.encoder import FIRST_LEVEL, MISSING, UNSEEN
from duckbayes.training.auto.sample import Float32s

MAX_DEPTH = 10
_MIN_DEPTH = 2  # Splits that need no gain, as a feature may matter only after another.
_MIN_SPLIT_NODES, _MAX_SPLIT_NODES, _ROWS_PER_NODE = 32, 200, 80  # The bounds on the nodes of a depth that is split.
_MAX_HISTOGRAM_CELLS, _MIN_VARIABLES = 100_000, 4


@dataclass(eq=False)
class Variable:
    """What a tree may split on: at a threshold if `is_ordered`, and otherwise by every code."""

    name: str  # A tree has at most one variable of a name.
    codes: NDArray[Any]
    radix: int
    is_ordered: bool


@dataclass(frozen=True)
class Split:
    """Rows go to one child per code, or with a `threshold`, to missing, unseen, codes up to it, and codes above it."""

    variable: Variable
    threshold: int | None

    def assign_children(self, nodes: Codes, node_count: int, codes: NDArray[Any]) -> tuple[Codes, Codes]:
        """Return the parent of each child that has rows, and the child of each row with `nodes` and `codes`."""
        radix = self.variable.radix
        if self.threshold is not None:
            codes, radix = np.minimum(codes, FIRST_LEVEL) + (codes > self.threshold), FIRST_LEVEL + 2
        keys, children = factorize_keys(nodes * radix + codes, node_count * radix)
        return keys // radix, children


class Tree:
    """The partition of all rows by `splits`. `scores`, as classes by leaves, is set once boosting is complete."""

    def __init__(self, splits: list[Split]) -> None:
        self.splits = splits
        self.parents: list[Codes] = []  # For each depth, each node's index in the depth above.
        leaves, self.leaf_count = np.zeros(len(splits[0].variable.codes), np.intp), 1
        for split in splits:
            parents, leaves = split.assign_children(leaves, self.leaf_count, split.variable.codes)
            self.parents.append(parents)
            self.leaf_count = len(parents)
        self.leaves = leaves.astype(np.uint16)
        self.example_rows = np.empty(self.leaf_count, np.intp)  # One row of each leaf.
        self.example_rows[leaves] = np.arange(len(leaves))
        self.is_scored: Mask = np.all([split.variable.codes[self.example_rows] != UNSEEN for split in splits], axis=0)
        self.scores: Floats = np.zeros((1, self.leaf_count))

    def list_thresholds(self) -> list[tuple[Variable, tuple[int, ...]]]:
        """Return each variable of `splits`, by name, with its ascending thresholds: none if it is not ordered."""
        thresholds: dict[Variable, set[int]] = {split.variable: set() for split in self.splits}
        for split in self.splits:
            if split.threshold is not None:
                thresholds[split.variable].add(split.threshold)
        return [
            (variable, tuple(sorted(thresholds[variable]))) for variable in sorted(thresholds, key=attrgetter("name"))
        ]

    def fit_leaves(self, gradients: Float32s, hessians: Float32s, ridge: float) -> Float32s:
        """Return a Newton step as classes by leaves, in which `ridge` shrinks each node toward its parent."""
        leaves = self.leaves.astype(np.intp)
        sums = [
            np.array([[np.bincount(leaves, row, self.leaf_count) for row in part] for part in (gradients, hessians)])
        ]
        for parents in self.parents[:0:-1]:
            sums.append(np.add.reduceat(sums[-1], np.searchsorted(parents, np.arange(parents[-1] + 1)), axis=2))
        values = np.zeros((len(gradients), 1))
        for parents, (gradient_sums, hessian_sums) in zip(self.parents, reversed(sums), strict=True):
            values = (ridge * values.take(parents, axis=1) - gradient_sums) / (hessian_sums + ridge)
        # As in scoring, a leaf without training rows adds nothing.
        step: Float32s = (values * (self.is_scored & sums[0][1].any(axis=0))).astype(np.float32)
        return step


def select_splits(
    variables: list[Variable], rows: Codes, gradients: Float32s, hessians: Float32s, ridge: float, max_order: int
) -> list[Split]:
    """Return the greedy splits of one tree on at most `max_order` of `variables`.

    `gradients` is an array of dimensions by `rows`, and `hessians` has one element per row.
    """
    statistics = np.column_stack([*gradients, hessians, (gradients**2).sum(axis=0)])
    histogram = _Histogram(variables, rows)
    nodes, node_count, gain = np.zeros(len(rows), np.intp), 1, 0.0
    splits: list[Split] = []
    max_node_count = np.clip(len(variables[0].codes) // _ROWS_PER_NODE, _MIN_SPLIT_NODES, _MAX_SPLIT_NODES)
    while len(splits) < MAX_DEPTH and node_count <= max_node_count:
        gains, thresholds = histogram.compute_gains(nodes, node_count, statistics, np.float32(ridge))
        ranking = [index for index in np.argsort(-gains, kind="stable").tolist() if gains[index] > -np.inf]
        if not ranking or (len(splits) >= _MIN_DEPTH and gains[ranking[0]] <= gain + 1e-4 * abs(gain)):
            break
        variable, gain = histogram.variables[ranking[0]], gains[ranking[0]]
        splits.append(Split(variable, int(thresholds[ranking[0]]) if variable.is_ordered else None))
        parents, nodes = splits[-1].assign_children(nodes, node_count, variable.codes.take(rows))
        node_count = len(parents)
        candidates = _filter_candidates(
            [histogram.variables[index] for index in ranking], splits, node_count, max_order
        )
        if not candidates:
            break
        if len(candidates) < len(histogram.variables):
            histogram = _Histogram(candidates, rows)
    return _prune_splits(splits, rows, statistics, np.float32(ridge))


def _prune_splits(splits: list[Split], rows: Codes, statistics: Float32s, ridge: np.float32) -> list[Split]:
    """Return `splits` without those of the first _MIN_DEPTH that add no gain to all the others."""

    def compute_gain(kept: list[Split]) -> float:
        nodes, node_count = np.zeros(len(rows), np.intp), 1
        for split in kept:
            parents, nodes = split.assign_children(nodes, node_count, split.variable.codes.take(rows))
            node_count = len(parents)
        sums = np.array([np.bincount(nodes, column) for column in statistics.T], np.float32)
        return float(_sum_gains(sums[:, :, None], ridge)[0])

    gain = compute_gain(splits)
    for index in reversed(range(min(_MIN_DEPTH, len(splits)))):
        remaining = splits[:index] + splits[index + 1 :]
        if (remaining_gain := compute_gain(remaining)) >= gain:
            splits, gain = remaining, remaining_gain
    return splits


def _filter_candidates(ranked: list[Variable], splits: list[Split], node_count: int, max_order: int) -> list[Variable]:
    """Return the variables of `ranked` that may follow `splits`, up to a bound on the size of their histogram."""
    used = {split.variable.name: split.variable for split in splits}
    candidates: list[Variable] = []
    cell_count = 0
    for variable in ranked:
        if (
            (used[variable.name] is variable and variable.is_ordered)
            if variable.name in used
            else len(used) < max_order
        ):
            cell_count += variable.radix * node_count
            if cell_count <= _MAX_HISTOGRAM_CELLS or len(candidates) < _MIN_VARIABLES:
                candidates.append(variable)
    return candidates


class _Histogram:
    """Sums by node and code for all `variables` at once, whose codes lie side by side in slots."""

    def __init__(self, variables: list[Variable], rows: Codes) -> None:
        self.variables = variables
        self.radices = np.array([variable.radix for variable in variables])
        self.starts = np.cumsum(self.radices) - self.radices
        self.is_ordered = np.array([variable.is_ordered for variable in variables])
        codes = np.array([variable.codes.take(rows) for variable in variables], np.int32)
        self.slots = np.add(codes.T, self.starts, dtype=np.int32, order="C")
        self.ones = np.ones(self.slots.size, np.float32)
        self.row_starts = np.arange(0, self.slots.size + 1, len(variables), dtype=np.int32)

    def compute_gains(
        self, nodes: Codes, node_count: int, statistics: Float32s, ridge: np.float32
    ) -> tuple[Float32s, Codes]:
        """Return each variable's best gain, or minus infinity if it divides no rows, and the threshold of that gain."""
        width = int(self.radices.sum())
        cells = (self.slots + (nodes * width).astype(np.int32)[:, None]).ravel()
        membership = csc_array((self.ones, cells, self.row_starts), (node_count * width, len(nodes)))
        sums = np.ascontiguousarray((membership @ statistics).T).reshape(-1, node_count, width)
        slot_gains, is_occupied = _sum_gains(sums, ridge), sums[-2].any(axis=0)
        occupied_counts = np.add.reduceat(is_occupied, self.starts, dtype=np.intp)
        gains, thresholds = np.add.reduceat(slot_gains, self.starts), np.zeros(len(self.variables), np.intp)
        for index in np.flatnonzero(self.is_ordered).tolist():
            start = self.starts[index]
            below = sums[:, :, start + FIRST_LEVEL : start + self.radices[index]].cumsum(axis=2)
            threshold_gains = _sum_gains(below, ridge) + _sum_gains(below[:, :, -1:] - below, ridge)
            best = int(threshold_gains[:-1].argmax())
            gains[index], thresholds[index] = threshold_gains[best] + slot_gains[start + MISSING], FIRST_LEVEL + best
        return np.where(occupied_counts > 1, gains, -np.inf), thresholds


def _sum_gains(sums: Float32s, ridge: np.float32) -> Float32s:
    """Return the gain of each slot, summed over nodes, from the `sums` of gradients, Hessians and squared gradients.

    Subtracting the squared gradients leaves each row out of its own leaf, so noise gains nothing from many codes.
    """
    gradients, hessians, squares = sums[:-2], sums[-2], sums[-1]
    gains: Float32s = ((np.einsum("dns,dns->ns", gradients, gradients) - squares) / (hessians + ridge)).sum(axis=0)
    return gains
