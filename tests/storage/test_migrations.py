"""Format versions: files of earlier releases are read unchanged, and upgraded atomically by the first write."""

import csv
import gzip
import signal
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from conftest import ROOT, T
from duckbayes.storage import schema
from pytest import approx

FORMATS = ROOT / "tests" / "formats"
DATABASE = Path("duckbayes.duckdb")
FORMAT_QUERY = "select value::integer from _nb_meta where name = 'format_version'"


def unpack_fixture(name):
    DATABASE.write_bytes(gzip.decompress((FORMATS / f"{name}.duckdb.gz").read_bytes()))


def read_expected_scores(name):
    scores = {}
    with (FORMATS / f"{name}.scores.csv").open() as file:
        for row in csv.DictReader(file):
            scores.setdefault(row["model"], []).append(float(row["p_yes"]))
    return scores


def read_tables(columns_by_table=None):
    """Return each table's column list and its sorted rows, limited to `columns_by_table` if that is given."""
    with duckdb.connect(DATABASE, read_only=True) as connection:
        query = """
            select table_name, string_agg('"' || column_name || '"' order by column_index)
            from duckdb_columns() semi join duckdb_tables() using (table_oid) group by all
        """
        columns_by_table = columns_by_table or dict(connection.execute(query).fetchall())
        return columns_by_table, {
            table: connection.execute(f"select {columns} from {table} order by all").fetchall()
            for table, columns in columns_by_table.items()
            if table != "_nb_meta"
        }


@pytest.mark.slow
@pytest.mark.parametrize("name", ["1", "1-nightly"])
def test_format_1_scores_as_its_release_did_before_and_after_the_upgrade(sh, name):
    unpack_fixture(name)
    original_bytes, expected_scores = DATABASE.read_bytes(), read_expected_scores(name)
    columns_by_table, original_rows = read_tables()
    last_model = max(expected_scores)
    macro_query = ["sql", f"select posterior from nb_posterior('{last_model}', 'tonight') where class = 'yes'"]

    for is_upgraded in (False, True):
        for model, expected in expected_scores.items():
            assert sh.numbers(f"score {model} tonight", "p_yes") == approx(expected, abs=1e-12)
        assert sh.numbers(macro_query, "posterior") == approx(expected_scores[last_model], abs=1e-9)
        if not is_upgraded:
            assert "churn" in sh("status").stdout
            assert DATABASE.read_bytes() == original_bytes
            sh("sql --write 'select 1'")

    assert sh.query(FORMAT_QUERY) == [(schema.FORMAT_VERSION,)]
    assert read_tables(columns_by_table)[1] == original_rows


@pytest.mark.slow
def test_upgraded_file_has_the_columns_of_a_new_file_and_accepts_its_quarantined_batch(sh):
    query = (
        "select table_name, column_name, data_type from duckdb_columns() semi join duckdb_tables() using (table_oid) "
        "where table_name ^@ '_nb_' order by all"
    )
    sh("sql --write 'select 1'")
    expected_columns = sh.query(query)
    unpack_fixture("1-nightly")
    sh("accept churn 3")
    assert sh.query(query) == expected_columns
    sh("train churn")
    assert sh.query("select version, n, percent(0.5), (select count(*) > 0 from risky) from nb_models") == [
        (5, 800, 50, True)
    ]


@pytest.mark.slow
def test_kill_during_the_upgrade_leaves_format_1(sh):
    unpack_fixture("1-nightly")
    original_tables = read_tables()
    code = (
        "import os, signal; from duckbayes.storage.database import Database\n"
        "with Database().write(): os.kill(os.getpid(), signal.SIGKILL)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert sh.query(FORMAT_QUERY) == [(1,)] and read_tables() == original_tables
    sh("unload churn 3")
    assert sh.query(FORMAT_QUERY) == [(schema.FORMAT_VERSION,)]


def test_newer_format_is_refused_unchanged(sh):
    sh.train(T)
    with duckdb.connect(DATABASE) as connection:
        connection.execute("update _nb_meta set value = '99' where name = 'format_version'")
    original_bytes = DATABASE.read_bytes()
    for command in ("load t t.csv --again", "train t", "score t t.csv", "status", "sql 'from t' --write"):
        assert "format version 99" in sh(command, code=1).stderr
    assert DATABASE.read_bytes() == original_bytes


def test_scoring_into_a_table_upgrades_the_file(sh):
    unpack_fixture("1-nightly")
    sh("score churn tonight --into offers")
    assert sh.query(f"select count(*), ({FORMAT_QUERY}) from offers") == [(20, schema.FORMAT_VERSION)]
