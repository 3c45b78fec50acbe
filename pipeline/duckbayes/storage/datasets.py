"""The registry of datasets: their names, batches, keys and stored reader options."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

from duckbayes.common.errors import DuckbayesError, format_names, suggest_name
from duckbayes.common.names import BATCH_COLUMN, normalize_name, quote_identifier
from duckbayes.common.scratch import Connection
from duckbayes.config.declare import build_options
from duckbayes.config.io import ReadOptions
from duckbayes.config.storage import STORED_READ_OPTIONS
from duckbayes.storage import tables

ACTIVE_STATUSES = ("loaded", "accepted")
TYPED_VIEW_COMMENT = "One row per record of the dataset that is not quarantined, with typed columns. `load` renews it."


def get_utc_now() -> datetime:
    """Return the current time in UTC without a time zone, as the file stores it."""
    return datetime.now(UTC).replace(tzinfo=None)


def get_replaced_table(dataset: str) -> str:
    """Return the quoted name of the table that holds the rows which other batches displaced from `dataset`."""
    return quote_identifier(f"_nb_replaced_{dataset}")


def drop_typed_view(connection: Connection, name: str) -> None:
    """Drop the view `name` if it is a dataset's typed view, which its comment tells from a user's view."""
    query = (
        "from duckdb_views() where database_name = current_database() and schema_name = 'main' "
        "and lower(view_name) = lower(?) and comment = ?"
    )
    if connection.execute(query, [name, TYPED_VIEW_COMMENT]).fetchall():
        connection.execute(f"drop view {quote_identifier(name)}")


def list_datasets(connection: Connection) -> list[str]:
    """Return the dataset names, except those whose table a user has dropped."""
    relations = tables.list_relations(connection)
    rows = connection.execute("select dataset from _nb_datasets order by dataset").fetchall()
    return [name for (name,) in rows if name in relations]


def find_dataset(connection: Connection, name: str) -> str | None:
    """Return the stored name of the dataset `name`, or None if there is no such dataset."""
    return next((known for known in list_datasets(connection) if normalize_name(known) == normalize_name(name)), None)


def require_dataset(connection: Connection, name: str) -> str:
    """Return the stored name of the dataset `name`, or raise an error that lists the datasets."""
    if (dataset := find_dataset(connection, name)) is None:
        names = list_datasets(connection)
        hint = f"Use one of: {format_names(names)}." if names else "Load one first, or pass the right --db."
        raise DuckbayesError(f"There is no dataset {name!r}.{suggest_name(name, names)} {hint}")
    return dataset


def register_dataset(connection: Connection, name: str) -> str:
    """Return the stored name of the dataset `name`, which is registered if it is new."""
    if dataset := find_dataset(connection, name):
        return dataset
    drop_typed_view(connection, name)
    if tables.find_relation(connection, name):
        raise DuckbayesError(
            f"{name!r} is a table that `load` did not create, so it stays as it is. Load under another name; "
            "`train` reads any table directly."
        )
    for (stale_name,) in connection.execute("select dataset from _nb_datasets").fetchall():
        if normalize_name(stale_name) == normalize_name(name):  # A user dropped its table with SQL.
            drop_dataset(connection, stale_name)
    connection.execute("insert into _nb_datasets (dataset) values (?)", [name])
    return name


def drop_dataset(connection: Connection, dataset: str) -> None:
    """Drop the table of `dataset`, its side tables and view, and its metadata. Its models stay."""
    drop_typed_view(connection, f"{dataset}_typed")
    connection.execute(f"drop table if exists {get_replaced_table(dataset)}")
    connection.execute(f"drop table if exists {quote_identifier(dataset)}")
    delete_stored_counts(connection, dataset)
    for table in _list_metadata_tables(connection):
        connection.execute(f"delete from {table} where dataset = ?", [dataset])


def delete_stored_counts(connection: Connection, name: str, column: Literal["dataset", "model"] = "dataset") -> None:
    """Delete training's cached counts, which hold raw values, of the dataset or model `name`."""
    for table in ("_nb_count_sets", "_nb_batch_counts"):
        # A deleted row keeps its blocks until its whole row group is rewritten; an overwritten value does not.
        connection.execute(f"update {table} set counts = null where {column} = ?", [name])
        connection.execute(f"delete from {table} where {column} = ?", [name])


