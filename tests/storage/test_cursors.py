"""`load --cursor` reads each row of a database once, also rows that tie on the cursor or have none."""

import os

import pytest
import sqlalchemy as sa

TABLE = f"cursor_events_{os.getpid()}"  # Test workers share the server.


@pytest.fixture(params=["sqlite", "postgres"])
def source(request, sh):
    """A function that runs statements on an empty source table, and then loads it with its cursor."""
    url = "sqlite:///source.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    engine = sa.create_engine(url, poolclass=sa.NullPool)

    def execute_sql(*statements):
        with engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    def load_after(*statements, options=()):
        execute_sql(*statements)
        return sh(["load", "t", url, "--table", TABLE, "--cursor", "changed", *options]).stderr

    execute_sql(f"drop table if exists {TABLE}", f"create table {TABLE} (id text, x text, changed timestamp)")
    yield load_after
    execute_sql(f"drop table {TABLE}")


def render_insert(*rows):
    values = ", ".join(f"('{key}', '{x}', {f'{time!r}' if time else 'null'})" for key, x, time in rows)
    return f"insert into {TABLE} values {values}"


FIRST, SECOND = "2027-01-01 09:00:00.5", "2027-01-01 10:00:00"


def test_ties_and_null_cursors_are_neither_lost_nor_doubled(sh, source):
    assert "no new rows" in source()
    source(render_insert(("a", "x", "2026-12-31 00:00:00"), ("b", "x", FIRST), ("n", "x", None)))
    assert "no new rows" in source()
    source(render_insert(("b", "x", FIRST), ("c", "x", FIRST), ("m", "x", None)))
    source(render_insert(("d", "x", SECOND)))
    assert sh.query("select _nb_batch, string_agg(id, '' order by id) from t group by all order by all") == [
        (1, "abn"),
        (2, "bcm"),
        (3, "d"),
    ]


def test_correction_replaces_its_row_and_an_erased_tie_stays_erased(sh, source):
    source(render_insert(("a", "old", FIRST), ("b", "old", FIRST)), options=["--key", "id"])
    sh(["delete", "t", "--where", "id = 'b'", "--yes"])
    source(render_insert(("a", "newest", SECOND), ("a", "newer", FIRST)))
    assert sh.query("select id, x from t") == [("a", "newest")]


def test_cursor_needs_a_database(sh):
    assert "database URL" in sh(f"load t {sh.file('a.csv', 'x / 1')} --cursor x", code=2).stderr
