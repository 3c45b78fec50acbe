"""Numbers with a unit or a currency sign, such as `$5.20`, `12 kg` and `45%`."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes import values
from duckbayes.common.arrays import Column, Floats, Mask, combine_chunks, to_numpy
from duckbayes.common.errors import format_names
from duckbayes.config.training import Settings
from duckbayes.features.binned import BinnedEncoder, Bins
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.encoder import RoleDecision
from duckbayes.features.numeric import MAX_CATEGORY_NUMBERS
from duckbayes.features.raw_values import ValuePool
from duckbayes.features.units import CURRENCY_SIGNS, list_thousands_patterns, match_quantities
from duckbayes.io.readers.patterns import GROUP_SEPARATORS
from duckbayes.values import ValueRules

if TYPE_CHECKING:
    from duckbayes.features.builders import SqlBuilder

MAX_UNITS = 8
_MIN_QUANTITY_FRACTION = 0.8
_SEPARATORS = f"{GROUP_SEPARATORS})"
_NUMBER_CHARACTERS = f"0123456789.,+-−({_SEPARATORS}"
_REPLACEMENTS = ((",", "."), ("(", "-"), ("−", "-"))


class QuantityEncoder(BinnedEncoder):
    """Bins the numbers that have one unit. A cell's unit is its lower-case text without the characters of a number.

    `parameters` has the column's `units`, its `decimal` mark and this encoder's `unit_index`. Units are never converted
    or compared: where there are several, a first encoder with no `unit_index` encodes the unit itself, and each unit's
    encoder takes the cells of the other units for missing.
    """

    role = "numeric"
    kind = "quantity"

    @property
    def units(self) -> list[str]:
        return list(self.parameters["units"])

    @property
    def unit_index(self) -> int | None:
        unit_index: int | None = self.parameters.get("unit_index")
        return unit_index

    @property
    def name(self) -> str:
        if len(self.units) == 1:
            return self.feature
        return f"{self.feature} ({'unit' if self.unit_index is None else self.units[self.unit_index] or 'no unit'})"

    @classmethod
    def detect_role(cls, column: ColumnCounts) -> RoleDecision | None:
        if len(column.value_rows) <= MAX_CATEGORY_NUMBERS or not (unit_rows := _count_units(column)):
            return None
        if sum(unit_rows.values()) < _MIN_QUANTITY_FRACTION * column.rows[~np.isnan(column.raw_values.numbers)].sum():
            return None
        return RoleDecision(cls.role, f"in {format_names(filter(None, unit_rows))}" if any(unit_rows) else "")

    @classmethod
    def check_column(cls, column: ColumnCounts) -> str | None:
        return None if _count_units(column) else "no value is a number"

    @classmethod
    def fit(cls, column: ColumnCounts, rules: ValueRules, settings: Settings) -> Sequence[Self]:
        units = list(_count_units(column))
        if len(units) == 2 and "" in units:
            units.remove("")
        parameters: dict[str, Any] = {"units": units, "decimal": _infer_decimal_mark(column, units)}
        # A sheet holds 45% as 0.45, so a plain number has no certain meaning there unless training had some.
        parameters["reads_plain"] = len(units) == 1 and (units != ["%"] or "" in _count_units(column))
        encoders = []
        for unit_index in range(len(units)):
            encoder = cls(column.name, rules, Bins.from_edges(None), parameters | {"unit_index": unit_index})
            if len((counts := encoder.parse_counts(column)).distribution[0]):
                bins = Bins.from_quantiles(counts, settings.bins)
                encoders.append(encoder.with_bins(bins))
        if len(units) > 1:
            unit_levels = Bins.from_edges(None, np.arange(len(units), dtype=float))
            encoders.insert(0, cls(column.name, rules, unit_levels, parameters))
        return encoders

    @property
    def parse_key(self) -> Hashable:
        return QuantityEncoder, self.feature, self.unit_index

    def _get_unit_indices(self) -> dict[str, int]:
        return {unit: index for index, unit in enumerate(self.units)} | (
            {"": 0} if self.parameters["reads_plain"] else {}
        )

    def _get_dropped_characters(self) -> str:
        """Return the characters of a cell that are no part of its number."""
        return "".join(dict.fromkeys([*"".join(self.units), *_SEPARATORS, "+"]))

    def parse(self, column: Column) -> Floats:
        return self.rules.parse_with_nulls(
            column, lambda cells: values.map_distinct(cells, self._parse_distinct, np.nan)
        )

    def _parse_distinct(self, cells: Column) -> Floats:
        texts = pc.utf8_lower(combine_chunks(values.to_text(cells)))
        units, indices_by_unit = _delete_characters(texts, _NUMBER_CHARACTERS), self._get_unit_indices()
        matches = to_numpy(pc.index_in(units, pa.array(list(indices_by_unit))), -1)
        unit_indices = np.array([*indices_by_unit.values(), np.inf])[matches]
        digits = pc.replace_substring_regex(_delete_characters(texts, self._get_dropped_characters()), r"\.$", "")
        mark, patterns = list_thousands_patterns(self.parameters["decimal"])
        has_thousands = reduce(pc.or_, (pc.match_like(digits, pattern) for pattern in patterns))
        digits = pc.if_else(has_thousands, pc.replace_substring(digits, mark, ""), digits)
        for old, new in _REPLACEMENTS:
            digits = pc.replace_substring(digits, old, new)
        plain_numbers = values.parse_numbers(cells)
        numbers = np.where(np.isfinite(plain_numbers), plain_numbers, values.parse_numbers(digits))
        is_valid = np.isfinite(numbers) & np.isfinite(unit_indices)
        result = unit_indices if self.unit_index is None else np.where(unit_indices == self.unit_index, numbers, np.nan)
        return np.where(np.isnan(plain_numbers), np.nan, np.where(is_valid, result, np.inf))

    def emit_number_sql(self, query: "SqlBuilder") -> str:
        infinity, plain_number = query.quote_number(math.inf), query.read_number(self.feature, self.rules)
        text = query.define(f"lower({query.read_text(self.feature, self.rules)})")
        unit = query.delete_characters(text, _NUMBER_CHARACTERS)
        branches = (f"when {query.quote_text(name)} then {index}" for name, index in self._get_unit_indices().items())
        unit_index = query.define(f"case {unit} {' '.join(branches)} end")
        digits = query.define(query.delete_characters(text, self._get_dropped_characters()))
        digits = query.define(
            f"case when {digits} like '%.' then substr({digits}, 1, length({digits}) - 1) else {digits} end"
        )
        mark, patterns = list_thousands_patterns(self.parameters["decimal"])
        has_thousands = " or ".join(f"{digits} like '{pattern}'" for pattern in patterns)
        digits = f"case when {has_thousands} then replace({digits}, '{mark}', '') else {digits} end"
        for old, new in _REPLACEMENTS:
            digits = f"replace({digits}, '{old}', '{new}')"
        number = query.define(
            f"case when {plain_number} < {infinity} then {plain_number} else "
            f"{query.cast_number(query.define(digits))} end"
        )
        result = (
            unit_index if self.unit_index is None else f"case when {unit_index} = {self.unit_index} then {number} end"
        )
        return (
            f"case when {plain_number} is null then null "
            f"when {unit_index} is null or {number} is null then {infinity} else {result} end"
        )

    def format_number(self, number: float) -> str:
        if self.unit_index is None and math.isfinite(number):
            return self.units[int(number)] or "no unit"
        return super().format_number(number)

    def get_example(self, level: int) -> str:
        if self.unit_index is None:
            return f"1 {self.units[min(level, len(self.units) - 1)]}".strip()
        return f"{super().get_example(level).replace('.', self.parameters['decimal'])} {self.units[self.unit_index]}"

    def diagnose_unseen(self, examples: list[str]) -> str:
        return f"{self.feature!r} was trained on numbers in {format_names(self.units)}: write its values in that unit."


def _delete_characters(texts: pa.Array, characters: str) -> pa.Array:
    pattern = "".join(f"\\x{{{ord(character):x}}}" for character in characters)
    return pc.replace_substring_regex(texts, f"[{pattern}]", "")


def _match_quantity_values(pool: ValuePool) -> Mask:
    return pool.match_non_numbers(match_quantities)


def _count_units(column: ColumnCounts) -> dict[str, Any]:
    """Return the row count of the most frequent units of `column`, with '' for plain numbers, if it has any."""
    if "units" not in column.cache:
        unit_rows: Counter[str] = Counter()
        is_quantity = column.raw_values.match_predicate(_match_quantity_values)
        if len(matches := np.flatnonzero(is_quantity)):
            texts = pc.utf8_lower(column.raw_values.take(matches).display_values)
            units = _delete_characters(texts, _NUMBER_CHARACTERS).dictionary_encode()
            row_counts = np.bincount(to_numpy(units.indices), column.rows[matches])
            unit_rows.update(dict(sorted(zip(units.dictionary.to_pylist(), row_counts.tolist(), strict=True))))
            plain_rows = column.rows[np.isfinite(column.raw_values.numbers)].sum()
            # A few cells with a unit among plain numbers are odd cells, and leave the column plainly numeric.
            unit_rows = +(unit_rows + Counter({"": plain_rows})) if plain_rows < 19 * row_counts.sum() else Counter()
        column.cache["units"] = dict(unit_rows.most_common(MAX_UNITS))
    units_with_rows: dict[str, Any] = column.cache["units"]
    return units_with_rows


def _infer_decimal_mark(column: ColumnCounts, units: list[str]) -> str:
    """Return ',' if a comma of `column` cannot separate thousands, or for amounts such as 950 € beside 1.200 €."""
    texts = column.raw_values.display_values.filter(np.isinf(column.raw_values.numbers))

    def count_matches(pattern: str) -> int:
        return int(pc.match_substring_regex(texts, pattern).true_count)

    decimal_commas = count_matches(r"(^|\D)0,\d|\d\.\d{3},\d|\d,(\d\d?|\d{4,})\D*$")
    decimal_points = count_matches(r"(^|\D)0\.\d|\d,\d{3}\.\d|\d\.(\d\d?|\d{4,})\D*$")
    if decimal_commas or decimal_points:
        return "," if decimal_commas > decimal_points else "."
    is_money = bool(re.search(f"[{CURRENCY_SIGNS}]|eur|chf", "".join(units)))
    return "," if is_money and count_matches(r"\d\.\d{3}") and count_matches(r"^\D*\d{2,3}\D*$") else "."
