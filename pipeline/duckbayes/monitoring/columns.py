"""Detection of feature columns that were recoded, emptied, rescaled or swapped, as opposed to changing over time."""

import calendar
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from duckbayes.common.arrays import Codes, Column, Floats, to_numpy
from duckbayes.common.errors import format_names
from duckbayes.features.binned import BinnedEncoder
from duckbayes.features.encoder import FIRST_LEVEL, MISSING, UNSEEN
from duckbayes.model.kernel import Model
from duckbayes.monitoring.drift import MIN_ROWS, Drift, measure_drift
from duckbayes.monitoring.reference import TrainingReference
from duckbayes.scoring.statistics import ScoringStatistics

LOST_FRACTION = 0.9  # A column is lost if this fraction of its cells is unseen or missing...
EXPECTED_FRACTION = 0.5  # ...unless training had this fraction.
MIN_FILLED_ROWS = 20
SHIFTED_PSI = 0.5  # Only columns above this stability index are tested for a swap or a change of scale.
MAX_SHIFTED_COLUMNS = 6
MIN_SCALE_FACTOR = 6
SCALE_QUANTILES = (0.25, 0.5, 0.75, 0.95)

_MONTHS_AND_WEEKDAYS = [name.lower() for name in (*calendar.month_name[1:], *calendar.day_name)]
_SEASONS = ["spring", "summer", "autumn", "fall", "winter"]
_CALENDAR_VALUES = {*_MONTHS_AND_WEEKDAYS, *(name[:3] for name in _MONTHS_AND_WEEKDAYS), "sept", *_SEASONS}
_CALENDAR_COLUMN = re.compile(r"(?i)(year|quarter|season|month|week|day|hour)\b|(year|month|week|day)_?(of|n)")


class ColumnFault(NamedTuple):
    """The feature `columns` whose cells no longer mean what they meant in training."""

    columns: tuple[str, ...]
    description: str


def find_column_faults(
    model: Model,
    statistics: ScoringStatistics,
    reference: TrainingReference | None = None,
    drifts: list[Drift] | None = None,
) -> list[ColumnFault]:
    """Return the faults of the rows in `statistics`. Without `reference`, no earlier batch can explain a change.

    `drifts` is the result of `measure_drift`, if the caller has it.
    """
    if statistics.row_count < MIN_ROWS:
        return []
    checks = {
        feature.name: _ColumnCheck(model, statistics, index, reference) for index, feature in enumerate(model.features)
    }
    drifts = drifts or measure_drift(model, statistics, None)
    shifted = [checks[drift.feature] for drift in drifts if drift.feature and drift.psi > SHIFTED_PSI]
    faults = list(_find_swaps([check for check in shifted if not check.encoder.is_multivalued][:MAX_SHIFTED_COLUMNS]))
    swapped = {name for fault in faults for name in fault.columns}
    for name, check in checks.items():
        if name not in swapped and (
            description := check.describe_loss() or (check in shifted and check.describe_scale())
        ):
            faults.append(ColumnFault((name,), f"{name!r}: {description}"))
    return faults


def list_fault_columns(faults: list[ColumnFault]) -> list[str]:
    """Return the sorted names of the columns of `faults`."""
    return sorted({name for fault in faults for name in fault.columns})


def _find_swaps(checks: list["_ColumnCheck"]) -> Iterator[ColumnFault]:
    """Yield the pairs among `checks` in which each column fits the other's training distribution far better."""
    for first, second in combinations(checks, 2):
        direct_distances = first.compute_distance(first.cells), second.compute_distance(second.cells)
        swapped_distances = first.compute_distance(second.cells), second.compute_distance(first.cells)
        if (
            min(direct_distances) > 0.2
            and max(np.divide(swapped_distances, direct_distances)) < 0.8
            and sum(swapped_distances) < 0.5 * sum(direct_distances)
        ):
            names = first.feature.name, second.feature.name
            yield ColumnFault(
                names,
                f"{names[0]!r} and {names[1]!r} look swapped: each has the other's values; training had "
                f"{format_names(first.list_frequent_levels())} in {names[0]!r}, and "
                f"{format_names(second.list_frequent_levels())} in {names[1]!r}.",
            )


