"""The empty tables and the scoring views in the in-memory database, for a version that is in no file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock

from duckbayes.common import scratch
from duckbayes.common.scratch import Connection
from duckbayes.storage import schema

_schema_lock = Lock()


def install_memory_schema() -> None:
    """Create the tables and the scoring views, unless this process has done so."""
    with _schema_lock:
        _install_schema(os.getpid())


@cache
def _install_schema(process_id: int) -> None:
    with scratch.create_cursor() as connection:
        connection.execute(";".join(["begin", schema.render_tables(), *schema.render_scoring_views(), "commit"]))


@contextmanager
def open_memory_transaction() -> Iterator[Connection]:
    """Yield a connection to the empty tables, in a transaction that is never committed."""
    install_memory_schema()
    with scratch.connect() as connection:
        yield connection.begin()
