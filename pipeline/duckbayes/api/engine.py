"""A SQLAlchemy engine on the database file."""

from os import PathLike

import sqlalchemy as sa
from sqlalchemy.dialects import registry

from duckbayes.common.errors import DuckbayesError
from duckbayes.storage.database import Database


def engine(path: str | PathLike[str] | None = None, *, write: bool = False) -> sa.Engine:
    """Return an engine for `select()`, `pandas.read_sql` and notebook tools. `duckbayes.views` declares the views.

    `path` defaults as `--db` does. The engine is read-only unless `write` is set. It keeps no connection open between
    uses, so an idle notebook does not lock the nightly job out.
    """
    file = Database(db=path).path
    if not file.is_file():
        raise DuckbayesError(f"{file} does not exist. Load data or train a model first, or pass the right path.")
    registry.register("duckdb.duckbayes", "duckbayes.api.dialect", "ReflectingDialect")
    url = sa.URL.create("duckdb+duckbayes", database=str(file))
    return sa.create_engine(url, poolclass=sa.NullPool, connect_args={"read_only": not write})
