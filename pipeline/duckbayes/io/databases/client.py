"""The operations that the reader, the writer and the overwrite guard need from a database."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from duckbayes.common.errors import DuckbayesError, format_names, suggest_name
from duckbayes.common.names import quote_identifier, quote_literal

_NAME_PART = r'"(?:""|[^"])+"|`[^`]+`|[^."`]+'


class TableName(NamedTuple):
    """A table in the database's own letter case. `schema` is None for the default schema."""

    schema: str | None
    name: str


class Column(NamedTuple):
    """A column of an existing table."""

    name: str
    is_required: bool = False  # NOT NULL, with no default.
    is_numeric: bool = False
    is_integer: bool = False  # The database rounds fractions.
    exact_limit: float = math.inf  # The database rounds integers of this magnitude or more.


@dataclass(frozen=True)
class RowFilter:
    """The rows in which each column of `equal` has its value, and each column of `before` is less than its value."""

    equal: Mapping[str, str] = field(default_factory=dict)
    before: Mapping[str, str] = field(default_factory=dict)


class Client(ABC):
    """One connection to a database, inside one transaction."""

    @classmethod
    @abstractmethod
    def connect(cls, url: str, action: str, *, read_only: bool) -> AbstractContextManager["Client"]:
        """See `open_client`."""

    @abstractmethod
    def execute_sql(self, statement: str) -> None:
        """Run a `statement` that has no parameters."""

    @abstractmethod
    def list_schemas(self) -> list[str]:
        """Return the names of the schemas."""

    @abstractmethod
    def list_tables(self, schema: str | None) -> list[str]:
        """Return the names of the tables and views in `schema`."""

    @abstractmethod
    def get_columns(self, table: TableName) -> list[Column] | None:
        """Return the columns of `table`, or None if it does not exist."""

    @abstractmethod
    def get_query_columns(self, query: str) -> list[str]:
        """Return the column names of `query` without reading its rows."""

    @abstractmethod
    def stream_query(self, query: str) -> Generator[pa.RecordBatch, None, None]:
        """Yield an empty batch with the column names, then the rows of `query`. Types may differ between batches."""

    @abstractmethod
    def find_scanned_tables(self, query: str) -> set[str]:
        """Return an identifier for each table that `query` reads, directly or through views.

        Identifiers from two connections are equal for the same table, however their URLs are written.
        """

    @abstractmethod
    def is_bare_table(self, table: TableName) -> bool:
        """Return whether `table` has only names and types: no index, constraint, default, grant, policy or trigger."""

    @abstractmethod
    def get_type_sql(self, data_type: pa.DataType) -> str:
        """Return the column type that stores `data_type` without loss."""

    @abstractmethod
    def has_rows(self, table: TableName, row_filter: RowFilter) -> bool:
        """Return whether any row of `table` matches `row_filter`."""

    @abstractmethod
    def delete_rows(self, table: TableName, row_filter: RowFilter) -> None:
        """Delete the rows of `table` that match `row_filter`."""

    @abstractmethod
    def insert_batches(self, table: TableName, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        """Insert `batches` into the columns of `table` that `schema` names."""

    def get_database_name(self) -> str | None:
        """Return the name that may precede a schema, as in `database.schema.table`."""
        return None

    def get_boolean_columns(self) -> set[str]:
        """Return the columns of the last streamed query that are declared boolean but were read as integers."""
        return set()

    def find_scanned_files(self, query: str) -> set[str]:
        """Return the paths and patterns of the files that `query` reads."""
        return set()

    def find_deletion_hazard(self, table: TableName) -> str | None:
        """Return the cause and a hint if rows of `table` cannot be deleted safely, else None."""
        return None

    def check_privileges(self, table: TableName, *, exists: bool, deletes: bool) -> None:  # noqa: B027
        """Raise if the user may not create `table`, or insert into it and, if `deletes`, delete from it."""

    def lock_table(self, table: TableName) -> None:  # noqa: B027
        """Block other writers of `table` until the transaction ends, where the transaction alone does not."""

    def quote_name(self, name: str) -> str:
        """Return `name` as a SQL identifier."""
        return quote_identifier(name)

    def quote_value(self, text: str) -> str:
        """Return a literal that the database converts to the type of the column that it is compared with."""
        return quote_literal(text)

    def quote_table(self, table: TableName) -> str:
        """Return `table` as a SQL name."""
        return ".".join(self.quote_name(part) for part in table if part is not None)

    def locate_table(self, name: str) -> TableName:
        """Return the table that `name` refers to, which need not exist.

        Letter case is ignored unless there is an exact match. A prefix is a schema only if that schema exists.
        """
        parts = re.findall(_NAME_PART, name)
        parts = list(map(_strip_name_quotes, parts)) if ".".join(parts) == name else name.split(".")
        if len(parts) == 3 and parts[0].lower() == (self.get_database_name() or "").lower():
            del parts[0]
        schema = _match_name(parts[0], self.list_schemas()) if len(parts) > 1 else None
        table = ".".join(parts[1:] if schema else parts)
        return TableName(schema, _match_name(table, self.list_tables(schema)) or table)

    def build_table_query(self, name: str, location: str) -> str:
        """Return a query for all rows of the table `name`, or raise if the database at `location` has none."""
        table = self.locate_table(name)
        if self.get_columns(table) is None:
            known_tables = self.list_tables(table.schema)
            hint = f"Pass --table with one of: {format_names(known_tables)}" if known_tables else "Check the URL"
            raise DuckbayesError(f"{location} has no table {name!r}.{suggest_name(table.name, known_tables)} {hint}.")
        return f"select * from {self.quote_table(table)}"

    def define_column(self, field: pa.Field) -> str:
        """Return the column definition for `field`."""
        return f"{self.quote_name(field.name)} {self.get_type_sql(field.type)}"

    def create_table(self, table: TableName, schema: pa.Schema) -> None:
        """Create an empty `table` with the columns of `schema`."""
        self.execute_sql(f"create table {self.quote_table(table)} ({', '.join(map(self.define_column, schema))})")

    def rebuild_table(self, table: TableName, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        """Replace the definition and the rows of `table` with `schema` and `batches`."""
        self.execute_sql(f"drop table {self.quote_table(table)}")
        self.create_table(table, schema)
        self.insert_batches(table, schema, batches)

    def add_column(self, table: TableName, field: pa.Field) -> None:
        """Add the nullable column `field` to `table`."""
        self.execute_sql(f"alter table {self.quote_table(table)} add {self.define_column(field)}")


def wrap_query(query: str) -> str:
    """Return `query` as a subquery of `select *`. The line break ends a trailing comment."""
    return f"select * from ({query}\n) source_rows"


def trim_query(query: str) -> str:
    """Return `query` without surrounding whitespace and the terminating semicolon, even before a comment."""
    return re.sub(r";[;\s]*(?:--[^\n']*\s*)*\Z", "", query).strip()


def _strip_name_quotes(part: str) -> str:
    return part[1:-1].replace(part[0] * 2, part[0]) if part[0] in '"`' else part


def _match_name(name: str, candidates: list[str]) -> str | None:
    """Return the candidate that equals `name`, else its lowercase form, else one that differs only in case."""
    matches = [candidate for candidate in candidates if candidate.lower() == name.lower()]
    return next((candidate for candidate in (name, name.lower(), *matches) if candidate in matches), None)
