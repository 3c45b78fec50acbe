"""Finding the rows that a source shares with earlier sources, in a dataset that has no key.

Equal rows are also normal in categorical data, so rows count as shared only if chance does not explain their number.
"""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.errors import format_count
from duckbayes.common.names import BATCH_COLUMN, quote_identifier
from duckbayes.common.templates import render_sql
from duckbayes.storage import column_types, replacement, tables
from duckbayes.storage.dataset_table import DatasetTable, SourceLoad, compute_source_order, get_batch_condition
from duckbayes.storage.row_sequences import find_repeated_sequences

log = logging.getLogger(__name__)

MIN_COMPARED_ROWS = 250_000  # Earlier rows to compare with; three times the new rows if that is more.
MAX_PROBED_ROWS = 3_000_000  # Beyond those, batches up to this depth are searched for two of the new rows.
_MAX_PROBED_COLUMNS = 100
MIN_AGREEMENT = 0.9  # Of the pairs of rows with one identifier, the fraction that must be equal.
MAX_CHANCE = 1e-4
_MIN_IDENTIFIER_ROWS = 10
_MAX_COLUMN_SETS = 8  # More sets of empty columns in one load indicate sparse data, not dropped columns.
_SAMPLE_ROWS, _SAMPLE_CELLS = 2_000, 200_000


def displace_shared_rows(table: DatasetTable, loads: Sequence[SourceLoad], first_batch: int) -> int:
    """Displace the rows that each of the live `loads` from `first_batch` on shares with earlier ones. Count them."""
    loads = [load for load in loads if load.row_count]
    checked_loads = {
        load.source_order: load for load in loads[1:] if load.batch >= first_batch and not load.keeps_duplicates
    }
    if not checked_loads:
        return 0
    batches = _select_batches(table, loads, first_batch)
    loads = [load for load in loads if load.batch in batches]
    if len(loads) < 2:
        return 0
    empty_columns = table.find_empty_columns(table.columns, {load.batch for load in checked_loads.values()})
    if len(set(empty_columns.values())) > _MAX_COLUMN_SETS:
        empty_columns = {}
    groups: dict[frozenset[str], dict[int, SourceLoad]] = {}
    for source_order, load in checked_loads.items():
        groups.setdefault(empty_columns.get(source_order, frozenset()), {})[source_order] = load
    return sum(_displace_group(table, loads, group, dropped_columns) for dropped_columns, group in groups.items())


def _select_common_columns(table: DatasetTable, batches: set[int], dropped_columns: frozenset[str]) -> DatasetTable:
    """Return `table` without `dropped_columns`, and without the added columns that a source of `batches` lacks.

    An original column that only earlier sources leave empty is compared: its new values, such as labels, are updates.
    """
    empty_columns = table.find_empty_columns(table.added_columns, batches)
    return table.exclude_columns(dropped_columns.union(*empty_columns.values()))


def _displace_group(
    table: DatasetTable,
    loads: Sequence[SourceLoad],
    checked_loads: dict[int, SourceLoad],
    dropped_columns: frozenset[str],
) -> int:
    """Displace and count the rows that `checked_loads`, which lack `dropped_columns`, share with earlier `loads`."""
    connection, batches = table.connection, {load.batch for load in loads}
    first_batch = min(load.batch for load in checked_loads.values())
    compared = _select_common_columns(table, batches, dropped_columns)
    if not compared.columns:
        return 0
    sampled_load = max(loads, key=lambda load: (min(load.row_count, _SAMPLE_ROWS), load.batch))
    sample = _sample_source(compared, sampled_load)
    if identifier := find_identifier(sample):
        batches = _filter_batches(table, batches, first_batch, identifier)
        loads = [load for load in loads if load.batch in batches]
        compared = _select_common_columns(table, batches, dropped_columns)
    digest = compared.get_hash_sql()
    fragments = {
        "records": table.sql_name,
        "source_order": table.source_order,
        "identity": table.get_hash_sql([identifier]) if identifier else digest,
        "condition": get_batch_condition(batches),
    }
    if len(loads) < 2:
        return 0
    connection.execute(
        render_sql("storage/shared_identities", first_order=compute_source_order(first_batch), **fragments)
    )
    if not tables.fetch_count(connection, "select count(*) from _nb_shared_identities where _nb_is_shared"):
        return 0
    removed_count = 0
    if identifier is None and (
        sequences := find_repeated_sequences(compared, fragments["condition"], checked_loads, MIN_COMPARED_ROWS)
    ):
        continuing_loads = [checked_loads.pop(order) for order in sequences["_nb_order"].unique().to_pylist()]
        connection.register("_nb_sequences", sequences)
        condition = table.get_source_condition(continuing_loads)
        removed_count = replacement.remove_duplicates(table, condition, digest, "_nb_sequences")
        connection.unregister("_nb_sequences")
    if not checked_loads:
        return removed_count
    connection.execute(render_sql("storage/row_occurrences", digest=digest, **fragments))
    overlapping_loads = _select_overlapping_loads(compared, loads, checked_loads, sample, identifier)
    if not overlapping_loads:
        return removed_count
    known_rows = "(select columns('^_nb_') from _nb_occurrences where _nb_count > 0)"
    return removed_count + replacement.remove_duplicates(
        table, table.get_source_condition(overlapping_loads), digest, known_rows
    )


