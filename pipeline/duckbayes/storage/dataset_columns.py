"""Matching the columns of a source to those of a dataset, whose table is created or widened as needed."""

import json
import logging
from collections.abc import Collection

from duckbayes.common import limits
from duckbayes.common.errors import DuckbayesError, format_names
from duckbayes.common.names import BATCH_COLUMN, INTERNAL_COLUMNS, SOURCE_COLUMN, normalize_name, quote_identifier
from duckbayes.common.scratch import Connection
from duckbayes.io.readers.records import Records
from duckbayes.storage import datasets, tables

log = logging.getLogger(__name__)


def add_source_column(connection: Connection, dataset: str) -> None:
    """Add _nb_source to the table of `dataset`. Only a dataset with a batch of several sources needs it."""
    connection.execute(f"alter table {quote_identifier(dataset)} add column if not exists {SOURCE_COLUMN} integer")


def match_columns(
    connection: Connection, dataset: str, records: Records, optional_columns: Collection[str] | None
) -> dict[str, str]:
    """Return the table column for each column of `records`, adding those that the table lacks.

    `records` must have the columns that a model needs, except `optional_columns`. None makes every column optional.
    """
    table = quote_identifier(dataset)
    incoming = {key: name for name in records.schema.names if (key := normalize_name(name)) not in INTERNAL_COLUMNS}
    if not incoming:
        raise DuckbayesError(f"{records.name} has only {format_names(records.schema.names)}, which `load` sets itself.")
    if not tables.find_relation(connection, dataset):
        definitions = "".join(f"{quote_identifier(name)} varchar, " for name in incoming.values())
        connection.execute(f"create table {table} ({definitions}{BATCH_COLUMN} integer)")
        return {name: name for name in incoming.values()}
    existing = {normalize_name(name): name for name in tables.get_column_names(connection, table)}
    new_columns = [name for key, name in incoming.items() if key not in existing]
    if optional_columns is not None:
        optional_keys = {*incoming, *map(normalize_name, optional_columns)}
        absent_columns = [name for key, name in existing.items() if key not in optional_keys]
        if missing_columns := _select_required_columns(connection, dataset, absent_columns):
            renamed = f" It has {format_names(new_columns)} instead: if that is a new name, change it back."
            raise DuckbayesError(
                f"{records.name} lacks {format_names(missing_columns)}, which {dataset} has."
                f"{renamed if new_columns else ''} To load it with those columns empty, pass --allow-missing-columns."
            )
    if len(existing) + len(new_columns) > limits.COLUMNS:
        raise DuckbayesError(f"{dataset} would pass the limit of {limits.COLUMNS:,} columns. Load under another name.")
    for name in new_columns:
        connection.execute(f"alter table {table} add column {quote_identifier(name)} varchar")
    if new_columns:
        log.info(
            "%s adds %s to %s; earlier rows have no value there.", records.name, format_names(new_columns), dataset
        )
    return {name: existing.get(key, name) for key, name in incoming.items()}


def _select_required_columns(connection: Connection, dataset: str, columns: list[str]) -> list[str]:
    """Return those of `columns` that a current model of `dataset` reads or, with no model, that live rows have."""
    if not columns:
        return []
    query = (
        "select label, settings, (select list(feature) from _nb_codings where id = _nb_models.id) "
        "from _nb_models where dataset = ?"
    )
    if models := connection.execute(query, [dataset]).fetchall():
        used_keys, conditions = set(), ""
        for label, settings_json, features in models:
            settings = json.loads(settings_json)
            names = [label, *(settings.get(option) or "" for option in ("weight", "time", "group")), *(features or [])]
            used_keys |= set(map(normalize_name, names))
            conditions += normalize_name(settings.get("where") or "")
        return [name for name in columns if normalize_name(name) in used_keys or normalize_name(name) in conditions]
    if set(datasets.get_batch_statuses(connection, dataset).values()) <= set(datasets.ACTIVE_STATUSES):
        return columns
    counts = ", ".join(f"count({quote_identifier(name)})" for name in columns)
    [row] = connection.execute(f"select {counts} from {datasets.get_live_rows_sql(connection, dataset)}").fetchall()
    return [name for name, count in zip(columns, row, strict=True) if count]
