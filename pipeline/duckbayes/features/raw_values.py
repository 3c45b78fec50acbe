"""The distinct cells of a column in training, with the result of each rule of sql/values.sql."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common import scratch
from duckbayes.common.arrays import Codes, Column, Floats, Mask, combine_chunks, to_numpy
from duckbayes.common.templates import render_sql
from duckbayes.values import ValueRules


@dataclass(eq=False)
class ValuePool:
    """Normalized cells that several columns, folds and held-out models share, so that each is examined once."""

    raw: pa.Array
    display_values: pa.Array
    keys: pa.Array
    key_ids: Codes
    numbers: Floats
    padded: Mask
    masks: dict[Callable[["ValuePool"], Mask], Mask] = field(default_factory=dict)  # By predicate.

    @cached_property
    def ranks(self) -> Codes:
        """The dense rank of each display value."""
        return to_numpy(pc.rank(self.display_values, tiebreaker="dense")).astype(np.intp)

    def match_non_numbers(self, match_texts: Callable[[pa.Array], Mask]) -> Mask:
        """Return which cells are neither missing nor numbers, and have a display value that `match_texts` accepts."""
        mask = np.isinf(self.numbers)
        mask[mask] = match_texts(self.display_values.filter(mask))
        return mask

    def select_values(self, indices: Codes) -> "RawValues":
        """Return the cells at `indices`."""
        return RawValues(self, indices, self.numbers[indices])


@dataclass(eq=False)
class RawValues:
    """The cells of `pool` at `indices`."""

    pool: ValuePool
    indices: Codes
    numbers: Floats  # NaN for missing, and infinity for text.

    @classmethod
    def from_cells(cls, cells: Column, rules: ValueRules) -> tuple["RawValues", Codes]:
        """Return the distinct strings in `cells`, and each cell's index among them."""
        encoded = pc.dictionary_encode(combine_chunks(cells), null_encoding="encode")
        described = scratch.query_tables(
            render_sql("training/describe", exact=rules.exact), _nb_values=pa.table({"raw": encoded.dictionary})
        )
        keys = combine_chunks(described["value_key"])
        is_missing = to_numpy(rules.drop_null_keys(keys).is_null())
        are_keys_distinct = keys.equals(encoded.dictionary)
        key_ids = np.arange(len(keys)) if are_keys_distinct else to_numpy(keys.dictionary_encode().indices, -1)
        pool = ValuePool(
            encoded.dictionary,
            combine_chunks(described["display_value"]),
            keys,
            np.where(is_missing, -1, key_ids).astype(np.intp),
            np.where(is_missing, np.nan, to_numpy(described["number"])),
            to_numpy(described["padded"]),
        )
        return pool.select_values(np.arange(len(keys))), to_numpy(encoded.indices).astype(np.intp)

    @cached_property
    def raw(self) -> pa.Array:
        return self.pool.raw.take(self.indices)

    @cached_property
    def display_values(self) -> pa.Array:
        return self.pool.display_values.take(self.indices)

    @cached_property
    def keys(self) -> pa.Array:
        return self.pool.keys.take(self.indices)

    @cached_property
    def key_ids(self) -> Codes:
        """Equal for the variants of one value, and -1 for missing."""
        return self.pool.key_ids[self.indices]

    @property
    def padded(self) -> Mask:
        """Which cells have a leading zero."""
        return self.pool.padded[self.indices]

    @property
    def ranks(self) -> Codes:
        """Numbers that sort as the display values do."""
        return self.pool.ranks[self.indices]

    def match_predicate(self, predicate: Callable[[ValuePool], Mask]) -> Mask:
        """Return which cells satisfy `predicate`, a module-level function whose result the pool caches."""
        if predicate not in self.pool.masks:
            self.pool.masks[predicate] = predicate(self.pool)
        return self.pool.masks[predicate][self.indices]

    def take(self, indices: Codes) -> "RawValues":
        """Return the raw values at `indices`."""
        return RawValues(self.pool, self.indices[indices], self.numbers[indices])

    def __len__(self) -> int:
        return len(self.indices)
