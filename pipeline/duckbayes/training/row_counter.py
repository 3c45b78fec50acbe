"""Counts one table of rows, on Arrow dictionary codes and typed numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes import features, values
from duckbayes.common import limits
from duckbayes.common.arrays import Codes, Column, Floats, combine_chunks, search_cuts, to_numpy
from duckbayes.common.errors import DuckbayesError, format_names
from duckbayes.features.encoder import Tokenizer
from duckbayes.training.count_table import CountingScheme, check_classes, list_counted_columns
from duckbayes.training.plan import Plan
from duckbayes.training.raw_counts import RawCounts, ValueCounts, encode_cells
from duckbayes.values import ValueRules


@dataclass(frozen=True)
class RowCounter:
    """A function from rows to their counts. It is picklable, so that Spark can send it to the rows."""

    plan: Plan
    scheme: CountingScheme
    columns: list[str]
    fold_column: str = ""  # Holds each row's fold, an integer. Without it, every row is in fold 0.

    @classmethod
    def from_plan(cls, plan: Plan, scheme: CountingScheme, fold_column: str = "") -> "RowCounter":
        """Return the counter of the label and of every column that may be a feature."""
        plan = scheme.apply_roles(plan)
        return cls(plan, scheme, [plan.settings.label, *list_counted_columns(plan)], fold_column)

    @property
    def input_columns(self) -> list[str]:
        """The columns that the counter reads."""
        return list(dict.fromkeys(filter(None, [*self.columns, *self.plan.targets, self.fold_column])))

    def is_counted_by_value(self, name: str) -> bool:
        """Return whether the column `name` has neither a grid nor a tokenizer."""
        return name not in self.scheme.grids and self._get_tokenizer(name) is None

    def __call__(self, rows: pa.Table) -> RawCounts:
        """Return the counts of `rows`. Raise if a weight is invalid or the label has too many values."""
        weights = self._parse_weights(rows) if self.plan.settings.weight else None
        if weights is not None and not weights.all():
            rows, weights = rows.filter(weights > 0), weights[weights > 0]
        if not rows.num_rows:
            return RawCounts()
        labels, groups = self._encode_labels(rows[self.plan.settings.label])
        groups, folds = groups.astype(np.intp), np.zeros(len(labels), np.intp)
        if self.fold_column:
            distinct_folds, fold_indices = encode_cells(rows[self.fold_column])
            groups += fold_indices * len(labels)
            labels, folds = (
                pa.concat_arrays([labels] * len(distinct_folds)),
                to_numpy(distinct_folds, 0).astype(np.intp).repeat(len(labels)),
            )
        measures = [None] if weights is None else [None, weights]
        columns = {}
        for name in self.columns:
            if name in self.scheme.grids:
                columns[name] = self._count_on_grid(name, rows[name], groups, len(folds), weights)
                continue
            counts = ValueCounts.from_entries(*encode_cells(rows[name]), groups, len(folds), measures)
            tokenizer = self._get_tokenizer(name)
            columns[name] = counts.count_tokens(tokenizer, len(folds), self.plan.rules) if tokenizer else counts
        return RawCounts(labels, folds, columns)

    def _get_tokenizer(self, name: str) -> Tokenizer | None:
        return features.get_tokenizer(self.scheme.roles[name].role) if name in self.scheme.roles else None

    def _encode_labels(self, cells: Column) -> tuple[pa.Array, Codes]:
        labels, indices = encode_cells(cells)
        if len(labels) > limits.CLASSES:  # A dictionary may list values that no row has.
            labels, indices = encode_cells(labels.take(indices))
            check_classes(pc.count_distinct(self.plan.rules.compute_keys(labels)).as_py(), self.plan.settings.label)
        return values.to_text(labels), indices

    def _parse_weights(self, rows: pa.Table) -> Floats:
        """Return each row's weight. Only a row without a label may have an invalid one, which becomes 0."""
        settings = self.plan.settings
        weights = values.parse_numbers(rows[settings.weight])
        is_valid = np.isfinite(weights) & (weights >= 0)
        if is_valid.all():
            return weights
        invalid_rows = rows.select(self.plan.targets).filter(~is_valid)
        is_labelled = self.plan.rules.compute_keys(invalid_rows[settings.label]).is_valid()
        if examples := pc.unique(values.to_text(invalid_rows[settings.weight]).filter(is_labelled))[:5].to_pylist():
            raise DuckbayesError(
                f"The weight column {settings.weight!r} holds "
                f"{format_names(sorted(text or '(empty)' for text in examples), max_count=3)}. "
                "Make each weight a number from 0 up, or leave those rows out with --where."
            )
        return np.where(is_valid, weights, 0.0)

    @cached_property
    def _grid_texts(self) -> dict[str, pa.Array]:
        grids = self.scheme.grids
        texts = values.to_text(pa.array(np.concatenate(list(grids.values()))))
        ends = np.cumsum(list(map(len, grids.values())))
        return {name: texts[end - len(grid) : end] for (name, grid), end in zip(grids.items(), ends, strict=True)}

    def _count_on_grid(
        self, name: str, cells: Column, groups: Codes, group_count: int, weights: Floats | None
    ) -> ValueCounts:
        """Count each number at the first grid point at or above it, or else at the last. Other cells keep their text.

        The sums of the distances to the grid point keep means and variances exact.
        """
        grid, cells = self.scheme.grids[name], combine_chunks(cells)
        numbers = parse_plain_numbers(cells, self.plan.rules)
        dictionary, indices = self._grid_texts[name], search_cuts(grid[:-1], numbers).astype(np.intp, copy=False)
        distances = numbers - grid[indices]
        if len(others := np.flatnonzero(np.isnan(numbers))):
            other_values, other_indices = encode_cells(cells.take(others))
            indices[others], distances[others] = other_indices + len(grid), 0
            dictionary = pa.concat_arrays([dictionary, values.to_text(other_values)])
        offsets = distances if weights is None else weights * distances
        with np.errstate(over="ignore"):
            measures = [None, weights, offsets, offsets * distances]
        return ValueCounts.from_entries(dictionary, indices, groups, group_count, measures)


def parse_plain_numbers(cells: Column, rules: ValueRules) -> Floats:
    """Return each cell's number, or NaN if it is missing, text, a null key of `rules`, or starts like 007."""
    numbers = rules.parse_with_nulls(cells, values.parse_numbers)
    is_other = np.isinf(numbers)
    if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        texts = values.to_text(cells)
        is_other |= to_numpy(pc.and_(pc.greater_equal(texts, "00"), pc.less(texts, "0:")), False)
    return np.where(is_other, np.nan, numbers) if is_other.any() else numbers
