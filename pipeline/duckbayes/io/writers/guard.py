"""The overwrite guard: the one place that decides whether an output may replace what exists."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from duckbayes.common.errors import DuckbayesError
from duckbayes.common.names import BATCH_COLUMN
from duckbayes.common.paths import expand_path
from duckbayes.config.io import ReadOptions
from duckbayes.io import patterns, signatures, urls
from duckbayes.io.databases import Client, TableName
from duckbayes.io.filesystem import get_canonical_url, is_object_url, resolve_url
from duckbayes.io.temporary import create_temporary_directory
from duckbayes.io.writers.exports import check_earlier_export
from duckbayes.io.writers.target import is_device

if TYPE_CHECKING:
    from duckbayes.io.readers.database import DatabaseSource

_LOG_SUFFIXES = (".wal", "-wal", "-shm", "-journal")
_SCORE_COLUMNS = {"prediction", "probability"}


@dataclass
class OverwriteGuard:
    """What a command must not overwrite. Every DuckDB and SQLite file is protected without being listed."""

    database_path: Path | None = None
    input_files: list[Path] = field(default_factory=list)
    source_patterns: list[str] = field(default_factory=list)  # Paths, directories, patterns and object URLs.
    database_sources: list["DatabaseSource"] = field(default_factory=list)
    local_queries: list[str] = field(default_factory=list)  # Inputs that are relations of the database.
    loaded_identities: list[str] = field(default_factory=list)  # The `Source.identity` of all that was ever loaded.

    def check_output(self, output: str | Path, *, is_export: bool = False) -> None:
        """Raise if a file at the path or object URL `output` would replace or become an input, or replace a database.

        If `is_export`, the file may replace an earlier export. A database URL is checked by `check_table` instead.
        """
        if is_object_url(str(output)):
            self._check_object(str(output), is_export)
        elif not urls.is_url(output) and not is_device(path := expand_path(output)):
            self._check_not_input(path)
            self._check_not_database(path, is_export)
            if path.exists() and any(patterns.is_same_file(path, file) for file in self._list_loaded_files()):
                raise _make_loaded_error(path)

    def check_directory(self, output: str) -> None:
        """Raise if replacing the directory at the path or URL `output` would delete an input or a loaded file."""
        if urls.is_url(output) and not output.startswith("file:"):
            prefix = f"{get_canonical_url(output).rstrip('/')}/" if is_object_url(output) else output
            members = [identity for identity in self.loaded_identities if identity.startswith(prefix)]
        else:
            directory = expand_path(output.removeprefix("file:")).resolve()
            files = [*self.input_files, *self._list_loaded_files()]
            members = [str(file) for file in files if file.exists() and file.resolve().is_relative_to(directory)]
            self._check_not_input(directory / "part-00000.parquet", directory)
        if members:
            raise DuckbayesError(
                f"{output} holds {members[0]}, which is an input or was loaded, and would be overwritten. "
                "Choose another output."
            )

    def check_database_file(self, path: Path) -> None:
        """Raise if a table must not be written to the DuckDB or SQLite file at `path`."""
        if self.database_path and patterns.is_same_file(path, self.database_path):
            raise DuckbayesError(f"{path} is an input or the database. For a table in the database, pass only --into.")
        if signatures.detect_database_format(path) is None:
            self.check_output(path)

    def check_table(
        self, client: Client, url: str | None, table: TableName, columns: Collection[str], *, is_replaced: bool
    ) -> None:
        """Raise if the existing `table` at `url`, or in the database if `url` is None, must not be changed.

        `columns` are its normalized column names. A source may read earlier scores that are appended to, as an
        incremental query does, and earlier scores may be replaced even after they were loaded.
        """
        is_earlier_output = set(columns) >= _SCORE_COLUMNS
        if url and BATCH_COLUMN in columns and "_nb_datasets" in client.list_tables(None):
            raise DuckbayesError(f"{table.name!r} is a dataset, and only `load` writes to it. Pass another --into.")
        has_inputs = self.database_sources or (self.local_queries and url is None)
        if is_earlier_output and not (is_replaced and has_inputs):
            return
        target_ids = client.find_scanned_tables(f"select * from {client.quote_table(table)}")
        is_input = url is None and any(target_ids & client.find_scanned_tables(query) for query in self.local_queries)
        if is_input or any(target_ids & _find_source_tables(source) for source in self.database_sources):
            raise DuckbayesError(
                f"Table {table.name!r} is the input, or the input reads it, and it would be overwritten. "
                "Pass --into with another name."
            )
        if url and not is_earlier_output and target_ids & self._find_loaded_tables(url):
            raise _make_loaded_error(f"Table {table.name!r}")

    def _check_not_input(self, path: Path, name: Path | None = None) -> None:
        if any(patterns.is_same_file(path, file) for file in self.input_files):
            raise DuckbayesError(f"{path} is an input, and would be overwritten. Choose another output.")
        for source in self.source_patterns:
            if not urls.is_url(source) and (
                patterns.is_covered_by_source(path, source)
                or (path.exists() and patterns.is_linked_from_source(path, source))
            ):
                raise _make_source_error(name or path, source, exists=path.exists())

    def _check_not_database(self, path: Path, is_export: bool) -> None:
        # Compare paths before reading: closing any handle of a file drops this process's POSIX locks on it.
        owners = [Path(str(path).removesuffix(suffix)) for suffix in _LOG_SUFFIXES]
        for owner in dict.fromkeys([path, *owners]):
            if self.database_path and patterns.is_same_file(owner, self.database_path):
                description = "the database"
            elif database_format := signatures.detect_database_format(owner):
                if is_export and owner == path and database_format == "DuckDB":
                    check_earlier_export(path.resolve(), str(path))
                    continue
                description = f"a {database_format} database"
            else:
                continue
            raise _make_database_error(path, description if owner == path else f"the log of {description}")

    def _check_object(self, url: str, is_export: bool) -> None:
        from pyarrow import fs

        name, (filesystem, key) = get_canonical_url(url), resolve_url(url)
        exists = filesystem.get_file_info(key).is_file
        for source in filter(is_object_url, self.source_patterns):
            if patterns.match_parts(name.split("/"), get_canonical_url(source).rstrip("/").split("/")):
                raise _make_source_error(name, source, exists=exists)
        if not exists:
            return
        if any(name in (identity, identity.rpartition("#")[0]) for identity in self.loaded_identities):
            raise _make_loaded_error(name)
        with filesystem.open_input_file(key) as file:
            database_format = signatures.parse_database_header(file.read(signatures.HEADER_BYTES))
        if is_export and database_format == "DuckDB":
            with create_temporary_directory() as directory:
                fs.copy_files(key, str(directory / "export.duckdb"), filesystem, fs.LocalFileSystem())
                check_earlier_export(directory / "export.duckdb", name)
        elif database_format:
            raise _make_database_error(name, f"a {database_format} database")

    def _list_loaded_files(self) -> Iterator[Path]:
        """Yield the path of each loaded file. The identity of a sheet is `path#sheet`."""
        for identity in self.loaded_identities:
            if not urls.is_url(identity) and "#(" not in identity:
                yield from map(Path, filter(None, (identity, identity.rpartition("#")[0])))

    def _find_loaded_tables(self, url: str) -> set[str]:
        """Return the identifiers of the tables at `url` that were loaded, directly or by a query."""
        from duckbayes.io.readers.database import DatabaseSource

        target_key = _get_database_key(urls.get_database_identity(url, "").removesuffix("#"))
        table_ids: set[str] = set()
        for identity in self.loaded_identities:
            location, _, relation = identity.partition("#")
            if relation and _get_database_key(location) == target_key:
                options = ReadOptions(query=relation[1:-1]) if relation.startswith("(") else ReadOptions(table=relation)
                with suppress(DuckbayesError):  # The source no longer exists, or was on another server.
                    table_ids |= _find_source_tables(DatabaseSource(url, options))
        return table_ids


def _get_database_key(location: str) -> tuple[str, str]:
    """Return what is equal for all host names, ports and users of the database at the path or URL `location`."""
    if not urls.is_url(location):
        return "", location
    return urls.get_backend_name(location), location.partition("?")[0].rpartition("/")[2]


def _find_source_tables(source: "DatabaseSource") -> set[str]:
    with source.open_query() as (client, query):
        return client.find_scanned_tables(query)


def _make_source_error(output: Path | str, source: str, *, exists: bool) -> DuckbayesError:
    outcome = "is an input, and would be overwritten" if exists else "would become an input"
    return DuckbayesError(f"{output} {outcome}: the source {source} covers it. Choose another output.")


def _make_loaded_error(output: Path | str) -> DuckbayesError:
    return DuckbayesError(
        f"{output} was loaded or trained on, and would be overwritten. Choose another output, or delete it first."
    )


def _make_database_error(output: Path | str, description: str) -> DuckbayesError:
    return DuckbayesError(f"{output} is {description}, and would be overwritten. Choose another output.")
