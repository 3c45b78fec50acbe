"""Fixtures that all tests share."""

import csv
import gc
import io
import os
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

pytest_plugins = ["s3_plugin"]

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def unavailable(reason):
    """Skip a test whose data or server is absent. In CI nothing may be absent."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def datasets():
    """The directory of public data sets, which is not part of the repository."""
    directory = Path(os.environ.get("DUCKBAYES_DATASETS", ROOT.parent / "shared" / "datasets"))
    if not directory.is_dir():
        unavailable("the public data sets are absent: set DUCKBAYES_DATASETS")
    return directory


@pytest.fixture(scope="session")
def postgres_url():
    """A SQLAlchemy URL of a PostgreSQL database in which tests may create tables."""
    return os.environ.get("DUCKBAYES_TEST_POSTGRES") or unavailable("no PostgreSQL: set DUCKBAYES_TEST_POSTGRES")


class Shell:
    """Runs duckbayes commands in the test's own directory."""

    def __call__(self, command, code=0, input=None):
        """Run a command line, check its exit code, and return click's result."""
        from duckbayes.cli import cli

        arguments = shlex.split(command) if isinstance(command, str) else list(map(str, command))
        result = CliRunner().invoke(cli, arguments, input=input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def rows(self, command):
        """The CSV that a command prints, as dictionaries."""
        return list(csv.DictReader(io.StringIO(self(command).stdout, newline="")))

    def numbers(self, command, column):
        return [float(row[column]) for row in self.rows(command)]

    def query(self, query):
        """The rows of a query, from a plain DuckDB connection."""
        import duckdb

        with duckdb.connect("duckbayes.duckdb", read_only=True) as connection:
            return connection.execute(query).fetchall()

    def file(self, name, rows):
        """Write a file whose lines are separated by ' / '."""
        Path(name).write_text(rows.replace(" / ", "\n") + "\n", encoding="utf-8")
        return name

    def train(self, rows, options="", name="t"):
        """Load rows whose label column is `label`, and train on them."""
        self(f"load {name} {self.file(f'{name}.csv', rows)}")
        return self(f"train {name} --label label {options}")

    def score(self, rows, options="", name="t"):
        return self.rows(f"score {name} {self.file('new.csv', rows)} {options}")


@pytest.fixture
def sh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DUCKBAYES_DB", raising=False)
    return Shell()


@pytest.fixture
def small_chunks(monkeypatch):
    """Cut files every few rows, so that a short file has many borders between batches."""
    monkeypatch.setattr("duckbayes.io.readers.delimited.CHUNK_BYTES", 32)
    monkeypatch.setattr("duckbayes.io.readers.delimited._MIN_CHUNK_ROWS", 1)


T = "colour,size,label / red,S,A / red,L,A / blue,S,A / blue,L,B / blue,L,B"
"""A table small enough to work by hand: `red,S` gives P(A) = 216/241."""


SPARK_MASTER = "local-cluster[2,1,2048]"


@pytest.fixture(scope="session")
def spark():
    """A Spark session with two executor processes, on loopback."""
    from duckbayes.spark.session import find_missing_dependency, open_session

    if problem := find_missing_dependency():
        unavailable(problem)
    with open_session(SPARK_MASTER) as running:
        running.conf.set("spark.sql.shuffle.partitions", "2")
        yield running


def pytest_collection_finish():
    gc.freeze()  # Every full collection would otherwise traverse all imported modules.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `--dist loadgroup`, one worker runs all tests on Spark, so that only one cluster starts."""
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("spark"))
