"""The database file: creating it, waiting for its lock, and changing it in transactions."""

import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import duckdb

from duckbayes.common import scratch
from duckbayes.common.errors import DuckbayesError, UsageError, get_first_line
from duckbayes.common.names import quote_literal
from duckbayes.common.parallel import set_thread_count, start_task
from duckbayes.common.paths import expand_path
from duckbayes.common.scratch import Connection
from duckbayes.common.transactions import open_transaction
from duckbayes.config.declare import OptionValue, build_options, reject_unknown_options, select_options
from duckbayes.config.storage import DEFAULT_FILE_NAME, DatabaseOptions
from duckbayes.storage import schema
from duckbayes.storage.creation import FileState, create_database_file, read_file_state

IS_WINDOWS = sys.platform == "win32"  # There, a file cannot be replaced or deleted while it is open.

# DuckDB compresses each row group on one thread, so a wide table of few rows needs small ones to use every core.
WIDE_COLUMN_COUNT, WIDE_ROW_GROUP_SIZE = 256, 8_192

_WIDE_TABLES_QUERY = f"from duckdb_tables() where column_count >= {WIDE_COLUMN_COUNT}"


def get_vacuum_directory(path: Path) -> Path:
    """Return the directory in which `vacuum` builds the new copy of the database file `path`."""
    return path.resolve().with_name(f".{path.resolve().name}.vacuum")


def is_lock_conflict(message: str, is_windows: bool = IS_WINDOWS) -> bool:
    """Return whether DuckDB's IOException `message` may mean that another process holds the file.

    Only DuckDB's own words are matched: the operating system's part of the message is localized.
    """
    return ("Cannot open file" if is_windows else "Could not set lock") in message