def _select_overlapping_loads(
    table: DatasetTable,
    loads: Sequence[SourceLoad],
    checked_loads: dict[int, SourceLoad],
    sample: pa.Table,
    identifier: str | None,
) -> list[SourceLoad]:
    """Return those of `checked_loads` that share more rows with earlier `loads`, in _nb_occurrences, than by chance."""
    connection, batches = table.connection, {load.batch for load in loads}
    chance = _estimate_agreement(sample, identifier) if identifier else _estimate_collision(table, batches)
    overlapping_loads = []
    for row in tables.fetch_rows(connection, render_sql("storage/overlap_statistics")):
        if not (load := checked_loads.get(row["source_order"])):
            continue
        shared_count = row["shared_row_count"]
        if identifier is None:
            earlier_count = sum(other.row_count for other in loads if other.source_order < load.source_order)
            # Twice as many pairs of rows span two sources of one size as lie within one of them.
            from_repeats = 2 * (row["repeated_row_count"] + 1) * max(earlier_count / load.row_count, 0.5)
            if shared_count > 3 * max(from_repeats, chance * earlier_count * load.row_count) + 10:
                overlapping_loads.append(load)
        elif row["agreement"] >= (1 + chance) / 2 and _is_significant(shared_count, row["agreement"], chance):
            if row["agreement"] >= MIN_AGREEMENT:
                overlapping_loads.append(load)
            else:
                log.warning(
                    "%s repeats %s of earlier sources, and repeats other values of %r with different cells. All "
                    "were loaded. If they are the same records, pass --key %s.",
                    load.path,
                    format_count(shared_count, "row"),
                    identifier,
                    identifier,
                )
    return overlapping_loads


def find_identifier(sample: pa.Table) -> str | None:
    """Return the first column that has a different value in each row of `sample`, if the sample is large enough."""
    if sample.num_rows < _MIN_IDENTIFIER_ROWS:
        return None
    return next((name for name in sample.column_names if pc.count_distinct(sample[name]).as_py() == len(sample)), None)


def _get_sample_size(table: DatasetTable) -> int:
    return max(100, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(table.columns)))


def _sample_source(table: DatasetTable, load: SourceLoad) -> pa.Table:
    """Return some rows of `load` as text. A format 1 batch has no _nb_source, so its rows serve for each source."""
    columns = ", ".join(f"{name}::varchar as {name}" for name in map(quote_identifier, table.columns))
    condition = f"{BATCH_COLUMN} = {load.batch} and coalesce({table.source_position} = {load.position}, true)"
    query = f"select {columns} from {table.sql_name} where {condition} limit {_get_sample_size(table)}"
    return table.connection.sql(query).to_arrow_table()


def _select_batches(table: DatasetTable, loads: Sequence[SourceLoad], first_batch: int) -> set[int]:
    """Return the batches from `first_batch` on, and a bounded number of earlier ones to compare them with."""
    row_counts = Counter[int]()
    for load in loads:
        row_counts[load.batch] += load.row_count
    new_batches = {batch for batch in row_counts if batch >= first_batch}
    earlier_batches = sorted(row_counts.keys() - new_batches, reverse=True)
    max_row_count = max(MIN_COMPARED_ROWS, 3 * sum(row_counts[batch] for batch in new_batches))
    totals = dict(zip(earlier_batches, accumulate(row_counts[batch] for batch in earlier_batches), strict=True))
    batches = [batch for batch in earlier_batches if totals[batch] <= max_row_count]
    probed_batches = [
        batch for batch in earlier_batches[len(batches) :] if totals[batch] - row_counts[batch] < MAX_PROBED_ROWS
    ]
    if probed_batches and (matches := _probe_batches(table, new_batches, probed_batches)):
        neighbours = sorted(earlier_batches, key=lambda batch: min(abs(batch - match) for match in matches))
        totals = dict(zip(neighbours, accumulate(row_counts[batch] for batch in neighbours), strict=True))
        batches += [batch for batch in neighbours if batch in matches or totals[batch] <= max_row_count]
    return {*new_batches, *batches}


