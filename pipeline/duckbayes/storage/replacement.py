"""Rows that another batch displaces: by key, by --replace, or as duplicates.

They move to the side table _nb_replaced_<dataset>, with that batch in _nb_replaced_by, and move back if it is
quarantined or unloaded.
"""

from collections.abc import Collection

from duckbayes.common.names import BATCH_COLUMN, SOURCE_COLUMN, quote_identifier
from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.storage import datasets, tables
from duckbayes.storage.dataset_table import DatasetTable


def find_replaced_table(connection: Connection, dataset: str) -> str | None:
    """Return the quoted name of the side table of `dataset`, or None if no row was ever displaced."""
    name = datasets.get_replaced_table(dataset)
    return name if name in tables.list_relations(connection).values() else None


def get_replaced_rows_sql(connection: Connection, dataset: str, by_batches: Collection[int]) -> str | None:
    """Return a SQL relation of the rows that `by_batches` displaced, with the columns of `dataset`, or None."""
    if not by_batches or not (replaced_table := find_replaced_table(connection, dataset)):
        return None
    stored_columns = set(connection.sql(f"from {replaced_table}").columns)
    columns = ", ".join(
        quote_identifier(name) if name in stored_columns else f"null::varchar as {quote_identifier(name)}"
        for name in DatasetTable(connection, dataset).all_columns
    )
    return f"(select {columns} from {replaced_table} where _nb_replaced_by in ({', '.join(map(str, by_batches))}))"


def prepare_replaced_table(table: DatasetTable) -> str:
    """Create the side table of `table`, or add the columns that it lacks. Return its quoted name."""
    name, connection = datasets.get_replaced_table(table.dataset), table.connection
    connection.execute(
        f"create table if not exists {name} as select {', '.join(map(quote_identifier, table.columns))}, "
        f"{BATCH_COLUMN}, 0 as {SOURCE_COLUMN}, 0 as _nb_replaced_by from {table.sql_name} limit 0"
    )
    stored_columns = set(connection.sql(f"from {name}").columns)
    for column in table.columns:
        if column not in stored_columns:
            connection.execute(f"alter table {name} add column if not exists {quote_identifier(column)} varchar")
    return name


def displace_rows(table: DatasetTable, condition: str, replaced_by: str, using: str = "(select 1)") -> None:
    """Move the rows that satisfy `condition` to the side table. `condition` and `replaced_by` may read `using`."""
    columns = ", ".join(map(quote_identifier, table.all_columns))
    table.connection.execute(
        f"with _nb_deleted as (delete from {table.sql_name} using {using} where {condition} returning {columns}) "
        f"insert into {prepare_replaced_table(table)} by name select _nb_deleted.*, {replaced_by} as _nb_replaced_by "
        f"from _nb_deleted, {using} where {condition}"
    )


def restore_rows(table: DatasetTable, by_batches: Collection[int]) -> int | None:
    """Move back the rows that `by_batches` displaced. Return the oldest batch among them, or None if there are none."""
    connection = table.connection
    if not (rows := get_replaced_rows_sql(connection, table.dataset, by_batches)):
        return None
    [(first_batch,)] = connection.execute(f"select min(coalesce({BATCH_COLUMN}, 0)) from {rows}").fetchall()
    if first_batch is None:
        return None
    connection.execute(f"insert into {table.sql_name} by name from {rows}")
    delete_replaced_rows(table, f"_nb_replaced_by in ({', '.join(map(str, by_batches))})")
    return int(first_batch)


def delete_replaced_rows(table: DatasetTable, condition: str) -> None:
    """Delete the displaced rows that satisfy `condition`, so that they can never be restored."""
    if replaced_table := find_replaced_table(table.connection, table.dataset):
        table.connection.execute(f"delete from {replaced_table} where {condition}")


def remove_duplicates(table: DatasetTable, condition: str, digest: str, known_rows: str) -> int:
    """Subtract the multiset `known_rows` from the rows that satisfy `condition`, and return how many were removed.

    `known_rows` is a relation as storage/match_duplicates.sql describes it, and `digest` computes its _nb_digest.
    A removed row goes to the side table, unless its _nb_replaced_by is null.
    """
    connection = table.connection
    fragments = {"records": table.sql_name, "source_order": table.source_order, "condition": condition}
    query = render_sql("storage/match_duplicates", digest=digest, known_rows=known_rows, **fragments)
    if not tables.fetch_count(connection, query):
        return 0
    removed_count = tables.fetch_count(
        connection,
        f"delete from {table.sql_name} using {known_rows} "
        f"where {condition} and {table.source_order} = _nb_order and {digest} = _nb_digest",
    )
    removed_count -= tables.fetch_count(
        connection,
        f"insert into {table.sql_name} select * exclude (_nb_replaced_by, _nb_is_duplicate) from _nb_matches "
        "where not _nb_is_duplicate",
    )
    duplicates = "from _nb_matches where _nb_is_duplicate and _nb_replaced_by is not null"
    if tables.fetch_count(connection, f"select count(*) {duplicates}"):
        connection.execute(
            f"insert into {prepare_replaced_table(table)} by name select * exclude (_nb_is_duplicate) {duplicates}"
        )
    connection.execute("drop table _nb_matches")
    return removed_count
