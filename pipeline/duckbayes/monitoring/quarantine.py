"""The gate on labelled batches: which ones are quarantined, and when later batches release them."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from duckbayes.common.arrays import combine_chunks, to_numpy
from duckbayes.common.errors import format_count
from duckbayes.common.names import BATCH_COLUMN, normalize_name, quote_identifier
from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.model.kernel import Model
from duckbayes.monitoring import performance
from duckbayes.monitoring.columns import find_column_faults, list_fault_columns, mask_digits
from duckbayes.monitoring.labels import BatchFault, find_label_fault, find_new_labels
from duckbayes.monitoring.reference import TrainingReference, sample_batches
from duckbayes.scoring.statistics import ScoringStatistics
from duckbayes.storage import datasets, tables, versions
from duckbayes.storage.batches import set_batch_status
from duckbayes.storage.conditions import compile_condition
from duckbayes.storage.database import Database
from duckbayes.storage.models import read_model

log = logging.getLogger(__name__)

SAMPLE_ROWS = 10_000
AGREEING_RUN_DATES = 3  # A plausible fault on this many nights is a real change.
SIZE_WINDOW = 14  # The number of earlier batches that set the usual size.
SMALL_BATCH = "small batch"


@dataclass(frozen=True)
class BatchRecord:
    """A row of nb_batches, with the `kind` of fault that a run found in the batch, and that run's job and date."""

    batch: int
    status: str
    row_count: int
    record_count: int  # The records that its sources had, which later batches may have replaced.
    sources: list[str]
    note: str | None
    kind: str | None
    job: str | None
    run_date: date | None
    is_superseded: bool  # A later batch came from the same file.
    is_latest: bool  # No active batch was loaded after that run.


def list_batch_records(connection: Connection, dataset: str) -> list[BatchRecord]:
    """Return the batches of `dataset`, oldest first."""
    rows = tables.fetch_rows(connection, render_sql("monitoring/batches"), {"dataset": dataset})
    return [BatchRecord(**row) for row in rows]


def format_quarantine(dataset: str, record: BatchRecord) -> str:
    """Return the message for a quarantined batch, with its hints."""
    return (
        f"Batch {record.batch} of {dataset} is quarantined: {record.note}. Training leaves it out. If it is right, run "
        f"`duckbayes accept {dataset} {record.batch}`; if not, `duckbayes unload {dataset} {record.batch}`."
    )


def find_truncated_replacement(row_count: int, replaced_row_count: int) -> BatchFault | None:
    """Return a fault if a source that had `replaced_row_count` rows would replace them with fewer than half."""
    if 2 * row_count >= replaced_row_count:
        return None
    description = (
        f"it looks truncated: it has {format_count(row_count, 'row')}, and would replace {replaced_row_count:,}, "
        "which stay"
    )
    return BatchFault("truncated replacement", description, is_plausible=False)


def find_small_batch(record: BatchRecord, earlier: list[BatchRecord]) -> BatchFault | None:
    """Return a fault if the file of `record` is far smaller than each recent file of its series among `earlier`."""
    active = [other for other in earlier if other.status in datasets.ACTIVE_STATUSES and other.record_count]
    series = [other for other in active if mask_digits(other.sources[0]) == mask_digits(record.sources[0])]
    row_count, earlier_row_counts = record.record_count, [other.record_count for other in series or active]
    smallest = min(earlier_row_counts[-SIZE_WINDOW:], default=0)
    # A single earlier batch is often the whole history, and so says little about the size of a night.
    min_count = smallest / 10 if len(earlier_row_counts) > 1 else min(smallest / 50, 50)
    if smallest < 100 or row_count >= min_count:
        return None
    description = f"it looks truncated: it has {format_count(row_count, 'row')}, against at least {smallest:,} before"
    return BatchFault(SMALL_BATCH, description)