def _filter_batches(table: DatasetTable, batches: set[int], first_batch: int, identifier: str) -> set[int]:
    """Return the `batches` from `first_batch` on, and the earlier ones that share a value of `identifier` with them."""
    column, new_batches = quote_identifier(identifier), {batch for batch in batches if batch >= first_batch}
    query = (
        f"select distinct {BATCH_COLUMN} from {table.sql_name} where {get_batch_condition(batches - new_batches)} "
        f"and {column} in (select {column} from {table.sql_name} where {get_batch_condition(new_batches)})"
    )
    return new_batches | {batch for (batch,) in table.connection.execute(query).fetchall()}


def _probe_batches(table: DatasetTable, new_batches: set[int], batches: Sequence[int]) -> set[int]:
    """Return those of `batches` that hold the first or the last row of `new_batches`, as an overlap usually does."""
    connection, matches = table.connection, set()
    names = list(map(quote_identifier, table.exclude_columns(table.added_columns).columns[:_MAX_PROBED_COLUMNS]))
    is_new = get_batch_condition(new_batches)
    for offset in (0, max(0, table.count_rows(is_new) - 1)):
        query = f"select {', '.join(names)} from {table.sql_name} where {is_new} limit 1 offset {offset}"
        for row in connection.execute(query).fetchall():
            cells = {name: cell for name, cell in zip(names, row, strict=True) if cell is not None}
            conditions = " and ".join([get_batch_condition(batches), *(f"{name} = ?" for name in cells)])
            query = f"select {BATCH_COLUMN} from {table.sql_name} where {conditions} limit 3"
            rows = connection.execute(query, list(cells.values())).fetchall()
            matches |= {batch for (batch,) in rows if len(rows) < 3}  # A frequent row is no evidence.
    return matches


def _count_equal_pairs(counts: pa.Array | pa.ChunkedArray) -> int:
    return sum(count * (count - 1) // 2 for count in counts.to_pylist())


def _estimate_agreement(sample: pa.Table, identifier: str) -> float:
    """Return the probability that two rows of `sample` are equal in every column but `identifier`."""
    other_columns = sample.drop_columns(identifier).rename_columns(list(map(str, range(sample.num_columns - 1))))
    if not other_columns.num_columns:
        return 1.0
    counts = other_columns.group_by(other_columns.column_names).aggregate([([], "count_all")]).columns[-1]
    return (_count_equal_pairs(counts) + 1) / (math.comb(sample.num_rows, 2) + 1)


def _estimate_collision(table: DatasetTable, batches: set[int]) -> float:
    """Return the probability that two rows of `batches` are equal if their columns are independent.

    The most varied numeric column is left out: in a table of counts, it follows from the others.
    """
    columns = ", ".join(f"{name}::varchar" for name in map(quote_identifier, table.columns))
    sample = table.connection.sql(
        f"from (select {columns} from {table.sql_name} where {get_batch_condition(batches)}) "
        f"using sample reservoir({_get_sample_size(table)} rows) repeatable (0)"
    ).to_arrow_table()
    pair_count = math.comb(sample.num_rows, 2) + 1
    probabilities = [
        (_count_equal_pairs(pc.value_counts(column).field(1)) + 1) / pair_count for column in sample.columns
    ]
    types = column_types.infer_column_types(sample.columns)
    numeric = [probability for probability, kind in zip(probabilities, types, strict=True) if kind and kind.is_number]
    return math.prod(probabilities) / min(numeric, default=1.0)


def _is_significant(shared_count: int, agreement: float, chance: float) -> bool:
    """Return whether `shared_count` equal rows are unlikely if each agrees with probability `chance` (Chernoff)."""
    divergence = agreement * math.log(agreement / chance)
    if agreement < 1:
        divergence += (1 - agreement) * math.log((1 - agreement) / (1 - chance))
    return math.exp(-shared_count * divergence) < MAX_CHANCE
