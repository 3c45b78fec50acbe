"""Which sources are new to a dataset, and how a source that changed relates to its earlier loads."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from duckbayes.common.errors import DuckbayesError, format_count, format_names
from duckbayes.common.redaction import redact_passwords
from duckbayes.common.scratch import Connection
from duckbayes.config.storage import LoadOptions
from duckbayes.io.readers import Records, Source
from duckbayes.io.readers.source import FileSource
from duckbayes.storage import datasets, replacement, tables
from duckbayes.storage.cursors import CursorState
from duckbayes.storage.dataset_table import DatasetTable, SourceLoad, list_loads

log = logging.getLogger(__name__)

_MIN_DISTINCT_ROWS = 20  # A source of fewer rows may be contained in another by chance.


@dataclass
class IncomingFile:
    """A source that is to be loaded."""

    source: Source
    earlier_loads: list[SourceLoad] = field(default_factory=list)  # The live loads of its path, if it has changed.
    replaces: bool = False
    is_tail: bool = False  # Only the records that were added since an earlier load are stored.
    skip_count: int = 0  # The leading records that an earlier load read.
    record_count: int = 0
    row_count: int = 0
    cursor_state: CursorState | None = None
    records: Records | None = None  # Set if the source is already open.

    @cached_property
    def fingerprint(self) -> str | None:
        return self.source.compute_fingerprint()

    @property
    def path(self) -> str:
        return get_source_path(self.source)

    @property
    def byte_count(self) -> int | None:
        return self.source.byte_count if isinstance(self.source, FileSource) else None


def get_source_path(source: Source) -> str:
    """Return the value of _nb_files.path for `source`. The text of a query may hold a password too."""
    path = source.identity or source.name
    return path if isinstance(source, FileSource) else redact_passwords(path)


def select_incoming_files(
    connection: Connection, dataset: str, candidates: Sequence[IncomingFile], options: LoadOptions
) -> list[IncomingFile]:
    """Return the `candidates` to load: all but the files whose content `dataset` has had before.

    With a key or `options.replace`, a file that reverts to earlier content is an update, and is loaded.
    """
    is_update = bool(options.replace or options.key or datasets.get_key_columns(connection, dataset))
    loads_by_path: dict[str, list[SourceLoad]] = {}
    is_active_content: dict[str | None, bool] = {}
    for load in list_loads(connection, dataset):
        if load.replaced_by is None:
            loads_by_path.setdefault(load.path, []).append(load)
            is_active_content[load.fingerprint] = load.is_active
    incoming_files, skipped_files = [], []
    for incoming in candidates:
        loads = loads_by_path.get(incoming.path, []) if incoming.source.identity else []
        active_loads = [load for load in loads if load.is_active]
        if is_update:
            loads = active_loads[-1:] + loads[-1:]  # The latest load may be quarantined or unloaded.
        is_unchanged = incoming.fingerprint and any(load.fingerprint == incoming.fingerprint for load in loads)
        if active_loads and (not is_unchanged or (options.again and options.replace)):
            incoming.earlier_loads, incoming.replaces = active_loads, options.replace
            if not options.replace and (prefix_load := _find_prefix_load(incoming, loads)):
                incoming.is_tail, incoming.skip_count = True, prefix_load.record_count
        elif incoming.fingerprint and incoming.fingerprint in is_active_content and not options.again:
            skipped_files.append(incoming)
            continue
        is_active_content[incoming.fingerprint] = True
        incoming_files.append(incoming)
    if skipped_files:
        inactive_count = sum(not is_active_content[skipped.fingerprint] for skipped in skipped_files)
        log.info(
            "Skipped %s whose content %s has had before%s: %s. Pass --again to load them anyway.",
            format_count(len(skipped_files), "file"),
            dataset,
            f" ({inactive_count} unloaded or quarantined)" if inactive_count else "",
            format_names((skipped.source.name for skipped in skipped_files), max_count=3),
        )
    return incoming_files


def _find_prefix_load(incoming: IncomingFile, loads: Sequence[SourceLoad]) -> SourceLoad | None:
    """Return the longest of `loads` whose bytes are the first lines of the file `incoming`."""
    source = incoming.source
    if not isinstance(source, FileSource) or source.path is None:
        return None
    for load in sorted(loads, key=lambda load: load.byte_count or 0, reverse=True):
        size = load.byte_count or 0
        is_line_end = 0 < size < source.byte_count and _is_line_end(source.path, size)
        if is_line_end and source.compute_fingerprint(size) == load.fingerprint:
            return load
    return None


def _is_line_end(path: Path, offset: int) -> bool:
    with path.open("rb") as file:
        file.seek(offset - 1)
        return file.read(1) == b"\n" or file.read(1) in (b"\r", b"\n")


def remove_known_rows(table: DatasetTable, incoming: IncomingFile, source_order: int) -> None:
    """If the rows just inserted for `incoming` include all those of its earlier loads, delete those and set `is_tail`.

    They count as included if they come first, or if the rows are too varied to be included by chance.
    """
    connection, digest = table.connection, table.get_hash_sql()
    old_condition = table.get_source_condition(incoming.earlier_loads)
    new_condition = table.get_order_condition(source_order)
    old_rows, new_rows = (
        f"select {digest} from {table.sql_name} where {each}" for each in (old_condition, new_condition)
    )
    old_count = table.count_rows(old_condition)
    distinct_count = tables.fetch_count(connection, f"select count(*) from (select distinct * from ({new_rows}))")
    if old_count < _MIN_DISTINCT_ROWS or distinct_count < 0.9 * incoming.row_count:
        new_rows += f" limit {old_count}"  # In the transaction that inserted them, they are still in source order.
    if not old_count or tables.fetch_count(connection, f"select count(*) from (({old_rows}) except all ({new_rows}))"):
        return
    known_rows = (
        f"(select {source_order} as _nb_order, {digest} as _nb_digest, count(*) as _nb_count, "
        f"null::integer as _nb_replaced_by from {table.sql_name} where {old_condition} group by all)"
    )
    incoming.row_count -= replacement.remove_duplicates(table, new_condition, digest, known_rows)
    incoming.is_tail = True


def build_changed_error(dataset: str, incoming: IncomingFile) -> DuckbayesError:
    """Return the error for a source that was loaded before, and whose old rows the options do not resolve."""
    cause = "with other content" if incoming.fingerprint else "and may hold the same rows"
    options = "--key COL to update rows by key" + (
        "" if incoming.fingerprint else ", --cursor COL to read only new rows"
    )
    return DuckbayesError(
        f"{format_names([incoming.source.name])} was loaded into {dataset} before, {cause}. "
        f"Pass --replace to replace its old rows, --append to add to them, or {options}."
    )


def purge_replaced_loads(table: DatasetTable, paths: set[str]) -> None:
    """Delete the displaced rows and the records of the replaced loads of `paths`: only one generation is kept."""
    loads = [load for load in list_loads(table.connection, table.dataset) if load.path in paths and load.replaced_by]
    if loads:
        replacement.delete_replaced_rows(table, table.get_source_condition(loads))
        table.connection.execute(
            "delete from _nb_files where dataset = ? and list_contains(?, path) and replaced_by is not null",
            [table.dataset, sorted(paths)],
        )


def save_loads(
    connection: Connection, dataset: str, batch: int, incoming_files: Sequence[IncomingFile], keeps_duplicates: bool
) -> None:
    """Record `incoming_files` as the sources of `batch`."""
    columns = {
        "position": list(range(len(incoming_files))),
        "path": [incoming.path for incoming in incoming_files],
        "fingerprint": [incoming.fingerprint for incoming in incoming_files],
        "n": [incoming.row_count for incoming in incoming_files],
        "record_count": [incoming.record_count for incoming in incoming_files],
        "byte_count": [incoming.byte_count for incoming in incoming_files],
        "replaces": [incoming.replaces for incoming in incoming_files],
    }
    connection.execute(
        f"insert into _nb_files (dataset, batch, keeps_duplicates, {', '.join(columns)}) "
        f"select ?, ?, ?{', unnest(?)' * len(columns)}",
        [dataset, batch, keeps_duplicates, *columns.values()],
    )
