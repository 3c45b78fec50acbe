"""Every public view as a SQLAlchemy table: `from duckbayes.views import nb_prior`.

The declarations come from the same SQL that makes the views, so the two cannot drift apart, and need no file.
"""

import duckdb
import sqlalchemy as sa

from duckbayes.api.dialect import get_column_type
from duckbayes.common.templates import render_sql
from duckbayes.storage import schema


def _declare_views() -> sa.MetaData:
    declared = sa.MetaData()
    with duckdb.connect() as connection:
        schema.install_schema(connection, {})
        for view, description, columns in connection.execute(render_sql("public_views")).fetchall():
            declared_columns = (
                sa.Column(name, get_column_type(kind), comment=comment) for name, kind, comment in columns
            )
            sa.Table(view, declared, *declared_columns, comment=description)
    return declared


metadata = _declare_views()
__all__ = ["metadata"]
__all__ += metadata.tables


def __getattr__(name: str) -> sa.Table:
    if name not in metadata.tables:
        raise AttributeError(f"There is no view {name!r}. The views are: {', '.join(metadata.tables)}.")
    return metadata.tables[name]


def __dir__() -> list[str]:
    return list(__all__)
