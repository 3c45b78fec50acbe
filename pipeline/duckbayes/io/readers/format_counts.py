"""Evidence of the format of a text column: a cheap probe of each batch, and full counts of its cells by format."""

import re
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.io.columns import get_distinct_values, get_text_bytes, match_pattern
from duckbayes.io.readers import patterns

_starts_with_letter = re.compile(r"\s*[^\W\d]").match
_is_missing_marker = re.compile(patterns.MISSING_MARKER).match
_DECIMAL_POINT = r"^\s*[+-]?(?:0?\.\d|\d+\.(?:\d\d?|\d{4,})\s*$|\d{4,}\.\d+\s*$)"
_AMBIGUOUS_POINT = r"^\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*$"
# A superset of the local formats that is quick to match: digits and punctuation alone, or a date with the year last.
_MAYBE_LOCAL = r"^[^\pL]*\pN[^\pL]*(?:[eE][+-]?\d+\s*)?$|^\s*\d\d?[/.-] ?\d\d?[/.-] ?\d{4}"
_STANDARD = rf"^\s*(?:{patterns.PLAIN_NUMBER[1:-1]}|\d{{4}}[-/]\d.*)\s*$"
_INTEGER_PAIR = r"^(?:0|[1-9]\d{0,8}),[1-9]\d{0,8}$"


@dataclass
class FormatCounts:
    """The number of a column's cells in each format, and the first cell in each.

    "." and "," count numbers that are valid with only that decimal mark; "1.234" and "1,234" count those that are
    valid with both, as different numbers. "dmy", "mdy" and "either" count dates likewise. "local" and "local date"
    count cells that are not in standard form. "malformed" counts digits and marks that are no number, such as 1,2,3.
    """

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    pairs: set[tuple[int, int]] | None = field(default_factory=set)  # Cells such as 1,2; None once one is no list.
    integers: set[str] = field(default_factory=set)  # The cells that may be a list of one item.

    def add_cells(self, column: pa.Array) -> Self:
        """Count the cells of the text array `column`."""
        values, counts = pc.value_counts(column.drop_null()).flatten()
        raw_values = pc.utf8_trim_whitespace(values.cast(pa.string()))
        text = patterns.normalize_width(raw_values)

        def count_format(name: str, mask: pa.Array) -> None:
            if mask.true_count:
                self.counts[name] += pc.sum(counts.filter(mask)).as_py()
                self.examples.setdefault(name, raw_values[pc.index(mask, True).as_py()].as_py())

        with_point, with_comma = (match_pattern(text, patterns.NUMBER[mark]) for mark in ".,")
        is_number, is_ambiguous = pc.or_(with_point, with_comma), pc.and_(with_point, with_comma)
        count_format("number", is_number)
        count_format(".", pc.and_not(with_point, with_comma))
        count_format(",", pc.and_not(with_comma, with_point))
        count_format("1.234", pc.and_(is_ambiguous, pc.match_substring(text, ".")))
        count_format("1,234", pc.and_(is_ambiguous, pc.match_substring(text, ",")))
        count_format("local", pc.and_not(is_number, match_pattern(raw_values, patterns.PLAIN_NUMBER)))
        count_format("accounting", pc.and_(is_number, match_pattern(text, r"^\(|-$")))
        self._add_list_items(text.filter(is_number))

        raw_values, text, counts = (array.filter(pc.invert(is_number)) for array in (raw_values, text, counts))
        if len(text):
            is_year_last = match_pattern(raw_values, patterns.YEAR_LAST_DATE).to_pylist()
            cells = zip(raw_values.to_pylist(), is_year_last, strict=True)
            orders = pa.array([_infer_date_order(value) if is_date else "" for value, is_date in cells], pa.string())
            for order in ("dmy", "mdy", "either"):
                count_format(order, pc.equal(orders, order))
            count_format("local date", pc.not_equal(orders, ""))
            is_date = pc.or_(pc.not_equal(orders, ""), match_pattern(text, patterns.YEAR_FIRST_DATE))
            count_format("date", is_date)
            is_other = pc.invert(pc.or_(is_date, match_pattern(text, patterns.MISSING_MARKER)))
            count_format("other", is_other)
            count_format("malformed", pc.and_(is_other, match_pattern(text, r"^[\d.,]+$")))
        return self

    def _add_list_items(self, numbers: pa.Array) -> None:
        if self.pairs is None:
            return
        with_marks = numbers.filter(match_pattern(numbers, "[.,]"))
        if match_pattern(with_marks, _INTEGER_PAIR).false_count or len(self.pairs) > 10_000:
            self.pairs = None
            return
        self.pairs |= {(int(a), int(b)) for a, b in pc.split_pattern(with_marks, ",").to_pylist()}
        self.integers.update(numbers.filter(match_pattern(numbers, r"^\d{1,4}$")).to_pylist())
        if any(first == second for first, second in self.pairs):
            self.pairs = None

    def can_be_lists(self) -> bool:
        """Return whether each number with a comma is also a valid list of two distinct integers, and not a half."""
        return bool(self.pairs and {second for _, second in self.pairs} != {5})

    def is_lists(self) -> bool:
        """Return whether the items after the commas come from the same small range as the other items."""
        if not self.pairs or not self.can_be_lists():
            return False
        firsts, seconds = map(set, zip(*self.pairs, strict=True))
        is_ascending = all(first < second for first, second in self.pairs) and max(seconds) <= max(firsts) + 2
        return is_ascending or bool(self.integers and seconds <= firsts | set(map(int, self.integers)))

    def is_numbers(self) -> bool:
        """Return whether most cells are numbers."""
        counts = self.counts
        if counts["accounting"] and not self.select_formats(".", ",", "1.234", "1,234"):
            return False  # Among integers, (1) and 2- are as likely to be answers or grades.
        if counts["malformed"] and (self.pairs is not None or 10 * counts["malformed"] > counts["number"]):
            return False  # Lists, versions or IP addresses.
        return counts["number"] > counts["other"] + counts["date"]

    def is_dates(self) -> bool:
        """Return whether most cells are dates."""
        return self.counts["date"] > self.counts["other"] + self.counts["number"]

    def is_words(self) -> bool:
        """Return whether so few cells are numbers or dates that the rest of the column need not be counted."""
        return self.counts["other"] > 100 + 4 * (self.counts["number"] + self.counts["date"])

    def select_formats(self, *names: str) -> list[str]:
        """Return those of `names` that some cell has, the most frequent first."""
        return sorted((name for name in names if self.counts[name]), key=lambda name: -self.counts[name])

    def select_dominant(self, *names: str) -> list[str]:
        """Like `select_formats`, without a format that is at least 20 times as rare as another: a typing error."""
        formats = self.select_formats(*names)
        return [name for name in formats if 20 * self.counts[name] > self.counts[formats[0]]]


