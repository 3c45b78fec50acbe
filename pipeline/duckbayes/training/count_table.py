"""Counts by normalized value and class, from which a model is fitted."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common import limits
from duckbayes.common.arrays import Codes, Floats, factorize_keys, sum_by_code, to_numpy
from duckbayes.common.errors import DuckbayesError, format_count
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.encoder import FIRST_LEVEL, MISSING, RoleDecision
from duckbayes.features.raw_values import RawValues
from duckbayes.training import roles
from duckbayes.training.plan import Plan
from duckbayes.training.raw_counts import RawCounts, ValueCounts

_MAX_POOLED_VALUES = 2_000  # A column with more is normalized alone, so that it does not slow the detection of others.


@dataclass(frozen=True)
class CountingScheme:
    """The columns that are not counted value by value. Counts add up only under one scheme.

    A column in `roles` keeps that role. If it has a grid, each number is counted at a grid point. If its role has a
    tokenizer, its tokens are counted. If its role is no feature's, it is not counted.
    """

    roles: dict[str, RoleDecision] = field(default_factory=dict)
    grids: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "CountingScheme":
        """Return the scheme that `to_data` returned `data` for."""
        decisions = {name: RoleDecision(**decision) for name, decision in data["roles"].items()}
        return cls(decisions, {name: np.array(grid, np.float64) for name, grid in data["grids"].items()})

    def to_data(self) -> dict[str, Any]:
        """Return the scheme as JSON-compatible data."""
        return {
            "roles": {
                name: asdict(decision) | {"is_provisional": bool(decision.is_provisional)}
                for name, decision in self.roles.items()
            },
            "grids": {name: grid.tolist() for name, grid in self.grids.items()},
        }

    def apply_roles(self, plan: Plan) -> Plan:
        """Return `plan` with the scheme's role for each column that has none."""
        return replace(plan, role_decisions=self.roles | plan.role_decisions)


@dataclass
class CountTable:
    """The counts of all rows of some folds. Any set of folds, less any rows, is fitted without another pass."""

    plan: Plan  # Includes the roles of `scheme`.
    scheme: CountingScheme
    raw_counts: RawCounts
    folds: tuple[int, ...] | None = None  # None selects all.

    def __post_init__(self) -> None:
        self.raw_counts = self.raw_counts.to_text()

    def __add__(self, other: RawCounts) -> "CountTable":
        """Return the counts with the rows of `other`, which were counted under the same scheme."""
        return replace(self, raw_counts=self.raw_counts + other)

    def __sub__(self, subset: RawCounts) -> "CountTable":
        """Return the counts without `subset`, some of the same rows."""
        return self._share_normalization(replace(self, raw_counts=self.raw_counts.subtract_subset(subset)))

    def select_folds(self, *folds: int) -> "CountTable":
        """Return the counts of the rows in `folds`."""
        return self._share_normalization(replace(self, folds=folds))

    @property
    def label_counts(self) -> ColumnCounts:
        """The counts of the label column, including its missing values."""
        return self._classes[0]

    @property
    def label(self) -> CategoricalEncoder:
        """The encoder whose levels are the classes."""
        return self._classes[1]

    @property
    def class_weights(self) -> Floats:
        return self._classes[3]

    def get_column(self, name: str) -> ColumnCounts:
        """Return the counts of the column `name` over the labelled rows."""
        return self._build_column(name, self._classes[2])

    def _share_normalization(self, other: "CountTable") -> "CountTable":
        other._normalization = self._normalization
        return other

    @cached_property
    def _normalization(self) -> dict[str, RawValues]:
        """The normalized `values` of each column. Small columns share one pool."""
        names = [self.plan.settings.label, *self.plan.columns, *self.raw_counts.columns]
        cells = {name: self._get_counts(name).values for name in names}
        small_names = [name for name in cells if len(cells[name]) <= _MAX_POOLED_VALUES]
        normalized: dict[str, RawValues] = {}
        for names in [small_names, *([name] for name in cells if len(cells[name]) > _MAX_POOLED_VALUES)]:
            pooled_cells = pa.chunked_array([cells[name] for name in names], pa.string())
            raw_values, indices = RawValues.from_cells(pooled_cells, self.plan.rules)
            offsets = np.cumsum([len(cells[name]) for name in names], dtype=np.intp)
            normalized.update(zip(names, map(raw_values.take, np.split(indices, offsets)), strict=False))
        return normalized

    def _get_counts(self, name: str) -> ValueCounts:
        return self.raw_counts.columns.get(name) or ValueCounts()

    def _build_column(self, name: str, group_classes: Codes) -> ColumnCounts:
        """Return the counts of the column `name` over the groups whose class index is not negative."""
        counts, raw_values = self._get_counts(name), self._normalization[name]
        counts = counts.filter_entries(group_classes[counts.group_indices] >= 0)
        distinct, inverse = factorize_keys(raw_values.indices)
        occurs = sum_by_code(inverse[counts.value_indices], counts.measures[0], len(distinct)) > 0
        new_indices = np.where(occurs, np.cumsum(occurs) - 1, -1)[inverse]
        counts = counts.filter_entries(new_indices[counts.value_indices] >= 0)
        entries = new_indices[counts.value_indices], group_classes[counts.group_indices], *counts.get_measures()
        return ColumnCounts(name, raw_values.pool.select_values(distinct[occurs]), *entries)

    @cached_property
    def _classes(self) -> tuple[ColumnCounts, CategoricalEncoder, Codes, Floats]:
        """The label's counts, its encoder, each group's class index or -1, and each class's weight."""
        name, raw_counts = self.plan.settings.label, self.raw_counts
        is_selected = np.isin(raw_counts.folds, raw_counts.folds if self.folds is None else self.folds)
        column = self._build_column(name, is_selected.astype(np.intp) - 1)
        label = CategoricalEncoder.from_counts(column, self.plan.rules)
        codes = label.encode_counts(column)
        group_codes = np.append(codes, MISSING)[to_numpy(pc.index_in(raw_counts.labels, column.raw_values.raw), -1)]
        group_classes = np.where(is_selected, group_codes - FIRST_LEVEL, -1)
        return column, label, group_classes, sum_by_code(codes, column.weights, label.radix)[FIRST_LEVEL:]


def list_counted_columns(plan: Plan) -> list[str]:
    """Return the columns of `plan` that are features, or have no role yet."""
    return [
        name
        for name in plan.columns
        if name not in plan.role_decisions or roles.is_feature_role(plan.role_decisions[name].role)
    ]


def check_classes(class_count: int, label: str) -> None:
    """Raise if `class_count` distinct values of the column `label` exceed the limit."""
    if class_count > limits.CLASSES:
        raise DuckbayesError(
            f"The label {label!r} has at least {format_count(class_count, 'distinct value')}, and the limit is "
            f"{limits.CLASSES:,} classes. It looks like an identifier or a measurement: pass another --label."
        )
