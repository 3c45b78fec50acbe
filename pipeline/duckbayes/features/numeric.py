"""Numeric features: quantile bins by default, or a normal density per class."""

import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes import values
from duckbayes.common import limits
from duckbayes.common.arrays import Column, Floats, Mask, sum_by_code, to_numpy
from duckbayes.common.errors import DuckbayesError, format_count, format_names
from duckbayes.config.io import ReadOptions
from duckbayes.config.training import Settings
from duckbayes.features.binned import BinnedEncoder, Bins
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.encoder import CellParser, RoleDecision
from duckbayes.features.evidence import compute_leave_one_out_gain, compute_neighbour_gain
from duckbayes.features.identifiers import split_header
from duckbayes.features.units import match_quantities
from duckbayes.values import ValueRules

if TYPE_CHECKING:
    from duckbayes.features.builders import PmmlBuilder, SqlBuilder

MAX_CATEGORY_NUMBERS = 20  # Up to this many distinct numbers are categories.
_MAX_INVALID_FRACTION = 0.05  # Of the rows with a number: so many cells of other text leave a column numeric.
_MAX_MISSING_MARKS = 3
_MIN_CODE_GAIN, _MIN_CODE_GAIN_PER_ROW = 10.0, 0.001  # In nats, over bins.
_MAX_SCALE = 60  # Numbers from 0 to this are counts or parts of a date, unless the column's name says otherwise.
_CODE_HEADER = re.compile(r"(?:^| )(?:id|key|no|nr|number|code|type)$")
_QUANTITY_HEADER = re.compile(
    r"(?:^| )(?:age|amount|price|cost|income|salary|balance|count|total|weight|height|duration|p?days|years|months)$"
)
_IS_SHORT_MARK = re.compile(r"[^\s@A-Z\d]{1,12}|\S{1,4}|#[A-Z/0!?]+").fullmatch
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?").fullmatch
_NUMBER_TYPES = frozenset({int, float, np.int64, np.float64})


