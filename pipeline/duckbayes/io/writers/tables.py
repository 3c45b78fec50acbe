"""Table output. Rows wait in a spool, and are then written in one short transaction."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.errors import DuckbayesError, UsageError, format_names
from duckbayes.common.names import normalize_name
from duckbayes.common.redaction import redact_passwords
from duckbayes.common.scratch import Connection
from duckbayes.config.io import WriteOptions
from duckbayes.io.cells import format_column
from duckbayes.io.columns import is_text
from duckbayes.io.databases import Client, Column, RowFilter, TableName, open_client
from duckbayes.io.readers.stream import check_names
from duckbayes.io.spool import Spool
from duckbayes.io.urls import get_backend_name, get_database_file
from duckbayes.io.writers.atomic import check_writable
from duckbayes.io.writers.guard import OverwriteGuard
from duckbayes.io.writers.sink import Sink


class ExistingRowsError(DuckbayesError):
    """The table has rows that match a `RowReplacement` whose `may_replace` is false."""


class RowReplacement(NamedTuple):
    """The rows that a write deletes from a table that it adds to."""

    key: Mapping[str, str]  # The column values of the rows that the new rows replace.
    may_replace: bool = True  # If false, the existence of such rows raises ExistingRowsError.
    expired: RowFilter | None = None  # Further rows to delete.


class TableTarget(NamedTuple):
    """The table `options.into`, at the URL `options.output` or else on `connection`."""

    options: WriteOptions
    connection: Connection | None
    replacement: RowReplacement | None

    @property
    def description(self) -> str:
        location = f" at {redact_passwords(self.options.output)}" if self.options.output else ""
        return f"{self.options.into!r}{location}"

    def open_client(self) -> AbstractContextManager[Client]:
        """Return a client whose transaction commits if the block succeeds."""
        action = f"write table {self.description}"
        if self.options.output is not None:
            return open_client(self.options.output, action, read_only=False)
        if self.connection is None:
            raise UsageError("--into has no database to write to here. Pass -o with a file or a database URL.")
        from duckbayes.io.databases.duckdb import DuckDBClient

        return DuckDBClient.wrap_connection(self.connection, action)

    def check_table(self, schema: pa.Schema | None, guard: OverwriteGuard) -> None:
        """Raise if rows of `schema`, or if it is None any rows, cannot be written or would overwrite an input."""
        url = self.options.output
        if schema is not None:
            check_names(schema.names, "The result")
        if url and get_backend_name(url) == "duckdb" and normalize_name(str(self.options.into)).startswith("_nb_"):
            raise DuckbayesError(f"{self.options.into!r} is a reserved table name. Pass --into with another name.")
        if url and (path := get_database_file(url)):
            guard.check_database_file(path)
            check_writable(path)
            if not path.exists():  # Connecting would create the file.
                return
        with self.open_client() as client:
            table = client.locate_table(str(self.options.into))
            columns = _get_columns_by_key(client, table)
            if columns is not None:
                guard.check_table(client, url, table, columns, is_replaced=self.options.replace)
                self._check_existing_table(client, table, columns, schema)
            deletes = self.options.replace or self.replacement is not None
            client.check_privileges(table, exists=columns is not None, deletes=deletes)

    def _check_existing_table(
        self, client: Client, table: TableName, columns: dict[str, Column], schema: pa.Schema | None
    ) -> bool:
        """Raise if the existing `table` cannot take rows of `schema`. Return whether it is to be created anew."""
        options, replacement, subject = self.options, self.replacement, f"Table {self.description}"
        if not (options.replace or options.append or replacement):
            raise DuckbayesError(f"{subject} already exists. Pass --replace or --append, or choose another name.")
        if (options.replace or replacement) and (hazard := client.find_deletion_hazard(table)):
            raise DuckbayesError(f"Cannot replace rows of table {self.description}: {hazard}.")
        if options.replace and client.is_bare_table(table):
            return True
        if replacement and not options.replace:
            if absent_keys := [name for name in replacement.key if normalize_name(name) not in columns]:
                raise DuckbayesError(
                    f"{subject} has no column {absent_keys[0]!r}, so this job did not write it. Choose another name."
                )
            if not replacement.may_replace and client.has_rows(
                table, _rename_filter(RowFilter(replacement.key), columns)
            ):
                values = ", ".join(f"{name} = {value!r}" for name, value in replacement.key.items())
                raise ExistingRowsError(f"{subject} already has rows with {values}.")
        if schema is None:
            return False
        result_keys = set(map(normalize_name, schema.names))
        if not result_keys & columns.keys():
            raise DuckbayesError(
                f"{subject} has none of the columns {format_names(schema.names)}, so it holds something else. "
                "Choose another name."
            )
        if required := [
            column.name for key, column in columns.items() if column.is_required and key not in result_keys
        ]:
            raise DuckbayesError(
                f"{subject} requires {format_names(required)}, which the result lacks. Pass a feature through with "
                "--keep COL, or give the column a default."
            )
        return False

    def write_rows(self, schema: pa.Schema, spool: Spool) -> None:
        """Write the batches of `spool`, which have `schema`, in one transaction."""
        with self.open_client() as client:
            table = client.locate_table(str(self.options.into))
            columns = _get_columns_by_key(client, table)
            if columns is None:
                client.create_table(table, schema)
                client.insert_batches(table, schema, spool)
                return
            if self.options.replace or self.replacement:
                client.lock_table(table)
            if self._check_existing_table(client, table, columns, schema):
                client.rebuild_table(table, schema, spool)
                return
            self._check_values(schema, spool, columns)
            for field in schema:
                if normalize_name(field.name) not in columns:
                    client.add_column(table, field)
                    columns[normalize_name(field.name)] = Column(field.name)
            for row_filter in self._list_deletions():
                client.delete_rows(table, _rename_filter(row_filter, columns))
            schema = pa.schema(field.with_name(columns[normalize_name(field.name)].name) for field in schema)
            client.insert_batches(table, schema, (batch.rename_columns(schema.names) for batch in spool))

    def _list_deletions(self) -> Iterator[RowFilter]:
        if self.options.replace:
            yield RowFilter()
        elif self.replacement:
            yield from filter(None, (RowFilter(self.replacement.key), self.replacement.expired))

    def _check_values(self, schema: pa.Schema, spool: Spool, columns: dict[str, Column]) -> None:
        """Raise if an existing numeric column would silently change a value in `spool`."""
        targets = {field.name: columns.get(normalize_name(field.name)) for field in schema}
        numeric = {name: column for name, column in targets.items() if column and column.is_numeric}
        for batch in spool if numeric else ():
            for name, column in numeric.items():
                if (value := _find_inexact_value(batch[name], column)) is not None:
                    raise DuckbayesError(
                        f"Column {column.name!r} of table {self.description} is numeric, and would change the value "
                        f"{value!r}. Change the type of the column, or drop the table."
                    )


class TableSink(Sink):
    """The table of `target`."""

    def __init__(self, target: TableTarget, schema: pa.Schema) -> None:
        super().__init__(schema)
        self._target, self._spool = target, Spool("the output")

    def write_batch(self, batch: pa.RecordBatch) -> None:
        self._spool.write(batch)

    def finish_output(self) -> None:
        self._target.write_rows(self.schema, self._spool)

    def close(self) -> None:
        self._spool.close()


def _get_columns_by_key(client: Client, table: TableName) -> dict[str, Column] | None:
    columns = client.get_columns(table)
    return None if columns is None else {normalize_name(column.name): column for column in columns}


def _rename_filter(row_filter: RowFilter, columns: dict[str, Column]) -> RowFilter:
    """Return `row_filter` with its column names in the letter case of `columns`."""
    equal, before = (
        {columns.get(normalize_name(name), Column(name)).name: value for name, value in values.items()}
        for values in (row_filter.equal, row_filter.before)
    )
    return RowFilter(equal, before)


def _find_inexact_value(values: pa.Array, column: Column) -> str | None:
    """Return one of `values` that the numeric `column` would round or strip of leading zeros, if there is one."""
    if pa.types.is_floating(values.type) and not column.is_integer:
        return None
    if pa.types.is_signed_integer(values.type) and column.exact_limit >= 2**63:
        return None
    if pa.types.is_temporal(values.type) or pa.types.is_boolean(values.type):
        return None
    text = format_column(values)
    patterns = [r"^\s*[+-]?0\d+\s*$"] if is_text(values.type) else []
    patterns += [r"^\s*[+-]?\d*\.\d*[1-9]\d*\s*$|^[\d.-]+e-\d+$"] if column.is_integer else []
    if patterns and len(changed := text.filter(pc.match_substring_regex(text, "|".join(patterns)))):
        return str(changed[0].as_py())
    if column.exact_limit == float("inf"):
        return None
    long_integers = text.filter(pc.match_substring_regex(text, rf"^-?\d{{{len(str(column.exact_limit))},300}}$"))
    return next((value for value in long_integers.to_pylist() if abs(int(value)) >= column.exact_limit), None)
