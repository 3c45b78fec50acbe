"""Filling _nb_source in a batch of several files that was loaded under format 1, which did not record it.

The files that are unchanged on disk are read again, and claim their rows by content. The other rows belong to the
files that have changed.
"""

from collections.abc import Collection, Sequence
from pathlib import Path

import pyarrow as pa

from duckbayes.common.errors import DuckbayesError, format_names
from duckbayes.common.names import BATCH_COLUMN, SOURCE_COLUMN, normalize_name
from duckbayes.common.scratch import Connection
from duckbayes.config.io import ReadOptions
from duckbayes.io import readers
from duckbayes.storage import insertion, overlap, tables
from duckbayes.storage.dataset_table import DatasetTable, SourceLoad, list_loads


def list_unattributed_batches(connection: Connection, dataset: str, loads: Collection[SourceLoad]) -> list[int]:
    """Return the batches that hold some of `loads` and other sources too, and have no value in _nb_source."""
    table = DatasetTable(connection, dataset)
    batches = [load.batch for load in loads]
    partial_batches = {load.batch for load in loads if batches.count(load.batch) < load.source_count}
    return [
        batch
        for batch in sorted(partial_batches)
        if table.count_rows(f"{BATCH_COLUMN} = {batch}")
        and not table.count_rows(f"{BATCH_COLUMN} = {batch} and {table.source_position} is not null")
    ]


def attribute_batch(
    connection: Connection, dataset: str, batch: int, changed_loads: Sequence[SourceLoad], options: ReadOptions
) -> None:
    """Set _nb_source for the rows of `batch`, so that the rows of `changed_loads` can be told from the others."""
    table = DatasetTable(connection, dataset)
    changed_loads = [load for load in changed_loads if load.batch == batch]
    other_loads = [
        load for load in list_loads(connection, dataset) if load.batch == batch and load not in changed_loads
    ]
    connection.execute(f"create or replace temp table _nb_reread as from {table.sql_name} limit 0")
    unreadable_paths = [load.path for load in other_loads if not _reread_source(table, load, options)]
    sample = connection.sql(f"select * exclude ({BATCH_COLUMN}, {SOURCE_COLUMN}) from _nb_reread limit 2000")
    identifier = overlap.find_identifier(sample.to_arrow_table())
    connection.execute(
        f"create or replace temp table _nb_attributed as select *, row_number() over () as _nb_index "
        f"from {table.sql_name} where {BATCH_COLUMN} = {batch}"
    )
    if identifier:
        query = f"select count(*) - count(distinct {table.get_hash_sql([identifier])}) from _nb_attributed"
        identifier = None if tables.fetch_count(connection, query) else identifier
    # A row that a user has updated no longer equals its record, but still has its identifier.
    for columns in [table.columns, [identifier]] if identifier else [table.columns]:
        _claim_rows(connection, table.get_hash_sql(columns))
    unclaimed_count = tables.fetch_count(
        connection, f"select count(*) from _nb_attributed where {SOURCE_COLUMN} is null"
    )
    is_complete = not tables.fetch_count(connection, "select count(*) from _nb_reread")
    is_exact = unclaimed_count == sum(load.record_count for load in changed_loads)
    if unreadable_paths or not (is_complete or (identifier and is_exact)):
        cause = (
            f"{format_names(unreadable_paths, max_count=3)} has changed or moved since"
            if unreadable_paths
            else "its rows were edited since"
        )
        raise DuckbayesError(
            f"Batch {batch} of {dataset} was loaded by an earlier release and {cause}, so the rows of "
            f"{format_names(load.path for load in changed_loads)} cannot be told from the rest. Load all of its "
            f"changed files together, or run `duckbayes unload {dataset} {batch}` and load its files with --again."
        )
    connection.execute(
        f"delete from {table.sql_name} where {BATCH_COLUMN} = {batch}; insert into {table.sql_name} "
        f"select * exclude (_nb_index) replace (coalesce({SOURCE_COLUMN}, {changed_loads[0].position}) as "
        f"{SOURCE_COLUMN}) "
        "from _nb_attributed order by _nb_index; drop table _nb_attributed; drop table _nb_reread"
    )


def _reread_source(table: DatasetTable, load: SourceLoad, options: ReadOptions) -> bool:
    """Insert the records of `load` into _nb_reread. Return False if its file is absent or has changed."""
    if not Path(load.path).is_file():
        return False
    [source] = readers.find_sources([Path(load.path)], options)
    if source.compute_fingerprint() != load.fingerprint:
        return False
    columns = {normalize_name(name): name for name in table.columns}
    with source.open() as records:
        targets = {name: columns[key] for name in records.schema.names if (key := normalize_name(name)) in columns}
        reader = pa.RecordBatchReader.from_batches(records.schema, records.batches())
        insertion.insert_records(table.connection, "_nb_reread", load.position, reader, targets)
    return True


def _claim_rows(connection: Connection, digest: str) -> None:
    """Pair unclaimed rows with records of _nb_reread, one to one by `digest`, and remove the paired records.

    In _nb_reread, the batch column holds the position of the record's source.
    """
    numbered = f"{digest} as _nb_digest, row_number() over (partition by {digest}) as _nb_occurrence"
    connection.execute(
        f"create or replace temp table _nb_candidates as select *, {numbered} from _nb_reread; "
        f"create or replace temp table _nb_claims as select _nb_index, _nb_digest, _nb_occurrence, {BATCH_COLUMN} as "
        "_nb_position "
        f"from (select _nb_index, {numbered} from _nb_attributed where {SOURCE_COLUMN} is null) "
        "inner join _nb_candidates using (_nb_digest, _nb_occurrence); "
        f"update _nb_attributed set {SOURCE_COLUMN} = _nb_position from _nb_claims "
        "where _nb_attributed._nb_index = _nb_claims._nb_index; "
        "create or replace temp table _nb_reread as select * exclude (_nb_digest, _nb_occurrence) "
        "from _nb_candidates anti join _nb_claims using (_nb_digest, _nb_occurrence)"
    )
