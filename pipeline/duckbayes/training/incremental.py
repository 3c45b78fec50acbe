"""Trains on a large dataset from stored counts, by counting only the batches that are new or have changed."""

import json
import logging
from collections.abc import Collection
from dataclasses import replace

from duckbayes.common.names import BATCH_COLUMN, quote_identifier
from duckbayes.common.templates import render_sql
from duckbayes.features import is_numeric_role
from duckbayes.storage.replacement import get_replaced_rows_sql
from duckbayes.training import high_cardinality
from duckbayes.training.count_store import Checksum, CountState, CountStore
from duckbayes.training.count_table import CountingScheme, CountTable
from duckbayes.training.counting import count_rows
from duckbayes.training.holdout import HELD_OUT_FRACTION, HELD_OUT_ROWS
from duckbayes.training.learn import Training, train_on_rows
from duckbayes.training.plan import Plan
from duckbayes.training.raw_counts import RawCounts
from duckbayes.training.row_counter import RowCounter
from duckbayes.training.snapshot import CountSnapshot
from duckbayes.training.table_rows import TableRows

log = logging.getLogger(__name__)


def train_on_dataset(rows: TableRows, plan: Plan, store: CountStore, *, reset: bool = False) -> Training:
    """Return the model of `rows`, which are a dataset's, and update `store`. With `reset`, all rows are counted again.

    A dataset of up to EXACT_ROWS rows is always counted whole, and has no stored counts.
    """
    if rows.size <= high_cardinality.EXACT_ROWS:
        store.delete_counts()
        return train_on_rows(rows, plan)
    state = None if reset else store.read_state()
    if state and _is_reusable(state, store.dataset, plan) and (counts := _update_counts(rows, plan, store, state)):
        training = Training.from_counts(rows, counts)
        if _minimize_counts(training).scheme.roles.keys() != state.scheme.roles.keys():
            store.delete_counts()  # A column now holds identifiers or texts, whose values are not to be kept.
    else:
        training, state = _count_all_batches(rows, plan, store)
    training.measure_holdout(_select_recent_batches(state.checksums))
    return training


def _count_all_batches(rows: TableRows, plan: Plan, store: CountStore) -> tuple[Training, CountState]:
    training = Training.from_counts(rows, count_rows(rows, plan, fold_column=BATCH_COLUMN))
    snapshot = _minimize_counts(training)
    counter = RowCounter.from_plan(plan, snapshot.scheme)
    signature = _compute_signature(store.dataset, counter)
    state = CountState(signature, snapshot.scheme, _compute_checksums(rows, counter), rows.size)
    store.replace_counts(state, snapshot.raw_counts)
    return training, state


def _update_counts(rows: TableRows, plan: Plan, store: CountStore, state: CountState) -> CountTable | None:
    """Bring `store` and `state` up to date, and return the counts; None if the rows need another scheme."""
    counter = RowCounter.from_plan(plan, state.scheme)
    checksums = _compute_checksums(rows, counter)
    new_batches = checksums.keys() - state.checksums.keys()
    changed_batches = {batch for batch, checksum in state.checksums.items() if checksums.get(batch) != checksum}
    total = store.read_total()
    if new_batches or changed_batches:
        replaced_counts = _count_replaced_rows(rows, counter, state, checksums) if changed_batches else RawCounts()
        stale_batches = changed_batches - set(replaced_counts.folds.tolist())
        uncounted_batches = new_batches | (stale_batches & checksums.keys())
        state.checksums = checksums
        state.rows_until_refit -= sum(checksums[batch].row_count for batch in uncounted_batches)
        if state.rows_until_refit <= 0:
            if _needs_new_scheme(rows, plan, state.scheme):
                return None
            state.rows_until_refit = rows.size
        log.debug("Counting batches %s; dropping the counts of %s.", sorted(uncounted_batches), sorted(stale_batches))
        added_counts = _count_batches(rows, counter, uncounted_batches)
        stale_counts = store.remove_batches(stale_batches) if stale_batches else RawCounts()
        store.add_increment(added_counts)
        store.add_increment(-replaced_counts)
        total = RawCounts.merge_parts([total, -stale_counts, -replaced_counts.drop_folds(), added_counts.drop_folds()])
        store.write_total(state, total)
    counts = CountTable(counter.plan, state.scheme, total)
    return None if high_cardinality.repair_scheme(counts) or high_cardinality.has_coarse_grid(counts) else counts


