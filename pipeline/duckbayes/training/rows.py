"""The rows to train on. Training requests only bounded samples and additive counts of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Protocol

import numpy as np
import pyarrow as pa

from duckbayes.common.arrays import Codes, coalesce_batches
from duckbayes.common.parallel import map_in_parallel
from duckbayes.io.columns import get_value_type
from duckbayes.io.readers.records import BATCH_ROWS
from duckbayes.training.raw_counts import RawCounts

_MAX_BUFFER_BYTES = 128 << 20


class TableCounter(Protocol):
    """A picklable function from rows to counts that add up over any partition of the rows."""

    @property
    def input_columns(self) -> list[str]:
        """The columns that the counter reads."""

    def __call__(self, rows: pa.Table) -> RawCounts:
        """Return the counts of `rows`."""


class Rows(ABC):
    """Rows with named columns of any type. Every pass returns the same rows in the same order."""

    name: str
    columns: list[str]
    _prefetch_indices: Codes = np.empty(0, np.intp)
    _prefetched = pa.table({})  # The rows at those of `_prefetch_indices` that exist, once a count has passed them.

    @abstractmethod
    def stream_tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Yield `columns` of all rows, in tables of bounded size."""

    @cached_property
    def size(self) -> int:
        """The number of rows."""
        return sum(table.num_rows for table in self.stream_tables(self.columns[:1]))

    def exceeds_size(self, row_count: int, columns: Sequence[str]) -> bool:
        """Return whether there are more than `row_count` rows. The caller is about to read `columns`."""
        return self.size > row_count

    def read_head(self, row_count: int, columns: Sequence[str]) -> pa.Table:
        """Return `columns` of the first `row_count` rows, or of fewer."""
        return next(iter(self.stream_tables(columns)))[:row_count]

    def take_rows(self, indices: Codes, columns: Sequence[str]) -> pa.Table:
        """Return `columns` of the rows at the sorted `indices`."""
        fetched_indices = self._prefetch_indices[: self._prefetched.num_rows]
        if set(columns) <= set(self._prefetched.column_names) and np.isin(indices, fetched_indices).all():
            return self._prefetched.select(columns).take(np.searchsorted(fetched_indices, indices))
        return self._fetch_rows(indices, columns)

    def _fetch_rows(self, indices: Codes, columns: Sequence[str]) -> pa.Table:
        parts = [_take_range(table, indices, offset) for table, offset in add_offsets(self.stream_tables(columns))]
        return pa.concat_tables(parts).combine_chunks()

    def collect_columns(self, columns: Sequence[str]) -> "Rows":
        """Return the same rows, with at least `columns`, in a form that is cheap to stream on this machine."""
        return self

    def prefetch_rows(self, indices: Codes) -> None:
        """Announce that rows among the sorted `indices` will be taken after the next count."""
        self._prefetch_indices, self._prefetched = indices, pa.table({})

    def sample_rows(self, row_count: int, columns: Sequence[str]) -> pa.Table:
        """Return `columns` of `row_count` random rows, in order, or of all rows if there are no more."""
        return self.take_rows(sample_indices(self.size, row_count, seed=0), columns)

    def count_values(self, counter: TableCounter) -> RawCounts:
        """Return the sum of `counter` over all rows."""

        def count_table(item: tuple[pa.Table, int]) -> RawCounts:
            table, offset = item
            if len(self._prefetch_indices):
                samples[offset] = _take_range(table, self._prefetch_indices, offset)
            return counter(table)

        samples: dict[int, pa.Table] = {}
        parts = add_offsets(self._stream_for_count(counter.input_columns))
        counts = RawCounts.merge_parts(map_in_parallel(count_table, parts))
        if samples:
            self._prefetched = pa.concat_tables(samples[offset] for offset in sorted(samples)).combine_chunks()
        return counts

    def _stream_for_count(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        return self.stream_tables(columns)


class StreamedRows(Rows):
    """Rows from files or from a table in memory. A small source is read once, and kept in memory."""

    def __init__(
        self, name: str, columns: Sequence[str], read_batches: Callable[[Sequence[str]], Iterable[pa.RecordBatch]]
    ) -> None:
        self.name, self.columns, self._read_batches = name, list(columns), read_batches
        self._buffer: list[pa.Table] = []  # The first rows.
        self._is_buffer_complete = False
        self._remainder: Iterator[pa.Table] | None = None  # The suspended pass that filled the buffer.

    @classmethod
    def from_table(cls, table: pa.Table, name: str = "the data") -> "StreamedRows":
        """Return the rows of `table`."""
        rows = cls(name, table.column_names, lambda columns: table.select(columns).to_batches(BATCH_ROWS))
        rows.size = table.num_rows
        return rows

    def stream_tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        if self._is_buffer_complete and self._is_buffered(columns):
            return (table.select(columns) for table in self._buffer)
        return self._read_tables(columns)

    def exceeds_size(self, row_count: int, columns: Sequence[str]) -> bool:
        """Buffer the first rows, so that the answer costs no pass of its own."""
        if not self._buffer and "size" not in vars(self):
            self._remainder, byte_count = self._read_tables(columns), 0
            for table in self._remainder:
                self._buffer.append(table)
                byte_count += table.get_total_buffer_size()
                if sum(map(len, self._buffer)) > row_count or byte_count > _MAX_BUFFER_BYTES:
                    break
            else:
                self._remainder, self._is_buffer_complete = None, True
        return sum(map(len, self._buffer)) > row_count or self.size > row_count

    def read_head(self, row_count: int, columns: Sequence[str]) -> pa.Table:
        if self._is_buffered(columns):
            return pa.concat_tables(self._buffer).select(columns)[:row_count]
        return super().read_head(row_count, columns)

    def _stream_for_count(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Like `stream_tables`, but continue the pass that filled the buffer, if it is suspended."""
        if not self._remainder or not self._is_buffered(columns):
            return self.stream_tables(columns)
        resumed, self._buffer, self._remainder = chain(iter(self._buffer), self._remainder), [], None
        return (table.select(columns) for table in resumed)

    def _is_buffered(self, columns: Sequence[str]) -> bool:
        return bool(self._buffer) and set(columns) <= set(self._buffer[0].column_names)

    def _read_tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        row_count = 0
        for table in coalesce_batches(self._read_batches(columns), BATCH_ROWS * 3 // 4):
            row_count += table.num_rows
            yield table
        self.size = row_count


def sample_indices(size: int, row_count: int, seed: int) -> Codes:
    """Return `row_count` distinct random indices below `size`, or all of them, in ascending order."""
    return np.sort(np.random.default_rng(seed).choice(size, min(row_count, size), replace=False))


def add_offsets(parts: Iterable[pa.Table]) -> Iterator[tuple[pa.Table, int]]:
    """Yield each of `parts` with the index of its first row."""
    offset = 0
    for table in parts:
        yield table, offset
        offset += table.num_rows


def _take_range(table: pa.Table, indices: Codes, offset: int) -> pa.Table:
    """Return the rows of `table` at `indices`, where its first row has index `offset`, without dictionaries."""
    start, end = np.searchsorted(indices, [offset, offset + table.num_rows])
    rows = table.take(indices[start:end] - offset)
    types = map(get_value_type, rows.schema.types)
    return rows.cast(pa.schema(zip(rows.column_names, types, strict=True)))
