"""The exported query reads a database's own types as `score` reads their text, whatever the session's settings."""

import duckbayes
import pyarrow as pa
import pytest
import sqlalchemy as sa
from containers import ENGINES, Scorers


@pytest.mark.parametrize(
    ("trained", "typed"),
    [
        ("2024-03-01T10:30:00Z", "timestamptz '2024-03-01 10:30:00+00'"),
        ("2024-03-01T00:00:00Z", "timestamptz '2024-03-01 02:00:00+02'"),
        ("2024-03-01 10:30:00.25", "timestamp '2024-03-01 10:30:00.25'"),
        ("2024-03-01", "date '2024-03-01'"),
        ("10:30", "time '10:30'"),
        ("10.0.0.1", "inet '10.0.0.1'"),
        ("ab", "'ab'::char(5)"),
        ("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid"),
    ],
)
def test_postgres_types_under_other_session_settings(sh, postgres_url, trained, typed):
    sh.train(f"x,label / {trained},A / other,B", "--categorical x")
    with sa.create_engine(postgres_url, poolclass=sa.NullPool).connect() as connection:
        driver = connection.connection.driver_connection
        driver.execute("set local datestyle = 'German'; set local timezone = 'Asia/Tokyo'")
        driver.execute(f"create temp table typed_cell as select {typed} as x")
        query = sh("export t --table typed_cell --dialect postgres").stdout.rstrip(";\n")
        assert driver.execute(f'select "p_A" from ({query}) as scored').fetchone() == (pytest.approx(2 / 3),)


@pytest.mark.slow
@pytest.mark.parametrize(("decimal", "cells"), [(",", ["1’234,5", "8\u2009765,5"]), (".", ["1’234.5", "8 765.5"])])
@pytest.mark.parametrize("container", ["arrow", *ENGINES])
def test_every_thousands_separator_of_the_reader_works_in_sql(tmp_path, request, decimal, cells, container):
    numbers = [f"{index // 10}'{index % 10}00{decimal}5" for index in range(10, 100)]
    database = duckbayes.connect(tmp_path / "m.duckdb")
    rows = pa.table({"x": numbers, "label": ["A"] * 45 + ["B"] * 45})
    database.train(rows, name="m", label="label", numeric="x", bins=2, decimal=decimal)
    scores = Scorers(database.path, "m", request).score(container, pa.table({"key": [1, 2], "x": cells}))
    assert scores == pytest.approx([46 / 47, 1 / 47])
