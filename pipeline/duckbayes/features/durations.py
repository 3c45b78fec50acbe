"""Durations such as `00:03:25`, `41:07` and `1 days 02:00:00`."""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow.compute as pc

from duckbayes import values
from duckbayes.common.arrays import Column, Floats, Mask, combine_chunks, to_numpy
from duckbayes.config.training import Settings
from duckbayes.features.binned import BinnedEncoder, Bins
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.encoder import RoleDecision
from duckbayes.features.numeric import MAX_CATEGORY_NUMBERS
from duckbayes.features.raw_values import ValuePool
from duckbayes.values import ValueRules

if TYPE_CHECKING:
    from duckbayes.features.builders import SqlBuilder

_MIN_DURATION_FRACTION = 0.8
_MIN_HOURS_OF_DAY = 6  # Values that span fewer hours are durations, or times for which the hour says too little.
_DURATION = r"^(?:\d+ days?,? )?\d+:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?$"
_HOUR, _MINUTE = 10_000, 100  # As parts of the number HMMSS.


class DurationEncoder(BinnedEncoder):
    """Bins H:MM:SS as the decimal number HMMSS, which has the same order and which every SQL dialect can parse.

    A duration of two parts is H:MM, as spreadsheets read it, or M:SS if the parameter `has_minutes_first` is set.
    """

    role = "numeric"
    kind = "duration"

    @classmethod
    def detect_role(cls, column: ColumnCounts) -> RoleDecision | None:
        if len(column.value_rows) <= MAX_CATEGORY_NUMBERS or cls.check_column(column):
            return None
        numbers = _parse_durations(column.raw_values.raw, _has_minutes_first(column))
        hours = np.unique(numbers[np.isfinite(numbers)] // _HOUR)
        is_time_of_day = len(hours) >= _MIN_HOURS_OF_DAY and hours[-1] < 24
        return None if is_time_of_day else RoleDecision(cls.role, "durations")

    @classmethod
    def check_column(cls, column: ColumnCounts) -> str | None:
        is_duration = column.raw_values.match_predicate(_match_durations)
        filled_rows = column.rows[~np.isnan(column.raw_values.numbers)].sum()
        is_enough = column.rows[is_duration].sum() > _MIN_DURATION_FRACTION * filled_rows
        return None if is_enough else "no value is a number"

    @classmethod
    def fit(cls, column: ColumnCounts, rules: ValueRules, settings: Settings) -> Sequence[Self]:
        encoder = cls(column.name, rules, Bins.from_edges(None), {"has_minutes_first": _has_minutes_first(column)})
        return [encoder.with_bins(Bins.from_quantiles(encoder.parse_counts(column), settings.bins))]

    @property
    def parse_key(self) -> Hashable:
        return DurationEncoder, self.feature

    @property
    def has_minutes_first(self) -> bool:
        return bool(self.parameters.get("has_minutes_first"))

    def parse(self, column: Column) -> Floats:
        parse_distinct = partial(_parse_durations, has_minutes_first=self.has_minutes_first)
        return self.rules.parse_with_nulls(column, lambda cells: values.map_distinct(cells, parse_distinct, np.nan))

    def emit_number_sql(self, query: "SqlBuilder") -> str:
        text = query.define(f"trim({query.read_text(self.feature, self.rules)})")
        day_index = query.define(f"nullif({query.find_function}({text}, ' day'), 0)")
        days = query.define(query.cast_number(query.define(f"coalesce(substr({text}, 1, {day_index} - 1), '0')")))
        time = query.define(f"coalesce({query.trim_characters(f'substr({text}, {day_index} + 4)', 's, ')}, {text})")
        number = query.define(query.cast_number(query.define(f"replace({time}, ':', '')")))
        carry = f"{_HOUR - 60 * _MINUTE} * floor({number} / {60 * _MINUTE})"
        short = f"{number} + {carry}" if self.has_minutes_first else f"{number} * {_MINUTE}"
        number = f"case when {time} like '%:%:%' then {number} when {time} like '%:%' then {short} end"
        duration = f"coalesce({24 * _HOUR} * {days} + {number}, {query.quote_number(math.inf)})"
        return f"case when {query.read_number(self.feature, self.rules)} is not null then {duration} end"

    def format_number(self, number: float) -> str:
        if not math.isfinite(number):
            return str(number)
        minutes, seconds = divmod(abs(number), 100)
        sign, padding = "-" if number < 0 else "", "0" if seconds < 10 else ""
        return f"{sign}{minutes // 100:.0f}:{minutes % 100:02.0f}:{padding}{seconds:g}"


def _match_durations(pool: ValuePool) -> Mask:
    return pool.match_non_numbers(lambda texts: to_numpy(pc.match_substring_regex(texts, _DURATION)))


def _has_minutes_first(column: ColumnCounts) -> bool:
    """Return whether `column` is like race times, 41:07 beside 1:26:10, where only the longest show their hours."""
    raw_values = column.raw_values
    texts = raw_values.display_values.filter(raw_values.match_predicate(_match_durations))
    numbers, is_short = _parse_durations(texts, False), to_numpy(pc.count_substring(texts, ":")) == 1
    hours, has_seconds = numbers // _HOUR, (numbers[~is_short] % _MINUTE).any()
    return bool(has_seconds and hours[is_short].max(initial=0) > hours[~is_short].max())


def _parse_durations(cells: Column, has_minutes_first: bool) -> Floats:
    """Return HMMSS for each of `cells`: NaN where it is missing, and infinity where it is no duration."""
    texts = pc.utf8_trim(combine_chunks(values.to_text(cells)), " ")
    parts = pc.extract_regex(texts, r"(?s)^(?P<days>.*?) day[s, ]*(?P<time>.*)$")
    days, times = pc.coalesce(pc.struct_field(parts, 0), "0"), pc.coalesce(pc.struct_field(parts, 1), texts)
    colon_counts = to_numpy(pc.count_substring(times, ":"), 0)
    numbers = values.parse_numbers(pc.replace_substring(times, ":", ""))
    with np.errstate(invalid="ignore"):
        carries = (_HOUR - 60 * _MINUTE) * np.floor(numbers / (60 * _MINUTE))  # 75:00 is 1:15:00.
    numbers = np.where(colon_counts == 1, numbers + carries if has_minutes_first else numbers * _MINUTE, numbers)
    numbers += 24 * _HOUR * values.parse_numbers(days)
    is_duration = (colon_counts > 0) & np.isfinite(numbers)
    is_missing = np.zeros(len(texts), np.bool_)
    is_missing[~is_duration] = np.isnan(values.parse_numbers(texts.filter(~is_duration)))
    return np.where(is_duration, numbers, np.where(is_missing, np.nan, np.inf))