def _count_replaced_rows(
    rows: TableRows, counter: RowCounter, state: CountState, checksums: dict[int, Checksum]
) -> RawCounts:
    """Return the counts of the rows that new batches replaced by key, in each batch that has no other change."""
    relation = get_replaced_rows_sql(rows.connection, rows.name, checksums.keys() - state.checksums.keys())
    if relation is None:
        return RawCounts()
    replaced_rows = rows.replace_table(relation)
    batches = [
        batch
        for batch, replaced in _compute_checksums(replaced_rows, counter).items()
        if batch in state.checksums and state.checksums[batch].subtract_part(replaced) == checksums.get(batch)
    ]
    return _count_batches(replaced_rows, counter, batches)


def _count_batches(rows: TableRows, counter: RowCounter, batches: Collection[int]) -> RawCounts:
    if not batches:
        return RawCounts()
    condition = f"{BATCH_COLUMN} in {sorted(batches)}" + (f" or {BATCH_COLUMN} is null" if 0 in batches else "")
    return rows.filter_rows(condition).count_values(replace(counter, fold_column=BATCH_COLUMN))


def _compute_checksums(rows: TableRows, counter: RowCounter) -> dict[int, Checksum]:
    """Return each batch's checksum over the columns that `counter` reads."""
    columns = ", ".join(map(quote_identifier, counter.input_columns))
    query = render_sql("training/checksums", columns=columns, relation=rows.relation)
    return {batch: Checksum(*checksum) for batch, *checksum in rows.connection.execute(query).fetchall()}


def _compute_signature(dataset: str, counter: RowCounter) -> str:
    settings = counter.plan.settings
    return json.dumps([dataset, counter.columns, settings.weight, settings.exact, settings.null, settings.bins])


def _is_reusable(state: CountState, dataset: str, plan: Plan) -> bool:
    """Return whether counts in `state` can be fitted under `plan`."""
    for name, decision in state.scheme.roles.items():
        planned = plan.role_decisions.get(name)
        if planned is None and not decision.is_inferred:
            return False  # The option that set the role is gone.
        if planned and planned.role != decision.role and not all(map(is_numeric_role, (planned.role, decision.role))):
            return False
    return state.signature == _compute_signature(dataset, RowCounter.from_plan(plan, state.scheme))


def _needs_new_scheme(rows: TableRows, plan: Plan, scheme: CountingScheme) -> bool:
    """Return whether `scheme` has grids or provisional roles, or lacks a column that now has too many values."""
    if scheme.grids or any(decision.is_provisional for decision in scheme.roles.values()):
        return True
    return bool(high_cardinality.choose_scheme(rows, plan).roles.keys() - scheme.roles.keys())


def _minimize_counts(training: Training) -> CountSnapshot:
    counts = training.counts
    snapshot = CountSnapshot(counts.plan.settings.label, counts.scheme, counts.raw_counts, counts.plan.rules)
    return snapshot.drop_sensitive_values(training.decisions)


def _select_recent_batches(checksums: dict[int, Checksum]) -> str:
    """Return the SQL condition for the newest batches that are enough for a full held-out sample; '' for all."""
    row_count = 0
    for batch in sorted(checksums, reverse=True)[:-1]:
        row_count += checksums[batch].row_count
        if row_count >= HELD_OUT_ROWS / HELD_OUT_FRACTION:
            return f"{BATCH_COLUMN} >= {batch}"
    return ""
