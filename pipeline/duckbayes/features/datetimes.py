"""Dates, timestamps and times of day: an encoder each for the trend, the hour, the weekday and the month."""

import calendar
import math
import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes import values
from duckbayes.common.arrays import Column, Floats, Mask, to_numpy
from duckbayes.config.io import ReadOptions
from duckbayes.config.training import Settings
from duckbayes.features.binned import BinnedEncoder, Bins, compute_quantile_edges
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.encoder import CellParser, RoleDecision, Tokenizer
from duckbayes.features.numeric import MAX_CATEGORY_NUMBERS
from duckbayes.features.raw_values import ValuePool
from duckbayes.io.readers.patterns import diagnose_date_serials
from duckbayes.values import ValueRules

if TYPE_CHECKING:
    from duckbayes.features.builders import SqlBuilder

_MIN_DATE_FRACTION = 0.8
ISO_PATTERN = "[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}(:[0-9]{2}([.][0-9]{1,6})?)?)?"
_is_iso = re.compile(ISO_PATTERN).fullmatch
_EPOCH = datetime(1970, 1, 1)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class DatetimeEncoder(BinnedEncoder):
    """Encodes `parameters["part"]` of a cell's hour since 1970 in UTC. A time of day is on the first day of 1970.

    The trend has quantile bins that are open at both ends, so a date after the training range is in the last bin.
    """

    role = kind = "datetime"
    has_unit = False

    @property
    def part(self) -> str:
        return str(self.parameters["part"])

    @property
    def name(self) -> str:
        return f"{self.feature} ({self.part})"

    @classmethod
    def detect_role(cls, column: ColumnCounts) -> RoleDecision | None:
        if len(column.value_rows) <= MAX_CATEGORY_NUMBERS:
            return None
        is_candidate = column.raw_values.match_predicate(_match_date_candidates)
        min_rows = _MIN_DATE_FRACTION * column.rows[~np.isnan(column.raw_values.numbers)].sum()
        if not min_rows or column.rows[is_candidate].sum() < min_rows:
            return None
        if not np.isfinite(values.parse_hours(pa.array(column.sample_texts))).any():
            return None
        return RoleDecision(cls.role) if column.rows[np.isfinite(_get_hours(column))].sum() >= min_rows else None

    @classmethod
    def check_column(cls, column: ColumnCounts) -> str | None:
        return None if np.isfinite(_get_hours(column)).any() else "no value is a date or a time"

    @classmethod
    def fit(cls, column: ColumnCounts, rules: ValueRules, settings: Settings) -> Sequence[Self]:
        def count_part(part: str) -> ColumnCounts:
            return cls(column.name, rules, Bins.from_edges(None), {"part": part}).parse_counts(column)

        trend = count_part("trend")
        hours, weights = trend.distribution
        edges = compute_quantile_edges(hours, weights, settings.bins)
        is_time_of_day = len(hours) > 1 and hours[0] >= 0 and hours[-1] < 24
        encoders = [] if is_time_of_day else [cls(column.name, rules, Bins.from_edges(edges), {"part": "trend"})]
        for part in ("hour", "weekday", "month"):
            # Only observed values are levels: an empty level would favour the rarest class.
            if len(observed := count_part(part).distribution[0]) > 1:
                encoders.append(cls(column.name, rules, Bins.from_edges(None, observed), {"part": part}))
        return encoders

    @classmethod
    def get_tokenizer(cls) -> Tokenizer:
        return _truncate_to_hours

    def estimate_novelty(self, column: ColumnCounts) -> float:
        return 1.0 if self.part == "trend" else super().estimate_novelty(column)  # New rows have new dates.

    @classmethod
    def get_default_format(cls, options: ReadOptions) -> str | None:
        return options.date_order

    @property
    def parse_key(self) -> Hashable:
        return DatetimeEncoder, self.feature

    def parse(self, column: Column) -> Floats:
        return self.rules.parse_with_nulls(column, values.parse_hours)

    def parse_counts(self, column: ColumnCounts) -> ColumnCounts:
        return replace(column, raw_values=replace(column.raw_values, numbers=self.derive_numbers(_get_hours(column))))

    def derive_numbers(self, parsed: Any) -> Any:
        if self.part == "trend":
            return parsed
        is_date: Mask = np.isfinite(parsed)
        days, hours = np.divmod(np.where(is_date, parsed, 0).astype(np.int64), 24)
        if self.part == "month":
            numbers = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12 + 1
        else:
            numbers = hours if self.part == "hour" else (days + 3) % 7
        return np.where(is_date, numbers, parsed)[()]

    def make_cell_parser(self, fallback: CellParser, options: ReadOptions) -> CellParser:
        def parse_cell(cell: Any) -> Any:
            with suppress(ValueError):
                timestamp = datetime.fromisoformat(cell) if type(cell) is str and _is_iso(cell) else cell
                if isinstance(timestamp, datetime) and timestamp == timestamp:  # pandas' NaT is a datetime.
                    return float(calendar.timegm(timestamp.utctimetuple()) // 3600)
            return fallback(cell)

        return fallback if self.rules.null_keys else parse_cell

    def emit_number_sql(self, query: "SqlBuilder") -> str:
        hours = query.read_hours(self.feature, self.rules)
        if self.part == "trend":
            return hours
        infinity = query.quote_number(math.inf)
        finite_hours = query.define(f"case when {hours} < {infinity} then {hours} end")
        days = query.define(f"floor({finite_hours} / 24)")
        if self.part == "month":
            number = _emit_month(query, days)
        else:
            number = f"{finite_hours} - 24 * {days}" if self.part == "hour" else _emit_modulo(f"({days} + 3)", 7)
        return f"coalesce({number}, {hours})"

    def format_number(self, number: float) -> str:
        if not math.isfinite(number):
            return str(number)
        if self.part == "trend":
            return _format_hours(number)
        if self.part == "weekday":
            return _WEEKDAYS[int(number) % 7]
        return f"{int(number):02d}:00" if self.part == "hour" else f"{date(2000, (int(number) - 1) % 12 + 1, 1):%B}"

    def diagnose_unseen(self, examples: list[str]) -> str:
        if hint := diagnose_date_serials(self.feature, examples):
            return hint
        if examples and not np.isfinite(values.parse_hours(pa.array(examples))).any():
            return f"{self.feature!r} has text that is not a date: write its dates as YYYY-MM-DD."
        return ""


def _match_date_candidates(pool: ValuePool) -> Mask:
    return pool.match_non_numbers(lambda texts: to_numpy(pc.match_substring_regex(texts, r"\d{4}|\d:\d\d")))


def _get_hours(column: ColumnCounts) -> Floats:
    """Return `values.parse_hours` of the raw values of `column`, which is computed once."""
    if "hours" not in column.cache:
        column.cache["hours"] = np.where(
            column.raw_values.key_ids < 0, np.nan, values.parse_hours(column.raw_values.raw)
        )
    hours: Floats = column.cache["hours"]
    return hours


def _format_hours(hours: float) -> str:
    with suppress(OverflowError):
        return (_EPOCH + timedelta(hours=math.floor(hours))).isoformat(" ", "minutes").removesuffix(" 00:00")
    return str(hours)


def _truncate_to_hours(texts: pa.Array) -> pa.Array:
    """Return a list of one string for each of `texts`: the start of its hour, or itself if it is no date."""
    hours = values.parse_hours(texts)
    is_date = np.isfinite(hours)
    timestamps = pa.array(np.where(is_date, hours, 0).astype(np.int64) * 3600, pa.timestamp("s"))
    return pa.ListArray.from_arrays(np.arange(len(texts) + 1), pc.if_else(is_date, timestamps.cast(pa.string()), texts))


def _emit_modulo(number: str, divisor: int) -> str:
    return f"({number} - {divisor} * floor({number} / {divisor}))"


def _emit_month(query: "SqlBuilder", days: str) -> str:
    """Return the month of `days` since 1970, by Howard Hinnant's `civil_from_days`, whose years start in March."""
    day = query.define(_emit_modulo(f"({days} + 719468)", 146097))  # Within the cycle of 400 years.
    year = query.define(f"floor(({day} - floor({day} / 1460) + floor({day} / 36524) - floor({day} / 146096)) / 365)")
    month = query.define(f"floor((5 * ({day} - 365 * {year} - floor({year} / 4) + floor({year} / 100)) + 2) / 153)")
    return f"{_emit_modulo(f'({month} + 2)', 12)} + 1"