class Database:
    """A database file. It is open only inside `read`, `write` or `hold`, so other processes can use it between."""

    def __init__(self, **options: OptionValue) -> None:
        reject_unknown_options(options, [DatabaseOptions], "a database")
        self.overrides = select_options(DatabaseOptions, options)
        self.options = build_options(DatabaseOptions, options)
        self.path = expand_path(self.options.db or os.environ.get("DUCKBAYES_DB") or DEFAULT_FILE_NAME).absolute()
        self._pending_connection: tuple[bool, Future[Connection | None]] | None = None
        self._held_connection: Connection | None = None
        self._shared_connection: Connection | None = None
        self._has_committed = False
        if self.options.threads:
            set_thread_count(self.options.threads)

    def require_file(self) -> None:
        """Raise an error if the file does not exist."""
        if not self.path.exists():
            raise DuckbayesError(f"{self.path} does not exist. Load data first, or pass the right --db.")

    def open_in_background(self, *, read_only: bool) -> None:
        """Start to open the file for the next `read` or `hold`, which tries again if that fails."""
        self._pending_connection = read_only, start_task(partial(self._try_connect, read_only))

    @contextmanager
    def read(self, *, internal_only: bool = False) -> Iterator[Connection]:
        """Yield a connection to read from, in the current format. An absent file has no datasets or models.

        With `internal_only`, an older file keeps its own public views and macros, which is much faster.
        """
        if self._shared_connection is not None and internal_only:
            yield self._shared_connection
            return
        if self._held_connection is not None:
            if not schema.is_current(schema.read_metadata(self._held_connection, self.path)):
                with self._open_transaction(self._held_connection):
                    pass
            yield self._held_connection
            return
        with (
            self._translate_errors(),
            self._connect(read_only=True) if self.path.exists() else duckdb.connect() as connection,
        ):
            schema.install_temporary(
                connection, schema.read_metadata(connection, self.path), internal_only=internal_only
            )
            yield connection

    @contextmanager
    def share_reads(self) -> Iterator[None]:
        """Give every `read` of the block that is `internal_only` the same connection."""
        previous = self._shared_connection
        with self.read(internal_only=True) as self._shared_connection:
            try:
                yield
            finally:
                self._shared_connection = previous

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Yield a connection inside one transaction, which first upgrades the file if that is needed."""
        with self.hold() as connection:
            with self._open_transaction(connection):
                yield connection
            self._has_committed = True

    @contextmanager
    def hold(self, column_count: int = 0) -> Iterator[Connection]:
        """Keep the file locked over several transactions. After an error, a new file with no commit is removed.

        `column_count` is the width of a table that the block will load, which sets the size of new row groups.
        """
        if self._held_connection is not None:
            yield self._held_connection
            return
        if not self.path.parent.is_dir():
            raise DuckbayesError(f"The directory {self.path.parent} does not exist. Create it, or pass another --db.")
        with self._translate_errors():
            created_state = self._create_file()
            with self._connect(read_only=False, is_wide=column_count >= WIDE_COLUMN_COUNT) as connection:
                schema.read_metadata(connection, self.path)
                # Another process may have written to the new file before this one got the lock.
                is_new = created_state is not None and created_state == read_file_state(self.path)
                shutil.rmtree(get_vacuum_directory(self.path), ignore_errors=True)  # Left by a killed process.
                self._held_connection, self._has_committed = connection, False
                try:
                    yield connection
                except BaseException:
                    if is_new and not self._has_committed:
                        self._remove_file(connection)
                    raise
                finally:
                    self._held_connection = None

    @contextmanager
    def _open_transaction(self, connection: Connection) -> Iterator[None]:
        metadata = schema.read_metadata(connection, self.path)
        with self._translate_errors(), open_transaction(connection):
            schema.install_schema(connection, metadata)
            yield

    def _remove_file(self, connection: Connection) -> None:
        """Delete the file, while `connection` still locks it if the operating system allows that."""
        with suppress(duckdb.Error, OSError):
            connection.execute("checkpoint")  # Removes the write-ahead log.
            if IS_WINDOWS:
                connection.close()
            self.path.unlink()

    def _create_file(self) -> FileState | None:
        try:
            return create_database_file(self.path)
        except OSError as error:
            raise duckdb.IOException(str(error.strerror)) from error

    def _try_connect(self, read_only: bool, is_wide: bool = False) -> Connection | None:
        """Return a new connection, or None if `vacuum` replaced the file between DuckDB's open and its lock."""
        inode = self.path.stat().st_ino if self.path.exists() else None
        connection = self._attach_file() if is_wide else duckdb.connect(self.path, read_only=read_only)
        if inode in (None, self.path.stat().st_ino):
            return self._configure_connection(connection, read_only)
        connection.close()
        return None

    def _take_pending_connection(self, read_only: bool, is_wide: bool) -> Connection | None:
        """Return the connection of `open_in_background` if it has this mode, and otherwise close it."""
        if not self._pending_connection:
            return None
        (is_read_only, future), self._pending_connection = self._pending_connection, None
        connection = None if future.exception() else future.result()
        if connection and (is_read_only != read_only or is_wide):
            connection.close()
            return None
        return connection

    def _connect(self, read_only: bool, is_wide: bool = False) -> Connection:
        deadline = time.monotonic() + self.options.wait
        if connection := self._take_pending_connection(read_only, is_wide):
            return connection
        while True:
            try:
                if connection := self._try_connect(read_only, is_wide):
                    return connection
            except duckdb.ResourceInUseException:
                is_wide = False  # This process has the file open, and only a plain connection can share it.
            except duckdb.ConnectionException:
                if not read_only:
                    raise DuckbayesError(f"This process has {self.path} open read-only. Close that first.") from None
                read_only = False  # This process has it open for writing, and all connections must use one mode.
            except duckdb.CatalogException:  # An in-memory database cannot be read-only.
                raise self._build_data_file_error() from None
            except duckdb.IOException as error:
                if not is_lock_conflict(str(error)) or not os.access(self.path, os.R_OK if read_only else os.W_OK):
                    raise
                if time.monotonic() >= deadline:
                    holder = re.search(r"PID (\d+)", str(error))
                    raise DuckbayesError(
                        f"{self.path} is in use by {f'process {holder[1]}' if holder else 'another process'}, still "
                        f"after {self.options.wait:g} s. Close it there, or wait longer with --wait SECONDS."
                    ) from None
                time.sleep(0.05)

    def _attach_file(self) -> Connection:
        """Return a connection that writes small row groups. DuckDB takes that option only in ATTACH."""
        connection = duckdb.connect(config={"temp_directory": f"{self.path}.tmp"})
        connection.execute(
            f"attach {quote_literal(str(self.path))} as _nb_file (type duckdb, row_group_size {WIDE_ROW_GROUP_SIZE}); "
            "use _nb_file"
        )
        return connection

    def _build_data_file_error(self) -> DuckbayesError:
        return DuckbayesError(f"{self.path} is a data file, not a DuckDB database. Pass another --db.")

    def _configure_connection(self, connection: Connection, read_only: bool) -> Connection:
        # DuckDB opens a CSV, JSON or Parquet file as an in-memory database, where every change would be lost.
        if not connection.execute("from duckdb_databases() where not internal and path is not null").fetchall():
            connection.close()
            raise self._build_data_file_error()
        if not read_only and connection.execute(_WIDE_TABLES_QUERY).fetchall():
            # Any checkpoint would merge that table's small row groups, which costs more than loading it did.
            # DatasetTable.update_row_counts turns this on again when rows have changed.
            connection.execute("set max_vacuum_tasks = 0")
        if self.options.threads:
            connection.execute("set threads = ?", [self.options.threads])
        if self.options.memory_limit:
            try:
                connection.execute("set memory_limit = ?", [self.options.memory_limit])
            except duckdb.Error:
                connection.close()
                raise UsageError(
                    f"--memory-limit cannot be {self.options.memory_limit!r}. Give a size such as 2GB."
                ) from None
        return scratch.configure_connection(connection)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Raise DuckDB's memory and I/O errors as DuckbayesError, with a hint."""
        try:
            yield
        except duckdb.OutOfMemoryException as error:
            raise DuckbayesError(f"{get_first_line(error)}. Raise --memory-limit, or lower --threads.") from error
        except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
            raise DuckbayesError(
                f"Could not use {self.path}: {get_first_line(error)}. Check that it is a DuckDB file, that its "
                "directory can be written, and that the disk has room."
            ) from error
