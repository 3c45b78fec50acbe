"""A published file: the model, views and macros, and no records."""

import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from conftest import T
from duckbayes.config.commands import ExportConfig, build_config
from duckbayes.services.export import export_model
from duckbayes.storage.database import Database

ANALYST = """
import duckdb, sys
connection = duckdb.connect("pub.duckdb", read_only=sys.argv[1] == "reads")
for line in sys.stdin:
    print(connection.execute("select version from nb_models").fetchone()[0], flush=True)
"""


def test_it_holds_one_version_and_no_records(sh):
    sh.train("name,colour,label / Secret Person,red,A / Other Person,blue,B", "--id name")
    sh("train t --alpha 2")
    sh.train(T, name="other")
    sh("export t -o pub.duckdb")
    with duckdb.connect("pub.duckdb", read_only=True) as connection:
        assert connection.execute("select model, version, alpha from nb_all_models").fetchall() == [("t", 2, 2)]
        assert connection.execute("from nb_predict('t', {colour: 'red'})").fetchone() == ("A", pytest.approx(0.6), 1)
        for (table,) in connection.execute("select table_name from duckdb_tables()").fetchall():
            assert table.startswith("_nb_")
            assert "Person" not in str(connection.execute(f"from {table}").fetchall())
    assert Path("pub.duckdb").stat().st_size < 500_000


def test_score_works_from_it(sh):
    sh.train(T)
    sh("train t --prior uniform")
    sh("export t@1 --format duckdb -o pub.db")
    new = sh.file("new.csv", "colour,size / red,S")
    assert sh.numbers(f"--db pub.db score t {new}", "p_A") == pytest.approx([216 / 241])


def test_a_job_can_publish_while_it_holds_the_database(sh):
    sh.train(T)
    database = Database()
    with database.hold():
        export_model(database, "t", build_config(ExportConfig, {"output": Path("pub.duckdb")}))
    assert sh.numbers(["--db", "pub.duckdb", "sql", "from nb_prior"], "n") == [3, 2]


@pytest.mark.parametrize("mode", ["reads", "locks"])
def test_an_analyst_with_the_file_open_blocks_nothing(sh, mode):
    sh.train(T)
    sh("export t -o pub.duckdb")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", ANALYST, mode], **pipes) as analyst:
        print(file=analyst.stdin, flush=True)
        assert analyst.stdout.readline() == "1\n"
        sh("train t --wait 0")
        sh("export t -o pub.duckdb --wait 0")
        assert analyst.communicate("\n")[0] == "1\n"
    assert sh.numbers(["--db", "pub.duckdb", "sql", "from nb_models"], "version") == [2]


def test_it_does_not_replace_a_database_with_tables_of_its_own(sh):
    sh.train(T)
    sh("--db other.duckdb load precious t.csv")
    assert "'precious'" in sh("export t -o other.duckdb", code=1).stderr
    assert len(sh.rows(["--db", "other.duckdb", "sql", "from precious"])) == 5


def test_it_does_not_go_under_another_files_log(sh):
    sh.train(T)
    sh("export t -o pub.duckdb")
    crash = "import duckdb, os; held = duckdb.connect('pub.duckdb'); held.sql('create table x (a int)'); os._exit(0)"
    subprocess.run([sys.executable, "-c", crash], check=True)
    assert "pub.duckdb.wal" in sh("export t -o pub.duckdb", code=1).stderr


@pytest.mark.slow
def test_export_carries_the_models_scores_and_history_only_on_request(sh, database, make_records, write_file):
    write_file("a.csv", make_records(0, 120))
    for name in ("t", "other"):
        Path(f"{name}.toml").write_text(
            f"[load]\ndataset = '{name}'\nsources = 'a.csv'\nkey = 'id'\n[train]\nlabel = 'class'\n"
            "[score]\nsources = 'a.csv'\ninto = 'scores'"
        )
        database.run(f"{name}.toml")
    counts = "select (select count(*) from nb_runs), (select count(feature) from nb_drift)"
    for _ in range(2):  # The second export replaces the first.
        sh("export t -o copy.duckdb --include scores,runs --include drift --include performance")
    with duckdb.connect("copy.duckdb") as copy:
        assert copy.execute(counts).fetchall() == [(1, 2)]
        assert copy.execute("select nb_model, count(*) from scores group by all").fetchall() == [("t", 120)]
        assert copy.execute("from nb_performance").fetchall() == sh.query("from nb_performance where model = 't'")
    sh("export t -o copy.duckdb")
    assert b"customer-0" not in Path("copy.duckdb").read_bytes()
    assert "--include cannot be" in sh("export t -o copy.duckdb --include records", code=2).stderr
