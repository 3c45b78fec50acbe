"""The settings of a model that affect normalization."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.arrays import Column, Floats, Mask, to_numpy
from duckbayes.values.cells import compute_key_list, compute_keys, map_distinct, to_text


@dataclass(frozen=True)
class ValueRules:
    """How raw values are normalized: whether case and spacing are kept, and which keys mean missing."""

    exact: bool = False
    null_keys: tuple[str, ...] = ()

    @classmethod
    def from_options(cls, exact: bool, null_texts: Sequence[str]) -> "ValueRules":
        """Return the rules of the options `--exact` and `--null`."""
        return cls(exact, tuple(filter(None, compute_key_list(null_texts, exact))))

    def compute_keys(self, cells: Column) -> pa.Array:
        """Return the key of each of `cells`, or null if it is blank or one of `null_keys`."""
        return self.drop_null_keys(compute_keys(to_text(cells), self.exact))

    def drop_null_keys(self, keys: pa.Array) -> pa.Array:
        """Return `keys` with null for each of `null_keys`."""
        return pc.if_else(self._match_keys(keys), None, keys) if self.null_keys else keys

    def match_null_texts(self, cells: Column) -> Mask:
        """Return which of `cells` have one of `null_keys`."""
        return to_numpy(self._match_keys(compute_keys(to_text(cells), self.exact)))

    def _match_keys(self, keys: pa.Array) -> pa.Array:
        return pc.is_in(keys, pa.array(self.null_keys, pa.string()))

    def parse_with_nulls(
        self, column: Column, parse: Callable[[Column], Floats], null_numbers: Sequence[float] | None = None
    ) -> Floats:
        """Return `parse(column)`, with NaN for the cells whose key is one of `null_keys`.

        `null_numbers` is `parse` of those keys, if the caller has it.
        """
        numbers = parse(column)
        if not self.null_keys:
            return numbers
        parsed_nulls = parse(pa.array(self.null_keys, pa.string())) if null_numbers is None else null_numbers
        if len(candidates := np.flatnonzero(np.isinf(numbers) | np.isin(numbers, parsed_nulls))):
            numbers = numbers.copy()
            numbers[candidates[map_distinct(column.take(candidates), self.match_null_texts, False)]] = np.nan
        return numbers
