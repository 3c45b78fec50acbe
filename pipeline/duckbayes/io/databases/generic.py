"""Any database that has a SQLAlchemy driver. The other server dialects extend this client."""

import math
import re
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, Self

import pyarrow as pa
import sqlalchemy as sa

from duckbayes.common.errors import DuckbayesError, get_first_line
from duckbayes.common.redaction import redact_passwords
from duckbayes.common.templates import render_sql
from duckbayes.io.cells import flatten_batch, get_flat_type, to_python_values
from duckbayes.io.columns import from_objects
from duckbayes.io.databases.client import Client, Column, RowFilter, TableName, wrap_query
from duckbayes.io.readers.records import compute_batch_size
from duckbayes.io.urls import make_invalid_url_error

CONNECT_TIMEOUT_SECONDS = 30
_FETCH_CELL_COUNT = 10_000  # More Python objects than this do not fit in the CPU cache.
_INSERT_CELL_COUNT = 200_000
_NO_PARAMETERS = {"no_parameters": True}


class SQLAlchemyClient(Client):
    """A client that uses only SQLAlchemy's portable operations."""

    driver_package: ClassVar[str] = "its SQLAlchemy driver"
    sqlglot_dialect: ClassVar[str | None] = None

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection

    @classmethod
    def create_engine(cls, url: sa.URL, connect_arguments: Mapping[str, object] | None = None) -> sa.Engine:
        """Return an unpooled engine for `url`. A dialect adds its default driver and `connect_arguments`."""
        return sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True, connect_args=connect_arguments or {})

    @classmethod
    @contextmanager
    def connect(cls, url: str, action: str, *, read_only: bool) -> Iterator[Self]:
        # No exception is chained here, because a driver's message may hold the password.
        parsed_url = _parse_url(url)
        try:
            engine = cls.create_engine(parsed_url)
        except (ImportError, sa.exc.ArgumentError, ValueError, TypeError):
            raise DuckbayesError(
                f"No installed driver accepts {redact_passwords(url)}. For a database, pip install "
                f"{cls.driver_package}. For a file on a web server, download it first."
            ) from None
        driver_errors = (sa.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error)
        try:
            connection = engine.connect()
        except (*driver_errors, TypeError, ValueError) as error:
            cause = _describe_error(error, parsed_url)
            raise DuckbayesError(
                f"Cannot {action}: {cause}. Check the URL, the password and that the server is running."
            ) from None
        client = cls(connection)
        try:
            with connection:
                try:
                    client.begin_transaction(read_only)
                    yield client
                    if not read_only:
                        connection.commit()
                except BaseException:
                    with suppress(*driver_errors):
                        client.roll_back()
                    raise
        except driver_errors as error:
            hint = "A source query must be one read-only select. " if read_only else ""
            raise DuckbayesError(
                f"Cannot {action}: {_describe_error(error, parsed_url)}. "
                f"{hint}Check the names, the column types and your privileges."
            ) from None

    def begin_transaction(self, read_only: bool) -> None:
        """Configure the transaction. A read-only one is never committed."""
        if read_only and self.connection.dialect.name == "oracle":
            self.execute_sql("set transaction read only")

    def roll_back(self) -> None:
        """Undo the changes made through this client."""
        self.connection.rollback()

    def execute_sql(self, statement: str) -> None:
        self.connection.exec_driver_sql(statement, execution_options=_NO_PARAMETERS).close()

    def fetch_values(self, template: str, **parameters: str | None) -> list[Any]:
        """Return the first column of the query in sql/databases/`template`.sql, with its `$name` parameters bound."""
        query = re.sub(r"\$(\w+)", r":\1", render_sql(f"databases/{template}"))
        return list(self.connection.scalars(sa.text(query), parameters))

    def list_schemas(self) -> list[str]:
        return sa.inspect(self.connection).get_schema_names()

    def list_tables(self, schema: str | None) -> list[str]:
        inspector = sa.inspect(self.connection)
        return inspector.get_table_names(schema) + inspector.get_view_names(schema)

    def get_columns(self, table: TableName) -> list[Column] | None:
        inspector = sa.inspect(self.connection)
        if not inspector.has_table(table.name, table.schema):
            return None
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # Of types from extensions.
            return list(map(_convert_column, inspector.get_columns(table.name, table.schema)))

    def get_query_columns(self, query: str) -> list[str]:
        with self.connection.exec_driver_sql(f"{wrap_query(query)} where 1 = 0", None, _NO_PARAMETERS) as result:
            return list(result.keys())

    def stream_query(self, query: str) -> Generator[pa.RecordBatch, None, None]:
        with self.connection.exec_driver_sql(query, None, {"stream_results": True, **_NO_PARAMETERS}) as result:
            names = list(result.keys()) if result.returns_rows else []
            description, fetch_size = result.cursor.description if names else (), 20
            self.inspect_result(description)
            yield pa.record_batch([pa.nulls(0)] * len(names), names=names)
            # The driver's rows cost half as much as SQLAlchemy's, but SQLAlchemy reads ahead on a server-side cursor.
            cursor = result if self.connection.dialect.supports_server_side_cursors else result.cursor
            while rows := cursor.fetchmany(fetch_size):
                columns = map(self.convert_cells, zip(*rows, strict=True), description)
                batch = pa.record_batch(list(columns), names=names)
                memory_bound = compute_batch_size(batch.num_rows, 4 * batch.get_total_buffer_size())
                fetch_size = min(max(100, _FETCH_CELL_COUNT // len(names)), memory_bound)
                yield batch

    def inspect_result(self, description: Sequence[Sequence[Any]]) -> None:
        """Receive the DB-API `description` of the query that is about to be streamed."""

    def convert_cells(self, cells: Sequence[Any], description: Sequence[Any]) -> pa.Array:
        """Return the driver's `cells` of the column with the DB-API `description` as an array."""
        return from_objects(cells)

    def get_server_identity(self) -> str:
        """Return text that is equal for all connections to this database."""
        return f"{self.connection.dialect.name}/{self.connection.engine.url.database}"

    def find_scanned_tables(self, query: str) -> set[str]:
        inspector = sa.inspect(self.connection)
        scanned: set[TableName] = set()
        pending = [(query, inspector.default_schema_name)]
        while pending:
            text, default_schema = pending.pop()
            for schema, name in _parse_table_names(text, self.sqlglot_dialect):
                if (table := TableName(schema or default_schema, name)) not in scanned:
                    scanned.add(table)
                    with suppress(sa.exc.SQLAlchemyError, NotImplementedError):  # Not a view, or a hidden one.
                        pending.append((inspector.get_view_definition(table.name, table.schema), table.schema))
        server = self.get_server_identity()
        return {f"{server}/{table.schema}.{table.name}".lower() for table in scanned}

    def is_bare_table(self, table: TableName) -> bool:
        return False  # Grants and triggers have no portable catalog.

    def get_sql_type(self, data_type: pa.DataType) -> sa.types.TypeEngine[Any]:
        """Return the SQLAlchemy type for `data_type`."""
        data_type = get_flat_type(data_type)
        if pa.types.is_decimal(data_type):
            return sa.Numeric(data_type.precision, data_type.scale)
        if pa.types.is_timestamp(data_type):
            return sa.DateTime(timezone=data_type.tz is not None)
        sql_types: list[tuple[Any, sa.types.TypeEngine[Any]]] = [
            (pa.types.is_boolean, sa.Boolean()),
            (pa.types.is_uint64, sa.Numeric(20, 0)),
            (pa.types.is_integer, sa.BigInteger()),
            (pa.types.is_floating, sa.Double()),
            (pa.types.is_date, sa.Date()),
            (pa.types.is_time, sa.Time()),
        ]
        return next((sql_type for matches_type, sql_type in sql_types if matches_type(data_type)), sa.Text())

    def get_parameter_type(self, data_type: pa.DataType) -> sa.types.TypeEngine[Any]:
        """Return the SQLAlchemy type with which values of `data_type` are bound."""
        return self.get_sql_type(data_type)

    def get_type_sql(self, data_type: pa.DataType) -> str:
        return self.get_sql_type(data_type).compile(self.connection.dialect)

    def quote_name(self, name: str) -> str:
        return self._restore_percent_signs(self.connection.dialect.identifier_preparer.quote(name))

    def quote_value(self, text: str) -> str:
        literal = sa.literal(text).compile(dialect=self.connection.dialect, compile_kwargs={"literal_binds": True})
        return self._restore_percent_signs(str(literal))

    def _restore_percent_signs(self, fragment: str) -> str:
        """Undo the doubling of % that only a statement with parameters needs."""
        return fragment.replace("%%", "%") if "format" in self.connection.dialect.paramstyle else fragment

    def build_equality(self, column: sa.ColumnClause[Any], text: str) -> sa.ColumnElement[bool]:
        """Return the condition that `column` is exactly `text`."""
        return column == sa.literal(text, sa.types.NullType())

    def _build_conditions(self, row_filter: RowFilter) -> list[sa.ColumnElement[bool]]:
        return [
            *(self.build_equality(sa.column(name), text) for name, text in row_filter.equal.items()),
            *(sa.column(name) < sa.literal(text, sa.types.NullType()) for name, text in row_filter.before.items()),
        ]

    def has_rows(self, table: TableName, row_filter: RowFilter) -> bool:
        query: sa.Select[Any] = sa.select(sa.literal_column("1")).select_from(sa.table(table.name, schema=table.schema))
        return self.connection.scalar(query.where(*self._build_conditions(row_filter)).limit(1)) is not None

    def delete_rows(self, table: TableName, row_filter: RowFilter) -> None:
        statement = sa.table(table.name, schema=table.schema).delete()
        self.connection.execute(statement.where(*self._build_conditions(row_filter)))

    def insert_batches(self, table: TableName, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        chunk_size = max(1, _INSERT_CELL_COUNT // len(schema))
        for batch in map(flatten_batch, batches):
            for offset in range(0, batch.num_rows, chunk_size):
                self.insert_rows(table, batch.slice(offset, chunk_size))

    def insert_rows(self, table: TableName, batch: pa.RecordBatch) -> None:
        """Insert a small, flat `batch` with one `executemany`."""
        keys = [f"c{index}" for index in range(batch.num_columns)]  # Not every column name is a valid parameter name.
        columns = [
            sa.Column(field.name, self.get_parameter_type(field.type), key=key)
            for key, field in zip(keys, batch.schema, strict=True)
        ]
        rows = zip(*map(to_python_values, batch.columns), strict=True)
        statement = sa.Table(table.name, sa.MetaData(), *columns, schema=table.schema).insert()
        self.connection.execute(statement, [dict(zip(keys, row, strict=True)) for row in rows])


def _parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # After an unescaped @, the rest of a password would be looked up and printed as the host name.
    if url is None or (url.password and "@" in text.partition("@")[2].partition("?")[0]):
        raise make_invalid_url_error(text)
    return url


def _describe_error(error: BaseException, url: sa.URL) -> str:
    """Return the first line of the driver's message in `error`, without the passwords of `url`."""
    message = str(getattr(error, "orig", None) or error)
    passwords = [values[0] for key, values in url.normalized_query.items() if re.search("(?i)passw|pwd", key)]
    for password in filter(None, [url.password, *passwords]):
        message = message.replace(password, "***")
    return " ".join(get_first_line(message).split())


def _convert_column(column: sa.engine.interfaces.ReflectedColumn) -> Column:
    sql_type = column["type"]
    is_generated = any(column.get(key) for key in ("default", "autoincrement", "identity", "computed"))
    return Column(
        column["name"],
        is_required=not column["nullable"] and not is_generated,
        is_numeric=isinstance(sql_type, sa.Integer | sa.Numeric | sa.Float),
        is_integer=isinstance(sql_type, sa.Integer),
        exact_limit=2**53 if isinstance(sql_type, sa.Float) else math.inf,
    )


def _parse_table_names(statement: str, dialect: str | None) -> set[tuple[str, str]]:
    """Return the schema and name of each table in a query or view definition. If it does not parse, every word."""
    import sqlglot
    from sqlglot.optimizer.scope import traverse_scope

    with suppress(sqlglot.errors.SqlglotError):
        if query := sqlglot.parse_one(statement, read=dialect).find(sqlglot.exp.Query):
            sources = (source for scope in traverse_scope(query) for source in scope.sources.values())
            return {(source.db, source.name) for source in sources if isinstance(source, sqlglot.exp.Table)}
    return set(re.findall(r"(?:(\w+)[`\"\]]?\.[`\"\[]?)?(\w+)", statement))
