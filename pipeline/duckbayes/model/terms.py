"""Terms: the cell that a row selects, and the score per class that the cell holds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckbayes.common.arrays import Codes, Floats, sum_by_code
from duckbayes.features.bags import BagEncoder
from duckbayes.features.encoder import EncodedRows, get_code_dtype

ALL_ROWS = slice(None)
_MAX_TOKEN_REASONS = 100
_MAX_PAIRED_CELLS = 32_768  # Cells times pairs of classes, up to which contributions are computed in advance.


def compute_strides(radices: Sequence[int]) -> list[int]:
    """Return each code's factor in the cell index, a mixed-radix number whose last digit is the least significant."""
    return [prod(radices[position + 1 :]) for position in range(len(radices))]


def index_cells(codes: Sequence[NDArray[Any]], radices: Sequence[int], *, compact: bool = False) -> Codes:
    """Return each row's cell index, from one array of `codes` per element of `radices`; see `encode_rows`."""
    cells, dtype = codes[-1], get_code_dtype(prod(radices))
    for digits, stride in zip(codes[:-1], compute_strides(radices), strict=False):
        addends = np.multiply(digits, stride, dtype=dtype, casting="unsafe")
        cells = np.add(addends, cells, out=addends, casting="unsafe")
    return cells if compact else cells.astype(np.intp, copy=False)


