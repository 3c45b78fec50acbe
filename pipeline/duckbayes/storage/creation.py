"""New database files. They are copies of one empty database in memory, because creating its views is slow."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Lock

import duckdb

from duckbayes.common import scratch
from duckbayes.common.files import sync_file
from duckbayes.common.names import quote_literal
from duckbayes.common.scratch import Connection
from duckbayes.common.transactions import open_transaction
from duckbayes.storage import schema

STORAGE_VERSION = "v1.4.0"  # DuckDB 2's own storage format does not open in 1.x clients.

FileState = tuple[int, int, int]

_template_lock = Lock()
_empty_file_content = bytearray()  # The content of the first file that this process created.


def open_template() -> Connection:
    """Return a connection to the empty database in memory, which is created on first use."""
    with _template_lock:
        return _create_template(os.getpid()).cursor()


@cache
def _create_template(process_id: int) -> Connection:
    with open_transaction(connection := duckdb.connect()):
        schema.install_schema(connection, {})
    return connection


@contextmanager
def open_new_database(path: Path, block_size: int = 262_144) -> Iterator[Connection]:
    """Yield a connection to a new file at `path` that has the schema. The file is complete when the block ends."""
    alias = f"_nb_new_{uuid.uuid4().hex}"
    options = f"type duckdb, storage_version '{STORAGE_VERSION}', block_size {block_size}"
    with scratch.configure_connection(open_template()) as connection:
        connection.execute(f"attach {quote_literal(str(path))} as {alias} ({options})")
        try:
            with open_transaction(connection):
                yield connection.execute(f"copy from database memory to {alias}; use {alias}")
            connection.execute(f"checkpoint {alias}")  # Detaching does it too, but reports no failure.
        except duckdb.FatalException:
            _create_template.cache_clear()  # The instance is invalid from now on.
            raise
        finally:
            with suppress(duckdb.Error):
                connection.execute(f"use memory; detach {alias}")


def read_file_state(path: Path) -> FileState:
    """Return what any commit to the database file `path` changes. This opens no file, which would release its lock."""
    status, log_path = path.stat(), path.with_name(f"{path.name}.wal")
    return status.st_size, status.st_mtime_ns, log_path.stat().st_size if log_path.exists() else 0


def _link_empty_file(temporary_path: Path, path: Path) -> FileState:
    temporary_path.unlink(missing_ok=True)
    _write_empty_file(temporary_path)
    state = read_file_state(temporary_path)
    try:
        path.hardlink_to(temporary_path)  # Unlike a rename, this cannot replace another process's file.
    except OSError:
        if path.exists():
            raise
        temporary_path.rename(path)  # The file system has no hard links.
    return state


def _write_empty_file(path: Path) -> None:
    if _empty_file_content:
        path.write_bytes(_empty_file_content)
        sync_file(path)
        return
    with open_new_database(path):
        pass
    _empty_file_content[:] = path.read_bytes()


def create_database_file(path: Path) -> FileState | None:
    """Create the file `path` and return its state, or None if it exists. DuckDB cannot open a partly created one."""
    prefix, state = f".{path.name}.new-", None
    if not path.exists():
        try:
            state = _link_empty_file(path.with_name(f"{prefix}{os.getpid()}"), path)
        except (OSError, duckdb.Error):
            if not path.exists():  # Otherwise another process has created it, and deleted this one's temporary file.
                raise
    for sibling in path.parent.iterdir():
        if sibling.name.startswith(prefix):
            with suppress(OSError):  # On Windows, another process may still have it open.
                sibling.unlink()
    return state
