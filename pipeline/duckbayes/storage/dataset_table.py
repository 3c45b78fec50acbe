"""A dataset's table: SQL expressions that identify its rows and sources, and the record of its loads."""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from typing import NamedTuple

from duckbayes.common.names import BATCH_COLUMN, INTERNAL_COLUMNS, SOURCE_COLUMN, quote_identifier
from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.storage import tables


def compute_source_order(batch: int, position: int = 0) -> int:
    """Return the value that `DatasetTable.source_order` has for the source at `position` of `batch`."""
    return (batch << 32) + position


class SourceLoad(NamedTuple):
    """One load of one source: a row of _nb_files."""

    path: str
    fingerprint: str | None
    batch: int
    position: int
    row_count: int
    record_count: int
    byte_count: int | None
    is_active: bool
    keeps_duplicates: bool
    source_count: int  # The sources of its batch.
    replaced_by: int | None

    @property
    def source_order(self) -> int:
        return compute_source_order(self.batch, self.position)


class DatasetTable:
    """The table of a dataset, with the columns that it had when this object was created."""

    def __init__(self, connection: Connection, dataset: str) -> None:
        self.connection, self.dataset, self.sql_name = connection, dataset, quote_identifier(dataset)
        self.all_columns = connection.sql(f"from {self.sql_name}").columns
        self.columns = [name for name in self.all_columns if name not in INTERNAL_COLUMNS]
        self.source_position = SOURCE_COLUMN if SOURCE_COLUMN in self.all_columns else "null::integer"
        # Sorts the rows by load order. A row that a user inserted without a batch comes first.
        self.source_order = f"((coalesce({BATCH_COLUMN}, 0)::bigint << 32) + coalesce({self.source_position}, 0))"

    @property
    def added_columns(self) -> list[str]:
        """The columns that were added after the table was created."""
        return [name for name in self.all_columns[self.all_columns.index(BATCH_COLUMN) :] if name in self.columns]

    def exclude_columns(self, names: Collection[str]) -> "DatasetTable":
        """Return the same table with `columns` that lack `names`, for comparing rows."""
        projection = copy(self)
        projection.columns = [name for name in self.columns if name not in names]
        return projection

    def find_empty_columns(self, names: Sequence[str], batches: Collection[int]) -> dict[int, frozenset[str]]:
        """Return, by `source_order`, those of `names` that are null in every row of each source of `batches`."""
        if not names:
            return {}
        counts = ", ".join(f"count({quote_identifier(name)})" for name in names)
        query = (
            f"select {self.source_order}, {counts} from {self.sql_name} where {get_batch_condition(batches)} group by 1"
        )
        return {
            source_order: frozenset(name for name, count in zip(names, cell_counts, strict=True) if not count)
            for source_order, *cell_counts in self.connection.execute(query).fetchall()
        }

    def get_hash_sql(self, columns: Iterable[str] | None = None) -> str:
        """Return the SQL for a 64-bit hash of `columns`, by default of the whole record. It must not be stored."""
        return f"hash({', '.join(map(quote_identifier, self.columns if columns is None else columns))})"

    def get_source_condition(self, loads: Collection[SourceLoad]) -> str:
        """Return the SQL condition that selects the rows of `loads`."""
        loads_by_batch: dict[int, list[SourceLoad]] = {}
        for load in loads:
            loads_by_batch.setdefault(load.batch, []).append(load)
        whole_batches = {batch for batch, members in loads_by_batch.items() if len(members) == members[0].source_count}
        condition = get_batch_condition(whole_batches)
        if orders := ", ".join(str(load.source_order) for load in loads if load.batch not in whole_batches):
            condition += (
                f" or {get_batch_condition(loads_by_batch)} and {self.source_position} is not null"
                f" and {self.source_order} in ({orders})"
            )
        return f"({condition})"

    def get_order_condition(self, source_order: int) -> str:
        """Return the SQL condition that selects the rows of the source that has `source_order`."""
        return f"{BATCH_COLUMN} = {source_order >> 32} and {self.source_order} = {source_order}"

    def count_rows(self, condition: str) -> int:
        """Return the number of rows that satisfy the SQL `condition`."""
        return tables.fetch_count(self.connection, f"select count(*) from {self.sql_name} where {condition}")

    def update_row_counts(self) -> None:
        """Set the row counts that nb_batches shows to those of the table, and let checkpoints compact it."""
        self.connection.execute("reset max_vacuum_tasks")
        query = render_sql("storage/update_row_counts", records=self.sql_name, source_position=self.source_position)
        self.connection.execute(query, {"dataset": self.dataset})


def get_batch_condition(batches: Collection[int]) -> str:
    """Return the SQL condition that selects the rows of `batches`. Its range lets DuckDB skip other row groups."""
    if not batches:
        return "false"
    members = ", ".join(map(str, batches))
    return f"({BATCH_COLUMN} between {min(batches)} and {max(batches)} and {BATCH_COLUMN} in ({members}))"


def list_loads(connection: Connection, dataset: str) -> list[SourceLoad]:
    """Return every load of a source into `dataset`, oldest first."""
    rows = tables.fetch_rows(connection, render_sql("storage/known_files"), {"dataset": dataset})
    return [SourceLoad(**row) for row in rows]
