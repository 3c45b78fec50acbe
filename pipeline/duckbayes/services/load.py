"""`load`, `unload` and `accept`: adding batches of records to a dataset, and taking them in and out of use."""

import logging
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from duckbayes.common import progress
from duckbayes.common.errors import format_count
from duckbayes.config.commands import LoadConfig
from duckbayes.config.io import ReadOptions
from duckbayes.io import readers
from duckbayes.monitoring import performance
from duckbayes.storage import batches, datasets, files, tables
from duckbayes.storage.database import Database
from duckbayes.storage.dataset_table import DatasetTable
from duckbayes.storage.files import IncomingFile
from duckbayes.storage.loader import BatchSummary, Loader

log = logging.getLogger(__name__)


@dataclass
class LoadResult:
    """What a `load` did."""

    dataset: str
    details: dict[int, BatchSummary] = field(default_factory=dict)  # By batch number.
    file_count: int = 0
    skipped_count: int = 0

    @property
    def batches(self) -> dict[int, int]:
        """The row count of each new batch."""
        return {batch: summary.row_count for batch, summary in self.details.items()}

    @property
    def row_count(self) -> int:
        return sum(self.batches.values())


def load_dataset(
    database: Database,
    dataset: str,
    sources: Sequence[object],
    config: LoadConfig,
    *,
    batch_per_file: bool = False,
    optional_columns: Collection[str] = (),
) -> LoadResult:
    """Append the new records of `sources` to the table `dataset`, in one transaction.

    They form one batch, or one per file with `batch_per_file`. A source may lack `optional_columns`.
    """
    tables.check_name(dataset, "dataset")
    stored_options, column_formats, column_count = _read_dataset_settings(database, dataset)
    config = config._replace(read=datasets.inherit_read_options(config.read, stored_options))
    if (config.read.decimal, config.read.date_order) != (stored_options.decimal, stored_options.date_order):
        column_formats = {}  # They were inferred under other options.
    candidates = list(map(IncomingFile, readers.find_sources(sources, config.read)))
    if not database.path.exists():  # There is no lock to wait for, and the template may still be in preparation.
        for candidate in candidates:
            candidate.fingerprint = candidate.source.compute_fingerprint()
    with ExitStack() as stack:
        if not column_count and not config.load.cursor:  # The row group size must be known before the file is opened.
            candidates[0].records = records = stack.enter_context(candidates[0].source.open())
            column_count = len(records.schema)
        stack.enter_context(database.hold(column_count))
        connection = stack.enter_context(database.write())
        dataset = datasets.register_dataset(connection, dataset)
        incoming_files = files.select_incoming_files(connection, dataset, candidates, config.load)
        advance = stack.enter_context(progress.track_progress(f"Loading {dataset}"))
        loader = Loader(connection, dataset, config, optional_columns, column_formats, advance)
        details = loader.load_batches([[each] for each in incoming_files] if batch_per_file else [incoming_files])
        if incoming_files:
            datasets.save_read_rules(connection, dataset, config.read, loader.column_formats)
        performance.apply_labels(connection, dataset, list(details))
    result = LoadResult(dataset, details, len(incoming_files), len(candidates) - len(incoming_files))
    _log_result(result, incoming_files)
    return result


def _read_dataset_settings(database: Database, name: str) -> tuple[ReadOptions, dict[str, str], int]:
    """Return the stored reader options, the column formats and the column count of the dataset `name`, if it exists."""
    if database.path.exists():
        with database.read(internal_only=True) as connection:
            if dataset := datasets.find_dataset(connection, name):
                return *datasets.get_read_rules(connection, dataset), len(DatasetTable(connection, dataset).columns)
    return ReadOptions(), {}, 0


def _log_result(result: LoadResult, incoming_files: list[IncomingFile]) -> None:
    if not incoming_files:
        return
    origin = incoming_files[0].source.name if len(incoming_files) == 1 else format_count(len(incoming_files), "file")
    if not result.details:
        log.info("Loaded nothing into %s: %s has no new rows.", result.dataset, origin)
        return
    first_batch, *later_batches = result.details
    numbers = f"batches {first_batch} to {later_batches[-1]}" if later_batches else f"batch {first_batch}"
    log.info("Loaded %s from %s into %s as %s.", format_count(result.row_count, "row"), origin, result.dataset, numbers)
    summaries = result.details.values()
    notes = {
        "Skipped %s that the source already had when it was last loaded.": sum(
            incoming.record_count - incoming.row_count for incoming in incoming_files if incoming.cursor_state is None
        ),
        "Left out %s that overlap other rows, so that each record counts once. Without a key, --again keeps them.": sum(
            summary.duplicate_row_count for summary in summaries
        ),
        "Replaced the %s that the source gave before.": sum(summary.replaced_row_count for summary in summaries),
        "Replaced %s with the same key.": sum(summary.updated_row_count for summary in summaries),
    }
    for message, row_count in notes.items():
        if row_count:
            log.info(message, format_count(row_count, "row"))


def unload_batch(database: Database, dataset: str, batch: int) -> int:
    """Delete the rows of `batch`, and return their number. Its files stay known, so a glob does not load them again."""
    with database.write() as connection:
        dataset = datasets.require_dataset(connection, dataset)
        batches.require_status(connection, dataset, batch, (*datasets.ACTIVE_STATUSES, "quarantined"), "unload")
        row_count = batches.set_batch_status(connection, dataset, batch, "unloaded")
        performance.revert_labels(connection, dataset, batch)
    log.info(
        "Removed batch %d (%s) from %s. Train again to take it out of the model.",
        batch,
        format_count(row_count, "row"),
        dataset,
    )
    return row_count


def accept_batch(database: Database, dataset: str, batch: int) -> None:
    """Let training use the quarantined `batch`."""
    with database.write() as connection:
        dataset = datasets.require_dataset(connection, dataset)
        batches.require_status(connection, dataset, batch, ("quarantined",), "accept")
        batches.set_batch_status(connection, dataset, batch, "accepted")
        performance.apply_labels(connection, dataset, [batch])
    log.info("Accepted batch %d of %s. The next training uses it.", batch, dataset)
