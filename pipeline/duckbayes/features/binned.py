"""The base of ordered kinds, which derive a number from each cell and look up its bin."""

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from duckbayes.common.arrays import Codes, Column, Floats, search_cuts, to_numpy
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.encoder import FIRST_LEVEL, MISSING, UNSEEN, EncoderRecord, FeatureEncoder
from duckbayes.values import ValueRules

if TYPE_CHECKING:
    from duckbayes.features.builders import SqlBuilder

SPIKE_FRACTION = 0.1  # A number with more of the rows than this is a bin of its own.
_SQL_BRANCHES = 6  # Comparisons per level of the CASE tree.


@dataclass(frozen=True, eq=False)
class Bins:
    """Levels that are each a range (low, high], or a spike: one number (low = high) that no range includes."""

    lows: Floats
    highs: Floats

    @classmethod
    def from_edges(cls, edges: Floats | None, spikes: Floats | None = None) -> "Bins":
        """Return `spikes` and ranges that meet at `edges` and are open at both ends; no range if `edges` is None."""
        bounds = np.empty(0) if edges is None else np.concatenate([[-np.inf], edges, [np.inf]])
        spikes = np.empty(0) if spikes is None else spikes
        lows, highs = np.concatenate([bounds[:-1], spikes]), np.concatenate([bounds[1:], spikes])
        order = np.lexsort([lows, highs])
        return cls(lows[order], highs[order])

    @classmethod
    def from_quantiles(cls, column: ColumnCounts, bin_count: int) -> "Bins":
        """Return a spike for each frequent number of `column`, and `bin_count` quantile ranges for the others."""
        numbers, weights = column.distribution
        is_spike = weights > SPIKE_FRACTION * column.weights.sum() * (1 + 1e-12)
        if is_spike.any():  # A grid point that stands for other numbers too is no frequent number.
            is_spike &= ~np.isin(numbers, column.raw_values.numbers[column.raw_indices[column.squares != 0]])
        edges = None if is_spike.all() else compute_quantile_edges(numbers[~is_spike], weights[~is_spike], bin_count)
        return cls.from_edges(edges, numbers[is_spike])

    @cached_property
    def search_table(self) -> tuple[Floats, Codes]:
        """Sorted cuts, and at index i the code of the numbers above exactly i of them. The last code is NaN's."""
        is_spike = self.lows == self.highs
        largest = np.finfo(np.float64).max
        below_spikes = np.nextafter(self.highs[is_spike], -np.inf)
        cuts = np.unique(np.concatenate([np.minimum(self.highs, largest), below_spikes, [largest]]))
        codes = np.full(len(cuts), UNSEEN)
        if len(ranges := np.flatnonzero(~is_spike)):
            codes = ranges[np.searchsorted(self.highs[ranges], cuts)] + FIRST_LEVEL
        codes[np.searchsorted(cuts, self.highs[is_spike])] = np.flatnonzero(is_spike) + FIRST_LEVEL
        return np.append(cuts, np.inf), np.append(codes, [UNSEEN, MISSING])

    def encode(self, numbers: Floats) -> Codes:
        """Return the code of each of `numbers`: MISSING for NaN, and UNSEEN for infinity."""
        cuts, codes = self.search_table
        return codes.take(search_cuts(cuts, numbers))

    def list_levels(self) -> list[tuple[int, float, float]]:
        """Return each level's code, low and high."""
        return list(
            zip(range(FIRST_LEVEL, FIRST_LEVEL + len(self.lows)), self.lows.tolist(), self.highs.tolist(), strict=True)
        )