class _ColumnCheck:
    """Compares the new rows of the feature at `index` with its training data."""

    def __init__(
        self, model: Model, statistics: ScoringStatistics, index: int, reference: TrainingReference | None
    ) -> None:
        self.statistics, self.index, self.reference = statistics, index, reference
        self.feature, self.counts = model.features[index], statistics.code_counts[index]
        self.encoder = model.encoders[self.feature.encoder_id]

    @cached_property
    def cells(self) -> Column:
        """A sample of the new cells, as text."""
        return self.statistics.get_sample(self.index)

    def describe_loss(self) -> str | None:
        """Return a description if the column's known values were replaced by unseen or missing ones."""
        if self._is_emptied():
            before = self.feature.counts[MISSING] / self.feature.counts.sum()
            loss = (
                f"it is missing in {self.counts[MISSING] / self.counts.sum():.0%} of rows, against {before:.0%} before"
            )
            return f"{loss}; training had {format_names(self.list_frequent_levels())}."
        if not self._is_replaced() or not (unseen := self._list_unseen_values()):
            return None
        hint = self.encoder.diagnose_unseen(unseen[:4])
        if not hint and self._is_temporal_change(unseen):
            return None
        return (
            f"{self.counts[UNSEEN] / self.counts[UNSEEN:].sum():.0%} of its values are unseen, such as "
            f"{format_names(unseen[:4])}; training had {format_names(self.list_frequent_levels())}. {hint}"
        ).rstrip()

    def describe_scale(self) -> str | None:
        """Return a description if all SCALE_QUANTILES of the column's numbers changed by about one large factor.

        A seasonal shift can move the median as far, but it leaves the upper tail within the usual range.
        """
        encoder, previous = self.encoder, self._get_previous_cells()
        if not isinstance(encoder, BinnedEncoder) or not encoder.has_unit or previous is None:
            return None
        before, now = (_compute_quantiles(encoder.get_numbers(cells)) for cells in (previous, self.cells))
        is_nonzero = before != 0
        if is_nonzero.sum() < 2 or (factors := now[is_nonzero] / before[is_nonzero]).min() <= 0:
            return None
        if factors.max() > 2 * factors.min() or np.abs(np.log(factors)).min() < np.log(MIN_SCALE_FACTOR):
            return None
        return f"its unit looks changed: the median is {now[1]:.6g}, against {before[1]:.6g} in the last batch."

    def compute_distance(self, cells: Column) -> float:
        """Return the total variation distance of `cells` from training, or from the last batch if that is closer."""
        baselines = [self.feature.counts]
        if (previous := self._get_previous_cells()) is not None:
            baselines.append(self._count_codes(previous))
        actual = self._count_codes(cells) / len(cells)
        return min(float(np.abs(actual - counts / counts.sum()).sum() / 2) for counts in baselines)

    def list_frequent_levels(self) -> list[str]:
        """Return the four most frequent levels in training."""
        indices = np.argsort(-self.feature.counts[FIRST_LEVEL:], kind="stable")[:4]
        return list(self.encoder.levels.take(indices).to_pylist())

    def _is_emptied(self) -> bool:
        if self.counts[MISSING] < LOST_FRACTION * self.counts.sum():
            return False
        if self.feature.counts[MISSING] >= EXPECTED_FRACTION * self.feature.counts.sum():
            return False
        previous = self._get_previous_cells()
        return previous is None or self._count_codes(previous)[MISSING] < EXPECTED_FRACTION * len(previous)

    def _is_replaced(self) -> bool:
        """Return whether nearly all values are unseen, or unseen cells replaced most of the frequent levels."""
        filled_count, unseen_count = self.counts[UNSEEN:].sum(), self.counts[UNSEEN]
        if unseen_count < MIN_FILLED_ROWS * LOST_FRACTION:
            return False
        if unseen_count >= LOST_FRACTION * filled_count:
            return True
        expected = self.feature.counts[FIRST_LEVEL:] * filled_count / self.feature.counts[UNSEEN:].sum()
        is_frequent = expected >= 10
        is_absent = is_frequent & (self.counts[FIRST_LEVEL:] == 0)
        return bool(
            not self.encoder.is_multivalued
            and is_absent.sum() >= max(2, is_frequent.sum() / 2)
            and 1 / 3 < expected[is_absent].sum() / unseen_count < 3
            and len(self._list_unseen_values()) >= is_absent.sum()
        )

    def _list_unseen_values(self) -> list[str]:
        """Return the distinct unseen cells of the sample, the most frequent first."""
        unseen = self.cells.take(np.flatnonzero(self.encoder.encode(self.cells) == UNSEEN))
        value_counts = pc.value_counts(unseen)
        order = np.argsort(-to_numpy(value_counts.field("counts")), kind="stable")
        return list(value_counts.field("values").take(order).to_pylist())

    def _is_temporal_change(self, unseen: list[str]) -> bool:
        """Return whether the passing of time explains the `unseen` values."""
        if self.feature.novelty >= EXPECTED_FRACTION:
            return True
        if self.encoder.is_ordered or self.encoder.is_multivalued:
            return False
        levels = self.list_frequent_levels()
        if {text.strip().lower() for text in (*unseen, *levels)} <= _CALENDAR_VALUES:
            return True
        # A recoding maps the levels one to one. The next few members of a series, such as 2027-W06, do not.
        level_count = np.count_nonzero(self.feature.counts[FIRST_LEVEL:] >= self.feature.counts.sum() / len(self.cells))
        is_one_to_one = level_count > 1 and 0.75 <= len(unseen) / level_count <= 1.25
        is_series = {mask_digits(text) for text in unseen} <= {mask_digits(text) for text in levels}
        if is_series and (_CALENDAR_COLUMN.search(self.feature.name) or len(unseen) <= level_count / 2):
            return True
        if (previous := self._get_previous_cells()) is None:
            return False
        codes = self.encoder.encode(previous)
        # The end of a batch shows turnover within it, but so does a file that is sorted by the column.
        return self._has_low_coverage(codes) or (
            not is_one_to_one and self._has_low_coverage(codes[-max(MIN_ROWS, len(codes) // 10) :])
        )

    def _has_low_coverage(self, codes: Codes) -> bool:
        """Return whether the levels in `codes` cover far less of the training data than a random sample's would."""
        present = np.unique(codes[codes >= FIRST_LEVEL]) - FIRST_LEVEL
        fractions = self.feature.counts[FIRST_LEVEL:] / self.feature.counts[FIRST_LEVEL:].sum()
        expected_coverage = fractions @ (1 - (1 - fractions) ** np.count_nonzero(codes >= FIRST_LEVEL))
        return bool(fractions[present].sum() < (0.9 if len(present) == 1 else 0.6) * expected_coverage)

    def _get_previous_cells(self) -> Column | None:
        rows = self.reference.last_batch if self.reference else None
        if rows is None or rows.num_rows < MIN_FILLED_ROWS or self.feature.name not in rows.column_names:
            return None
        return rows[self.feature.name]

    def _count_codes(self, cells: Column) -> Floats:
        return np.bincount(self.encoder.encode(cells), minlength=self.encoder.radix).astype(float)


def mask_digits(text: str) -> str:
    """Return `text` with each run of digits as 0. Text without digits has no series, and maps to itself."""
    return re.sub(r"\d+", "0", text.strip().lower())


def _compute_quantiles(numbers: Floats) -> Floats:
    """Return the SCALE_QUANTILES of the finite `numbers`, or zeros if there are too few."""
    numbers = numbers[np.isfinite(numbers)]
    return np.quantile(numbers, SCALE_QUANTILES) if len(numbers) >= MIN_FILLED_ROWS else np.zeros(len(SCALE_QUANTILES))