class ProbeState(Enum):
    """What the batches of a column have shown so far."""

    EMPTY = auto()
    WORDS = auto()  # Neither numbers nor dates.
    DIGITS = auto()  # In standard form, with no decimal mark.
    DECIMAL_POINTS = auto()  # As in 1.5.
    AMBIGUOUS_POINTS = auto()  # Only as in 1.234.
    LOCAL = auto()


def probe_column(text: pa.Array, previous: ProbeState) -> ProbeState:
    """Return the state inferred from `previous` and the strings in `text`."""
    data = get_text_bytes(text)
    if not len(data):
        return previous
    if previous in (ProbeState.DIGITS, ProbeState.DECIMAL_POINTS):
        # The comma, spaces, brackets and the bytes outside ASCII (which are negative) are all below "-".
        marks = b"/" if previous is ProbeState.DECIMAL_POINTS else b"./"
        if data.min() >= ord("-") and not any((data == mark).any() for mark in marks):
            return previous
    head = set((text.slice(0, 1024).drop_null() if text.null_count else text).slice(0, 24).to_pylist())
    if previous is ProbeState.EMPTY and all(map(_starts_with_letter, head)):
        words = (value for value in head if not _is_missing_marker(value.strip()))
        if next(words, None) and next(words, None):
            return ProbeState.WORDS
    if not _is_standard_numbers(text):
        values = text.unique()
        if match_pattern(values.filter(match_pattern(values, _MAYBE_LOCAL)), _STANDARD).false_count:
            counts = FormatCounts().add_cells(text)
            if counts.is_words():
                return ProbeState.WORDS
            if counts.select_formats("local", "local date"):
                return ProbeState.LOCAL
        if not ((data >= ord("0")) & (data <= ord("9"))).any():
            return previous
    if previous is ProbeState.DECIMAL_POINTS or any(re.match(_DECIMAL_POINT, value) for value in head):
        return ProbeState.DECIMAL_POINTS
    if (data == ord(".")).any():
        if match_pattern(text, _DECIMAL_POINT).true_count:
            return ProbeState.DECIMAL_POINTS
        if match_pattern(text, _AMBIGUOUS_POINT).true_count:
            return ProbeState.AMBIGUOUS_POINTS
    return ProbeState.DIGITS if previous is ProbeState.EMPTY else previous


def has_local_format(values: pa.Array) -> bool:
    """Return whether stored `values` include one that the reader might convert in another file."""
    text = get_distinct_values(values).cast(pa.string())
    if get_text_bytes(text).min(initial=ord("0")) >= ord("0") or not match_pattern(text, _MAYBE_LOCAL).true_count:
        return False
    counts = FormatCounts().add_cells(values)
    return bool(counts.select_formats("local", "local date") or (counts.counts["1.234"] and not counts.is_numbers()))


def _is_standard_numbers(text: pa.Array) -> bool:
    try:
        text.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def _infer_date_order(text: str) -> str:
    day_first, month_first = patterns.convert_date(text, "dmy"), patterns.convert_date(text, "mdy")
    if day_first and month_first:
        return "same" if day_first == month_first else "either"
    return "dmy" if day_first else "mdy" if month_first else ""