class NumericEncoder(BinnedEncoder):
    """Bins the number that a cell parses to."""

    role = "numeric"
    kind = "bins"
    is_numeric = True

    def __init__(self, feature: str, rules: ValueRules, bins: Bins, parameters: dict[str, Any] | None = None) -> None:
        """The parameter `missing_marks` lists further keys that mean missing in this column."""
        null_keys = dict.fromkeys([*rules.null_keys, *(parameters or {}).get("missing_marks", ())])
        super().__init__(feature, replace(rules, null_keys=tuple(null_keys)), bins, parameters)

    @classmethod
    def detect_role(cls, column: ColumnCounts) -> RoleDecision | None:
        if len(column.distribution[0]) <= MAX_CATEGORY_NUMBERS or _is_zero_padded(column):
            return None
        marks = _find_missing_marks(column)
        is_number = np.isfinite(column.raw_values.numbers)
        is_invalid = np.isinf(column.raw_values.numbers) & ~_match_marks(column, marks)
        invalid_rows = column.rows[is_invalid].sum()
        if invalid_rows > max(3, _MAX_INVALID_FRACTION * column.rows[is_number].sum()):
            return None
        code_gain, required_gain, bin_gain = _compare_codes_with_bins(column)
        if code_gain > required_gain:
            return RoleDecision("categorical", "integer codes: they predict held-out rows better than bins do")
        notes = [f"read as missing: {format_names(marks)}"] if marks else []
        if invalid_rows:
            # The reason is stored and exported, so it quotes no text that could be a name or an address.
            texts = column.raw_values.display_values.filter(is_invalid)[:100].to_pylist()
            examples = format_names(sorted(filter(_IS_SHORT_MARK, texts)), max_count=3)
            notes.append(f"no number in {format_count(invalid_rows, 'row')}" + (f" ({examples})" if examples else ""))
        return RoleDecision(cls.role, "; ".join(notes), is_provisional=code_gain > (bin_gain + required_gain) / 2)

    @classmethod
    def check_column(cls, column: ColumnCounts) -> str | None:
        numbers = column.raw_values.numbers
        if not (number_rows := column.rows[np.isfinite(numbers)].sum()):
            return "no value is a number"
        invalid_rows = column.rows[np.isinf(numbers) & ~_match_marks(column, _find_missing_marks(column))].sum()
        return "almost no value is a number" if invalid_rows > 9 * number_rows else None

    @classmethod
    def fit(cls, column: ColumnCounts, rules: ValueRules, settings: Settings) -> Sequence[Self]:
        marks = _find_missing_marks(column)
        return [
            cls(
                column.name,
                rules,
                Bins.from_quantiles(column, settings.bins),
                {"missing_marks": marks} if marks else {},
            )
        ]

    @classmethod
    def get_default_format(cls, options: ReadOptions) -> str | None:
        return options.decimal

    @property
    def parse_key(self) -> Hashable:
        return NumericEncoder, self.feature, self.rules.null_keys

    @cached_property
    def null_numbers(self) -> list[float]:
        """The numbers that mean missing."""
        numbers = values.parse_numbers(pa.array(self.rules.null_keys, pa.string()))
        return list(numbers[np.isfinite(numbers)].tolist())

    def parse(self, column: Column) -> Floats:
        return self.rules.parse_with_nulls(column, values.parse_numbers, self.null_numbers)

    def parse_counts(self, column: ColumnCounts) -> ColumnCounts:
        if not (marks := self.parameters.get("missing_marks")):
            return column
        numbers = np.where(_match_marks(column, marks), np.nan, column.raw_values.numbers)
        return replace(column, raw_values=replace(column.raw_values, numbers=numbers))

    def make_cell_parser(self, fallback: CellParser, options: ReadOptions) -> CellParser:
        null_numbers, has_decimal_point = set(self.null_numbers), options.decimal != ","

        def parse_cell(cell: Any) -> Any:
            is_plain = type(cell) in _NUMBER_TYPES or (has_decimal_point and type(cell) is str and _PLAIN_NUMBER(cell))
            if is_plain and math.isfinite(number := float(cell)) and number not in null_numbers:
                return number
            return fallback(cell)

        return parse_cell

    def emit_number_sql(self, query: "SqlBuilder") -> str:
        return query.read_number(self.feature, self.rules)

    def emit_pmml(self, document: "PmmlBuilder") -> str:
        return document.add_bin_lookup(self)

    def diagnose_unseen(self, examples: list[str]) -> str:
        if match_quantities(pc.utf8_trim_whitespace(pa.array(examples, pa.string()))).any():
            return f"{self.feature!r} has numbers with a unit or currency sign: remove it, and leave plain numbers."
        return ""


class GaussianEncoder(NumericEncoder):
    """A numeric feature that a normal density scores. Its bins serve only the views and drift."""

    role = "gaussian"

    @classmethod
    def detect_role(cls, column: ColumnCounts) -> None:
        return None

    @classmethod
    def fit(cls, column: ColumnCounts, rules: ValueRules, settings: Settings) -> Sequence[Self]:
        [encoder] = super().fit(column, rules, settings)
        if (encoder.bins.lows == encoder.bins.highs).all():  # No number is unseen to a density, so add a range.
            return [encoder.with_bins(Bins.from_edges(np.empty(0), encoder.bins.lows))]
        return [encoder]

    def compute_moments(self, column: ColumnCounts, class_count: int) -> tuple[Floats, Floats, Floats]:
        is_number = np.isfinite(numbers := self.parse_counts(column).raw_values.numbers[column.raw_indices])
        numbers, class_ids, weights = numbers[is_number], column.class_id[is_number], column.weight[is_number]
        offsets, squares = column.offsets[is_number], column.squares[is_number]

        def sum_by_class(addends: Floats) -> Floats:
            return sum_by_code(class_ids, addends, class_count)

        totals = np.where(sum_by_class(column.n[is_number]) > 0, sum_by_class(weights), 0)
        divisors = np.where(totals > 0, totals, np.inf)
        origin = numbers.min() if len(numbers) else 0.0  # So that a constant has a variance of exactly zero.
        means = origin + sum_by_class(weights * (numbers - origin) + offsets) / divisors
        deviations = numbers - means[class_ids]
        variances = np.maximum(sum_by_class(weights * deviations**2 + 2 * deviations * offsets + squares), 0) / divisors
        if not np.isfinite([means, variances]).all():
            raise DuckbayesError(f"The numbers of {column.name!r} are too large for --gaussian. Pass --numeric for it.")
        return totals, means, variances


