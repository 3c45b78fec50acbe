"""An in-memory DuckDB, for SQL that needs no database file."""

import os
from functools import cache, lru_cache
from threading import Lock
from typing import TYPE_CHECKING

import duckdb

from duckbayes.common.parallel import get_thread_count
from duckbayes.common.templates import render_sql

if TYPE_CHECKING:
    import pyarrow as pa

Connection = duckdb.DuckDBPyConnection

_instance_lock = Lock()


@cache
def _get_instance(process_id: int) -> Connection:
    """Return the instance of the process `process_id`. A forked child cannot use its parent's."""
    return duckdb.connect().execute(render_sql("values"))


@lru_cache(1)
def _limit_threads(process_id: int, thread_count: int) -> None:
    _get_instance(process_id).execute(f"set threads = {thread_count}")


def create_cursor() -> Connection:
    """Return a connection with DuckDB's default settings. Unlike `connect`, this does not import Arrow."""
    with _instance_lock:
        return _get_instance(os.getpid()).cursor()


def connect() -> Connection:
    """Return a connection for the calling thread, with the macros of sql/values.sql."""
    with _instance_lock:
        _limit_threads(os.getpid(), get_thread_count())
    return configure_connection(create_cursor())


def configure_connection(connection: Connection) -> Connection:
    """Return `connection`, configured so that no result depends on the machine and nothing is printed."""
    connection.execute("set enable_progress_bar = false; set python_enable_replacements = false; set timezone = 'UTC'")
    return connection


def query_tables(text: str, **tables: "pa.Table") -> "pa.Table":
    """Return the result of the query `text`, which refers to `tables` by their keywords."""
    with connect() as connection:
        for name, table in tables.items():
            connection.register(name, table)
        return connection.sql(text).to_arrow_table()
