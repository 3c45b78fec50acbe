"""The file format: tables, which are versioned and migrated, and views and macros, which are replaced.

sql/schema.sql creates the tables of format 1. The files in sql/migrations/N/ turn format N - 1 into format N, and a
new database runs all of them, so it has the same tables as a migrated one.
"""

import re
from functools import cache
from importlib.resources import files
from pathlib import Path

import duckdb
from xxhash import xxh3_64_hexdigest

from duckbayes.common.errors import DuckbayesError
from duckbayes.common.names import normalize_name, quote_literal
from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql

FORMAT_VERSION = 2


def _list_templates(directory: str) -> list[str]:
    entries = files("duckbayes.sql").joinpath(directory).iterdir()
    return sorted(f"{directory}/{entry.name.removesuffix('.sql')}" for entry in entries if entry.name.endswith(".sql"))


def _render_views(scope: str) -> list[str]:
    """Return the statements that create the views: over current versions for `scope` '', and over all for 'all_'."""
    fragments = {"scope": scope, "every_version": bool(scope), "only": "" if scope else "current_"}
    return [render_sql(name, **fragments) for name in _list_templates("views")]


def render_scoring_views() -> list[str]:
    """Return the statements that create only the views that Python reads a model from."""
    statements = (statement for text in _render_views("all_") for statement in text.split(";\n"))
    return [statement for statement in statements if re.search("create or replace (view _nb_all_|macro)", statement)]


def render_create_macro(temporary: bool) -> str:
    return "create or replace temp macro" if temporary else "create or replace macro"


def render_references(references: list[tuple[str, int]], *, temporary: bool = False) -> str:
    """Return the statement that creates `_nb_references`, from each `name` and `name@version` with its id."""
    ids = ", ".join(f"{quote_literal(normalize_name(reference))}: {id}" for reference, id in references)
    return f"{render_create_macro(temporary)} _nb_references() as map {{{ids}}}::map(varchar, integer)"


@cache
def render_objects() -> str:
    """Return the statements that create every view and macro."""
    statements = [
        render_sql("values"),
        render_references([]),
        *_render_views(""),
        *_render_views("all_"),
        *map(render_sql, _list_templates("macros")),
    ]
    return ";\n".join(dict.fromkeys(statements))


@cache
def render_tables(format_version: int = 0) -> str:
    """Return the statements that bring the tables from `format_version` to FORMAT_VERSION. 0 means no tables."""
    names = [] if format_version else ["schema"]
    for target_version in range(max(format_version, 1) + 1, FORMAT_VERSION + 1):
        names += _list_templates(f"migrations/{target_version}")
    return "\n;\n".join(map(render_sql, names))


def read_metadata(connection: Connection, path: Path) -> dict[str, str]:
    """Return the rows of _nb_meta, or none if duckbayes never wrote to `path`. A newer format raises an error."""
    try:
        metadata = dict(connection.execute("select name, value from _nb_meta").fetchall())
    except duckdb.CatalogException:
        return {}
    if int(metadata["format_version"]) > FORMAT_VERSION:
        raise DuckbayesError(
            f"{path} has format version {metadata['format_version']}, and this duckbayes reads up to "
            f"{FORMAT_VERSION}. Upgrade duckbayes; the file was not touched."
        )
    return metadata


@cache
def _get_current_metadata() -> dict[str, str]:
    return {"format_version": str(FORMAT_VERSION), "objects": xxh3_64_hexdigest(render_objects().encode())}


def is_current(metadata: dict[str, str]) -> bool:
    """Return whether a database with this `metadata` has the tables, views and macros of this release."""
    return metadata == _get_current_metadata()


def install_schema(connection: Connection, metadata: dict[str, str]) -> None:
    """Upgrade a database that has this `metadata`. The caller's transaction makes the upgrade atomic."""
    if is_current(metadata):
        return
    connection.execute(render_tables(int(metadata.get("format_version", 0))))
    connection.execute(render_objects())
    if metadata:
        _rebuild_dependent_objects(connection, temporary=False)
    connection.execute("delete from _nb_meta")
    connection.executemany("insert into _nb_meta values (?, ?)", list(_get_current_metadata().items()))


def install_temporary(connection: Connection, metadata: dict[str, str], *, internal_only: bool = False) -> None:
    """Give `connection` the result of `install_schema` as temporary objects, which shadow those of its file.

    `internal_only` leaves out the public views and macros, if the file has older ones.
    """
    if is_current(metadata):
        return
    migration = render_tables(int(metadata.get("format_version", 0)))
    changed_tables = set(re.findall(r"(?m)^(?:alter table|update|insert into|delete from) (\w+)", migration))
    for table in changed_tables - set(re.findall(r"create table (\w+)", migration)):
        connection.execute(f"create temp table {table} as from {table}")
    connection.execute(migration.replace("create table", "create temp table"))
    objects = (
        ";\n".join([render_sql("values"), *render_scoring_views()]) if metadata and internal_only else render_objects()
    )
    connection.execute(objects.replace("create or replace ", "create or replace temp "))
    if metadata and not internal_only:
        _rebuild_dependent_objects(connection, temporary=True)


def _rebuild_dependent_objects(connection: Connection, *, temporary: bool) -> None:
    """Create the macros of each model version and the typed view of each dataset."""
    from duckbayes.storage import column_types, datasets, macros  # A current file opens without Arrow.
    from duckbayes.storage.dataset_table import DatasetTable

    macros.rebuild_version_macros(connection, temporary=temporary)
    for dataset in datasets.list_datasets(connection):
        column_types.create_typed_view(DatasetTable(connection, dataset), temporary=temporary)