def _is_zero_padded(column: ColumnCounts) -> bool:
    """Return whether the numbers of `column` are codes such as 00501: of one width, or often with a leading zero."""
    is_number = np.isfinite(column.raw_values.numbers)
    if not (padded_rows := column.rows[column.raw_values.padded & is_number].sum()):
        return False
    widths = to_numpy(pc.utf8_length(column.raw_values.display_values.filter(is_number)))
    number_rows = column.rows[is_number].sum()
    is_fixed_width = widths.min() == widths.max() and (column.distribution[0] % 1 == 0).all()
    return bool(is_fixed_width or padded_rows > max(3, _MAX_INVALID_FRACTION * number_rows))


def _find_missing_marks(column: ColumnCounts) -> list[str]:
    """Return the keys of the few texts, such as `refused`, that stand in for a number in many rows of `column`."""
    indices = np.flatnonzero(np.isinf(column.raw_values.numbers))
    if not len(indices) or len(column.distribution[0]) <= MAX_CATEGORY_NUMBERS:
        return []
    keys = pc.dictionary_encode(column.raw_values.take(indices).keys)
    rows = sum_by_code(to_numpy(keys.indices), column.rows[indices], 0)
    marks = keys.dictionary.filter(rows >= max(5, 0.01 * column.value_rows.sum())).to_pylist()
    marks = [mark for mark in marks if not any(map(str.isdigit, mark))]  # `65+` and `<5` are numbers.
    return sorted(marks) if len(marks) <= _MAX_MISSING_MARKS else []


def _match_marks(column: ColumnCounts, marks: list[str]) -> Mask:
    """Return whether each raw value of `column` has one of the keys `marks`."""
    return to_numpy(pc.is_in(column.raw_values.keys, pa.array(marks))) if marks else np.zeros(len(column.rows), bool)


def _compare_codes_with_bins(column: ColumnCounts) -> tuple[float, float, float]:
    """Return the held-out gain of the numbers of `column` as codes, the gain that makes them codes, and that of bins.

    The more that neighbouring numbers predict, the more codes must beat bins by: order then matters, and the column
    may be a quantity with fine structure.
    """
    distinct = column.distribution[0]
    cell_count = len(distinct) * (int(column.class_id.max()) + 1)
    header = split_header(column.name)
    is_short_scale = distinct[0] >= 0 and distinct[-1] <= _MAX_SCALE and not _CODE_HEADER.search(header)
    is_quantity = (distinct % 1).any() or is_short_scale or _QUANTITY_HEADER.search(header)
    if is_quantity or column.singleton_fraction > 0.3 or cell_count > limits.MODEL_CELLS // 10:
        return 0.0, np.inf, 0.0
    is_number = np.isfinite(numbers := column.raw_values.numbers[column.raw_indices])
    numbers, class_ids, n = numbers[is_number], column.class_id[is_number], column.n[is_number]
    ranks = np.searchsorted(distinct, numbers)
    code_gain = compute_leave_one_out_gain(ranks, class_ids, n)
    bin_gain = compute_leave_one_out_gain(Bins.from_quantiles(column, 10).encode(numbers), class_ids, n)
    margin, bin_gain = _MIN_CODE_GAIN + _MIN_CODE_GAIN_PER_ROW * n.sum(), max(bin_gain, 0)
    neighbour_gain = max(compute_neighbour_gain(ranks, class_ids, n), 0) if code_gain > bin_gain else 0
    required_gain = margin + min(1.25 * bin_gain + 1.5 * neighbour_gain, 3 * bin_gain + margin)
    return code_gain, required_gain, bin_gain