class BinnedEncoder(FeatureEncoder):
    """A subclass defines the number of a cell: NaN (in SQL, null) if it is missing, and infinity if it is invalid."""

    level_noun = "bin"
    is_ordered = True
    has_unit = True  # Whether a change of unit would multiply the numbers.

    def __init__(self, feature: str, rules: ValueRules, bins: Bins, parameters: dict[str, Any] | None = None) -> None:
        """`parameters` are a subclass's JSON-compatible settings, which are stored with the encoder."""
        self.bins, self.parameters = bins, parameters or {}
        super().__init__(feature, rules, pa.array(self.format_levels(), pa.string()))

    @abstractmethod
    def emit_number_sql(self, query: "SqlBuilder") -> str:
        """Return an expression for the number that `get_numbers` gives."""

    def derive_numbers(self, parsed: Any) -> Any:
        """Return the numbers to bin from the result of `parse`, or from one element of it."""
        return parsed

    def get_numbers(self, column: Column) -> Floats:
        """Return the number to bin for each cell of an Arrow column."""
        numbers: Floats = self.derive_numbers(self.parse(column))
        return numbers

    def parse_counts(self, column: ColumnCounts) -> ColumnCounts:
        """Return `column` with this encoder's numbers in place of those that its raw values parse to."""
        if (key := self.parse_key) not in column.cache:
            column.cache[key] = self.parse(column.raw_values.raw)
        numbers = self.derive_numbers(column.cache[key])
        return replace(column, raw_values=replace(column.raw_values, numbers=numbers))

    def with_bins(self, bins: Bins) -> Self:
        """Return an encoder of the same numbers with other `bins`."""
        return type(self)(self.feature, self.rules, bins, self.parameters)

    def with_edges(self, edges: Floats) -> Self:
        """Return an encoder of the same numbers whose bins meet at the ascending `edges`."""
        return self.with_bins(Bins.from_edges(edges))

    def with_quantile_bins(self, column: ColumnCounts, bin_count: int) -> Self:
        return self.with_bins(Bins.from_quantiles(self.parse_counts(column), bin_count))

    def with_thresholds(self, codes: Codes) -> Self:
        return self.with_edges(self.bins.highs[codes - FIRST_LEVEL])

    def encode_counts(self, column: ColumnCounts) -> Codes:
        return self.bins.encode(self.parse_counts(column).raw_values.numbers)

    def encode_parsed(self, parsed: Any) -> Codes:
        return self.bins.encode(self.derive_numbers(parsed))

    def make_scalar_encoder(self) -> Callable[[Any], int]:
        cuts, codes = (array.tolist() for array in self.bins.search_table)
        derive = self.derive_numbers
        return lambda parsed: codes[bisect_left(cuts, derive(parsed))] if parsed == parsed else MISSING

    def serialize(self) -> EncoderRecord:
        levels = {"value": self.levels, "low": self.bins.lows, "high": self.bins.highs}
        return EncoderRecord(self.feature, levels, parameters=self.parameters)

    @classmethod
    def deserialize(cls, record: EncoderRecord, rules: ValueRules) -> Self:
        bins = Bins(to_numpy(record.levels["low"]), to_numpy(record.levels["high"]))
        encoder = cls(record.feature, rules, bins, record.parameters)
        encoder.levels = record.levels["value"]  # As the views show them, whichever release formatted them.
        return encoder

    def emit_sql(self, query: "SqlBuilder") -> str:
        number, levels = query.define(self.emit_number_sql(query)), self.bins.list_levels()
        spikes = [
            f"when {number} = {query.quote_number(high)} then {code} " for code, low, high in levels if low == high
        ]
        ranges = [(code, high) for code, low, high in levels if low != high]
        return (
            f"case when {number} is null then {MISSING} when {number} = {query.quote_number(np.inf)} then {UNSEEN} "
            f"{''.join(spikes)}else {_emit_range_search(query, number, ranges) if ranges else UNSEEN} end"
        )

    def format_number(self, number: float) -> str:
        """Return the text of a bin edge."""
        return format_number(number)

    def format_levels(self) -> list[str]:
        """Return the label of each bin. A range that surrounds spikes is shown as its pieces, so none overlap."""
        spikes, labels = self.bins.lows[self.bins.lows == self.bins.highs].tolist(), []
        for _, low, high in self.bins.list_levels():
            bounds = [low, *(spike for spike in spikes if low < spike < high), high]
            pieces = [f"({self.format_number(start)}, {self.format_number(end)}" for start, end in pairwise(bounds)]
            closing = ")" if high == np.inf or high in spikes else "]"
            labels.append(self.format_number(low) if low == high else ") or ".join(pieces) + closing)
        return labels

    def describe_cell(self, text: str, code: int) -> str:
        label = super().describe_cell(text, code)
        is_range = code >= FIRST_LEVEL and self.bins.lows[code - FIRST_LEVEL] != self.bins.highs[code - FIRST_LEVEL]
        return f"{text} in {label}" if is_range else label

    def get_example(self, level: int) -> str:
        """Return the bin's upper edge or, for the last bin, a whole number above all edges."""
        highs = self.bins.highs
        is_bounded = np.isfinite(highs)
        return self.format_number(highs[level] if is_bounded[level] else np.floor(highs[is_bounded].max(initial=0)) + 1)


def format_number(number: float) -> str:
    """Return the shortest text that parses to `number`, without a trailing `.0`."""
    return repr(float(number)).removesuffix(".0")


def compute_quantile_edges(numbers: Floats, weights: Floats, bin_count: int) -> Floats:
    """Return, for k from 1, the smallest of the sorted `numbers` with k / `bin_count` of the weight at or below it."""
    cumulative = np.cumsum(weights)
    indices = np.searchsorted(cumulative * bin_count, cumulative[-1] * np.arange(1, bin_count) * (1 - 1e-12))
    edges: Floats = numbers[np.unique(indices[indices < len(numbers) - 1])]
    return edges


def _emit_range_search(query: "SqlBuilder", number: str, ranges: list[tuple[int, float]]) -> str:
    """Return a CASE tree for the code of the first of `ranges` whose upper edge is not below `number`."""
    if len(ranges) == 1:
        return str(ranges[0][0])
    size = -(-len(ranges) // _SQL_BRANCHES)
    *lower, last = (ranges[start : start + size] for start in range(0, len(ranges), size))
    branches = (
        f"when {number} <= {query.quote_number(part[-1][1])} then {_emit_range_search(query, number, part)}"
        for part in lower
    )
    return f"case {' '.join(branches)} else {_emit_range_search(query, number, last)} end"
