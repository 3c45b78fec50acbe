"""[load]: each new source becomes a batch, and is checked in the same transaction."""

import logging
from collections.abc import Iterator
from datetime import timedelta

from duckbayes.common.errors import DuckbayesError, GateError, UsageError, format_count
from duckbayes.common.scratch import Connection
from duckbayes.config.commands import LoadConfig
from duckbayes.config.declare import build_options
from duckbayes.config.jobs import InputOptions
from duckbayes.io import readers
from duckbayes.io.filesystem import is_database_url
from duckbayes.jobs import run_log
from duckbayes.jobs.job import Job
from duckbayes.jobs.run_log import Run
from duckbayes.monitoring.labels import BatchFault
from duckbayes.monitoring.quarantine import (
    BatchGate,
    BatchRecord,
    find_small_batch,
    find_truncated_replacement,
    list_batch_records,
)
from duckbayes.services.load import load_dataset
from duckbayes.storage import datasets, retention
from duckbayes.storage.database import Database
from duckbayes.storage.loader import BatchSummary

log = logging.getLogger(__name__)

MAX_OVERLAP_FRACTION = 0.1


def run_load_step(database: Database, job: Job, run: Run) -> list[DuckbayesError]:
    """Load the sources of `job`, and check all batches that its model has not seen. Return the sources' errors.

    A file that cannot be read keeps no other file from being loaded.
    """
    if "load" not in job.steps:
        with database.write() as connection:
            _check_new_batches(database, connection, job, run)
        return []
    errors: list[DuckbayesError] = []
    for source in map(job.resolve_path, job.steps["load"]["sources"]):
        if error := _load_source(database, job, run, source):
            paths = [] if isinstance(error, GateError) else _list_files(job, source)
            file_errors = [_load_source(database, job, run, path) for path in paths] if len(paths) > 1 else [error]
            errors += filter(None, file_errors)
    return errors


def handle_no_input(error: DuckbayesError, step: str, job: Job) -> GateError | None:
    """Return the refusal for a `step` that has no input, as `error` says, unless the job allows that."""
    if not job.steps[step].get("allow_no_input"):
        return GateError(f"{error} If some nights have none, set allow_no_input = true under [{step}].")
    log.info("Nothing to %s for %s.", step, job.run_date)
    return None


def list_unused_columns(job: Job) -> list[str]:
    """Return the columns that [train] leaves out."""
    names = [name for key in ("ignore", "id") for name in job.steps.get("train", {}).get(key, ())]
    return [*names, *(part for name in names for part in name.split(","))]


def list_quarantined_batches(database: Database, job: Job) -> Iterator[tuple[str, BatchRecord]]:
    """Yield the dataset and the record of each quarantined batch in the datasets of `job`."""
    with database.read() as connection:
        names = {datasets.find_dataset(connection, options.get("dataset", "")) for options in job.steps.values()}
        for dataset in sorted(filter(None, names)):
            records = list_batch_records(connection, dataset)
            yield from ((dataset, record) for record in records if record.status == "quarantined")


def expire_records(database: Database, job: Job) -> None:
    """Delete the records that are older than [load] keep_days allows."""
    if not (keep_days := (options := job.steps.get("load", {})).get("keep_days")):
        return
    cutoff = job.run_date - timedelta(keep_days)
    with database.write() as connection:
        if not (dataset := datasets.find_dataset(connection, options["dataset"])):
            return
        if "time" in options:
            retention.delete_expired_records(connection, dataset, cutoff, options["time"])
        elif batches := run_log.list_batches_loaded_before(connection, dataset, cutoff):
            retention.expire_batches(connection, dataset, batches)


def _load_source(database: Database, job: Job, run: Run, source: str) -> DuckbayesError | None:
    """Load and check one path, pattern or URL in one transaction, so that no batch is ever seen unchecked."""
    config, inputs = job.build_config(LoadConfig), build_options(InputOptions, job.steps["load"])
    try:
        with database.write() as connection:
            result = load_dataset(
                database,
                job.steps["load"]["dataset"],
                [source],
                config,
                batch_per_file=True,
                optional_columns=list_unused_columns(job),
            )
            _check_sizes(database, connection, run, result.dataset, result.details, inputs.min_rows)
            _check_new_batches(database, connection, job, run)
    except readers.NoInputError as error:
        with database.write() as connection:
            _check_new_batches(database, connection, job, run)
        return handle_no_input(error, "load", job)
    except UsageError:
        raise
    except DuckbayesError as error:
        return error
    run.rows_loaded += result.row_count
    run.repeating_batches += [
        batch
        for batch, summary in result.details.items()
        if summary.replaced_row_count + summary.updated_row_count > MAX_OVERLAP_FRACTION * summary.row_count
    ]
    if result.file_count and not result.details and is_database_url(source) and not config.load.cursor:
        return handle_no_input(DuckbayesError(f"There are no rows at {job.redact_secrets(source)}."), "load", job)
    return None


def _list_files(job: Job, source: str) -> list[str]:
    try:
        matches = readers.find_sources([source], job.build_config(LoadConfig).read)
        return [str(match.path or match.identity) for match in matches]
    except DuckbayesError:
        return []


def _check_sizes(
    database: Database, connection: Connection, run: Run, dataset: str, details: dict[int, BatchSummary], min_rows: int
) -> None:
    """Quarantine the batches in `details` that have fewer than `min_rows` rows, or look truncated."""
    if not details:
        return
    gate = BatchGate(database, connection, dataset, run.run, run.night)
    is_keyed = bool(datasets.get_key_columns(connection, dataset))
    records = {record.batch: record for record in list_batch_records(connection, dataset)}
    earlier = [record for batch, record in records.items() if batch < min(details)]
    for batch, summary in details.items():
        row_count = summary.row_count + summary.duplicate_row_count
        fault = find_truncated_replacement(row_count, summary.replaced_row_count)
        if not fault and row_count < min_rows and (row_count or not summary.is_tail):
            description = f"it has {format_count(row_count, 'row')}, and min_rows is {min_rows:,}"
            fault = BatchFault("min_rows", description, is_plausible=False)
        # Corrections, the new end of a file and the result of a query are often small, and are complete.
        is_whole_file = summary.is_file and not (summary.is_tail or summary.replaced_row_count)
        if not fault and is_whole_file and row_count and not (is_keyed and summary.updated_row_count):
            fault = find_small_batch(records[batch], earlier)
        if fault:
            gate.handle_fault(batch, fault)


def _check_new_batches(database: Database, connection: Connection, job: Job, run: Run) -> None:
    if (options := job.steps.get("train")) and (dataset := datasets.find_dataset(connection, options["dataset"])):
        BatchGate(database, connection, dataset, run.run, run.night).check_new_batches(
            job.trained_model or dataset, options.get("label"), options.get("where", ""), list_unused_columns(job)
        )
