"""The values that each column has in the first records of a table, against which other rows are compared."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cached_property, lru_cache
from itertools import chain, filterfalse, islice, repeat, zip_longest

from duckbayes.io.readers.patterns import MISSING_MARKER

is_missing_marker = lru_cache(4096)(re.compile(MISSING_MARKER).match)
is_number_like = re.compile(r"\W{0,3}\d").match  # Also a date, a time, and a number with a currency or unit.
_is_code = re.compile(r"\S*\d\S*").fullmatch
_NUMBER = re.compile(r"[-+]?\.?\d[\d.,]*(?:[eE][-+]?\d+)?")


class Fit(Enum):
    """The result of comparing a cell with its column."""

    MATCH = auto()  # The column has this value, or numbers or codes of this pattern.
    UNKNOWN = auto()
    NEW_CATEGORY = auto()
    DESCRIPTION = auto()  # A question, or at least two words more than any value, in a column that is not free text.
    WRONG_TYPE = auto()  # Words in a column of numbers, dates or identifiers.


class ColumnProfile:
    """Statistics of one column's sample. Each is computed on first use, since most tables need few of them."""

    def __init__(self, cells: Sequence[str]) -> None:
        self.cells = cells

    @cached_property
    def value_counts(self) -> Counter[str]:
        return Counter(filterfalse(is_missing_marker, self.cells))

    @cached_property
    def is_dense(self) -> bool:
        """Whether the column is filled in most records, so that an empty cell is informative."""
        return 3 * self.cells.count("") <= len(self.cells) > 0

    @cached_property
    def is_numeric(self) -> bool:
        return (
            sum(map(self.value_counts.__getitem__, filter(is_number_like, self.value_counts)))
            > 0.8 * self.value_counts.total()
        )

    @cached_property
    def is_identifier(self) -> bool:
        min_count = max(2, 0.8 * self.value_counts.total())
        return len(self.value_counts) > min_count and len(list(filter(_is_code, self.value_counts))) > min_count

    @cached_property
    def is_categorical(self) -> bool:
        return 0 < 3 * len(self.value_counts) <= self.value_counts.total()

    @cached_property
    def max_word_count(self) -> int:
        return max((len(value.split()) for value in self.value_counts), default=0)

    def compare_cell(self, cell: str, min_count: int = 1) -> Fit:
        """Return how `cell` fits. A value matches if the sample has it `min_count` times: 2 if `cell` may be in it."""
        if is_missing_marker(cell):
            return Fit.UNKNOWN
        if self.value_counts[cell] >= min_count:
            # A survey's checkbox column repeats the text of its second header row.
            is_checkbox = len(self.value_counts) == 1 and self.value_counts[cell] < len(self.cells)
            return Fit.UNKNOWN if is_checkbox else Fit.MATCH
        if self.is_numeric or self.is_identifier:
            if not (is_number_like if self.is_numeric else _is_code)(cell):
                return Fit.WRONG_TYPE
            return Fit.MATCH if _NUMBER.sub("0", cell) in self._patterns else Fit.UNKNOWN
        if not self.is_categorical:
            return Fit.UNKNOWN
        is_question = cell.endswith("?") and not any(value.endswith("?") for value in self.value_counts)
        return Fit.DESCRIPTION if is_question or len(cell.split()) >= self.max_word_count + 2 else Fit.NEW_CATEGORY

    @cached_property
    def _patterns(self) -> set[str]:
        return {_NUMBER.sub("0", value) for value in self.value_counts}


def build_profiles(rows: Sequence[Sequence[str]], width: int) -> Iterator[ColumnProfile]:
    """Yield the profiles of the first `width` columns of `rows`."""
    return map(ColumnProfile, islice(chain(zip_longest(*rows, fillvalue=""), repeat([""] * len(rows))), width))


def count_fits(cells: Sequence[str], rows: Sequence[Sequence[str]]) -> Counter[Fit] | None:
    """Return the number of `cells` with each fit to its column in `rows`, or None if any cell matches."""
    counts: Counter[Fit] = Counter()
    for cell, profile in zip(cells, build_profiles(rows, len(cells)), strict=True):
        fit = profile.compare_cell(cell) if cell or not profile.is_dense else Fit.NEW_CATEGORY
        if fit is Fit.MATCH:
            return None
        counts[fit] += 1
    return counts
