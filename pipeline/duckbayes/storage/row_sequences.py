"""Finding a source that begins with the rows on which the earlier sources end, in the same order.

This identifies an overlap exactly, even among rows of a few categories. The stored order is only evidence: if a user
has reordered the table, nothing is found.
"""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from duckbayes.storage.dataset_table import DatasetTable

Hashes = NDArray[np.uint64]

MIN_SEQUENCE_ROWS = 20
_MIN_DISTINCT_ROWS = 5


def find_repeated_sequences(
    table: DatasetTable, condition: str, checked_orders: Collection[int], max_row_count: int
) -> pa.Table | None:
    """Return the rows with which the sources `checked_orders` repeat earlier ones, as `remove_duplicates` takes them.

    `condition` selects the sources. Each is compared with the `max_row_count` rows before it, or thrice its own.
    """
    query = (
        f"select {table.source_order} as source_order, {table.get_hash_sql()} from {table.sql_name} where {condition}"
    )
    orders, hashes = (column.to_numpy() for column in table.connection.sql(query).to_arrow_table().columns)
    indices = np.argsort(orders, kind="stable")
    source_orders, starts = np.unique(orders[indices], return_index=True)
    sources = dict(zip(source_orders.tolist(), np.split(indices, starts[1:]), strict=True))
    matches = {}
    for step in (1, -1):  # Exports list either the oldest or the newest rows first.
        earlier_indices = indices[:0]
        for source_order, source_indices in sources.items():
            new_indices = source_indices[::step]
            earlier_indices = earlier_indices[-max(max_row_count, 3 * len(new_indices)) :]
            if source_order in checked_orders and source_order not in matches:
                start = _find_sequence_start(hashes[earlier_indices], hashes[new_indices])
                if start is not None:
                    matches[source_order] = earlier_indices[start : start + len(new_indices)]
                    new_indices = new_indices[len(matches[source_order]) :]
            earlier_indices = np.concatenate([earlier_indices, new_indices])
    if not matches:
        return None
    matched_indices = np.concatenate(list(matches.values()))
    rows = {
        "source_order": np.repeat(list(matches), list(map(len, matches.values()))),
        "digest": hashes[matched_indices],
        "batch": orders[matched_indices] >> 32,
    }
    groups = pa.table(rows).group_by(["source_order", "digest"]).aggregate([("batch", "count"), ("batch", "min")])
    return groups.rename_columns(["_nb_order", "_nb_digest", "_nb_count", "_nb_replaced_by"])


def _find_sequence_start(earlier: Hashes, new: Hashes) -> int | None:
    """Return the index from which `earlier` equals `new`, up to the end of either, or None.

    The first rows of `new` must be varied and occur once in each array, which excludes sorted and periodic data.
    """
    head = new[:MIN_SEQUENCE_ROWS]
    if len(head) < MIN_SEQUENCE_ROWS or len(np.unique(head)) < _MIN_DISTINCT_ROWS:
        return None
    starts = _find_occurrences(earlier, head)
    if len(starts) != 1 or len(_find_occurrences(new, head)) != 1:
        return None
    sequence = earlier[starts[0] : starts[0] + len(new)]
    return int(starts[0]) if np.array_equal(sequence, new[: len(sequence)]) else None


def _find_occurrences(values: Hashes, pattern: Hashes) -> NDArray[np.intp]:
    starts = np.flatnonzero(values[: max(0, len(values) - len(pattern) + 1)] == pattern[0])
    for offset, value in enumerate(pattern):
        starts = starts[values[starts + offset] == value]
    return starts
