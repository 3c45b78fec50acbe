"""A table in each supported database, which tests reach both through duckbayes and directly."""

import os
import uuid
from functools import partial

import pytest

FILE_URLS = {"local": None, "sqlite": "sqlite:///other.db", "duckdb": "duckdb:///other.duckdb"}
REMOTE_BACKENDS = ["sqlite", "duckdb", "postgres", "pgbouncer", "mariadb"]


class DatabaseTable:
    """The table `name` at `url`, or in an in-memory DuckDB database if `url` is None."""

    def __init__(self, backend, url, name):
        import duckdb

        self.backend, self.url, self.name = backend, url, name
        self.connection = None if url else duckdb.connect()

    def open_sink(self, schema, replacement=None, **options):
        from duckbayes.config.io import WriteOptions
        from duckbayes.io import writers

        options = WriteOptions(output=self.url, into=self.name, **options)
        return writers.open_sink(
            options, schema, writers.OverwriteGuard(), connection=self.connection, replacement=replacement
        )

    def write_rows(self, table, **options):
        with self.open_sink(table.schema, **options) as sink:
            for batch in table.to_batches(2):
                sink.write(batch)

    def expand_sql(self, statement):
        """Return `statement` with the quoted table name for TABLE, and the backend's quote character for `."""
        return statement.replace("TABLE", f"`{self.name}`").replace("`", "`" if self.backend == "mariadb" else '"')

    def run_sql(self, *statements):
        """Run `statements` without duckbayes, and return the rows of the last."""
        import duckdb
        import sqlalchemy as sa

        statements = list(map(self.expand_sql, statements))
        if self.connection:
            return [self.connection.execute(statement).fetchall() for statement in statements][-1]
        if self.backend == "duckdb":
            with duckdb.connect("other.duckdb") as connection:
                return [connection.execute(statement).fetchall() for statement in statements][-1]
        with sa.create_engine(self.url, poolclass=sa.NullPool).begin() as connection:
            for statement in statements:
                result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
            return list(map(tuple, result)) if result.returns_rows else []


@pytest.fixture
def make_table(request, sh):
    """A function of a backend that returns a uniquely named DatabaseTable, which is dropped after the test."""

    def create_handle(backend, prefix="t_", kind="table"):
        url = FILE_URLS[backend] if backend in FILE_URLS else request.getfixturevalue(f"{backend}_url")
        table = DatabaseTable(backend, url, prefix + uuid.uuid4().hex[:8])
        if backend not in FILE_URLS:
            request.addfinalizer(partial(table.run_sql, table.expand_sql(f"drop {kind} if exists TABLE")))
        return table

    return create_handle


def get_server_url(variable):
    from conftest import unavailable

    return os.environ.get(variable) or unavailable(f"no server: start one with .ci/servers, which sets {variable}")


@pytest.fixture(scope="session")
def mariadb_url():
    """A SQLAlchemy URL of a MariaDB database in which tests may create tables."""
    return get_server_url("DUCKBAYES_TEST_MARIADB")


@pytest.fixture(scope="session")
def pgbouncer_url():
    """The database of `postgres_url`, through PgBouncer in transaction mode."""
    return get_server_url("DUCKBAYES_TEST_PGBOUNCER")
