"""PostgreSQL. With psycopg, rows move by COPY, which is several times faster than a cursor.

No state outlives a transaction, so the client works through PgBouncer in transaction mode.
"""

from collections.abc import Generator, Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from pyarrow import csv

from duckbayes.common.errors import DuckbayesError
from duckbayes.io.databases.client import TableName, wrap_query
from duckbayes.io.databases.generic import CONNECT_TIMEOUT_SECONDS, SQLAlchemyClient
from duckbayes.io.writers.csv import encode_csv_rows

_COPY_CHUNK_BYTES = 4 << 20
_ARROW_TYPES = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}


class PostgresClient(SQLAlchemyClient):
    """A client of PostgreSQL."""

    driver_package = "'psycopg[binary]'"

    @classmethod
    def create_engine(cls, url: sa.URL, connect_arguments: Mapping[str, object] | None = None) -> sa.Engine:
        url = url.set(drivername=f"postgresql+{url.drivername.partition('+')[2] or 'psycopg'}")
        if url.drivername.startswith("postgresql+psycopg"):
            defaults = {"connect_timeout": str(CONNECT_TIMEOUT_SECONDS), "client_encoding": "utf8"}
            url = url.set(query={**defaults, **url.query})
        return super().create_engine(url, {"prepare_threshold": None} if url.drivername.endswith("psycopg") else None)

    def begin_transaction(self, read_only: bool) -> None:
        if read_only:
            self.execute_sql("set transaction read only")
            self.execute_sql(
                "select set_config('datestyle', 'iso', true), set_config('extra_float_digits', '3', true), "
                "set_config('intervalstyle', 'postgres', true)"
            )

    def get_database_name(self) -> str | None:
        return str(self.connection.scalar(sa.text("select current_database()")))

    def get_query_columns(self, query: str) -> list[str]:
        return self._describe_query(query).names if self._psycopg else super().get_query_columns(query)

    @property
    def _psycopg(self) -> Any:
        """The psycopg connection, or None with another driver."""
        return self.connection.connection.driver_connection if self.connection.dialect.driver == "psycopg" else None

    def _describe_query(self, query: str) -> pa.Schema:
        # Binary results need the extended protocol, which rejects multiple statements.
        with self._psycopg.execute(f"{wrap_query(query)} limit 0", binary=True) as cursor:
            return pa.schema((column.name, _get_arrow_type(self._psycopg, column)) for column in cursor.description)

    def stream_query(self, query: str) -> Generator[pa.RecordBatch, None, None]:
        if not self._psycopg:
            yield from super().stream_query(query)
            return
        schema = self._describe_query(query)
        yield pa.RecordBatch.from_pylist([], schema)
        with self._psycopg.cursor() as cursor, cursor.copy(f"copy ({query}\n) to stdout (format csv)") as copy:
            chunk = bytearray()
            for row in copy:
                chunk += row
                if len(chunk) > _COPY_CHUNK_BYTES:
                    yield _parse_chunk(chunk, schema)
                    chunk = bytearray()
            if chunk:
                yield _parse_chunk(chunk, schema)

    def find_scanned_tables(self, query: str) -> set[str]:
        """Plan `query` and list the relations that it locked. Rolling back to the savepoint releases them."""
        savepoint = self.connection.begin_nested()
        self.get_query_columns(query)
        plan = self.connection.exec_driver_sql(f"explain {wrap_query(query)}", None, {"no_parameters": True})
        if any("Function Scan" in line for line in plan.scalars()):  # A function locks its tables only when it runs.
            self.execute_sql(f"{wrap_query(query)} limit 1")
        identifiers = set(self.fetch_values("postgres/locked_tables"))
        savepoint.rollback()
        return identifiers

    def is_bare_table(self, table: TableName) -> bool:
        return any(self.fetch_values("postgres/is_bare_table", table_name=self.quote_table(table)))

    def find_deletion_hazard(self, table: TableName) -> str | None:
        for child in self.fetch_values("postgres/cascading_tables", table_name=self.quote_table(table)):
            return f"a foreign key would cascade to the rows of {child!r}. Pass --append, or choose another table"
        return None

    def check_privileges(self, table: TableName, *, exists: bool, deletes: bool) -> None:
        if not exists:
            if not all(self.fetch_values("postgres/can_create_table", schema_name=table.schema)):
                raise DuckbayesError(
                    f"Cannot create table {table.name!r}: permission denied for its schema. Ask for the CREATE "
                    "privilege, or pass --into SCHEMA.TABLE."
                )
            self._check_name_length(table.name)
            return
        self.execute_sql(f"explain insert into {self.quote_table(table)} default values")
        if deletes:
            self.execute_sql(f"explain delete from {self.quote_table(table)}")

    def lock_table(self, table: TableName) -> None:
        """Without the lock, two concurrent replacements would each keep the other's new rows. Readers do not wait."""
        self.execute_sql(f"lock table {self.quote_table(table)} in share row exclusive mode")

    def define_column(self, field: pa.Field) -> str:
        self._check_name_length(field.name)
        return super().define_column(field)

    def _check_name_length(self, name: str) -> None:
        max_bytes = self.connection.dialect.max_identifier_length
        if len(name.encode()) > max_bytes:
            raise DuckbayesError(
                f"PostgreSQL would truncate the name {name!r} to {max_bytes} bytes. Shorten it, or write a file."
            )

    def insert_batches(self, table: TableName, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        table_sql = self.quote_table(table)
        # COPY FROM is not supported under a row security policy.
        if not self._psycopg or self.connection.scalar(sa.select(sa.func.row_security_active(table_sql))):
            super().insert_batches(table, schema, batches)
            return
        statement = f"copy {table_sql} ({', '.join(map(self.quote_name, schema.names))}) from stdin (format csv)"
        with self._psycopg.cursor() as cursor, cursor.copy(statement) as copy:
            for batch in batches:
                for chunk in encode_csv_rows(batch):
                    copy.write(chunk)

    def get_parameter_type(self, data_type: pa.DataType) -> sa.types.TypeEngine[Any]:
        """Leave text untyped, so that the server converts it to the column's type as COPY does."""
        sql_type = self.get_sql_type(data_type)
        return sa.types.NullType() if isinstance(sql_type, sa.Text) else sql_type


def _get_arrow_type(connection: Any, column: Any) -> pa.DataType:
    """Return the type for a psycopg `column` description. Types without an Arrow equivalent are text."""
    type_info = connection.adapters.types.get(column.type_code)
    if type_info is None or type_info.oid != column.type_code:  # An array's OID also finds its element type.
        return pa.string()
    if type_info.name == "numeric" and column.precision and 0 <= column.scale <= column.precision <= 38:
        return pa.decimal128(column.precision, column.scale)
    return _ARROW_TYPES.get(type_info.name, pa.string())


def _parse_chunk(chunk: bytearray, schema: pa.Schema) -> pa.RecordBatch:
    table = csv.read_csv(
        pa.py_buffer(chunk),
        csv.ReadOptions(column_names=schema.names, block_size=len(chunk) + 1),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=dict.fromkeys(schema.names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return pa.record_batch(list(map(_parse_column, table.columns, schema.types)), names=schema.names)


def _parse_column(chunks: pa.ChunkedArray, data_type: pa.DataType) -> pa.Array:
    text = chunks.combine_chunks()
    try:
        return pc.equal(text, "t") if data_type == pa.bool_() else text.cast(data_type)
    except pa.ArrowInvalid:
        return text  # A value such as the date `infinity` makes the whole column text.
