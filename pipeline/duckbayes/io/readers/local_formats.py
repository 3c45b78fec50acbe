"""Converts decimal commas, thousands separators and dates with the year last, by the evidence of the whole column.

Clean input costs one probe per batch. The first cell in a local format starts a scan of the whole source, so that
evidence in the last row counts as much as evidence in the first.
"""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import islice

import pyarrow as pa

from duckbayes.common.errors import DuckbayesError
from duckbayes.common.names import normalize_name
from duckbayes.config.io import ReadOptions
from duckbayes.io.columns import get_distinct_values, map_values
from duckbayes.io.readers import patterns
from duckbayes.io.readers.format_counts import FormatCounts, ProbeState, probe_column

log = logging.getLogger(__name__)

_DECIMAL_HINT = "Pass --decimal . or --decimal , to name the decimal mark"


class FormatConverter:
    """Converts the batches of `columns` to standard form. `read_columns` starts a new pass over the named columns."""

    def __init__(
        self,
        source_name: str,
        columns: Sequence[str],
        read_columns: Callable[[list[str]], Iterable[dict[str, pa.Array]]],
        options: ReadOptions,
        delimiter: str | None,
        default_formats: Mapping[str, str],
    ) -> None:
        self._source_name, self._read_columns, self._options = source_name, read_columns, options
        self._delimiter = delimiter
        defaults = {normalize_name(name): column_format for name, column_format in default_formats.items()}
        self._defaults = {name: defaults.get(normalize_name(name)) for name in columns} if defaults else {}
        self._states = {name: ProbeState.EMPTY for name in columns if self._defaults.get(name) != "text"}
        self._expects_commas = options.decimal == "," or (delimiter == ";" and not options.decimal)
        self._counts: dict[str, FormatCounts] | None = None
        self._conversions: dict[str, Callable[[pa.Array], pa.Array] | None] = {}
        self.column_formats: dict[str, str] = {}
        self.has_scanned = False

    def convert_column(self, name: str, column: pa.Array) -> pa.Array:
        """Return one batch of the column `name` in standard form."""
        if name in self._states and self._counts is None:
            state = probe_column(get_distinct_values(column), self._states[name])
            if state is ProbeState.WORDS:
                del self._states[name]
            elif state is ProbeState.LOCAL or (state is ProbeState.AMBIGUOUS_POINTS and self._can_have_commas(name)):
                self._counts = self._count_formats()
            else:
                self._states[name] = state
                if state in (ProbeState.DECIMAL_POINTS, ProbeState.AMBIGUOUS_POINTS):
                    self.column_formats[name] = "."
        if name in self._states and self._counts is not None:
            self._conversions[name] = self._choose_conversion(name, self._counts)
            del self._states[name]
        convert = self._conversions.get(name)
        return map_values(column, convert) if convert else column

    def _can_have_commas(self, name: str) -> bool:
        """Return whether 1.234 may be an integer in the column `name`, by the options or by the first batch."""
        if self._expects_commas or self._options.decimal:
            return self._expects_commas
        if self._defaults.get(name) == ",":
            return True
        return not self.has_scanned and "," in _list_decimal_marks(self._count_formats(batch_count=1).values())

    def _count_formats(self, batch_count: int | None = None) -> dict[str, FormatCounts]:
        self.has_scanned = True
        column_counts = {name: FormatCounts() for name in self._states}
        for cells in islice(self._read_columns(list(column_counts)), batch_count):
            for name, counts in column_counts.items():
                if not counts.is_words():
                    counts.add_cells(cells[name])
        return column_counts

    def _choose_conversion(
        self, name: str, column_counts: dict[str, FormatCounts]
    ) -> Callable[[pa.Array], pa.Array] | None:
        counts, default = column_counts[name], self._defaults.get(name)
        if counts.counts["local date"] and (counts.is_dates() or default in ("dmy", "mdy")):
            return partial(patterns.convert_dates, order=self._choose_date_order(name, counts))
        if not counts.select_formats("local", "local date", "1.234"):
            if counts.counts["."]:
                self.column_formats[name] = "."
            return None
        is_numeric = default in (".", ",") or (counts.is_numbers() and not self._is_lists(name, column_counts))
        marks = self._choose_decimal_marks(name, column_counts) if is_numeric else []
        self.column_formats[name] = marks[0] if marks else "text"
        log.debug("Reading %r of %s in the format %r.", name, self._source_name, self.column_formats[name])
        return partial(patterns.convert_numbers, decimal_marks=marks) if marks else None

    def _is_lists(self, name: str, column_counts: dict[str, FormatCounts]) -> bool:
        """Return whether cells such as 1,2 are lists of codes. Raise if they may as well be decimals."""
        counts = column_counts[name]
        if self._options.decimal == "," or not counts.can_be_lists():
            return False
        if counts.is_lists() and (self._options.decimal or not self._expects_commas):
            example = counts.examples["local"]
            log.info(
                "Column %r of %s is read as lists, such as %r. For numbers, pass --decimal.",
                name,
                self._source_name,
                example,
            )
            return True
        marks = _list_decimal_marks(other for other in column_counts.values() if other is not counts)
        is_unexpected = counts.counts[","] and (marks == ["."] or (self._delimiter == "," and not marks))
        if not self._options.decimal and (counts.is_lists() or is_unexpected):
            raise self._build_error(
                name, counts, ["local"], "may be a number or a list", "Pass --decimal , for a number"
            )
        return False

    def _choose_date_order(self, name: str, counts: FormatCounts) -> str:
        orders, option, default = (
            counts.select_dominant("dmy", "mdy"),
            self._options.date_order,
            self._defaults.get(name),
        )
        if len(orders) == 2:
            raise self._build_error(name, counts, orders, "put day and month in opposite orders", "Correct the file")
        if option and orders and orders != [option]:
            problem = f"is no date in the order {option}"
            raise self._build_error(name, counts, orders, problem, f"Pass --date-order {orders[0]}")
        order = option or (orders[0] if orders else default if default in ("dmy", "mdy") else None)
        if order:
            self.column_formats[name] = order
        elif counts.counts["either"]:
            hint = "Pass --date-order dmy or --date-order mdy"
            raise self._build_error(name, counts, ["either"], "may have the day or the month first", hint)
        return order or "dmy"  # With no evidence, every date is like 05/05.

    def _choose_decimal_marks(self, name: str, column_counts: dict[str, FormatCounts]) -> list[str]:
        """Return the decimal marks of the column `name`. The first also applies to cells that are valid with both."""
        counts, default = column_counts[name], self._defaults.get(name)
        marks, dominant_marks = counts.select_formats(".", ","), counts.select_dominant(".", ",")
        ambiguous_formats = counts.select_formats("1,234", "1.234")
        if option := self._options.decimal:
            marks = [] if set(dominant_marks) - {option} else marks or [option]
        elif not ambiguous_formats:
            return marks or [default if default == "," else "."]
        elif len(dominant_marks) == 2:
            raise self._build_error(name, counts, marks, "have different decimal marks", "Correct the file")
        elif not marks:
            marks = _list_decimal_marks(column_counts.values())
            if len(marks) != 1 and default in (".", ","):
                marks = [default]
            elif not counts.counts["1,234"] and not self._expects_commas and default != ",":
                # Decimal commas in other columns overrule the standard reading of 1.234 only between semicolons.
                marks = [] if marks == [","] and not default else ["."]
            if len(marks) != 1:
                problem = "may have a decimal mark or a thousands mark"
                raise self._build_error(name, counts, ambiguous_formats[:1], problem, _DECIMAL_HINT)
        if marks[:1] == [","] and self._states[name] is ProbeState.AMBIGUOUS_POINTS:
            problem = "came long before the first sign that this column has decimal commas"
            raise self._build_error(name, counts, ["1.234"], problem, "Pass --decimal , to confirm it")
        return marks

    def _build_error(
        self, name: str, counts: FormatCounts, formats: list[str], problem: str, hint: str
    ) -> DuckbayesError:
        examples = " and ".join(repr(counts.examples[format_name]) for format_name in formats)
        return DuckbayesError(
            f"In column {name!r} of {self._source_name}, {examples} {problem}. "
            f"{hint}, or pass --as-typed {name!r} to keep the column as text."
        )


def _list_decimal_marks(column_counts: Iterable[FormatCounts]) -> list[str]:
    """Return the decimal marks that the numeric columns have."""
    numeric = (counts for counts in column_counts if counts.is_numbers() and not counts.is_lists())
    return sorted({mark for counts in numeric for mark in counts.select_dominant(".", ",")})
