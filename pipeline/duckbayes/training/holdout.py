"""The random sample of rows that is held out, and the rows that remain."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

import numpy as np
import pyarrow as pa

from duckbayes.common.arrays import Codes
from duckbayes.training.rows import Rows, add_offsets, sample_indices

HELD_OUT_FRACTION = 0.2
HELD_OUT_ROWS = 5_000
_SEED = 1
_RESERVOIR_START = 200_000  # Past this many rows, the sample can be collected before the number of rows is known.


def choose_holdout_indices(row_count: int) -> Codes:
    """Return the sorted indices of the rows to hold out of `row_count` rows."""
    if row_count <= _RESERVOIR_START:
        return sample_indices(row_count, min(HELD_OUT_ROWS, round(row_count * HELD_OUT_FRACTION)), _SEED)
    initial_indices, later_indices, slots = _draw_reservoir()
    reservoir, end = initial_indices.copy(), np.searchsorted(later_indices, row_count)
    np.maximum.at(reservoir, slots[:end], later_indices[:end])
    return np.sort(reservoir)


def prefetch_holdout(rows: Rows, columns: Sequence[str]) -> None:
    """Make the next count of `rows`, which reads `columns`, also collect the rows to hold out."""
    is_large = rows.exceeds_size(_RESERVOIR_START, columns)
    rows.prefetch_rows(np.concatenate(_draw_reservoir()[:2]) if is_large else choose_holdout_indices(rows.size))


@cache
def _draw_reservoir() -> tuple[Codes, Codes, Codes]:
    """Return the first sample, the later rows that enter it, and the slot that each replaces (reservoir sampling).

    Row i enters with probability HELD_OUT_ROWS / i, which is a Poisson process on log i. The draws cover 10^12 rows.
    """
    generator = np.random.default_rng([_SEED, _RESERVOIR_START])
    log_ratios = np.cumsum(generator.exponential(1 / HELD_OUT_ROWS, 16 * HELD_OUT_ROWS))
    later_indices = (_RESERVOIR_START * np.exp(log_ratios)).astype(np.intp)
    later_indices = later_indices[np.diff(later_indices, prepend=-1) != 0]
    slots = generator.integers(HELD_OUT_ROWS, size=len(later_indices))
    return choose_holdout_indices(_RESERVOIR_START), later_indices, slots


class RowsWithout(Rows):
    """`rows` without `excluded`, which are those at the sorted `indices`. A function defers finding the indices."""

    def __init__(self, rows: Rows, indices: Codes | Callable[[], Codes], excluded: Rows) -> None:
        self.name, self.columns, self.size = rows.name, rows.columns, rows.size - excluded.size
        self._rows, self._indices = rows, indices

    @cached_property
    def _excluded_indices(self) -> Codes:
        return self._indices() if callable(self._indices) else self._indices

    def stream_tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for table, offset in add_offsets(self._rows.stream_tables(columns)):
            yield table.filter(~np.isin(np.arange(offset, offset + table.num_rows), self._excluded_indices))

    def take_rows(self, indices: Codes, columns: Sequence[str]) -> pa.Table:
        remaining_before = self._excluded_indices - np.arange(len(self._excluded_indices))
        return self._rows.take_rows(indices + np.searchsorted(remaining_before, indices, side="right"), columns)
