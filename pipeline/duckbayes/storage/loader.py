"""Storing sources as batches of a dataset, in the caller's transaction."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np
import pyarrow as pa

from duckbayes.common.errors import DuckbayesError, UsageError, format_names
from duckbayes.common.names import SOURCE_COLUMN, find_column
from duckbayes.common.scratch import Connection
from duckbayes.config.commands import LoadConfig
from duckbayes.io.readers.records import Records
from duckbayes.storage import attribution, batches, cursors, dataset_columns, datasets, files, keys, replacement
from duckbayes.storage.dataset_table import DatasetTable, compute_source_order, list_loads
from duckbayes.storage.files import IncomingFile
from duckbayes.storage.insertion import insert_records

log = logging.getLogger(__name__)


@dataclass
class BatchSummary:
    """What loading one batch did."""

    source_names: list[str]
    is_file: bool
    is_tail: bool  # It holds only the records that were added to a source since an earlier load.
    row_count: int
    replaced_row_count: int  # The rows that its paths had before, under --replace.
    updated_row_count: int = 0  # The rows of earlier batches that it replaced by key.
    duplicate_row_count: int = 0  # Its rows that were left out because another source has them.


class Loader:
    """The steps of one `load`, in its transaction."""

    def __init__(
        self,
        connection: Connection,
        dataset: str,
        config: LoadConfig,
        optional_columns: Collection[str],
        column_formats: dict[str, str],
        advance: Callable[[int], None],
    ) -> None:
        self.connection, self.dataset, self.advance = connection, dataset, advance
        self.options, self.read_options, self.column_formats = config.load, config.read, column_formats
        self.optional_columns = None if config.load.allow_missing_columns else optional_columns
        self.key_columns = keys.select_key_columns(connection, dataset, config.load.key)
        self.first_batch = max(datasets.get_batch_statuses(connection, dataset), default=0) + 1

    def load_batches(self, groups: list[list[IncomingFile]]) -> dict[int, BatchSummary]:
        """Load each of `groups` as a batch, and return a summary for each batch that was created."""
        connection, dataset = self.connection, self.dataset
        has_new_key = bool(self.key_columns) and not datasets.get_key_columns(connection, dataset)
        incoming_files = list(chain.from_iterable(groups))
        if not incoming_files and not has_new_key:
            return {}
        for incoming in incoming_files:
            self._check_source(incoming)
        groups_by_batch: dict[int, list[IncomingFile]] = {}
        for group in filter(None, groups):
            batch = self.first_batch + len(groups_by_batch)
            self._insert_batch(batch, group)
            if any(incoming.fingerprint or incoming.record_count or not incoming.source.identity for incoming in group):
                groups_by_batch[batch] = group
        self._attribute_old_rows([incoming for group in groups_by_batch.values() for incoming in group])
        table = DatasetTable(connection, dataset)
        if has_new_key:
            keys.save_key_columns(table, self.key_columns, self.first_batch)
        details = {
            batch: summary
            for batch, group in groups_by_batch.items()
            if (summary := self._save_batch(table, batch, group))
        }
        files.purge_replaced_loads(table, {each.path for each in incoming_files if each.replaces and each.record_count})
        batches.resolve_rows(table, 0 if has_new_key else self.first_batch)
        self._count_displaced_rows(details)
        return details

    def _check_source(self, incoming: IncomingFile) -> None:
        """Set the cursor of `incoming`, and refuse a known database table that would be loaded twice."""
        options = self.options
        if options.cursor:
            from duckbayes.io.readers.database import DatabaseSource

            if not isinstance(incoming.source, DatabaseSource):
                raise UsageError(f"--cursor needs a database URL as the source, and {incoming.source.name} is not one.")
            if not options.again:
                incoming.cursor_state = cursors.find_cursor_state(
                    self.connection, self.dataset, incoming.path, options.cursor
                )
            incoming.source.set_cursor(options.cursor, incoming.cursor_state.value if incoming.cursor_state else None)
            incoming.is_tail = incoming.cursor_state is not None
        elif self._may_have_grown(incoming) and not incoming.fingerprint and not options.append:
            raise files.build_changed_error(self.dataset, incoming)

    def _may_have_grown(self, incoming: IncomingFile) -> bool:
        """Return whether `incoming` is a changed source that may hold its earlier rows again."""
        is_repeat = self.options.again and not incoming.fingerprint
        return bool(incoming.earlier_loads) and not (
            incoming.replaces or incoming.is_tail or self.key_columns or is_repeat
        )

    def _insert_batch(self, batch: int, group: list[IncomingFile]) -> None:
        """Insert the records of `group`. Adjacent sources of one schema share an insert, which has a fixed cost."""
        has_positions = len(group) > 1

        def open_sources() -> Iterator[tuple[int, Records]]:
            for position, incoming in enumerate(group):
                with nullcontext(incoming.records) if incoming.records else incoming.source.open() as records:
                    yield position, records

        def read_rows(position: int, records: Records, columns: list[str]) -> Iterator[pa.RecordBatch]:
            incoming = group[position]
            for rows in records.batches(columns, default_formats=self.column_formats):
                new_rows = rows[max(0, incoming.skip_count - incoming.record_count) :]
                incoming.record_count += rows.num_rows
                incoming.row_count += new_rows.num_rows
                self.advance(rows.num_rows)
                if has_positions:
                    new_rows = new_rows.append_column(
                        SOURCE_COLUMN, pa.array(np.full(new_rows.num_rows, position, np.int64))
                    )
                yield new_rows
            self.column_formats.update(records.column_formats)

        for schema, members in groupby(open_sources(), key=lambda member: member[1].schema):
            first_member = next(members)
            for column in self.key_columns:
                find_column(column, schema.names, first_member[1].name, "--key")
            targets = dataset_columns.match_columns(
                self.connection, self.dataset, first_member[1], self.optional_columns
            )
            columns = list(targets)
            fields = list(map(schema.field, columns))
            if has_positions:
                dataset_columns.add_source_column(self.connection, self.dataset)
                targets[SOURCE_COLUMN] = SOURCE_COLUMN
                fields.append(pa.field(SOURCE_COLUMN, pa.int64()))
            stream = (rows for member in chain([first_member], members) for rows in read_rows(*member, columns))
            reader = pa.RecordBatchReader.from_batches(pa.schema(fields), stream)
            insert_records(self.connection, self.dataset, batch, reader, targets)

    def _attribute_old_rows(self, incoming_files: list[IncomingFile]) -> None:
        """Set _nb_source in the format 1 batches that hold earlier rows of `incoming_files` beside those of others."""
        loads = [
            load
            for each in incoming_files
            if each.replaces or self._may_have_grown(each)
            for load in each.earlier_loads
        ]
        if unattributed_batches := attribution.list_unattributed_batches(self.connection, self.dataset, loads):
            dataset_columns.add_source_column(self.connection, self.dataset)
        for batch in unattributed_batches:
            try:
                attribution.attribute_batch(self.connection, self.dataset, batch, loads, self.read_options)
            except DuckbayesError:
                if not self.options.append:  # --append needs no old row.
                    raise

    def _save_batch(self, table: DatasetTable, batch: int, group: list[IncomingFile]) -> BatchSummary | None:
        """Remove the rows that `batch` repeats, and record it. Return None if a cursor found no new row."""
        cursor_column = self.options.cursor and find_column(
            self.options.cursor, table.columns, self.dataset, "--cursor"
        )
        for position, incoming in enumerate(group):
            source_order = compute_source_order(batch, position)
            if cursor_column:
                value = incoming.source.cursor_value
                incoming.row_count -= cursors.advance_cursor(
                    table, source_order, incoming.path, cursor_column, value, incoming.cursor_state
                )
            if self._may_have_grown(incoming):
                files.remove_known_rows(table, incoming, source_order)
                if not incoming.is_tail and not self.options.append:
                    raise files.build_changed_error(self.dataset, incoming)
        if cursor_column and not any(incoming.row_count for incoming in group):
            return None
        names = [incoming.source.name for incoming in group]
        if self.key_columns:
            keys.deduplicate_batch(
                table, batch, names[0] if len(names) == 1 else format_names(names, max_count=3), cursor_column
            )
        self.connection.execute(
            "insert into _nb_batches (dataset, batch, loaded_at, status) values (?, ?, ?, 'loaded')",
            [self.dataset, batch, datasets.get_utc_now()],
        )
        # A cursor has already determined which rows are new.
        files.save_loads(self.connection, self.dataset, batch, group, self.options.again or bool(cursor_column))
        if not any(incoming.record_count for incoming in group):
            log.warning("%s has a header and no rows.", format_names(names))
        return BatchSummary(
            source_names=names,
            is_file=all(incoming.fingerprint for incoming in group),
            is_tail=all(incoming.is_tail for incoming in group),
            row_count=sum(incoming.row_count for incoming in group),
            replaced_row_count=sum(load.row_count for each in group if each.replaces for load in each.earlier_loads),
        )

    def _count_displaced_rows(self, details: dict[int, BatchSummary]) -> None:
        """Update `details` with the rows that were left out or replaced after the insert."""
        live_counts = dict.fromkeys(details, 0)
        for load in list_loads(self.connection, self.dataset):
            if load.batch in details:
                live_counts[load.batch] += load.row_count
        displaced_counts = {}
        if self.key_columns and (replaced_table := replacement.find_replaced_table(self.connection, self.dataset)):
            query = f"select _nb_replaced_by, count(*) from {replaced_table} where _nb_batch < ? group by all"
            displaced_counts = dict(self.connection.execute(query, [self.first_batch]).fetchall())
        for batch, summary in details.items():
            summary.duplicate_row_count, summary.row_count = summary.row_count - live_counts[batch], live_counts[batch]
            summary.updated_row_count = max(0, displaced_counts.get(batch, 0) - summary.replaced_row_count)
