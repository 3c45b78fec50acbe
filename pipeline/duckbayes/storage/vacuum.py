"""Rewriting the database file without its free blocks, and so without the bytes of deleted rows."""

import shutil
from pathlib import Path

import duckdb

from duckbayes.common.errors import DuckbayesError
from duckbayes.common.files import copy_permissions, sync_directory
from duckbayes.common.names import quote_identifier, quote_literal
from duckbayes.common.scratch import Connection
from duckbayes.storage import tables
from duckbayes.storage.database import IS_WINDOWS, get_vacuum_directory


def require_only_connection(connection: Connection, path: Path) -> None:
    """Raise an error if this process has another connection to `path`, which would go on writing to the old file."""
    if tables.fetch_count(connection, "from duckdb_connection_count()") > 1:
        raise DuckbayesError(
            f"This process has another connection to {path}, which is to be replaced. Close that first."
        )


def rewrite_file(connection: Connection, path: Path) -> None:
    """Replace the file `path` with a compact copy, and close `connection`, which holds its lock.

    The copy is renamed over the file, so a kill leaves either the old file or the new one.
    """
    require_only_connection(connection, path)
    path, directory = path.resolve(), get_vacuum_directory(path)
    copy_path = directory / path.name
    connection.execute("checkpoint")  # Removes the write-ahead log, which must not be replayed into the copy.
    [(catalog, storage_version, block_size)] = connection.execute(
        "select database_name, rtrim(tags['storage_version'], '+'), block_size from duckdb_databases() "
        "inner join pragma_database_size() using (database_name) where database_name = current_database()"
    ).fetchall()
    try:
        directory.mkdir(mode=0o700)
        connection.execute(
            f"attach {quote_literal(str(copy_path))} as _nb_copy "
            f"(type duckdb, storage_version {quote_literal(storage_version)}, block_size {block_size}); "
            f"copy from database {quote_identifier(catalog)} to _nb_copy; checkpoint _nb_copy; detach _nb_copy"
        )
        copy_permissions(path, copy_path)
        if IS_WINDOWS:
            connection.close()
            copy_path.replace(path)
            return
        # Closing the old file deletes `path`.wal, so the copy stays locked against other writers until then.
        with duckdb.connect(copy_path, read_only=True):
            copy_path.replace(path)
            connection.close()
        sync_directory(path.parent)
    except OSError as error:
        raise DuckbayesError(
            f"Could not rewrite {path}: {error.strerror}. Check that its directory can be written, and that the disk "
            "has room for a copy."
        ) from error
    finally:
        shutil.rmtree(directory, ignore_errors=True)
