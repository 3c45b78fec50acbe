"""`load --key`: a dataset holds one live row per key, the one that was loaded last."""

import logging
from collections.abc import Sequence

from duckbayes.common.errors import DuckbayesError, UsageError, format_count, format_names
from duckbayes.common.names import BATCH_COLUMN, find_column, normalize_name, quote_identifier
from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.storage import datasets, replacement, tables
from duckbayes.storage.dataset_table import DatasetTable

log = logging.getLogger(__name__)


def select_key_columns(connection: Connection, dataset: str, requested_columns: Sequence[str]) -> list[str]:
    """Return the stored key of `dataset`, or else `requested_columns`. Requesting another key raises UsageError."""
    stored_columns = datasets.get_key_columns(connection, dataset)
    requested_keys = set(map(normalize_name, requested_columns))
    if stored_columns and requested_keys and requested_keys != set(map(normalize_name, stored_columns)):
        raise UsageError(
            f"The key of {dataset} is {format_names(stored_columns)}, and cannot change to "
            f"{format_names(requested_columns)}. Leave out --key, or load under another name."
        )
    return stored_columns or list(requested_columns)


def save_key_columns(table: DatasetTable, requested_columns: Sequence[str], first_new_batch: int) -> None:
    """Store the key of a dataset that had none. The batches before `first_new_batch` must have unique keys."""
    columns = list(
        dict.fromkeys(find_column(name, table.columns, table.dataset, "--key") for name in requested_columns)
    )
    if key := _find_repeated_key(table, columns, f"{BATCH_COLUMN} < {first_new_batch}"):
        raise DuckbayesError(
            f"A source that was loaded into {table.dataset} earlier has several rows with {format_names(columns)} = "
            f"{format_names(key)}, and their order is not stored. Check --key, or load the files under another name."
        )
    table.connection.execute("update _nb_datasets set key_columns = ? where dataset = ?", [columns, table.dataset])


def _find_repeated_key(table: DatasetTable, columns: Sequence[str], condition: str) -> tuple[str, ...] | None:
    key = ", ".join(map(quote_identifier, columns))
    query = (
        f"select {key} from {table.sql_name} where {condition} and {datasets.get_key_sql(columns)} is not null "
        f"group by {table.source_order}, {key} having count(*) > 1 limit 1"
    )
    return table.connection.execute(query).fetchone()


def deduplicate_batch(table: DatasetTable, batch: int, origin: str, cursor_column: str | None) -> None:
    """Keep one row per key and source of the new `batch`: the highest `cursor_column`, then the last in the source.

    An empty key raises an error, which calls the batch `origin`.
    """
    connection, condition = table.connection, f"{BATCH_COLUMN} = {batch}"
    columns = datasets.get_key_columns(connection, table.dataset)
    for column in columns:
        if empty_count := table.count_rows(
            f"{condition} and coalesce(trim({quote_identifier(column)}::varchar), '') = ''"
        ):
            raise DuckbayesError(
                f"The key column {column!r} is empty in {format_count(empty_count, 'row')} of {origin}, so nothing "
                "was loaded. Give each row a key, or remove those rows."
            )
    if not (repeated_key := _find_repeated_key(table, columns, condition)):
        return
    key, sort_keys = datasets.get_key_sql(columns), ["_nb_index"]
    if cursor_column:
        cursor = quote_identifier(cursor_column)
        sort_keys[:0] = [f"try_cast({cursor} as double)", f"try_cast({cursor} as timestamptz)", cursor]
    fragments = {"records": table.sql_name, "batch": batch, "source_order": table.source_order, "key": key}
    order_by = ", ".join(f"{sort_key} desc" for sort_key in sort_keys)
    key_count = tables.fetch_count(connection, render_sql("storage/last_row_per_key", sort_keys=order_by, **fragments))
    identity = f"({table.source_order}, {key})"
    connection.execute(
        f"delete from {table.sql_name} where {condition} and {identity} in (select {identity} from _nb_last_rows); "
        f"insert into {table.sql_name} from _nb_last_rows; drop table _nb_last_rows"
    )
    log.warning(
        "%s repeats %s, such as %s. Of each, the row that %s was kept.",
        origin,
        format_count(key_count, "key"),
        format_names(repeated_key),
        f"has the highest {cursor_column!r}" if cursor_column else "comes last",
    )


def displace_outdated_rows(table: DatasetTable, first_batch: int) -> None:
    """Displace each live row whose key is in a later live source of `first_batch` or after."""
    connection = table.connection
    is_live = datasets.get_live_condition(connection, table.dataset)
    columns = list(map(quote_identifier, datasets.get_key_columns(connection, table.dataset)))
    query = render_sql(
        "storage/latest_keys",
        records=table.sql_name,
        key_aliases=", ".join(f"{column} as _nb_key_{index}" for index, column in enumerate(columns)),
        source_order=table.source_order,
        condition=f"{BATCH_COLUMN} >= {first_batch} and {is_live}",
    )
    connection.execute(query)
    same_key = " and ".join(f"{column} = _nb_key_{index}" for index, column in enumerate(columns))
    condition = f"{same_key} and {table.source_order} < _nb_latest_order and {is_live}"
    replacement.displace_rows(table, condition, "_nb_latest_order >> 32", "_nb_latest_keys")
    connection.execute("drop table _nb_latest_keys")