def _list_metadata_tables(connection: Connection) -> list[str]:
    """Return the internal tables whose rows belong to a dataset. A model version outlives its dataset."""
    query = (
        "select table_name from duckdb_columns() semi join duckdb_tables() using (table_oid) "
        "where column_name = 'dataset' and table_name ^@ '_nb_' and not table_name ^@ '_nb_replaced_' "
        "and table_name != '_nb_versions' and database_name = current_database() and schema_name = 'main'"
    )
    return [quote_identifier(name) for (name,) in connection.execute(query).fetchall()]


def get_batch_statuses(connection: Connection, dataset: str) -> dict[int, str]:
    """Return the status of each batch of `dataset`, oldest first."""
    query = "select batch, status from _nb_batches where dataset = ? order by batch"
    return dict(connection.execute(query, [dataset]).fetchall())


def list_active_batches(connection: Connection, dataset: str) -> list[int]:
    """Return the batches of `dataset` that have rows and may be trained on, oldest first."""
    query = "select batch from nb_batches where dataset = ? and list_contains(?, status) and n > 0 order by batch"
    return [batch for (batch,) in connection.execute(query, [dataset, list(ACTIVE_STATUSES)]).fetchall()]


def get_live_condition(connection: Connection, dataset: str) -> str:
    """Return the SQL condition that excludes the rows of the quarantined batches of `dataset`."""
    statuses = get_batch_statuses(connection, dataset)
    batches = ", ".join(str(batch) for batch, status in statuses.items() if status == "quarantined")
    return f"coalesce({BATCH_COLUMN} not in ({batches}), true)" if batches else "true"


def get_live_rows_sql(connection: Connection, dataset: str) -> str:
    """Return a SQL relation of the rows of `dataset` that training may use."""
    return f"(from {quote_identifier(dataset)} where {get_live_condition(connection, dataset)})"


def get_key_columns(connection: Connection, dataset: str) -> list[str]:
    """Return the columns that `load --key` stored for `dataset`, or an empty list."""
    rows = connection.execute("select unnest(key_columns) from _nb_datasets where dataset = ?", [dataset]).fetchall()
    return [column for (column,) in rows]


def get_key_sql(key_columns: Sequence[str]) -> str:
    """Return the SQL expression for a row's key as one string. It is null if a part of the key is null."""
    return " || chr(31) || ".join(f"_nb_text({quote_identifier(column)})" for column in key_columns)


def get_read_rules(connection: Connection, dataset: str) -> tuple[ReadOptions, dict[str, str]]:
    """Return the reader options stored with `dataset`, and the format that the reader inferred for its columns."""
    query = "select read_options, column_formats from _nb_datasets where dataset = ?"
    options, column_formats = connection.execute(query, [dataset]).fetchone() or (None, None)
    return build_options(ReadOptions, json.loads(options or "{}")), json.loads(column_formats or "{}")


def inherit_read_options(options: ReadOptions, stored: ReadOptions) -> ReadOptions:
    """Return `options`, with the `stored` value of each option that a dataset keeps and that is not set."""
    return replace(
        options, **{name: getattr(stored, name) for name in STORED_READ_OPTIONS if not getattr(options, name)}
    )


def save_read_rules(
    connection: Connection, dataset: str, options: ReadOptions, column_formats: Mapping[str, str]
) -> None:
    """Store `column_formats`, and those of `options` that change a value's meaning, with `dataset`."""
    stored_options = {name: value for name in STORED_READ_OPTIONS if (value := getattr(options, name))}
    connection.execute(
        "update _nb_datasets set read_options = ?, column_formats = ? where dataset = ?",
        [json.dumps(stored_options), json.dumps(column_formats), dataset],
    )
