"""Clients of the databases that are sources and sinks: one module per dialect, behind `Client`."""

from contextlib import AbstractContextManager
from importlib import import_module

from duckbayes.io.databases.client import Client, Column, RowFilter, TableName
from duckbayes.io.urls import get_backend_name

__all__ = ["Client", "Column", "RowFilter", "TableName", "open_client"]

# Imported on demand, because SQLAlchemy takes longer to import than a small file takes to score.
_CLIENT_TYPES = {
    "duckdb": ("duckdb", "DuckDBClient"),
    "mysql": ("mysql", "MySQLClient"),
    "postgresql": ("postgres", "PostgresClient"),
    "sqlite": ("sqlite", "SQLiteClient"),
}


def open_client(url: str, action: str, *, read_only: bool) -> AbstractContextManager[Client]:
    """Connect to `url`, in one transaction that commits if the block succeeds and `read_only` is false.

    A database error becomes a DuckbayesError whose message starts with "Cannot `action`".
    """
    module_name, type_name = _CLIENT_TYPES.get(get_backend_name(url), ("generic", "SQLAlchemyClient"))
    client_type: type[Client] = getattr(import_module(f"{__name__}.{module_name}"), type_name)
    return client_type.connect(url, action, read_only=read_only)
