"""The tables that hold a model's counts by batch."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from duckbayes.common.scratch import Connection
from duckbayes.common.serialization import deserialize_table, serialize_table
from duckbayes.storage.datasets import delete_stored_counts
from duckbayes.training.count_table import CountingScheme
from duckbayes.training.raw_counts import RawCounts


class Checksum(NamedTuple):
    """The number of some rows, and the sum of their hashes."""

    row_count: int = 0
    hash_sum: int = 0

    def subtract_part(self, part: "Checksum") -> "Checksum":
        """Return the checksum of the rows without those of `part`."""
        return Checksum(self.row_count - part.row_count, self.hash_sum - part.hash_sum)


@dataclass
class CountState:
    """What the stored counts cover."""

    signature: str  # The dataset, the counted columns, and the settings that the counts depend on.
    scheme: CountingScheme
    checksums: dict[int, Checksum]  # By batch.
    rows_until_refit: int  # When this many more rows have been counted, the scheme is chosen again.


class CountStore:
    """The stored counts of the model `model` on the dataset `dataset`. The fold of each count is its batch."""

    def __init__(self, connection: Connection, dataset: str, model: str) -> None:
        self._connection, self.dataset, self._model = connection, dataset, model

    def read_state(self) -> CountState | None:
        """Return what the counts cover, or None if there are none."""
        rows = self._connection.execute("select state from _nb_count_sets where model = ?", [self._model]).fetchall()
        if not rows:
            return None
        state = json.loads(rows[0][0])
        checksums = {int(batch): Checksum(*checksum) for batch, checksum in state["checksums"].items()}
        return CountState(**state | {"scheme": CountingScheme.from_data(state["scheme"]), "checksums": checksums})

    def read_total(self) -> RawCounts:
        """Return the sum of the counts of all batches."""
        for table in ("_nb_count_sets", "_nb_batch_counts"):
            query = f"select counts from {table} where model = ? and counts is not null"
            if rows := self._connection.execute(query, [self._model]).fetchall():
                return _decode_counts(rows[0][0]).drop_folds()
        return RawCounts()

    def replace_counts(self, state: CountState, counts: RawCounts) -> None:
        """Replace what is stored with `counts`."""
        self.delete_counts()
        query = "insert into _nb_count_sets (dataset, model, state) values (?, ?, ?)"
        self._connection.execute(query, [self.dataset, self._model, _encode_state(state)])
        self.add_increment(counts)

    def write_total(self, state: CountState, total: RawCounts) -> None:
        """Store `state`, and the `total` of the increments that have been added and removed."""
        query = "update _nb_count_sets set state = ?, counts = (from _nb_blob) where model = ?"
        self._execute_with_blob(query, [_encode_state(state), self._model], total)

    def add_increment(self, counts: RawCounts) -> None:
        """Add `counts` to those of their batches."""
        if batches := np.unique(counts.folds).tolist():
            self._execute_with_blob(
                "insert into _nb_batch_counts (dataset, model, increment, batches, counts) "
                "select ?, ?, (select coalesce(max(increment), 0) + 1 from _nb_batch_counts), ?, counts from _nb_blob",
                [self.dataset, self._model, batches],
                counts,
            )

    def _execute_with_blob(self, statement: str, parameters: list[object], counts: RawCounts) -> None:
        """Run `statement` with `counts` in the table `_nb_blob`. Binding a blob as a parameter is far slower."""
        self._connection.register("_nb_blob", pa.table({"counts": [_encode_counts(counts)]}))
        self._connection.execute(statement, parameters)
        self._connection.unregister("_nb_blob")

    def remove_batches(self, batches: Collection[int]) -> RawCounts:
        """Remove the counts of `batches` from every increment, and return their sum."""
        query = "select increment, batches from _nb_batch_counts where model = ? and list_has_any(batches, ?::int[])"
        increments = self._connection.execute(query, [self._model, list(batches)]).fetchall()
        removed = RawCounts.merge_parts(
            self._split_increment(increment, covered, batches) for increment, covered in increments
        )
        self._connection.execute("delete from _nb_batch_counts where counts is null")
        return removed

    def delete_counts(self) -> None:
        """Delete the model's counts."""
        delete_stored_counts(self._connection, self._model, "model")

    def _split_increment(self, increment: int, batches: list[int], removed_batches: Collection[int]) -> RawCounts:
        query = "select counts from _nb_batch_counts where increment = ?"
        counts = _decode_counts(self._connection.execute(query, [increment]).fetchall()[0][0])
        kept_batches = [batch for batch in batches if batch not in removed_batches]
        self._connection.execute(
            "update _nb_batch_counts set batches = ?, counts = ? where increment = ?",
            [kept_batches, _encode_counts(counts.select_folds(kept_batches)) if kept_batches else None, increment],
        )
        return counts.select_folds(removed_batches).drop_folds()


def _encode_state(state: CountState) -> str:
    return json.dumps(vars(state) | {"scheme": state.scheme.to_data()})


def _encode_counts(counts: RawCounts) -> bytes:
    return serialize_table(counts.to_arrow())


def _decode_counts(blob: bytes) -> RawCounts:
    return RawCounts.from_arrow(deserialize_table(blob))
