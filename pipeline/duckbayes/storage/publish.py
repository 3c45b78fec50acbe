"""The analysts' copy: one version of a model, the views and macros, and on request its scores and run history."""

import logging
from collections.abc import Collection
from pathlib import Path

from duckbayes.common.names import quote_identifier, quote_literal
from duckbayes.common.scratch import Connection
from duckbayes.io.writers.exports import EXPORT_BLOCK_SIZE
from duckbayes.model.stored import StoredModel
from duckbayes.storage import macros, versions
from duckbayes.storage.creation import open_new_database
from duckbayes.storage.database import Database
from duckbayes.storage.score_tables import find_score_tables, register_score_table
from duckbayes.storage.versions import Version

log = logging.getLogger(__name__)


def publish_database(
    database: Database, stored: StoredModel, version: Version, path: Path, parts: Collection[str]
) -> None:
    """Create the database of `version` at the unused `path`, with the `parts` of its history in `database`."""
    with open_new_database(path, EXPORT_BLOCK_SIZE) as connection:
        versions.insert_version(connection, stored, {"id": 1})
        connection.execute("insert into _nb_current values (?, 1, false, ?)", [version.model, version.version])
        macros.create_version_macros(connection, 1, stored)
        macros.refresh_references(connection)
        if parts:
            with database.read() as source:
                _copy_history(source, connection, version.model, parts)


def _copy_history(source: Connection, target: Connection, model: str, parts: Collection[str]) -> None:
    """Copy the `parts` that belong to `model`: its scores, runs, drift and performance."""

    def copy_rows(statement: str, query: str) -> None:
        target.register("_nb_copied", source.sql(query).to_arrow_reader())
        target.execute(f"{statement} from _nb_copied")
        target.unregister("_nb_copied")

    is_model = f"model = {quote_literal(model)}"
    # A run that failed before it had a model belongs to it by its job.
    runs = f"from _nb_runs where coalesce({is_model}, job in (select job from _nb_runs where {is_model}))"
    if "runs" in parts or "drift" in parts:  # nb_drift takes its dates from the runs.
        copy_rows("insert into _nb_runs by name", runs)
    if "drift" in parts:
        copy_rows("insert into _nb_drift by name", f"from _nb_drift where run in (select run {runs})")
    if "performance" in parts:
        copy_rows("insert into _nb_performance by name", f"from _nb_performance where {is_model}")
    if "scores" in parts:
        score_tables = [table for table in find_score_tables(source, [model]) if table.condition]
        if not score_tables:
            log.warning("The database has no table of scores by %s to export. `score --into` writes one.", model)
        for table in score_tables:
            if table.sql_name != quote_identifier(table.name):
                target.execute(f"create schema if not exists {quote_identifier(table.name.partition('.')[0])}")
            copy_rows(f"create table {table.sql_name} as", f"from {table.sql_name} where {table.condition}")
            register_score_table(target, table.name, model, is_replaced=True)
