"""duckdb-engine's dialect, with reflection that asks DuckDB's own catalog.

The original sends PostgreSQL's catalog queries, which DuckDB 2 cannot run.
"""

from typing import Any

import sqlalchemy as sa
from duckdb_engine import Dialect
from sqlalchemy.engine.default import DefaultDialect

from duckbayes.common.templates import render_sql

_TYPES: dict[str, type[sa.types.TypeEngine[Any]]] = {
    "BIGINT": sa.BigInteger,
    "BOOLEAN": sa.Boolean,
    "DATE": sa.Date,
    "DOUBLE": sa.Double,
    "INTEGER": sa.Integer,
    "TIMESTAMP": sa.DateTime,
    "VARCHAR": sa.String,
}


def get_column_type(name: str) -> sa.types.TypeEngine[Any]:
    """Return SQLAlchemy's type for DuckDB's type `name`. Values of any other type pass through as DuckDB gives them."""
    if name.endswith("[]"):
        return sa.ARRAY(get_column_type(name.replace("[]", "")))
    return _TYPES.get(name, sa.types.NullType)()


class ReflectingDialect(Dialect):
    """Reflects columns, with their types and comments, but no constraints."""

    supports_statement_cache = False
    get_multi_columns = DefaultDialect.get_multi_columns  # type: ignore[assignment,unused-ignore]

    def get_columns(self, connection: sa.Connection, table_name: str, schema: str | None = None, **_: Any) -> Any:
        columns = connection.exec_driver_sql(render_sql("table_columns"), {"table": table_name, "schema": schema}).all()
        if not columns:
            raise sa.exc.NoSuchTableError(table_name)
        return [
            {"name": name, "type": get_column_type(kind), "nullable": nullable, "default": default, "comment": comment}
            for name, kind, nullable, default, comment in columns
        ]

    def _list_no_constraints(self, *_: Any, **__: Any) -> Any:
        return []

    get_multi_pk_constraint = get_multi_foreign_keys = get_multi_indexes = _list_no_constraints
    get_multi_unique_constraints = get_multi_check_constraints = get_multi_table_comment = _list_no_constraints
    get_foreign_keys = get_indexes = get_unique_constraints = get_check_constraints = _list_no_constraints

    def get_pk_constraint(self, *_: Any, **__: Any) -> Any:
        return {"name": None, "constrained_columns": []}

    def get_table_comment(self, *_: Any, **__: Any) -> Any:
        return {"text": None}
