"""Rows with a fold for each, and subsets of rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from duckbayes.common.arrays import Codes, Mask
from duckbayes.training.rows import Rows, add_offsets

FOLD_COLUMN = "_nb_row_fold"


class FoldedRows(Rows):
    """`rows` with the further column FOLD_COLUMN, which holds `folds`."""

    def __init__(self, rows: Rows, folds: NDArray[np.int16]) -> None:
        self.name, self.columns, self._rows, self._folds = rows.name, rows.columns, rows, folds
        self.size = len(folds)

    def stream_tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for table, start in add_offsets(self._rows.stream_tables([name for name in columns if name != FOLD_COLUMN])):
            folds = self._folds[start : start + table.num_rows]
            yield table.append_column(FOLD_COLUMN, pa.array(folds)) if FOLD_COLUMN in columns else table

    def read_head(self, row_count: int, columns: Sequence[str]) -> pa.Table:
        return self._rows.read_head(row_count, columns)

    def take_rows(self, indices: Codes, columns: Sequence[str]) -> pa.Table:
        return self._rows.take_rows(indices, columns)

    def select_folds(self, folds: Sequence[int]) -> Rows:
        """Return the rows that are in one of `folds`."""
        return RowSubset(self._rows, np.isin(self._folds, folds))


class RowSubset(Rows):
    """Those of `rows` for which `mask` is true."""

    def __init__(self, rows: Rows, mask: Mask) -> None:
        self.name, self.columns, self._rows, self._mask = rows.name, rows.columns, rows, mask
        self.size = int(np.count_nonzero(mask))

    @cached_property
    def _indices(self) -> Codes:
        return np.flatnonzero(self._mask)

    def stream_tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for table, start in add_offsets(self._rows.stream_tables(columns)):
            if (mask := self._mask[start : start + table.num_rows]).any():
                yield table.filter(mask)

    def take_rows(self, indices: Codes, columns: Sequence[str]) -> pa.Table:
        return self._rows.take_rows(self._indices[indices], columns)
