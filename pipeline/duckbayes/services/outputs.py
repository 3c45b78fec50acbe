"""The overwrite guard of a command, built from its inputs and from what the database has loaded."""

import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext

import pyarrow as pa

from duckbayes.common.errors import DuckbayesError
from duckbayes.common.paths import expand_path
from duckbayes.common.templates import render_sql
from duckbayes.config.io import ReadOptions, WriteOptions
from duckbayes.io import writers
from duckbayes.io.databases.duckdb import DuckDBClient
from duckbayes.io.filesystem import is_database_url
from duckbayes.io.urls import get_backend_name
from duckbayes.io.writers.target import validate_write_options
from duckbayes.storage import datasets, tables
from duckbayes.storage.database import Database
from duckbayes.storage.inputs import find_table_name

StrPath = str | os.PathLike[str]


def build_guard(
    database: Database,
    sources: Sequence[object] = (),
    files: Iterable[StrPath | None] = (),
    read_options: ReadOptions | None = None,
) -> writers.OverwriteGuard:
    """Return a guard for `database`, all that it has loaded, `sources` and further input `files`.

    A source that is a database URL is protected only if `read_options` gives its table or query.
    """
    guard = writers.OverwriteGuard(database.path, [expand_path(file) for file in files if file])
    with database.read(internal_only=True) as connection:
        guard.loaded_identities = [
            path for (path,) in connection.execute(render_sql("services/loaded_sources")).fetchall()
        ]
        for source in sources:
            if is_database_url(source):
                if read_options and (read_options.table or read_options.query):
                    _add_database_source(guard, str(source), read_options)
            elif name := find_table_name(database, [source]):
                query = f"select * from {tables.find_relation(connection, name)}"
                guard.local_queries.append(query)
                guard.source_patterns += DuckDBClient(connection).find_scanned_files(query)
            elif isinstance(source, str | os.PathLike) and source != "-":
                guard.source_patterns.append(os.fspath(source))
    return guard


def _add_database_source(guard: writers.OverwriteGuard, url: str, read_options: ReadOptions) -> None:
    from duckbayes.io.readers.database import DatabaseSource

    source = DatabaseSource(url, read_options)
    guard.database_sources.append(source)
    if get_backend_name(url) == "duckdb":  # Its query or view may read files.
        with source.open_query() as (client, query):
            guard.source_patterns += client.find_scanned_files(query)


def check_destination(
    database: Database,
    options: WriteOptions,
    schema: pa.Schema | None = None,
    *,
    guard: writers.OverwriteGuard | None = None,
    replacement: writers.RowReplacement | None = None,
) -> None:
    """Connect to the output of `options`, and raise if it cannot take rows of `schema`. Nothing is written."""
    resolve_local_table(database, options)
    with database.read(internal_only=True) if options.is_local_table else nullcontext() as connection:
        writers.check_output(
            options, guard or build_guard(database), schema, connection=connection, replacement=replacement
        )


def resolve_local_table(database: Database, options: WriteOptions) -> str | None:
    """Return the name of the table of `database` that `options` selects, if any. Raise if it may not be written."""
    validate_write_options(options)
    if not options.is_local_table:
        return None
    with database.read(internal_only=True) as connection:
        schema, name = DuckDBClient(connection).locate_table(str(options.into))
        if schema not in (None, "main"):
            return f"{schema}.{name}"
        tables.check_name(name, "table")
        if datasets.find_dataset(connection, name):
            raise DuckbayesError(f"{name!r} is a dataset, and only `load` writes to it. Pass another name to --into.")
        return name