class BatchGate:
    """Checks batches of `dataset` for the run with the number `run` and the date `run_date`."""

    def __init__(self, database: Database, connection: Connection, dataset: str, run: int, run_date: date) -> None:
        self._database, self._connection = database, connection
        self._dataset, self._run, self._run_date = dataset, run, run_date

    def check_new_batches(
        self, model_name: str, label: str | None, where: str, unused_columns: Collection[str]
    ) -> None:
        """Check the batches that no version of `model_name` has seen, against the newest one of this dataset.

        `label`, `where` and `unused_columns` are from the settings that the next version will have.
        """
        history = versions.list_versions(self._connection, model_name)
        newest = next((version for version in reversed(history) if version.dataset == self._dataset), None)
        if newest is None or (label and normalize_name(label) != normalize_name(newest.settings["label"])):
            return
        last_trained = max(versions.list_trained_batches(self._connection, newest), default=0)
        batches = [
            record.batch
            for record in list_batch_records(self._connection, self._dataset)
            if record.batch > last_trained and record.status == "loaded" and record.row_count
        ]
        if not batches:
            return
        model, reference = read_model(self._connection, newest.id), TrainingReference(self._database, str(newest))
        unused_keys = set(map(normalize_name, unused_columns))
        for batch in batches:
            rows = sample_batches(self._connection, self._dataset, [batch], SAMPLE_ROWS, where)
            if rows.num_rows and (
                fault := _find_column_fault(model, rows, reference, unused_keys)
                or self._find_new_labels(model, batch, where)
                or find_label_fault(model, rows, reference)
            ):
                self.handle_fault(batch, fault)

    def handle_fault(self, batch: int, fault: BatchFault) -> None:
        """Quarantine `batch`, unless earlier batches agree with it, in which case they are accepted too."""
        earlier = [record for record in list_batch_records(self._connection, self._dataset) if record.batch < batch]
        self._connection.execute(
            "insert into _nb_batch_faults (dataset, batch, loaded_at, run, kind) "
            "select dataset, batch, loaded_at, ?, ? from _nb_batches where dataset = ? and batch = ?",
            [self._run, fault.kind, self._dataset, batch],
        )
        active = [record for record in earlier if record.status in datasets.ACTIVE_STATUSES]
        agreeing = _list_agreeing_batches(earlier, fault)
        if fault.is_plausible and active and active[-1].kind == fault.kind:
            self._accept_batches([batch], f"{fault.description}, as in the accepted batch {active[-1].batch}")
        elif len({self._run_date, *(record.run_date for record in agreeing)}) >= AGREEING_RUN_DATES:
            batches = [*(record.batch for record in agreeing if not record.is_superseded), batch]
            self._accept_batches(batches, f"{AGREEING_RUN_DATES} nights agree on the change: {fault.description}")
        else:
            set_batch_status(self._connection, self._dataset, batch, "quarantined", fault.description)
            performance.revert_labels(self._connection, self._dataset, batch)

    def _accept_batches(self, batches: list[int], reason: str) -> None:
        for batch in batches:
            set_batch_status(self._connection, self._dataset, batch, "accepted", reason)
            log.warning("Accepted batch %d of %s: %s.", batch, self._dataset, reason)
        performance.apply_labels(self._connection, self._dataset, batches)

    def _find_new_labels(self, model: Model, batch: int, where: str) -> BatchFault | None:
        """Count every label of `batch`, because a sample would miss a rare new one."""
        table = quote_identifier(self._dataset)
        condition = compile_condition(self._connection, table, where) if where.strip() else "true"
        query = (
            f"select {quote_identifier(model.label.feature)}, count(*) from {table} "
            f"where {BATCH_COLUMN} = {batch} and {condition} group by all order by all"
        )
        labels, counts = self._connection.sql(query).to_arrow_table().columns
        return find_new_labels(model, combine_chunks(labels), to_numpy(counts).astype(float))


def _list_agreeing_batches(earlier: list[BatchRecord], fault: BatchFault) -> list[BatchRecord]:
    """Return the quarantined batches among `earlier` that had the same plausible `fault`.

    A good batch in between shows that a change did not last. Small batches may recur between others, as on weekends.
    """
    agreeing: list[BatchRecord] = []
    for record in reversed(earlier[-SIZE_WINDOW:] if fault.kind == SMALL_BATCH else earlier):
        if record.status in datasets.ACTIVE_STATUSES and fault.kind != SMALL_BATCH:
            break
        if fault.is_plausible and record.status == "quarantined" and record.kind == fault.kind:
            agreeing.insert(0, record)
    return agreeing


def _find_column_fault(
    model: Model, rows: pa.Table, reference: TrainingReference, unused_keys: set[str]
) -> BatchFault | None:
    features = rows.select(model.match_columns(rows.column_names, "The dataset"))
    encoded = model.encode(features)
    statistics = ScoringStatistics.from_batch(model, features, encoded, model.predict(encoded)[0])
    faults = [
        fault
        for fault in find_column_faults(model, statistics, reference)
        if not unused_keys.issuperset(map(normalize_name, fault.columns))
    ]
    if not faults or not reference.is_material(columns := list_fault_columns(faults)):
        return None
    descriptions = " ".join(fault.description for fault in faults[:3]).rstrip(".")
    return BatchFault(f"recoded columns {columns}", f"a column looks recoded: {descriptions}")