def split_cells(cells: Codes, radices: Sequence[int]) -> list[Codes]:
    """Return the codes that `index_cells` combined into `cells`."""
    return [cells // stride % radix for stride, radix in zip(compute_strides(radices), radices, strict=True)]


class ClassPairs:
    """For each row, the class in `predicted` and the class in `runners_up` that it is compared with."""

    def __init__(self, predicted: Codes, runners_up: Codes, class_count: int) -> None:
        self.predicted, self.runners_up, self.radix = predicted, runners_up, class_count**2
        self.codes = index_cells([predicted, runners_up], [class_count, class_count], compact=True)


@dataclass(eq=False)
class Term(ABC):
    """One addend of each class's score. `table` has a column per class, and is filled from the views."""

    term_id: int
    name: str
    encoder_ids: list[int]
    radices: list[int]
    table: Floats = field(default_factory=lambda: np.empty((0, 0)), kw_only=True)

    @property
    def table_length(self) -> int:
        """The number of rows that `table` has once it is filled."""
        return prod(self.radices)

    def get_cells(self, encoded: EncodedRows, rows: slice = ALL_ROWS, *, compact: bool = False) -> Codes:
        """Return the cell index of each of `rows`."""
        codes = [encoded.codes[encoder_id][rows] for encoder_id in self.encoder_ids]
        return index_cells(codes, self.radices, compact=compact)

    def locate_cells(self, cells: Codes) -> Codes:
        """Return the row of `table` for each of `cells`."""
        return cells

    @abstractmethod
    def compute_scores(self, encoded: EncodedRows, rows: slice = ALL_ROWS) -> Floats:
        """Return what the term adds, as rows by classes."""

    def compute_contributions(self, encoded: EncodedRows, pairs: ClassPairs, rows: slice) -> Floats:
        """Return the score of each of `rows` for its predicted class, minus its score for the runner-up."""
        scores = self.compute_scores(encoded, rows)
        return _subtract_scores(scores, np.arange(len(scores)), pairs.predicted, pairs.runners_up)

    def count_reasons(self, max_reasons: int) -> int:
        """Return how many of a row's `max_reasons` reasons the term can give."""
        return 1


@dataclass(eq=False)
class TableTerm(Term):
    """A term in which each row selects one cell.

    A sparse term lists its `occupied_cells` in ascending order. Its table has a row of zeros, then a row for each.
    """

    occupied_cells: Codes | None = None

    @property
    def table_length(self) -> int:
        return prod(self.radices) if self.occupied_cells is None else len(self.occupied_cells) + 1

    def locate_cells(self, cells: Codes) -> Codes:
        if self.occupied_cells is None:
            return cells
        indices = np.searchsorted(self.occupied_cells, cells)
        return np.where(self.occupied_cells.take(indices, mode="clip") == cells, indices + 1, 0)

    def compute_scores(self, encoded: EncodedRows, rows: slice = ALL_ROWS) -> Floats:
        return self.table.take(self.locate_cells(self.get_cells(encoded, rows)), axis=0, mode="clip")

    def compute_contributions(self, encoded: EncodedRows, pairs: ClassPairs, rows: slice) -> Floats:
        if self.occupied_cells is not None or self.table_length * pairs.radix > _MAX_PAIRED_CELLS:
            table_rows = self.locate_cells(self.get_cells(encoded, rows))
            return _subtract_scores(self.table, table_rows, pairs.predicted, pairs.runners_up)
        codes = [pairs.codes, self.get_cells(encoded, rows, compact=True)]
        return self._paired_table.take(index_cells(codes, [pairs.radix, self.table_length]), mode="clip")

    @cached_property
    def _paired_table(self) -> Floats:
        """The contribution of each cell, by predicted class, runner-up and cell."""
        class_count = self.table.shape[1]
        predicted, runners_up, cells = np.indices([class_count, class_count, self.table_length])
        return _subtract_scores(self.table, cells, predicted, runners_up)

    def merge_with(self, other: "TableTerm") -> "TableTerm":
        """Return one term over the joint cells of two dense terms, which adds what both do."""
        table = (self.table[:, None] + other.table).reshape(-1, self.table.shape[1])
        encoder_ids, radices = self.encoder_ids + other.encoder_ids, self.radices + other.radices
        return replace(self, encoder_ids=encoder_ids, radices=radices, table=table)


@dataclass(eq=False)
class BagTerm(Term):
    """A term of a multi-valued encoder, in which each row selects one cell per known token."""

    encoder: BagEncoder

    def compute_scores(self, encoded: EncodedRows, rows: slice = ALL_ROWS) -> Floats:
        bag = encoded.parsed[self.encoder_ids[0]].slice_rows(rows)
        scores = np.zeros((len(bag.lengths), self.table.shape[1]))
        if len(filled := np.flatnonzero(bag.lengths)):
            scores[filled] = np.add.reduceat(self.table.take(bag.codes, axis=0), bag.offsets[filled])
        return scores * self.encoder.compute_row_scales(bag)[:, None]

    def count_reasons(self, max_reasons: int) -> int:
        return min(max_reasons, _MAX_TOKEN_REASONS)

    def compute_token_contributions(
        self, encoded: EncodedRows, pairs: ClassPairs, rows: slice = ALL_ROWS
    ) -> tuple[Codes, Codes, Floats]:
        """Return the row index, code and contribution of each distinct known token of each of `rows`."""
        bag = encoded.parsed[self.encoder_ids[0]].slice_rows(rows)
        keys, key_indices = np.unique(bag.row_indices * self.table_length + bag.codes, return_inverse=True)
        row_indices, codes = np.divmod(keys, self.table_length)
        factors = sum_by_code(key_indices, self.encoder.compute_row_scales(bag)[bag.row_indices], 0)
        differences = _subtract_scores(self.table, codes, pairs.predicted[row_indices], pairs.runners_up[row_indices])
        return row_indices, codes, factors * differences


@dataclass(eq=False)
class GaussianTerm(Term):
    """A term that scores a number by one normal density per class. Its table holds the means, then the variances."""

    weight: float

    @property
    def table_length(self) -> int:
        return 2

    @property
    def mean(self) -> Floats:
        means: Floats = self.table[0]
        return means

    @property
    def variance(self) -> Floats:
        variances: Floats = self.table[1]
        return variances

    def compute_scores(self, encoded: EncodedRows, rows: slice = ALL_ROWS) -> Floats:
        return self.weight * compute_log_densities(encoded.parsed[self.encoder_ids[0]][rows], self.mean, self.variance)


def compute_log_densities(numbers: Floats, means: Floats, variances: Floats) -> Floats:
    """Return normal log densities as numbers by classes, and zeros for a number that is not finite.

    Each row's maximum is subtracted, so that a far outlier does not absorb the other terms in rounding.
    """
    is_finite = np.isfinite(numbers[:, None])
    with np.errstate(over="ignore"):
        distances = np.minimum(np.abs(np.where(is_finite, numbers[:, None], 0) - means) / np.sqrt(variances), 1e100)
    densities = -0.5 * (np.log(variances) + distances**2)
    return np.where(is_finite, densities - densities.max(axis=1, keepdims=True), 0.0)


def _subtract_scores(table: Floats, table_rows: Codes, classes: Codes, runners_up: Codes) -> Floats:
    """Return `table[table_rows, classes] - table[table_rows, runners_up]`: NaN where both are minus infinity."""
    starts = table_rows * table.shape[1]
    with np.errstate(invalid="ignore"):
        differences: Floats = table.take(starts + classes, mode="clip") - table.take(starts + runners_up, mode="clip")
    return differences
