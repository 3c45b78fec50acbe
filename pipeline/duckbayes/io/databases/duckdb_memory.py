"""A bound on DuckDB's block cache, which would otherwise grow with every row that is read or written."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql

_BASE_BYTES = 48 << 20
_COLUMN_BYTES = 512 << 10  # A thread pins one block of values and one of validity per column.


@contextmanager
def limit_block_cache(connection: Connection, column_count: int, buffer_bytes: int) -> Iterator[None]:
    """Lower the memory limit to what is needed to stream `column_count` columns with `buffer_bytes` per thread."""
    with connection.cursor() as cursor:  # The limit is global, and is restored even if the transaction aborts.
        query = render_sql("databases/duckdb/memory_usage")
        [(old_limit, old_bytes, thread_count, used_bytes)] = cursor.execute(query).fetchall()
        new_bytes = _BASE_BYTES + used_bytes + thread_count * (_COLUMN_BYTES * column_count + buffer_bytes)
        if new_bytes >= old_bytes:
            yield
            return
        with suppress(duckdb.OutOfMemoryException):  # Another connection has allocated more in the meantime.
            cursor.execute(f"set memory_limit = '{new_bytes} bytes'")
        try:
            yield
        finally:
            with suppress(duckdb.Error):  # After a fatal error, that error is the one to report.
                cursor.execute("set memory_limit = ?", [old_limit])
