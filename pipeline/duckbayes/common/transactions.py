"""DuckDB transactions that can be nested."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakSet

import duckdb

_in_transaction: WeakSet[duckdb.DuckDBPyConnection] = WeakSet()


@contextmanager
def open_transaction(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Commit the block's changes together, or roll them back. A nested block joins the outer transaction."""
    if connection in _in_transaction:
        yield
        return
    connection.begin()
    _in_transaction.add(connection)
    try:
        yield
        connection.commit()
    except BaseException:
        with suppress(duckdb.Error):
            connection.rollback()
        raise
    finally:
        _in_transaction.discard(connection)
