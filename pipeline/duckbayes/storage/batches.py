"""The status of a batch, and which rows are live as a result."""

from duckbayes.common.errors import DuckbayesError
from duckbayes.common.names import BATCH_COLUMN
from duckbayes.common.scratch import Connection
from duckbayes.storage import column_types, datasets, keys, overlap, replacement, tables
from duckbayes.storage.dataset_table import DatasetTable, SourceLoad, list_loads


def require_status(connection: Connection, dataset: str, batch: int, expected: tuple[str, ...], action: str) -> None:
    """Raise an error that lists the batches fit for `action`, unless the status of `batch` is in `expected`."""
    statuses = datasets.get_batch_statuses(connection, dataset)
    if statuses.get(batch) not in expected:
        cause = (
            f"Batch {batch} of {dataset} is {statuses[batch]}."
            if batch in statuses
            else f"{dataset} has no batch {batch}."
        )
        choices = ", ".join(str(number) for number, status in statuses.items() if status in expected)
        raise DuckbayesError(f"{cause} Batches to {action}: {choices or 'none'}.")


def set_batch_status(connection: Connection, dataset: str, batch: int, status: str, note: str | None = None) -> int:
    """Set the `status` of `batch`, and displace or restore rows to match. Return the number of rows deleted.

    The status `unloaded` deletes the batch's rows. It and `quarantined` restore the rows that the batch displaced.
    """
    query = "update _nb_batches set status = ?, note = coalesce(?, note) where dataset = ? and batch = ?"
    connection.execute(query, [status, note, dataset, batch])
    table, deleted_count = DatasetTable(connection, dataset), 0
    if status == "unloaded":
        deleted_count = tables.fetch_count(connection, f"delete from {table.sql_name} where {BATCH_COLUMN} = {batch}")
        replacement.delete_replaced_rows(table, f"{BATCH_COLUMN} = {batch}")
    first_batch = batch if status in datasets.ACTIVE_STATUSES else replacement.restore_rows(table, [batch])
    table.update_row_counts()
    resolve_rows(table, first_batch)
    return deleted_count


def resolve_rows(table: DatasetTable, first_batch: int | None) -> None:
    """Displace the rows that must not be live, after rows of `first_batch` and later batches have become live."""
    connection, dataset = table.connection, table.dataset
    if changed_batches := [batch for batch in (first_batch, _displace_replaced_sources(table)) if batch is not None]:
        if datasets.get_key_columns(connection, dataset):
            keys.displace_outdated_rows(table, min(changed_batches))
            table.update_row_counts()
        elif overlap.displace_shared_rows(
            table, [load for load in list_loads(connection, dataset) if load.is_active], min(changed_batches)
        ):
            table.update_row_counts()
    column_types.create_typed_view(table)


def _displace_replaced_sources(table: DatasetTable) -> int | None:
    """Displace the rows of each load that a later live load of its path replaces.

    The rows that such a load had displaced are restored. Return their oldest batch, or None if there are none.
    """
    connection, dataset = table.connection, table.dataset
    query = (
        "select path, max(batch) from _nb_files inner join _nb_batches using (dataset, batch) "
        "where dataset = ? and replaces and list_contains(?, status) group by path"
    )
    latest_batches = dict(connection.execute(query, [dataset, datasets.ACTIVE_STATUSES]).fetchall())
    loads_by_replacement: dict[int | None, list[SourceLoad]] = {}
    changes = []
    for load in list_loads(connection, dataset):
        is_replaced = load.is_active and load.batch < latest_batches.get(load.path, 0)
        replaced_by = latest_batches[load.path] if is_replaced else None
        loads_by_replacement.setdefault(replaced_by, []).append(load)
        if replaced_by != load.replaced_by:
            changes.append((replaced_by, dataset, load.batch, load.position))
    if changes:
        connection.executemany(
            "update _nb_files set replaced_by = ? where dataset = ? and batch = ? and position = ?", changes
        )
    restored_batch = replacement.restore_rows(table, {batch for replaced_by, _, batch, _ in changes if replaced_by})
    loads_by_replacement.pop(None, None)
    if loads_by_replacement:
        conditions = {batch: table.get_source_condition(loads) for batch, loads in loads_by_replacement.items()}
        cases = " ".join(f"when {condition} then {batch}" for batch, condition in conditions.items())
        replaced_loads = [load for loads in loads_by_replacement.values() for load in loads]
        replacement.displace_rows(
            table, table.get_source_condition(replaced_loads), f"case {cases} else {max(filter(None, conditions))} end"
        )
        table.update_row_counts()
    return restored_batch
