"""Conversions between Arrow and NumPy, and grouping of arrays."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Column = Any  # An Arrow array or chunked array.
Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Mask = NDArray[np.bool_]

_MAX_DENSE_RATIO = 16  # Possible keys per actual key, up to which a table is faster than sorting.
_MIN_ARROW_LOOKUPS = 20_000  # Arrow costs more per call, and less per index, as NumPy first widens the indices.
_LINEAR_CUTS = 48  # Fewer cuts are compared one by one. A binary search narrows down further ones.


def to_numpy(column: Column, fill: object = None) -> NDArray[Any]:
    """Return the values of `column`, with `fill` for null."""
    if column.null_count:
        column = column.fill_null(fill)
    values: NDArray[Any] = column.to_numpy(zero_copy_only=False)
    return values


def take_with_fill(table: NDArray[Any], indices: Column, fill: object) -> NDArray[Any]:
    """Return `table` at the valid Arrow `indices`, and `fill` for null."""
    if indices.null_count:
        table, indices = np.append(table, table.dtype.type(fill)), indices.cast(pa.int32()).fill_null(len(table))
    if len(indices) < _MIN_ARROW_LOOKUPS:
        return table.take(to_numpy(indices), mode="clip")
    return to_numpy(pc.take(pa.array(table), indices, boundscheck=False))


def combine_chunks(column: Column) -> pa.Array:
    """Return `column` as one contiguous array."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def group_indices(keys: NDArray[Any]) -> dict[int, Codes]:
    """Return the ascending indices of each distinct value in `keys`."""
    order = np.arange(len(keys)) if (keys[1:] >= keys[:-1]).all() else np.argsort(keys, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return {int(keys[run[0]]): run for run in runs if len(run)}


def factorize_keys(keys: NDArray[Any], key_count: int | None = None) -> tuple[Codes, Codes]:
    """Return the distinct `keys` in ascending order, and each key's index among them. Keys are below `key_count`."""
    key_count = int(keys.max(initial=0)) + 1 if key_count is None else key_count
    if key_count > _MAX_DENSE_RATIO * len(keys):
        return np.unique(keys, return_inverse=True)
    is_present = np.zeros(key_count, np.bool_)
    is_present[keys] = True
    distinct, indices = np.flatnonzero(is_present), np.empty(key_count, np.intp)
    indices[distinct] = np.arange(len(distinct))
    return distinct, indices.take(keys)


def search_cuts(cuts: Floats, numbers: Floats) -> NDArray[np.integer]:
    """Return `np.searchsorted(cuts, numbers)` for few `cuts`. With no branch, it is up to several times as fast."""
    stride = 1 << (len(cuts) // _LINEAR_CUTS).bit_length()
    coarse_cuts = cuts[stride - 1 :: stride]
    counts = np.full(len(numbers), len(coarse_cuts), np.uint8)
    for cut in coarse_cuts:
        counts -= (numbers <= cut).view(np.uint8)
    if stride == 1:
        return counts
    indices: Codes = counts * np.intp(stride)
    padded_cuts = np.append(cuts, np.full(stride, np.inf))
    while stride := stride // 2:
        indices += ~(numbers <= padded_cuts[stride - 1 :].take(indices, mode="clip")) * stride
    np.minimum(indices, len(cuts), out=indices)
    return indices


def sum_by_code(codes: NDArray[Any], weights: NDArray[Any], size: int) -> Floats:
    """Return the sum of `weights` for each of `codes`, in an array of at least `size` elements."""
    return np.bincount(codes, weights, size).astype(np.float64, copy=False)


def coalesce_batches(
    batches: Iterable[pa.RecordBatch], min_row_count: int, max_bytes: int = 64 << 20
) -> Iterator[pa.Table]:
    """Yield `batches`, joined without copying into tables of at least `min_row_count` rows or `max_bytes` bytes."""
    pending: list[pa.RecordBatch] = []
    count = size = 0
    for batch in batches:
        pending.append(batch)
        count, size = count + batch.num_rows, size + batch.get_total_buffer_size()
        if count >= min_row_count or size >= max_bytes:
            yield pa.Table.from_batches(pending)
            pending, count, size = [], 0, 0
    if count:
        yield pa.Table.from_batches(pending)
