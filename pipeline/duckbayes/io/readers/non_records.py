"""Rows below the header of a text file or sheet that are not records: repeated headers, rules, totals and notes.

Vectorized tests select a few candidate rows, and `RowClassifier.classify_row` decides on each.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.arrays import Floats, Mask, combine_chunks, to_numpy
from duckbayes.common.errors import DuckbayesError, format_count, format_names
from duckbayes.config.io import ReadOptions
from duckbayes.io.columns import match_pattern
from duckbayes.io.readers.header import Header, is_rule
from duckbayes.io.readers.patterns import PLAIN_NUMBER, RULE
from duckbayes.io.readers.profile import Fit, build_profiles, is_missing_marker, is_number_like

log = logging.getLogger(__name__)

EMPTY, FOREIGN_HEADER = "empty", "foreign header"
REPORTED_ROW_COUNT = 3
_PADDING = ' \t\ufeff"\x1a'  # A joined file brings its byte order mark, which hides the quote after it. DOS ends in ^Z.
_TOTAL_WORDS = (
    "total|totals|subtotal|sub-total|sub total|grand total|sum|summe|gesamt|gesamtsumme|gesamtergebnis|zwischensumme|"
    "ergebnis|sous-total|total général|total "
    "general|totale|totaal|suma|soma|итого|всего|合計|小計|総計|合计|小计|总计|합계"
)
_STATISTIC_WORDS = "average|avg|mean|median|count|all"
_TOTAL = re.compile(
    rf"(?i)\W*(?:(?:{_TOTAL_WORDS}|{_STATISTIC_WORDS})"
    rf"|(?:{_TOTAL_WORDS})\W+(?:for )?(.+?)|(.+?)\W+(?:{_TOTAL_WORDS}))\W*"
)
_ROW_COUNT = r"\(?\d[\d,.]* (?:rows?|records?|row\(s\))(?: affected| selected| returned| in set.*)?\.?\)?"
_is_footer = re.compile(rf"(?i){_ROW_COUNT}|```|Completion time: \d.*").fullmatch
_starts_as_note = re.compile(
    r"(?i)#|\*+ ?\w|(?://|--) |©|(?:notes?|sources?|quelle|filters?|date|(?:\w+ ){0,2}(?:rows|records|count))\s*:"
    r"|confidential\b"
    r"|(?:generated|exported|created|printed|downloaded) (?:by|on|at|from)\b|copyright |end of |page \d"
).match


@dataclass(frozen=True)
class SkippedRow:
    """A row that is not a record."""

    reason: str
    text: str
    get_number: Callable[[], int]  # Late, because the line number of a large file takes a scan.


class RowClassifier:
    """Tells the records of one table from its other rows, by comparison with the first records."""

    def __init__(self, header: Header, options: ReadOptions) -> None:
        self._keep_all_rows, self._width = options.keep_all_rows, len(header.names)
        self._first_record = _build_key(header.sample[0].cells) if header.sample and options.data_row else None
        self._names = {name.lower() for name in header.names.values()}
        self._preamble = {_build_key(row.cells) for row in header.preamble} | {_build_key(header.names.values())}
        padding = [""] * header.width
        rows = [row.cells + padding[len(row.cells) :] for row in header.sample if row.filled_count]
        if list(header.names) != list(range(header.width)):
            rows = [[cells[index] for index in header.names] for cells in rows]
        rows = [cells for cells in rows if self._is_typical(cells)] or rows
        self._profiles = list(build_profiles(rows, self._width))
        self._first_cells = sorted(self._names | {key[0] for key in self._preamble if key})

    def classify_row(self, cells: Sequence[str], previous: Sequence[str] = (), is_short: bool = False) -> str | None:
        """Return why `cells` are not a record, or None if they are one.

        `previous` is the row above. A row that `is_short` has too few fields: it is skipped only on explicit signs.
        """
        cells = [cell.strip(_PADDING) for cell in cells]
        filled = list(filter(None, cells))
        if not filled:
            return EMPTY
        if self._keep_all_rows or _build_key(filled) == self._first_record:
            return None
        fits = Counter(profile.compare_cell(cell, 2) for profile, cell in zip(self._profiles, cells, strict=False))
        # One-letter names may well be a record's values.
        if (
            _build_key(filled) in self._preamble
            and not fits[Fit.MATCH]
            and (fits[Fit.WRONG_TYPE] or max(map(len, filled)) > 1)
        ):
            return "repeated header"
        if len(filled) == 1 and _is_footer(filled[0]) and not fits[Fit.MATCH]:
            return "footer"
        if self._width == 1:
            return None
        if is_rule(cells):
            return "rule"
        if self._is_total(cells, previous):
            return "total"
        if cells[0] and self._is_note(cells, previous, is_short, has_match=fits[Fit.MATCH] > 0):
            return "note"
        if fits[Fit.MATCH]:
            return None
        name_count = sum(len(cell) > 1 and cell.lower() in self._names for cell in set(filled))
        is_all_new = fits[Fit.WRONG_TYPE] + fits[Fit.NEW_CATEGORY] + fits[Fit.DESCRIPTION] > 2 and fits[Fit.WRONG_TYPE]
        is_header = 2 * name_count > self._width or (is_all_new and len(set(filled)) == self._width)
        return FOREIGN_HEADER if is_header and not is_short else None

    def find_non_records(
        self, table: pa.Table, earlier: Callable[[], Iterable[pa.Table]] | None
    ) -> tuple[Mask, dict[int, str]]:
        """Return the mask of the empty rows of `table`, and the reason for each other row that is not a record.

        `table` has every column, as text. `earlier` is given if `table` ends the file, and reads the rows before it.
        """
        columns = [combine_chunks(column) for column in table.columns]
        is_empty, candidates = np.zeros(len(table), bool), self._select_by_first_cell(columns[0])
        if self._width > 1:
            candidates |= self._select_by_type(columns)
            if any(column.null_count for column in columns):
                is_empty, is_sparse = self._select_by_gaps(columns)
                candidates = (candidates | is_sparse) & ~is_empty
        elif earlier:
            candidates[-4:] = True
        indices = np.flatnonzero(candidates)
        reasons = {}
        for index, cells, previous in zip(
            indices.tolist(), _take_rows(columns, indices), _take_rows(columns, (indices - 1).clip(0)), strict=True
        ):
            if reason := self.classify_row(cells, previous):
                reasons[index] = reason
        is_empty[[index for index, reason in reasons.items() if reason == EMPTY]] = self._width > 1
        if self._width == 1 and "footer" in reasons.values():  # The blank lines around it are not missing values.
            is_empty[-4:] = [reasons.get(index) == EMPTY for index in range(len(table))[-4:]]
        reasons = {index: reason for index, reason in reasons.items() if reason != EMPTY}
        if self._width > 1 and not self._keep_all_rows:
            is_record = ~is_empty
            is_record[list(reasons)] = False
            reasons |= dict.fromkeys(self._find_sums(columns, is_record, earlier), "total")
        return is_empty, dict(sorted(reasons.items()))

    def _is_typical(self, cells: list[str]) -> bool:
        """Return whether a row of the sample is fit to profile the columns, which a total or a note is not."""
        if "" in cells[: self._width]:
            filled = list(filter(None, cells))
            return len(filled) > min(2, self._width / 2) and not any(map(_TOTAL.fullmatch, filled[:3]))
        return not (cells[0].strip(_PADDING).lower() in self._names and set(_build_key(cells)) == self._names)

    def _is_total(self, cells: list[str], previous: Sequence[str]) -> bool:
        """Return whether `cells` are a word such as "Total" and then numbers, with a gap that records do not have."""
        index, match = next(((i, m) for i, cell in enumerate(cells[:3]) if (m := _TOTAL.fullmatch(cell))), (0, None))
        values = [cell for cell in cells[index + 1 :] if not is_missing_marker(cell) and not _TOTAL.fullmatch(cell)]
        if (
            not match
            or not all(map(is_number_like, values))
            or (cells[index] in self._profiles[index].value_counts and not self._profiles[index].is_numeric)
        ):
            return False
        has_gap = any(
            profile.is_dense and is_missing_marker(cell) for profile, cell in zip(self._profiles, cells, strict=False)
        )
        is_wrong_type = self._profiles[index].compare_cell(cells[index], 2) is Fit.WRONG_TYPE
        if is_wrong_type and (has_gap or self._profiles[index].is_numeric):
            return True
        group = match[1] or match[2]  # "East Total" follows the rows of East, whereas "Total Recall" is a title.
        has_values = bool(values) or cells[index].lower().rstrip(":") in _TOTAL_WORDS.split("|")
        return has_gap and has_values and (not group or group in map(str.strip, previous))

    def _is_note(self, cells: list[str], previous: Sequence[str], is_short: bool, has_match: bool) -> bool:
        """Return whether `cells` are a comment, or a remark in the first column of an otherwise almost empty row."""
        profile, text = self._profiles[0], cells[0]
        fit, is_free_text = profile.compare_cell(text, 2), profile.max_word_count > 3 and not profile.is_categorical
        if text.startswith("# ") and not is_free_text and not has_match:
            return True
        is_sparse = sum(map(bool, cells)) <= min(2, self._width / 2)
        if fit is Fit.MATCH or is_missing_marker(text) or not is_sparse:
            return False
        if not any(profile.is_dense for profile in self._profiles[1:]):
            return False
        if _starts_as_note(text):
            return not is_free_text or self._width > 2
        if is_short or is_free_text:
            return False
        is_longer = len(text.split()) >= profile.max_word_count + 2
        is_set_off = self._width > 2 and len(previous) > 0 and not any(previous)
        return (self._width > 2 and fit is Fit.WRONG_TYPE) or (not has_match and (is_longer or is_set_off))

    def _select_by_first_cell(self, column: pa.Array) -> Mask:
        """Select the rows that start with a column name, a title, a rule, a comment, a total or white space."""
        words = [*self._first_cells, *_TOTAL_WORDS.split("|")]
        mask = _match_initials(column, {word[0] for word in words} | set(_PADDING + "-=_+:|*~#`("))
        if mask.any():
            cells = pc.utf8_lower(pc.utf8_trim(column.filter(mask), _PADDING + ":"))
            categories = {value.lower() for value, count in self._profiles[0].value_counts.items() if count > 10}
            is_word = pc.is_in(cells, pa.array(set(words) - categories, pa.string()))
            mask[mask] = to_numpy(
                pc.or_(
                    is_word,
                    match_pattern(cells, rf"^$|^# |^```|^\(\d+ r|^..{RULE[1:]}" if self._width > 1 else r"^\(\d+ r"),
                )
            )
        return mask

    def _select_by_type(self, columns: list[pa.Array]) -> Mask:
        """Select the first occurrences of words in the first column of numbers or identifiers."""
        mask = np.zeros(len(columns[0]), bool)
        for profile, column in zip(self._profiles[:10], columns, strict=False):
            if profile.is_numeric or profile.is_identifier:
                initials = {value[0] for value in profile.value_counts if any(map(str.isdecimal, value))}
                indices = np.flatnonzero(~_match_initials(column, initials | set("0123456789-+. ")))
                cells = column.take(indices)
                words = cells.filter(match_pattern(cells, r"^\D+$")).unique()[:100]
                mask[indices[to_numpy(pc.index_in(words, cells))]] = True
                break
        return mask

    def _select_by_gaps(self, columns: list[pa.Array]) -> tuple[Mask, Mask]:
        """Return the masks of the rows with no cell, and of the rows whose gaps suggest a total or a note."""
        filled_counts, has_gap = np.full(len(columns[0]), self._width, np.int16), np.zeros(len(columns[0]), bool)
        for profile, column in zip(self._profiles, columns, strict=True):
            if column.null_count:
                is_null = to_numpy(column.is_null())
                filled_counts -= is_null
                has_gap |= is_null & profile.is_dense
        first, last = (columns[index].filter(has_gap) for index in (0, -1))
        is_blank = to_numpy(first.is_null()) & to_numpy(pc.utf8_is_space(last), True) & (filled_counts[has_gap] > 0)
        selected = is_blank | (
            (filled_counts[has_gap] <= min(2, self._width / 2)) & ~to_numpy(match_pattern(first, r"^\S*\d\S*$"))
        )
        known_values = pa.array(
            [value for value, count in self._profiles[0].value_counts.items() if count > 1], pa.string()
        )
        selected &= ~to_numpy(pc.is_in(first, known_values))
        for column in columns[:3]:
            cells = column.filter(has_gap)
            values = cells.unique()
            totals = values.filter(match_pattern(values, f"(?i){_TOTAL_WORDS}|^(?:{_STATISTIC_WORDS})\\W*$"))
            if len(totals):  # A word that complete rows have too is a category.
                totals = totals.filter(pc.invert(pc.is_in(totals, column.filter(~has_gap))))
                selected |= to_numpy(pc.is_in(cells, totals))
        has_gap[has_gap] = selected
        return filled_counts == 0, has_gap

    def _find_sums(
        self, columns: list[pa.Array], is_record: Mask, earlier: Callable[[], Iterable[pa.Table]] | None
    ) -> list[int]:
        """Return the rows that only arithmetic shows to be totals: "Total" with no gap, or a last row of bare sums."""
        last = len(is_record) - 1 - int(is_record[::-1].argmax())
        if is_record.sum() < 3 and not earlier:
            return []
        is_candidate = np.zeros(len(is_record), bool)
        if all(profile.is_numeric for profile in self._profiles[1:]):
            is_candidate = _match_initials(columns[0], {word[0] for word in _TOTAL_WORDS.split("|")}) & is_record
            is_candidate[is_candidate] = to_numpy(
                match_pattern(columns[0].filter(is_candidate), rf"(?i)^\s*(?:{_TOTAL_WORDS})\W*$")
            )
        if earlier and is_record[last] and (not (label := columns[0][last].as_py()) or _TOTAL.fullmatch(label)):
            [cells] = _take_rows(columns, np.array([last]))
            is_candidate[last] = all(is_number_like(cell) for cell in cells[1:] if cell) and self._profiles[0].is_dense
        if not len(indices := np.flatnonzero(is_candidate)):
            return []
        numeric = [index for index, profile in enumerate(self._profiles) if profile.is_numeric]
        earlier_sums, earlier_count = np.zeros(len(numeric)), 0
        for table in earlier() if earlier and is_candidate[last] and len(indices) == 1 else ():
            earlier_sums += [_parse_numbers(combine_chunks(table.column(index))).sum() for index in numeric]
            earlier_count += len(table)
        is_summand = is_record & ~is_candidate
        summand_counts = np.cumsum(is_summand)[indices] + earlier_count
        is_sum = np.zeros(len(indices), bool)
        for index, earlier_sum in zip(numeric, earlier_sums, strict=True):
            numbers = _parse_numbers(columns[index])
            sums, stated = np.cumsum(numbers * is_summand)[indices] + earlier_sum, numbers[indices]
            is_subtotal = np.isclose(stated, np.diff(sums, prepend=0), 1e-6) & (np.diff(summand_counts, prepend=0) > 1)
            is_sum |= (stated != 0) & (is_subtotal | (np.isclose(stated, sums, 1e-6) & (summand_counts > 1)))
        return indices.tolist() if is_sum.mean() > 0.5 else []


def build_foreign_header_error(source_name: str, row: SkippedRow) -> DuckbayesError:
    """Return the error for a header with other names or another order, after which cells may be in wrong columns."""
    return DuckbayesError(
        f"Line {row.get_number():,} of {source_name} is a header that differs from the first one: "
        f"{format_names([row.text])}. If files were joined, give them as separate sources. If it is a record, pass "
        "--keep-all-rows."
    )


def log_skipped_rows(source_name: str, rows: Sequence[SkippedRow], row_count: int) -> None:
    """Warn that `row_count` rows were skipped, of which `rows` are the first."""
    examples = [
        f"line {row.get_number():,} ({row.reason}) {format_names([row.text])}" for row in rows[:REPORTED_ROW_COUNT]
    ]
    log.warning(
        "Skipped %s of %s: %s%s. Pass --keep-all-rows if they are records.",
        format_count(row_count, "non-record line"),
        source_name,
        ", ".join(examples),
        f" and {row_count - len(examples):,} more" if row_count > len(examples) else "",
    )


def _build_key(cells: Iterable[str]) -> tuple[str, ...]:
    return tuple(cell.strip(_PADDING).lower() for cell in cells if cell)


def _take_rows(columns: list[pa.Array], indices: np.ndarray) -> Iterable[Sequence[str]]:
    return (
        zip(*(column.take(indices).fill_null("").to_pylist() for column in columns), strict=True)
        if len(indices)
        else ()
    )


def _match_initials(column: pa.Array, initials: set[str]) -> Mask:
    """Return which cells start with the first byte of one of `initials`, in either case. Cheaper than a pattern."""
    _, offsets, data = column.buffers()
    if data is None or not data.size:
        return np.zeros(len(column), bool)
    is_initial = np.zeros(256, bool)
    is_initial[[variant.encode()[0] for initial in initials for variant in (initial, initial.upper())]] = True
    starts = np.frombuffer(offsets, np.int32, len(column), 4 * column.offset)
    mask: Mask = is_initial.take(np.frombuffer(data, np.uint8).take(starts, mode="clip"))
    return mask & to_numpy(column.is_valid()) if column.null_count else mask


def _parse_numbers(column: pa.Array) -> Floats:
    """Return the number in each cell, with either decimal mark, or 0."""
    text = pc.replace_substring(pc.utf8_trim_whitespace(column), ",", ".")
    return to_numpy(pc.if_else(match_pattern(text, PLAIN_NUMBER), text, "0").cast(pa.float64()))
