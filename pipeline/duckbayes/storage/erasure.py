"""Deleting records from a dataset and from every table that holds a copy or a score of them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import duckdb

from duckbayes.common.names import BATCH_COLUMN, normalize_name, quote_identifier, quote_literal
from duckbayes.common.scratch import Connection
from duckbayes.features.encoder import IDENTIFIER
from duckbayes.storage import datasets, replacement, tables
from duckbayes.storage.dataset_table import DatasetTable
from duckbayes.storage.score_tables import ScoreTable, find_score_tables

log = logging.getLogger(__name__)


@dataclass
class Erasure:
    """What `erase_rows` deleted, and which versions were trained on it."""

    row_count: int = 0
    replaced_row_count: int = 0
    score_counts: dict[str, int] = field(default_factory=dict)  # By table.
    keyed_score_count: int = 0
    versions: list[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.row_count or self.replaced_row_count or self.score_counts or self.keyed_score_count)


def erase_rows(connection: Connection, dataset: str, condition: str) -> Erasure:
    """Delete the rows of `dataset` that satisfy the SQL `condition`, their earlier versions and their scores.

    Their bytes stay in the file until it is rewritten.
    """
    table, erasure = DatasetTable(connection, dataset), Erasure()
    key_columns = datasets.get_key_columns(connection, dataset)
    models = _fetch_names(connection, "select model from _nb_versions where dataset = ?", dataset)
    identifier_query = (
        f"select name from _nb_columns inner join _nb_versions using (id) where dataset = ? and role = '{IDENTIFIER}'"
    )
    identifiers = [name for name in _fetch_names(connection, identifier_query, dataset) if name in table.columns]
    has_replaced_rows = replacement.find_replaced_table(connection, dataset) is not None
    replaced_table = replacement.prepare_replaced_table(table) if has_replaced_rows else None

    # _nb_erased receives the deleted rows. A subquery in `condition` must see the dataset whole, so it goes last.
    connection.execute(f"create or replace temp table _nb_erased as from {table.sql_name} limit 0")
    columns = ", ".join(map(quote_identifier, table.all_columns))

    def delete_rows(relation: str, where: str) -> int:
        deletion = f"delete from {relation} as {table.sql_name} where {where} returning {columns}"
        return tables.fetch_count(
            connection, f"with _nb_deleted as ({deletion}) insert into _nb_erased from _nb_deleted"
        )

    if replaced_table:
        erasure.replaced_row_count = delete_rows(replaced_table, condition)
    erasure.row_count = delete_rows(table.sql_name, condition)
    is_live = datasets.get_live_condition(connection, dataset)
    if identity_columns := key_columns or identifiers:
        # A record is erased once no live row has its identity, and then its other versions go too.
        is_erased = _render_identity_match(table, identity_columns, identity_columns)
        erasure.row_count += delete_rows(table.sql_name, is_erased) if key_columns and is_live != "true" else 0
        erasure.replaced_row_count += delete_rows(replaced_table, is_erased) if replaced_table else 0

    for score_table in find_score_tables(connection, models):
        if deleted_count := _delete_scores(table, score_table, condition, key_columns, identifiers):
            erasure.score_counts[score_table.name] = deleted_count
    if key_columns:
        erasure.keyed_score_count = _delete_keyed_scores(table, key_columns, condition)
    if erasure.row_count or erasure.replaced_row_count:
        erasure.versions = _fetch_names(
            connection,
            "select model || '@' || version from _nb_versions where dataset = ? and exists (from _nb_erased "
            f"where {BATCH_COLUMN} is null or list_contains(batches, {BATCH_COLUMN})) order by model, version",
            dataset,
        )
    datasets.delete_stored_counts(connection, dataset)
    table.update_row_counts()
    connection.execute("drop table _nb_erased")
    return erasure


def _fetch_names(connection: Connection, query: str, dataset: str) -> list[str]:
    return list(dict.fromkeys(name for (name,) in connection.execute(query, [dataset]).fetchall()))


def _render_identity_match(table: DatasetTable, columns: Sequence[str], target_columns: Sequence[str]) -> str:
    """Return the condition that `target_columns` hold the `columns` of an erased row, and of no live row."""
    return f"{_render_identity(target_columns)} in ({_render_erased_identities(table, _render_identity(columns))})"


def _render_identity(columns: Sequence[str]) -> str:
    """Return the SQL for `columns` as one string, which is null only if all of them are."""
    cells = [f"_nb_text({quote_identifier(name)})" for name in columns]
    return f"nullif(concat({', chr(31), '.join(cells)}), repeat(chr(31), {len(cells) - 1}))"


def _render_erased_identities(table: DatasetTable, identity: str) -> str:
    live_rows = datasets.get_live_rows_sql(table.connection, table.dataset)
    erased = f"select {identity} from _nb_erased"
    return f"{erased} except select {identity} from {live_rows} where {identity} in ({erased})"


def _delete_scores(
    table: DatasetTable, scores: ScoreTable, condition: str, key_columns: list[str], identifiers: list[str]
) -> int:
    """Delete the rows of `scores` that satisfy `condition`, or have an erased row's values.

    Those are the values of `key_columns` if `scores` has them, else of `identifiers`, else of all shared columns.
    """
    score_columns = {normalize_name(name): name for name in scores.columns if name not in ("prediction", "probability")}
    shared = {name: score_columns[key] for name in table.columns if (key := normalize_name(name)) in score_columns}
    if not shared:
        return 0
    has_key = bool(key_columns) and set(key_columns) <= shared.keys()
    columns = key_columns if has_key else [name for name in identifiers if name in shared] or list(shared)
    matches = [_render_identity_match(table, columns, [shared[name] for name in columns])]
    # A record may have been scored and never loaded. `condition` expects text, and a score table has typed columns.
    as_text = ", ".join(f"_nb_text({quote_identifier(shared[name])}) as {quote_identifier(name)}" for name in shared)
    row = _render_identity(list(shared.values()))
    rows = f"(select {as_text}, {row} as _nb_identity from {scores.sql_name}) as {table.sql_name}"
    if _is_applicable(table.connection, condition, rows):
        matches.append(f"{row} in (select _nb_identity from {rows} where {condition})")
    where = f"({' or '.join(matches)})"
    if scores.condition is not None:
        return tables.fetch_count(
            table.connection, f"delete from {scores.sql_name} where {scores.condition} and {where}"
        )
    if tables.fetch_count(table.connection, f"select count(*) from {scores.sql_name} where {where}"):
        log.warning(
            "The table %s has matching rows, but another dataset's model may have written them, so they stay. "
            "If they are scores of these records, delete them with `duckbayes sql --write`, and run `duckbayes "
            "vacuum`.",
            scores.name,
        )
    return 0


def _delete_keyed_scores(table: DatasetTable, key_columns: Sequence[str], condition: str) -> int:
    """Delete the rows of _nb_keyed_scores whose key was erased, or satisfies `condition`."""
    matches = [f"key in ({_render_erased_identities(table, datasets.get_key_sql(key_columns))})"]
    parts = (
        f"split_part(key, chr(31), {index}) as {quote_identifier(name)}" for index, name in enumerate(key_columns, 1)
    )
    rows = f"(select key as _nb_identity, {', '.join(parts)} from _nb_keyed_scores) as {table.sql_name}"
    if _is_applicable(table.connection, condition, rows):
        matches.append(f"key in (select _nb_identity from {rows} where {condition})")
    return tables.fetch_count(
        table.connection,
        f"delete from _nb_keyed_scores where dataset = {quote_literal(table.dataset)} and ({' or '.join(matches)})",
    )


def _is_applicable(connection: Connection, condition: str, relation: str) -> bool:
    """Return whether `condition` reads columns of the dataset, and `relation` has them all."""

    def can_bind(source: str) -> bool:
        try:
            connection.sql(f"select 1 from {source} where {condition}")
        except duckdb.BinderException:
            return False
        return True

    return can_bind(relation) and not can_bind("(select 1 as _nb_nothing)")
