"""Locates the header and the first record of a table in a text file or a sheet, and names the columns."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from duckbayes.common.errors import DuckbayesError, UsageError, format_count, format_names
from duckbayes.common.names import make_unique_name, normalize_name
from duckbayes.config.io import ReadOptions
from duckbayes.io.readers.patterns import RULE
from duckbayes.io.readers.profile import Fit, build_profiles, count_fits, is_missing_marker
from duckbayes.io.readers.stream import SAVED_INDEX, check_names

log = logging.getLogger(__name__)

_SAMPLE_ROWS = 50
_MAX_EXTRA_HEADER_ROWS = 3
_is_number_or_date = re.compile(r"[+-]?\.?\d[\d.,/: -]*(?:[eE][+-]?\d+)?").fullmatch
_is_rule_cell = re.compile(RULE).match
_is_qualtrics_id = re.compile(r"""\{["']ImportId["']""").match


@dataclass
class Row:
    """One of the first rows of a table, with its cells trimmed."""

    number: int  # Its first line in the file, or its row in the sheet.
    cells: list[str]

    def __post_init__(self) -> None:
        self.filled_count = len(self.cells) - self.cells.count("")


@dataclass(frozen=True)
class Header:
    """The columns of a table, and the rows on either side of its first record."""

    names: dict[int, str]  # By index in a row.
    width: int  # The number of cells in the header, or of names in --columns.
    preamble: Sequence[Row]  # Titles and header rows.
    sample: Sequence[Row]  # The first rows below the preamble.
    has_row_numbers: bool = False  # The first cell of each row is an index that pandas or R saved.


def get_sample_size(options: ReadOptions) -> int:
    """Return the number of rows that `find_header` needs."""
    return _SAMPLE_ROWS + max(options.header_row or 0, options.data_row or 0, 0)


def is_rule(cells: Sequence[str]) -> bool:
    """Return whether `cells` are a horizontal rule, as sqlcmd, psql, mysql and Markdown draw one."""
    return all(map(_is_rule_cell, cells)) and max(map(len, cells), default=0) >= 3


def find_header(rows: Sequence[Row], source_name: str, options: ReadOptions) -> Header:
    """Return the header among the first `rows` of a table, and log the other rows that precede its records."""
    if not any(row.filled_count for row in rows):
        raise DuckbayesError(f"{source_name} is empty. Check the step that wrote it.")
    explicit_names = _parse_names(options.columns)
    if options.header_row is not None:
        index = next((i for i, row in enumerate(rows) if row.number == options.header_row and row.filled_count), -1)
        if index < 0:
            raise DuckbayesError(
                f"Line {options.header_row} of {source_name} holds no column names. Check --header-row: the first "
                "line is 1."
            )
    elif explicit_names:
        index = next((i for i, row in enumerate(rows) if len(row.cells) > 1 or len(explicit_names) == 1), 0)
        if list(map(normalize_name, rows[index].cells)) != list(map(normalize_name, explicit_names)):
            if options.data_row is not None:
                index = sum(row.number < options.data_row for row in rows)
            _log_titles(rows[:index], source_name)
            return Header(dict(enumerate(explicit_names)), len(explicit_names), rows[:index], rows[index:])
    else:
        index = _skip_titles(rows)
    start = _find_first_record(rows, index, source_name, options)
    header, *extra_rows = (row for row in rows[index:start] if row.filled_count)
    records = [row.cells for row in rows[start:] if row.filled_count and row.cells != header.cells]
    if options.header_row is None and not explicit_names:
        if _is_data_row(header.cells, records):
            raise DuckbayesError(
                f"Line {header.number} of {source_name} looks like data, not column names: "
                f"{format_names(header.cells, 5)}. Name the {format_count(len(header.cells), 'column')} with "
                f"--columns a,b,c, or pass --header-row {header.number} if that is the header."
            )
        _log_titles(rows[:index], source_name)
        if extra_rows and _is_group_row(header.cells, extra_rows[0].cells):
            header, extra_rows[0] = extra_rows[0], header
    if extra_rows and options.data_row is None:
        lines = (f"line {row.number} ({format_names(filter(None, row.cells), 3)})" for row in extra_rows)
        log.warning(
            "Skipped %s of %s: %s.", format_count(len(extra_rows), "extra header row"), source_name, ", ".join(lines)
        )
    if explicit_names:
        return Header(dict(enumerate(explicit_names)), len(explicit_names), rows[:start], rows[start:])
    first_cells = [cells[0] for cells in records if len(cells) > 1 and cells[0]]
    has_row_numbers = header.cells[0] in SAVED_INDEX and 10 * sum(map(str.isdecimal, first_cells)) >= 9 * len(
        first_cells
    )
    names = {}
    for column, name in list(enumerate(header.cells))[has_row_numbers:]:
        if name or any(any(cells[column : column + 1]) for cells in records):
            subheading = "".join(extra_rows[0].cells[column : column + 1]) if extra_rows else ""
            is_usable = subheading and not _is_rule_cell(subheading) and extra_rows[0].cells.count(subheading) == 1
            names[column] = name or make_unique_name(
                subheading if is_usable else f"column{column + 1}", header.cells, "_"
            )
    check_names(list(names.values()), source_name)
    return Header(names, len(header.cells), rows[:start], rows[start:], has_row_numbers)


def _parse_names(columns: Sequence[str]) -> list[str]:
    """Return the names in the option --columns."""
    names = [name.strip() for name in (columns[0].split(",") if len(columns) == 1 else columns)]
    if not all(names):
        raise UsageError("--columns has an empty name. Give one name for each column, as in --columns a,b,c.")
    if names:
        check_names(names, "--columns")
    return names


def _skip_titles(rows: Sequence[Row]) -> int:
    """Return the index of the first row that fills more than half as many cells as a typical row."""
    [(width, _)] = Counter(len(row.cells) for row in reversed(rows)).most_common(1)
    counts = [
        0
        if is_rule(row.cells)
        or "".join(row.cells).startswith("```")
        or (row.filled_count and row.cells[0].startswith("#") and len(row.cells) != width)
        # The empty cell above a saved index is no sign of a title.
        else row.filled_count + (row.filled_count > 0 and not row.cells[0] and all(row.cells[1:]))
        for row in rows
    ]
    if not any(counts):
        return next(index for index, row in enumerate(rows) if row.filled_count)
    sorted_counts = sorted(filter(None, counts))
    typical_count = sorted_counts[len(sorted_counts) * 3 // 4]
    index = next(index for index, count in enumerate(counts) if count > typical_count / 2)
    full_index = next(index for index, count in enumerate(counts) if count >= typical_count)
    if full_index > index and not rows[full_index - 1].filled_count and max(counts[:full_index]) <= 2:
        return full_index  # Above it are pairs such as "Exported,2024-01-31", and an empty line.
    return index


def _log_titles(rows: Sequence[Row], source_name: str) -> None:
    if titles := [next(filter(None, row.cells)) for row in rows if row.filled_count]:
        line_count = format_count(len(titles), "line")
        log.info("Skipped %s above the table in %s: %s.", line_count, source_name, format_names(titles, 3))


def _find_first_record(rows: Sequence[Row], header_index: int, source_name: str, options: ReadOptions) -> int:
    """Return the index of the row that follows the header and any extra header rows."""
    header = rows[header_index]
    if options.data_row is not None:
        if options.data_row <= header.number:
            raise UsageError(f"--data-row must be greater than {header.number}, the line of the header.")
        return sum(row.number < options.data_row for row in rows)
    if options.keep_all_rows:
        return header_index + 1
    indices = [i for i in range(header_index + 1, len(rows)) if rows[i].filled_count and rows[i].cells != header.cells]
    body = [rows[index].cells for index in indices]
    for count in range(min(_MAX_EXTRA_HEADER_ROWS, len(body)), 0, -1):
        records = [cells for cells in body[count:] if 2 * len(cells) > len(header.cells)]
        if any(map(_is_qualtrics_id, body[count - 1])) or all(
            _is_underline(cells, header.cells, records) or _is_extra_header(cells, header.cells, records)
            for cells in body[:count]
        ):
            return indices[count - 1] + 1
    fits = count_fits(body[0], body[1:]) if len(body) > 20 else None
    if fits and fits[Fit.NEW_CATEGORY] >= 3 and sum(not is_missing_marker(cell) for cell in body[0]) > 1:
        number = rows[indices[0]].number
        raise DuckbayesError(
            f"Line {number} of {source_name} may be a second header row: no value in it occurs in the rows below "
            f"({format_names(filter(None, body[0]), 5)}). Pass --data-row {rows[indices[1]].number} to skip it, or "
            f"--data-row {number} if it is a record."
        )
    return header_index + 1


def _is_underline(cells: list[str], names: list[str], records: Sequence[list[str]]) -> bool:
    """Return whether `cells` are a rule, or short dashes that `records` do not use for a missing value."""
    dashes = set(cells) - {""}
    is_dashes = len(cells) == len(names) > 1 and all(re.fullmatch(":?-+:?", cell) for cell in dashes)
    return is_rule(cells) or (is_dashes and len(records) > 0 and all(map(dashes.isdisjoint, records)))


def _is_extra_header(cells: list[str], names: list[str], records: Sequence[list[str]]) -> bool:
    """Return whether no cell matches its column, and some describe it, as units, types and question texts do."""
    fits = count_fits(cells, records) if len(cells) > 1 and len(records) > 1 else None
    if not fits:
        return False
    if not cells[0] and all(record[0] for record in records):
        # A key has no unit. SurveyMonkey names the options of a question below empty column names.
        pairs = zip(names, cells, strict=False)
        if fits[Fit.WRONG_TYPE] or any(cell and (not name or cell.endswith("Response")) for name, cell in pairs):
            return True
    if fits[Fit.WRONG_TYPE] > 1 or fits[Fit.DESCRIPTION]:
        return True
    # One word among numbers may be a typing error, so it needs support from the other cells.
    is_supported = fits[Fit.NEW_CATEGORY] > 0 and len(records) > 2 and not re.search(r"\d", "".join(cells))
    return fits[Fit.WRONG_TYPE] > 0 and (is_supported or fits[Fit.NEW_CATEGORY] > 1)


def _is_group_row(upper: list[str], lower: list[str]) -> bool:
    """Return whether `upper` names groups of columns: it has gaps or repeats, and `lower` has a name for each."""
    pairs = [(group, name) for group, name in zip(upper, lower, strict=False) if group or name]
    groups, names = ({pair[index] for pair in pairs} - {""} for index in (0, 1))
    return len(upper) == len(lower) and len(groups) < len(names) == len(pairs) and not is_rule(lower)


def _is_data_row(cells: list[str], records: Sequence[list[str]]) -> bool:
    """Return whether the presumed header `cells` resemble `records` more than they resemble column names."""
    numbers, match_count, mismatch_count = [], 0, 0
    profiles = list(build_profiles(records, len(cells)))
    if not any(
        _is_number_or_date(cell) or cell in profile.cells for cell, profile in zip(cells, profiles, strict=True)
    ):
        return False
    for cell, profile in zip(cells, profiles, strict=True):
        values = profile.value_counts
        if _is_number_or_date(cell):
            numbers.append(cell)
        elif is_missing_marker(cell):
            continue
        elif cell in values:
            match_count += 1
        elif values and all(map(_is_number_or_date, values)):
            return False
        elif 2 * len(values) <= len(records):
            mismatch_count += 1
    if not _is_sequence(numbers):
        match_count += len(numbers)
        if numbers and match_count > mismatch_count:
            return True
    return match_count > 2 * mismatch_count and (2 * match_count > len(cells) or len(records) >= 10)


def _is_sequence(cells: list[str]) -> bool:
    """Return whether `cells` are consecutive years or column numbers."""
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) <= 4 for cell in cells):
        return False
    numbers = list(map(int, cells))
    return all(b == a + 1 for a, b in pairwise(numbers)) and (len(numbers) > 2 or 1900 <= numbers[0] <= 2100)
