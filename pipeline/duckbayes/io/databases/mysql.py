"""MySQL and MariaDB."""

import datetime
import re
from collections.abc import Generator, Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from duckbayes.common.errors import DuckbayesError
from duckbayes.io.columns import from_objects
from duckbayes.io.databases.client import TableName, wrap_query
from duckbayes.io.databases.generic import SQLAlchemyClient

_TINYINT, _TIME, _BIT = 1, 11, 16  # Type codes of the client protocol.
_COLLATION = "utf8mb4_bin"  # The default collations equate keys that differ in case or accents.


class MySQLClient(SQLAlchemyClient):
    """A client of MySQL or MariaDB. DDL commits at once there, so it precedes any change to rows, and is undone."""

    driver_package = "pymysql"
    sqlglot_dialect = "mysql"

    def __init__(self, connection: sa.Connection) -> None:
        super().__init__(connection)
        self._undo_statements: list[str] = []
        self._boolean_columns: set[str] = set()

    @classmethod
    def create_engine(cls, url: sa.URL, connect_arguments: Mapping[str, object] | None = None) -> sa.Engine:
        driver = url.drivername.partition("+")[2] or ("mysqldb" if find_spec("MySQLdb") else "pymysql")
        return super().create_engine(url.set(drivername=f"mysql+{driver}", query={"charset": "utf8mb4", **url.query}))

    def begin_transaction(self, read_only: bool) -> None:
        if read_only:
            self.execute_sql("set session transaction read only")  # DDL would end a single read-only transaction.
            self.execute_sql("start transaction read only")
        else:  # Without a strict mode, a value that does not fit its column is truncated with only a warning.
            self.execute_sql("set session sql_mode = concat_ws(',', nullif(@@sql_mode, ''), 'STRICT_ALL_TABLES')")

    def roll_back(self) -> None:
        super().roll_back()
        for statement in reversed(self._undo_statements):
            self.execute_sql(statement)

    def stream_query(self, query: str) -> Generator[pa.RecordBatch, None, None]:
        if not re.match(r"(?i)\s*call\s", query):
            # Only a select is valid as a subquery. This also rejects INTO OUTFILE, which a read-only session allows.
            self.execute_sql(f"{wrap_query(query)} limit 0")
        yield from super().stream_query(query)

    def inspect_result(self, description: Sequence[Sequence[Any]]) -> None:
        """BOOLEAN is an alias of TINYINT(1)."""
        self._boolean_columns = {
            column[0] for column in description if column[1] in (_TINYINT, _BIT) and column[3] == 1
        }

    def get_boolean_columns(self) -> set[str]:
        return self._boolean_columns

    def convert_cells(self, cells: Sequence[Any], description: Sequence[Any]) -> pa.Array:
        if description[1] == _BIT:
            cells = [int.from_bytes(cell) if isinstance(cell, bytes) else cell for cell in cells]
        elif description[1] == _TIME:
            cells = list(map(_convert_time, cells))
        elif description[1] in (7, 10, 12):  # TIMESTAMP, DATE, DATETIME: the zero date is a missing value.
            cells = [None if isinstance(cell, str) and cell.startswith("0000-00-00") else cell for cell in cells]
        return from_objects(cells)

    def get_server_identity(self) -> str:
        return str(self.connection.scalar(sa.text("select concat_ws(':', @@hostname, @@port)")))

    def is_bare_table(self, table: TableName) -> bool:
        return any(self.fetch_values("mysql/is_bare_table", schema_name=table.schema, table_name=table.name))

    def find_deletion_hazard(self, table: TableName) -> str | None:
        for child in self.fetch_values("mysql/cascading_tables", schema_name=table.schema, table_name=table.name):
            return f"a foreign key would cascade to the rows of {child!r}. Pass --append, or choose another table"
        for engine in self.fetch_values(
            "mysql/nontransactional_engine", schema_name=table.schema, table_name=table.name
        ):
            return f"its engine {engine} cannot roll back after a failure. Alter the table to ENGINE = InnoDB"
        return None

    def check_privileges(self, table: TableName, *, exists: bool, deletes: bool) -> None:
        if exists:
            self.execute_sql(f"explain insert into {self.quote_table(table)} () values ()")
            if deletes:
                self.execute_sql(f"explain delete from {self.quote_table(table)}")
        elif table.schema is None and self.connection.dialect.default_schema_name is None:
            raise DuckbayesError("The URL names no database. Add it to the URL, or pass --into DATABASE.TABLE.")

    def get_sql_type(self, data_type: pa.DataType) -> sa.types.TypeEngine[Any]:
        sql_type = super().get_sql_type(data_type)
        if isinstance(sql_type, sa.DateTime | sa.Time):  # The default precision is whole seconds.
            return mysql.DATETIME(fsp=6) if isinstance(sql_type, sa.DateTime) else mysql.TIME(fsp=6)
        return mysql.MEDIUMTEXT(charset="utf8mb4", collation=_COLLATION) if isinstance(sql_type, sa.Text) else sql_type

    def build_equality(self, column: sa.ColumnClause[Any], text: str) -> sa.ColumnElement[bool]:
        exact_text = sa.cast(sa.cast(column, mysql.CHAR(charset="utf8mb4")), sa.BINARY)
        is_date = re.fullmatch(r"\d{4}-\d\d-\d\d", text)  # A DATETIME column has another text for the same date.
        condition = super().build_equality(column, text)
        return condition if is_date else condition & (exact_text == text.encode())

    def create_table(self, table: TableName, schema: pa.Schema) -> None:
        columns = ", ".join(map(self.define_column, schema))
        self.execute_sql(f"create table {self.quote_table(table)} ({columns}) engine = InnoDB")
        self._undo_statements.append(f"drop table if exists {self.quote_table(table)}")

    def add_column(self, table: TableName, field: pa.Field) -> None:
        super().add_column(table, field)
        self._undo_statements.append(f"alter table {self.quote_table(table)} drop {self.quote_name(field.name)}")

    def rebuild_table(self, table: TableName, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        """Fill a staging table, and swap it in with one atomic RENAME."""
        staging_table, old_table = (TableName(table.schema, f"_duckbayes_{uuid4().hex}") for _ in range(2))
        self.create_table(staging_table, schema)
        self.insert_batches(staging_table, schema, batches)
        target_sql, staging_sql, old_sql = map(self.quote_table, (table, staging_table, old_table))
        self.execute_sql(f"rename table {target_sql} to {old_sql}, {staging_sql} to {target_sql}")
        self.execute_sql(f"drop table {old_sql}")

    def insert_rows(self, table: TableName, batch: pa.RecordBatch) -> None:
        if any(getattr(data_type, "tz", None) for data_type in batch.schema.types):
            self.execute_sql("set time_zone = '+00:00'")  # A TIMESTAMP column converts from the session's time zone.
        super().insert_rows(table, pa.record_batch(list(map(_convert_column, batch.columns)), names=batch.schema.names))


def _convert_time(cell: object) -> object:
    """Return the driver's timedelta for a TIME value as a time of day, or outside that range as `hours:mm:ss`."""
    if not isinstance(cell, datetime.timedelta):
        return cell
    time_of_day = (datetime.datetime.min + abs(cell)).time()
    if cell.days == 0:
        return time_of_day
    return f"{'-' * (cell.days < 0)}{24 * abs(cell).days + time_of_day.hour:02}{time_of_day.isoformat()[2:]}"


def _convert_column(column: pa.Array) -> pa.Array:
    """Return `column` with instants in UTC and NaN as null, since MySQL stores neither offsets nor NaN."""
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp(column.type.unit))
    return pc.if_else(pc.is_nan(column), None, column) if pa.types.is_floating(column.type) else column
