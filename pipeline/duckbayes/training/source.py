"""Selects the rows that `train` and `evaluate` read: those of a table, a view, files or a frame."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from duckbayes import values
from duckbayes.common import scratch
from duckbayes.common.errors import DuckbayesError, UsageError, format_names, suggest_name
from duckbayes.common.names import BATCH_COLUMN, INTERNAL_COLUMNS, normalize_name, quote_identifier
from duckbayes.common.redaction import redact_passwords
from duckbayes.common.scratch import Connection
from duckbayes.config.declare import select_options
from duckbayes.config.io import ReadOptions
from duckbayes.config.training import Settings
from duckbayes.io import readers
from duckbayes.io.readers.records import Records
from duckbayes.io.spool import Spool
from duckbayes.storage import datasets, tables
from duckbayes.storage.conditions import compile_condition, translate_condition_errors
from duckbayes.storage.database import Database
from duckbayes.storage.inputs import open_input
from duckbayes.training.rows import Rows, StreamedRows
from duckbayes.training.table_rows import TableRows


@dataclass
class SelectedRows:
    """Rows, and their batches if they are a dataset's."""

    rows: Rows
    batches: list[int] | None = None
    get_column_formats: Callable[[], Mapping[str, str]] | None = None  # Of files or a frame, once they are counted.
    paths: list[Path] = field(default_factory=list)  # The local files that hold the rows.


@contextmanager
def select_rows(
    database: Database, connection: Connection, source: object, options: Mapping[str, Any], read_options: ReadOptions
) -> Iterator[SelectedRows]:
    """Yield the rows of `source` that pass the settings `where` and `last` of `options`."""
    settings = select_options(Settings, options)
    where, last = settings.get("where", "").strip(), settings.get("last", 0)
    relation = tables.find_relation(connection, source) if isinstance(source, str) else None
    dataset = datasets.find_dataset(connection, str(source)) if relation else None
    if last and not dataset:
        raise UsageError(
            "--last counts the batches of a loaded dataset, and the source is not one. Use --where, or --last 0."
        )
    if relation:
        batches = datasets.list_active_batches(connection, dataset)[-last:] if dataset else None
        conditions = [compile_condition(connection, relation, where)] if where else []
        if dataset and batches != list(datasets.get_batch_statuses(connection, dataset)):
            conditions.append(f"coalesce(list_contains({batches}::integer[], {BATCH_COLUMN}), true)")
        table_rows = TableRows(connection, dataset or str(source), relation, conditions)
        is_stable = (bool(dataset) or _is_base_table(connection, relation)) and _is_deterministic(connection, where)
        with translate_condition_errors(where), _copy_if_unstable(table_rows, is_stable) as rows:
            yield SelectedRows(rows, batches)
        return
    sources = source if isinstance(source, list | tuple) else [source]
    try:
        with (
            open_input(database, sources, replace(read_options, null=settings.get("null", ()))) as (records, paths),
            translate_condition_errors(where),
            _copy_if_unstable(stream_records(records, where), _is_deterministic(connection, where)) as rows,
        ):
            yield SelectedRows(rows, get_column_formats=lambda: records.column_formats, paths=paths)
    except readers.NoInputError:
        if len(sources) != 1 or Path(str(sources[0])).is_dir():
            raise
        known = tables.list_user_relations(connection)
        hint = f"Use one of: {format_names(known)}." if known else "Load data first, or pass the right --db."
        name = redact_passwords(str(sources[0]))
        raise DuckbayesError(
            f"There is no dataset, table or file {name!r}.{suggest_name(name, known)} {hint}"
        ) from None


def select_table_rows(table: pa.Table, name: str, where: str) -> Rows:
    """Return the rows of `table` that meet the condition `where`."""
    rows = _filter_rows(StreamedRows.from_table(table.select(_list_data_columns(table.schema)), name), where)
    if where.strip() and (parts := list(rows.stream_tables(rows.columns))):
        return StreamedRows.from_table(pa.concat_tables(parts), name)
    return rows


def stream_records(records: Records, where: str = "") -> Rows:
    """Return those of `records` that meet the condition `where`. They are read again on each pass."""
    return _filter_rows(StreamedRows(records.name, _list_data_columns(records.schema), records.batches), where)


def _list_data_columns(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if normalize_name(name) not in INTERNAL_COLUMNS]


def _filter_rows(rows: Rows, where: str) -> Rows:
    def read_matches(columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        condition = ""
        with scratch.connect() as connection, translate_condition_errors(where):
            for table in rows.stream_tables(rows.columns):  # As text, so that `where` means what it would after `load`.
                connection.register("_nb_rows", pa.table(list(map(values.to_text, table.columns)), table.column_names))
                condition = condition or compile_condition(connection, "_nb_rows", where)
                query = f"select {', '.join(map(quote_identifier, columns))} from _nb_rows where {condition}"
                yield from connection.sql(query).to_arrow_table().to_batches()

    return StreamedRows(rows.name, rows.columns, read_matches) if where.strip() else rows


def _is_base_table(connection: Connection, relation: str) -> bool:
    query = "select schema_name, view_name from duckdb_views() where not internal"
    views = [list(map(quote_identifier, names)) for names in connection.execute(query).fetchall()]
    return not any(relation in (name, f"{schema}.{name}") for schema, name in views)


def _is_deterministic(connection: Connection, where: str) -> bool:
    """Return whether the condition `where` has no subquery, volatile function, or user's macro that may hide one."""
    if "(" not in where:
        return True
    query = "select function_name from duckdb_functions() where stability = 'VOLATILE' or not internal"
    keywords = {"select", "from", *(name.lower() for (name,) in connection.execute(query).fetchall())}
    return keywords.isdisjoint(re.findall(r"\w+", where.lower()))


@contextmanager
def _copy_if_unstable(rows: Rows, is_stable: bool) -> Iterator[Rows]:
    """Yield `rows`, or a temporary copy of them unless `is_stable`: every pass returns the same rows in order."""
    if is_stable:
        yield rows
        return
    with closing(Spool(rows.name)) as spool:
        for table in rows.stream_tables(rows.columns):
            for batch in table.to_batches():
                spool.write(batch)
        yield StreamedRows(rows.name, rows.columns, lambda columns: (batch.select(columns) for batch in spool))
