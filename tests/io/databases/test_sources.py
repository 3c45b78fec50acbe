"""Tables and queries as sources."""

import datetime
from decimal import Decimal
from pathlib import Path

import pytest
from conftest import T
from database_tables import REMOTE_BACKENDS
from duckbayes.common.errors import DuckbayesError
from duckbayes.config.io import ReadOptions
from duckbayes.io.readers.database import DatabaseSource
from reading import read_columns


@pytest.fixture(params=REMOTE_BACKENDS)
def table(request, make_table):
    table = make_table(request.param)
    table.run_sql("create table TABLE (id bigint, code text)", "insert into TABLE values (9, 'A'), (10, 'b')")
    return table


def test_a_table_or_query_is_read(table):
    query = f"select id from {table.name} where code like 'A%' and ':x' <> '' -- a comment\n; -- another"
    assert read_columns(table.url, query=query) == {"id": [9]}
    assert read_columns(table.url, query=f"select id from {table.name} where id < 0") == {"id": []}
    assert read_columns(table.url, table=table.name.upper()) == {"id": [9, 10], "code": ["A", "b"]}
    with pytest.raises(DuckbayesError, match=f"Did you mean '{table.name}'"):
        read_columns(table.url, table=table.name[:-1])


def test_a_query_cannot_change_its_database(table):
    statements = [
        "delete from TABLE",
        "delete from TABLE returning id",
        "with deleted as (delete from TABLE returning id) select * from deleted",
        "truncate table TABLE",
        "drop table TABLE",
        "alter table TABLE add extra int",
        "commit; delete from TABLE; select 1",
    ]
    for statement in statements:
        with pytest.raises(DuckbayesError):
            read_columns(table.url.replace("mysql", "mariadb"), query=table.expand_sql(statement))
    assert table.run_sql("select * from TABLE") == [(9, "A"), (10, "b")]


def test_a_mariadb_function_cannot_write_to_a_table_without_transactions(make_table):
    table, function = make_table("mariadb"), make_table("mariadb", kind="function")
    table.run_sql("create table TABLE (id int) engine = MyISAM")
    function.run_sql(f"create function TABLE() returns int begin insert into {table.name} values (1); return 1; end")
    with pytest.raises(DuckbayesError, match="READ ONLY"):
        read_columns(table.url, query=f"select {function.name}() as id")
    assert table.run_sql("select * from TABLE") == []


def test_a_duckdb_query_cannot_write_a_file(make_table):
    table = make_table("duckdb")
    table.run_sql("create table TABLE (id int)")
    with pytest.raises(DuckbayesError, match="read-only select"):
        read_columns(table.url, query="copy (select 1) to 'out.csv'")
    assert not Path("out.csv").exists()


def read_from_cursor(url, options, column, lower_bound):
    source = DatabaseSource(url, options)
    source.set_cursor(column, lower_bound)
    with source.open() as records:
        return sorted(row["code"] for batch in records.batches() for row in batch.to_pylist()), source.cursor_value


def test_a_cursor_reads_new_rows_ties_and_nulls(table):
    options = ReadOptions(query=f"select id + 0 as id, code from {table.name}")
    assert read_from_cursor(table.url, options, "ID", None) == (["A", "b"], "10")
    table.run_sql("insert into TABLE values (100, 'new'), (10, 'tie'), (null, 'unknown'), (2, 'old')")
    assert read_from_cursor(table.url, options, "id", "10") == (["b", "new", "tie", "unknown"], "100")
    assert read_from_cursor(table.url, ReadOptions(table=table.name), "code", "z'\\%") == ([], None)
    with pytest.raises(DuckbayesError, match="Pass --cursor with one of"):
        read_from_cursor(table.url, options, "absent", None)


@pytest.mark.parametrize(
    ("backend", "column_type"),
    [("sqlite", "text"), ("duckdb", "timestamptz"), ("postgres", "timestamptz"), ("mariadb", "datetime(6)")],
)
def test_a_timestamp_cursor_keeps_its_microseconds(make_table, backend, column_type):
    table = make_table(backend)
    table.run_sql(
        f"create table TABLE (updated {column_type}, code text)",
        "insert into TABLE values ('2024-01-31 12:00:00.000002', 'second'), ('2024-01-31 12:00:00.000001', 'first')",
    )
    _, cursor_value = read_from_cursor(table.url, ReadOptions(table=table.name), "updated", None)
    assert read_from_cursor(table.url, ReadOptions(table=table.name), "updated", cursor_value)[0] == ["second"]


def test_postgresql_types_without_an_arrow_equivalent_are_text(sh, postgres_url):
    query = "select 'infinity'::date as never, array[1, 2] as list, 1.10 as exact, '-infinity'::float8 as low"
    expected = {"never": ["infinity"], "list": ["{1,2}"], "exact": ["1.10"], "low": [float("-inf")]}
    assert read_columns(postgres_url, query=query) == expected


def test_mariadb_types_are_read_as_declared(make_table):
    table = make_table("mariadb")
    table.run_sql(
        "create table TABLE (flag boolean, level tinyint(1), bit_flag bit(1), opens time, span time, day date, "
        "money decimal(9, 2), code varchar(9) collate utf8mb4_bin)",
        f"insert into TABLE values {'(1, 1, 1, 90000, 90000, 20240131, 1.5, null), ' * 30} "
        "(0, 2, 0, '23:00:00', '-25:00:00', '0000-00-00', 1234.5, 'é')",
    )
    columns = read_columns(table.url.replace("mysql+pymysql", "mariadb"), table=table.name)
    assert {name: list(map(repr, cells[-2:])) for name, cells in columns.items()} == {
        name: list(map(repr, cells))
        for name, cells in {
            "flag": [True, False],
            "level": [1, 2],
            "bit_flag": [True, False],
            "opens": [datetime.time(9), datetime.time(23)],
            "span": ["09:00:00", "-25:00:00"],
            "day": [datetime.date(2024, 1, 31), None],
            "money": [Decimal("1.50"), Decimal("1234.50")],
            "code": [None, "é"],
        }.items()
    }


def test_a_sqlite_column_may_change_type_late(make_table):
    table = make_table("sqlite")
    table.run_sql("create table TABLE (a, b)", f"insert into TABLE values {'(1, 1), ' * 300} (2.5, 'x')")
    assert read_columns(table.url, table=table.name) == {"a": [1] * 300 + [2.5], "b": ["1"] * 300 + ["x"]}


@pytest.mark.parametrize("url", ["sqlite:///absent.db", "duckdb:///absent.db"])
def test_a_missing_file_is_not_created(sh, url):
    with pytest.raises(DuckbayesError, match="does not exist"):
        read_columns(url, table="t")
    assert not Path("absent.db").exists()


def test_a_duckdb_url_may_name_the_open_database(sh):
    sh.train(T)
    sh(["load", "copy", "duckdb:///duckbayes.duckdb", "--query", "select colour, label from t where size = 'S'"])
    assert sh.query("select colour, label from copy") == [("red", "A"), ("blue", "A")]


def test_pgbouncer_keeps_no_state_between_runs(make_table):
    table = make_table("pgbouncer")
    table.run_sql("create table TABLE (id int)")
    for _ in range(3):  # More runs than the pool has server connections.
        assert read_columns(table.url, table=table.name) == {"id": []}
    assert table.run_sql("select count(*) from pg_prepared_statements") == [(0,)]
