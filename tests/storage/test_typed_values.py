"""The typed view of a dataset, and --where conditions on its text columns."""

import duckdb
import pandas as pd
import pytest
from duckbayes.common import scratch
from duckbayes.storage.conditions import compile_condition

ROWS = """(values
    ('a', '9', '10', '2023-12-31', '007', '9007199254740992'),
    ('b', '999.6', '20', '2024-01-01', '7', '9007199254740993'),
    ('c', '1000', '30', '2024-06-01', '10', '10007199254740993'),
    ('d', '20000', '100000', '2025-01-01', '11', '1'),
    ('e', 'NaN', null, null, null, null),
    ('f', 'unknown', null, null, null, null)
) as t(name, balance, credit, day, code, account)"""


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("balance > '1000'", "d"),
        ("1000 <= balance", "cd"),
        ("balance between '10' and '1000' and name != 'it''s'", "bc"),
        ("balance not between 10 and 1000", "ad"),
        ("t.balance < credit", "ad"),
        ("coalesce(credit, '0') < '100'", "abcef"),
        ("balance = 1000 or balance in (9, 8, 7, 20000)", "acd"),
        ("code = '7'", "b"),
        ("account > '9007199254740992'", "bc"),
        ("day >= '2024'", "bcd"),
        ("name > 'd'", "ef"),
        ("try_cast(credit as integer) > '20'", "cd"),
    ],
)
def test_where_compares_numbers_as_numbers(where, expected):
    with scratch.connect() as connection:
        query = f"select string_agg(name, '') from {ROWS} where {compile_condition(connection, ROWS, where)}"
        assert connection.execute(query).fetchall() == [(expected,)]


def test_where_warns_when_it_orders_other_text_against_a_number(caplog):
    with scratch.connect() as connection:
        compile_condition(connection, ROWS, "name > '5'")
    assert "as text" in caplog.text


def test_typed_view_has_the_type_of_each_column(sh):
    header = "amount,zip,day,instant,flag,word"
    sh(
        "load t "
        f"{sh.file('a.csv', f'{header} / 9,01234,2024-01-02,2024-01-02 03:00:00+02:00,true,a / NA,99999,,,False,b')}"
    )
    assert sh.query("select columns('^[^_]')::varchar from t_typed") == [
        ("9.0", "01234", "2024-01-02", "2024-01-02 01:00:00", "true", "a"),
        (None, "99999", None, None, "false", "b"),
    ]
    sh("drop t --yes")
    assert sh.query("from duckdb_views() where view_name = 't_typed'") == []


def test_users_view_with_the_typed_views_name_stays(sh):
    with duckdb.connect("duckbayes.duckdb") as connection:
        connection.execute("create view t_typed as select 42")
    sh(f"load t {sh.file('a.csv', 'x / 1')}")
    sh("drop t --yes")
    assert sh.query("from t_typed") == [(42,)]


@pytest.mark.slow
def test_balance_over_1000_in_bank_marketing(sh, datasets):
    [path] = (datasets / "clean").glob("bank-marketing*")
    expected_count = int((pd.read_csv(path).balance > 1000).sum())
    sh(["load", "t", path])
    sh(["train", "t", "--label", "class", "--where", "balance > '1000'"])
    assert sh.query("select count(*), (select n from nb_models) from t_typed where balance > '1000'") == [
        (expected_count, expected_count)
    ]
