"""Retention: deleting old records and old model versions. The sources of deleted records stay known."""

import logging
from collections.abc import Collection
from datetime import date, timedelta

from duckbayes.common.errors import DuckbayesError, format_count
from duckbayes.common.names import find_column, quote_identifier
from duckbayes.common.scratch import Connection
from duckbayes.storage import replacement, tables, versions
from duckbayes.storage.dataset_table import DatasetTable, get_batch_condition
from duckbayes.storage.versions import Version

log = logging.getLogger(__name__)


def expire_batches(connection: Connection, dataset: str, batches: Collection[int]) -> int:
    """Delete the rows of `batches` of `dataset`, and the rows that they displaced. Return the number of live rows."""
    if not batches:
        return 0
    table = DatasetTable(connection, dataset)
    replacement.delete_replaced_rows(table, f"_nb_replaced_by in ({', '.join(map(str, batches))})")
    return _delete_rows(table, get_batch_condition(batches))


def delete_expired_records(connection: Connection, dataset: str, cutoff: date, time_column: str) -> int:
    """Delete the rows of `dataset` whose `time_column` is before `cutoff` in UTC, and return their number.

    A row with no readable time stays.
    """
    table = DatasetTable(connection, dataset)
    name = find_column(time_column, table.columns, dataset, "time")
    text = f"{quote_identifier(name)}::varchar"
    # ISO dates sort as text, so those after the cutoff need no parsing. A UTC offset moves a time by under a day.
    is_candidate = f"({text} < '{cutoff + timedelta(days=1)}' or {text} not like '____-__-__%')"
    time = f"coalesce(_nb_cast_timestamp({text}), try_strptime({text}, '%Y%m%d'))"
    [(expired_count, unreadable_count, example)] = connection.execute(
        f"select count(*) filter (time < '{cutoff}'), count(*) filter (time is null), any_value(text) filter (time "
        "is null) "
        f"from (select {text} as text, {time} as time from {table.sql_name} where {is_candidate})"
    ).fetchall()
    if unreadable_count and unreadable_count == table.count_rows(f"{text} is not null"):
        raise DuckbayesError(
            f"The column {name!r} of {dataset} holds no dates: one value is {example!r}. Set time to a column of dates."
        )
    if unreadable_count:
        log.warning(
            "%s of %s cannot expire: %r is not a date there.", format_count(unreadable_count, "row"), dataset, name
        )
    condition = f"case when {is_candidate} then {time} < '{cutoff}' end"
    if not expired_count:
        replacement.delete_replaced_rows(table, condition)
        return 0
    return _delete_rows(table, condition)


def _delete_rows(table: DatasetTable, condition: str) -> int:
    replacement.delete_replaced_rows(table, condition)
    deleted_count = tables.fetch_count(table.connection, f"delete from {table.sql_name} where {condition}")
    table.update_row_counts()
    return deleted_count


def list_expired_versions(connection: Connection, model: str, keep_count: int) -> list[Version]:
    """Return the versions of `model` but the newest `keep_count` and the current one, which a pinned version is."""
    return [version for version in versions.list_versions(connection, model)[:-keep_count] if not version.is_current]


def prune_versions(connection: Connection, model: str, keep_count: int) -> list[Version]:
    """Delete and return the versions that `list_expired_versions` lists."""
    if expired_versions := list_expired_versions(connection, model, keep_count):
        versions.delete_versions(connection, expired_versions)
    return expired_versions
