"""One column's counts by raw value and class, from which roles are detected and encoders fitted."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from duckbayes.common.arrays import Codes, Floats, factorize_keys, sum_by_code
from duckbayes.features.raw_values import RawValues


@dataclass
class ColumnCounts:
    """Entries that each count the labelled rows with one raw value and one class. A negative entry subtracts rows."""

    name: str
    raw_values: RawValues  # Only those that occur.
    raw_indices: Codes  # Into `raw_values`. This and the arrays below have one element per entry.
    class_id: Codes
    n: Floats
    weight: Floats
    offsets: Floats  # The weighted sum of each number minus its raw value's: zero unless counted on a grid.
    squares: Floats

    @cached_property
    def cache(self) -> dict[Hashable, Any]:
        """Intermediate results that a feature kind shares between detection and fitting."""
        return {}

    @cached_property
    def rows(self) -> Floats:
        """The row count of each raw value."""
        return sum_by_code(self.raw_indices, self.n, len(self.raw_values))

    @cached_property
    def weights(self) -> Floats:
        """The total weight of each raw value."""
        return sum_by_code(self.raw_indices, self.weight, len(self.raw_values))

    @cached_property
    def values(self) -> tuple[Codes, Codes]:
        """The indices of the raw values that are not missing, and the index of each one's normalized value."""
        present = np.flatnonzero(self.raw_values.key_ids >= 0)
        return present, factorize_keys(self.raw_values.key_ids[present])[1]

    @cached_property
    def value_rows(self) -> Floats:
        """The row count of each normalized value."""
        present, value_indices = self.values
        return sum_by_code(value_indices, self.rows[present], 0)

    @cached_property
    def singleton_fraction(self) -> float:
        """The fraction of non-missing rows whose value occurs once: the Good-Turing estimate of unseen values."""
        return float(np.count_nonzero(self.value_rows == 1) / max(self.value_rows.sum(), 1))

    @cached_property
    def distribution(self) -> tuple[Floats, Floats]:
        """The distinct numbers in ascending order, and the weight of each."""
        is_number = np.isfinite(self.raw_values.numbers)
        # Adding 0 turns -0 into 0.
        distinct, indices = np.unique(self.raw_values.numbers[is_number] + 0.0, return_inverse=True)
        return distinct, sum_by_code(indices, self.weights[is_number], len(distinct))

    @cached_property
    def sample_texts(self) -> list[str]:
        """Up to 400 of the trimmed non-missing values, evenly spaced in sorted order, for detection rules."""
        present = self.raw_values.take(self.values[0])
        sample = present.take(np.argsort(present.ranks)[:: len(present) // 400 + 1])
        return list(sample.display_values.to_pylist())

    def sum_by_cell(self, codes: Codes, class_count: int, entries: Codes | None = None) -> tuple[Codes, Codes, Floats]:
        """Return the code, class index and weight of each such pair that occurs.

        `codes` has the code of each raw value or, with `entries`, of each of those indices of entries.
        """
        selected = slice(None) if entries is None else entries
        pairs = (codes[self.raw_indices] if entries is None else codes) * class_count + self.class_id[selected]
        occurring = np.flatnonzero(sum_by_code(pairs, self.n[selected], 0) > 0)
        return *np.divmod(occurring, class_count), sum_by_code(pairs, self.weight[selected], 0)[occurring]
