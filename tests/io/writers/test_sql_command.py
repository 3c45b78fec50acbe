"""`duckbayes sql`."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from conftest import T

PRIOR = "select class, probability from nb_prior"


@pytest.fixture(autouse=True)
def trained(sh):
    sh.train(T)


def test_each_format(sh):
    def run_query(*options):
        return sh(["sql", PRIOR, *options]).stdout

    assert run_query() == run_query("--format", "csv") == "class,probability\nA,0.6\nB,0.4\n"
    assert json.loads(run_query("--format", "json")) == [
        {"class": "A", "probability": 0.6},
        {"class": "B", "probability": 0.4},
    ]
    assert [cell.strip() for cell in run_query("--format", "markdown").splitlines()[2].split("|")] == [
        "",
        "A",
        "0.6",
        "",
    ]
    assert "│ A     │         0.6 │" in run_query("--format", "table")


def test_a_result_of_many_batches_goes_to_a_file(sh):
    assert sh(["sql", "from range(300000)", "-o", "big.parquet"]).stdout == ""
    assert pq.read_table("big.parquet")["range"].to_pylist() == list(range(300_000))


def test_a_query_that_fails_late_leaves_the_old_output(sh):
    Path("out.csv").write_text("old")
    failing = "select if(range < 900000, range, error('too far')) from range(1000000)"
    assert "too far" in sh(["sql", failing, "-o", "out.csv"], code=1).stderr
    assert Path("out.csv").read_text() == "old"


def test_a_file_as_an_editor_saves_it(sh):
    Path("q.sql").write_bytes(
        "\ufeff-- Größe\r\ncreate temp table x as select 'é' as a;\r\nfrom x; -- done\r\n".encode()
    )
    assert sh.rows("sql -f q.sql") == [{"a": "é"}]
    assert sh("sql -f -", input="select 1 as a").stdout == "a\n1\n"


def test_changes_need_write_and_happen_together_or_not_at_all(sh):
    assert "--write" in sh(["sql", "delete from t"], code=1).stderr
    sh(["sql", "--write", "delete from t; select nonsense"], code=1)
    sh(["sql", "--write", "delete from t; select 1", "-o", "absent/out.csv"], code=1)
    assert sh.query("select count(*) from t") == [(5,)]
    assert sh.rows(["sql", "--write", "delete from t where label = 'B'; select count(*) as n from t"]) == [{"n": "3"}]
    assert sh(["sql", "--write", "create table x as select 1 as a"]).stdout == ""
    assert sh.rows(["sql", "--write", "insert into x values (2) returning a"]) == [{"a": "2"}]
    assert sh.query("select (select count(*) from t), list(a) from x") == [(3, [1, 2])]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("", 2, "Give one query"),
        ("'select 1' -f q.sql", 2, "Give one query"),
        ("' '", 2, "empty"),
        ("-f absent.sql", 1, "Cannot read absent.sql"),
        ("-f latin.sql", 1, "Save it as UTF-8"),
        ("'select 1' -o duckbayes.duckdb", 1, "would be overwritten"),
        ("-f q.txt -o q.txt", 1, "would be overwritten"),
        ("--write 'create table x (a int)' -o out.csv", 2, "no rows"),
    ],
)
def test_refusals(sh, arguments, code, message):
    Path("latin.sql").write_bytes("select 'é'".encode("cp1252"))
    Path("q.txt").write_text("select 1")
    assert message in sh(f"sql {arguments}", code=code).stderr
