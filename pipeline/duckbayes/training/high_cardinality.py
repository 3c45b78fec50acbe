"""Chooses how to count the columns of a large table that have too many distinct values to count one by one."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes import features
from duckbayes.common import scratch
from duckbayes.common.arrays import Floats, combine_chunks, sum_by_code, to_numpy
from duckbayes.common.templates import render_sql
from duckbayes.features import identifiers
from duckbayes.features.binned import SPIKE_FRACTION, compute_quantile_edges
from duckbayes.features.encoder import IDENTIFIER, RoleDecision
from duckbayes.training import roles
from duckbayes.training.count_table import CountingScheme, CountTable, list_counted_columns
from duckbayes.training.plan import Plan
from duckbayes.training.raw_counts import RawCounts, ValueCounts, count_distinct
from duckbayes.training.row_counter import RowCounter, parse_plain_numbers
from duckbayes.training.rows import Rows

EXACT_ROWS = 200_000  # Up to this many rows, every value is counted. Past it, a sample of this size sets the grids.
GRID_POINTS = 200
_FREQUENT_FRACTION = SPIKE_FRACTION / 2  # A number in more of the rows has a grid point to itself.
_MAX_POINT_FRACTION = 0.075  # Of the rows, at a point that stands for several numbers. A fresh grid stays below it.
_PROBE_ROWS = 8_192
_NUMBER_PROBE_ROWS = 500
_ROLE_SAMPLE_ROWS = 10_000
_COLUMNS_PER_SAMPLE = 32


def choose_scheme(rows: Rows, plan: Plan) -> CountingScheme:
    """Return the scheme for `rows`, which is empty for up to EXACT_ROWS rows."""
    scheme, counted_columns = CountingScheme(), list_counted_columns(plan)
    if not rows.exceeds_size(EXACT_ROWS, [*counted_columns, *plan.targets]):
        return scheme
    candidates = []
    for name in counted_columns:
        decision = plan.role_decisions.get(name)
        if decision and features.get_tokenizer(decision.role):
            scheme.roles[name] = decision
        elif not decision or features.is_numeric_role(decision.role):
            candidates.append(name)
    if not candidates:
        return scheme
    head = rows.read_head(_PROBE_ROWS, candidates)
    names = [name for name in candidates if count_distinct(head[name]) > head.num_rows / 2]
    for start in range(0, len(names), _COLUMNS_PER_SAMPLE):
        sampled_columns = names[start : start + _COLUMNS_PER_SAMPLE]
        sample = rows.sample_rows(EXACT_ROWS, [*sampled_columns, *plan.targets])
        numbers = {name: _parse_sample(sample[name], plan) for name in sampled_columns}
        for name, decision in _decide_roles(sample, numbers, plan).items():
            if features.is_numeric_role(decision.role) and len(numbers[name]):
                scheme.grids[name] = _fit_grid(numbers[name], max(GRID_POINTS, plan.settings.bins))
                is_inferred = name not in plan.role_decisions and decision.reason
                scheme.roles[name] = (
                    replace(decision, reason=f"in a sample, {decision.reason}") if is_inferred else decision
                )
            elif features.get_tokenizer(decision.role) or _is_identifier(rows, sample, name, decision):
                scheme.roles[name] = decision
    return scheme


def repair_scheme(counts: CountTable) -> CountingScheme | None:
    """Return the scheme without the grids of columns that `counts` show not to be numeric, or None if all are."""
    scheme = CountingScheme(dict(counts.scheme.roles), dict(counts.scheme.grids))
    for name in counts.scheme.grids:
        decision = roles.decide_role(counts.get_column(name), counts.plan.role_decisions[name], True)
        if not features.is_numeric_role(decision.role):
            del scheme.grids[name], scheme.roles[name]
    return scheme if len(scheme.grids) < len(counts.scheme.grids) else None


def has_coarse_grid(counts: CountTable) -> bool:
    """Return whether the numbers have drifted so far that one grid point stands for a large fraction of them."""
    for column in map(counts.get_column, counts.scheme.grids):
        is_inexact = np.abs(sum_by_code(column.raw_indices, column.squares, len(column.rows))) > 0
        if (column.rows[is_inexact] > _MAX_POINT_FRACTION * column.rows.sum()).any():
            return True
    return False


def _parse_sample(cells: pa.ChunkedArray, plan: Plan) -> Floats:
    """Return the plain numbers among `cells`; none if a probe finds none, as parsing text is slow."""
    probe = cells.take(np.arange(0, len(cells), len(cells) // _NUMBER_PROBE_ROWS + 1))
    if np.isnan(parse_plain_numbers(probe, plan.rules)).all():
        return np.empty(0)
    numbers = parse_plain_numbers(cells, plan.rules)
    return numbers[~np.isnan(numbers)]


def _decide_roles(sample: pa.Table, numbers: dict[str, Floats], plan: Plan) -> dict[str, RoleDecision]:
    """Return the role that `sample` shows for each column in `numbers`, which has the column's numbers."""
    # Telling a key or a code from a measurement takes a dense sample. Any other role shows in a sparse one.
    names_by_step = defaultdict(list)
    for name, column_numbers in numbers.items():
        is_integral = 2 * len(column_numbers) > sample.num_rows and not (column_numbers % 1).any()
        names_by_step[1 if is_integral else sample.num_rows // _ROLE_SAMPLE_ROWS + 1].append(name)
    decisions: dict[str, RoleDecision] = {}
    for step, names in names_by_step.items():
        counter = RowCounter(plan, CountingScheme(), [plan.settings.label, *names])
        role_sample = sample.select(counter.input_columns).take(np.arange(0, sample.num_rows, step))
        counts = CountTable(plan, counter.scheme, counter(role_sample))
        decisions |= {
            name: roles.decide_role(counts.get_column(name), plan.role_decisions.get(name), True) for name in names
        }
    return decisions


def _is_identifier(rows: Rows, sample: pa.Table, name: str, decision: RoleDecision) -> bool:
    """Return whether the column `name` of `rows` is an identifier, given the `decision` on `sample`."""
    if decision != identifiers.DISTINCT_TEXT:
        return decision.role == IDENTIFIER and not decision.is_provisional
    # A sample has fewer repeats than the whole column, so it can refute "almost all distinct" but not prove it.
    cells = sample[name]
    return count_distinct(cells) >= identifiers.UNIQUE_FRACTION * (
        len(cells) - cells.null_count
    ) and _is_mostly_distinct(rows, name)


def _is_mostly_distinct(rows: Rows, name: str) -> bool:
    """Return whether almost all values of the column `name` are distinct, which no sample of rows can show."""
    partition_count = max(1, rows.size // 100_000)
    counts = rows.count_values(_HashPartitionCounter([name], partition_count)).columns[name]
    distinct_count = pc.count_distinct(counts.values).as_py() * partition_count
    return bool(distinct_count >= identifiers.UNIQUE_FRACTION * counts.measures[0].sum())


@dataclass(frozen=True)
class _HashPartitionCounter:
    """Counts one column's hashes in one of `partition_count` partitions, and its other values as null."""

    input_columns: list[str]
    partition_count: int

    def __call__(self, rows: pa.Table) -> RawCounts:
        query = render_sql("training/distinct_slice", partition_count=self.partition_count)
        entries = scratch.query_tables(query, _nb_cells=rows.rename_columns(["cell"]))
        groups, row_counts = np.zeros(entries.num_rows, np.intp), to_numpy(entries["n"]).astype(np.float64)
        counts = ValueCounts(combine_chunks(entries["value"]), np.arange(entries.num_rows), groups, [row_counts])
        return RawCounts(pa.array([""]), np.zeros(1, np.intp), {self.input_columns[0]: counts})


def _fit_grid(sample: Floats, point_count: int) -> Floats:
    """Return numbers of `sample` at even quantiles. A frequent number gets a grid point to itself."""
    numbers, counts = np.unique(sample + 0.0, return_counts=True)  # Adding 0 turns -0 into 0.
    is_frequent = counts > _FREQUENT_FRACTION * len(sample)
    quantiles = (
        numbers
        if is_frequent.all()
        else compute_quantile_edges(numbers[~is_frequent], counts[~is_frequent].astype(np.float64), point_count)
    )
    # Further points separate the numbers that the sample lacks just below a frequent one, and above the maximum.
    neighbors = numbers[is_frequent | np.append(is_frequent[1:], True)]
    bounds = np.append(np.nextafter(numbers[is_frequent], -np.inf), np.nextafter(numbers[-1], np.inf))
    return np.unique(np.concatenate([quantiles, neighbors, bounds]))
