"""No command overwrites an input, a loaded source or a database, and every rerun replaces its earlier output."""

import io
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa
from conftest import Shell, T
from duckbayes import connect
from duckbayes.common.errors import DuckbayesError
from duckbayes.io.filesystem import resolve_url

LEADS = "id,colour,size\n1,red,S\n2,blue,L\n"


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    """A database with the model `t`, an export, and other files that must survive."""
    directory = tmp_path_factory.mktemp("guard")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        monkeypatch.delenv("DUCKBAYES_DB", raising=False)
        sh = Shell()
        sh.train(T)
        sh("export t -o export.duckdb")
        sh("--db models.duckdb train t.csv --label label")
        Path("in").mkdir()
        for name in ("leads.csv", "in/a.csv", "in/b.csv"):
            Path(name).write_text(LEADS)
        sh.file("costs.csv", "actual,A,B / A,0,1 / B,1,0")
        with duckdb.connect("other.duckdb") as connection:
            connection.execute("create table precious as select 1 as id")
            connection.execute("copy precious to 'a.parquet'; copy precious to 'b.parquet'")
        with closing(sqlite3.connect("other.db")) as connection:
            connection.execute("create table precious (id)")
    return directory


@pytest.fixture(autouse=True)
def copy_template(sh, template_directory):
    shutil.copytree(template_directory, ".", dirs_exist_ok=True)


def assert_refused(sh, command, output, message):
    path = Path(output)
    content = path.read_bytes() if path.exists() else None
    assert message in sh(command, code=1).stderr
    assert (path.read_bytes() if path.exists() else None) == content


WRITING_COMMANDS = {
    "score t leads.csv": "x.csv",
    "sql 'select 1'": "x.csv",
    "export t --format sql --table leads": "x.sql",
    "export t --format duckdb": "x.duckdb",
    "report t": "x.html",
}


@pytest.mark.slow
@pytest.mark.parametrize("command", WRITING_COMMANDS)
def test_no_command_replaces_a_database_or_a_loaded_file(sh, command):
    sh("load leads in/a.csv")
    link = Path(WRITING_COMMANDS[command])
    other_databases = ["duckbayes.duckdb", "models.duckdb", "other.db"] if "duckdb" in command else []
    for name in ("other.duckdb", "in/a.csv", *other_databases):
        link.symlink_to(name)
        assert_refused(sh, f"{command} -o {link}", name, "would be overwritten")
        link.unlink()


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("score t leads.csv --costs costs.csv -o {}", "costs.csv"),
        ("score t in -o {}", "in/a.csv"),
        ("score t in -o {}", "in/new.parquet"),
        ("score t 'in/*.csv' -o {}", "in/../in/new.csv"),
        ("score t '**/[ab].csv' -o {}", "a.csv"),
        ("score t duckdb:///other.duckdb --query \"from 'leads.csv'\" -o {}", "leads.csv"),
        ("sql \"from 'leads.csv'\" -o {}", "leads.csv"),
        ("sql \"from read_csv('lea' || 'ds.csv')\" -o {}", "leads.csv"),
        ("sql \"create temp table x as from 'leads.csv'; from x\" -o {}", "leads.csv"),
        ("sql \"from '*.parquet' limit 0\" -o {}", "b.parquet"),
        ("sql \"from read_parquet(['a.parquet', 'b.parquet']) limit 0\" -o {}", "b.parquet"),
        ("sql \"from 'in/*.csv'\" -o {}", "in/new.csv"),
        ("sql \"copy (from 'leads.csv' limit 1) to '{}'\"", "leads.csv"),
        ("sql \"copy t to '{}' (format csv)\"", "other.duckdb"),
        ("export t --table leads -o {}", "duckbayes.duckdb.wal"),
        ("export t --table leads --format sql -o {}", "export.duckdb"),
        ("--db models.duckdb score t leads.csv -o {}", "t.csv"),
        ("score t leads.csv --into scores -o duckdb:///{}", "in/a.csv"),
    ],
)
def test_an_output_is_never_an_input(sh, command, output):
    assert_refused(sh, command.format(output), output, output)


def test_a_statement_does_not_write_a_directory_over_a_loaded_file(sh):
    sh("load a in/a.csv")
    for statement in ("export database 'in'", "copy t to 'in' (partition_by (label), overwrite)"):
        assert_refused(sh, ["sql", statement], "in/a.csv", "was loaded")
    sh(["sql", "copy t to 'partitions' (partition_by (label), overwrite)"])


def test_files_behind_a_view_or_a_link_are_inputs(sh):
    sh(["sql", "--write", "create view incoming as from 'in/*.csv'"])
    assert_refused(sh, "score t incoming -o in/b.csv", "in/b.csv", "is an input")
    assert_refused(sh, "sql --write 'delete from t; from incoming' -o in/b.csv", "in/b.csv", "is an input")
    assert sh.query("select count(*) from t") == [(5,)]
    Path("in/link.csv").symlink_to("../leads.csv")
    for source in ("in", "'in/*.csv'"):
        assert_refused(sh, f"score t {source} -o leads.csv", "leads.csv", "is an input")
    with pytest.raises(DuckbayesError, match="is an input"):
        connect().score("t", Path("leads.csv"), output="leads.csv")


@pytest.mark.parametrize(
    "command",
    [
        "score t 'in/*.csv' -o in/scored.parquet",
        "score t in -o in/_scored.csv",
        "sql \"select '*', 'out.csv', * from t\" -o out.csv",
        "sql \"copy (from 'leads.csv') to 'out.csv'\"",
        "export t -o export.duckdb",
        "score t leads.csv -o duckdb:///other.duckdb --into scores --replace",
    ],
)
def test_a_rerun_replaces_its_earlier_output(sh, command):
    sh(command)
    sh(command)


def test_a_dataset_of_another_database_is_not_an_output(sh):
    sh("--db other.duckdb load leads leads.csv")
    assert "is a dataset" in sh("score t leads.csv -o duckdb:///other.duckdb --into leads --replace", code=1).stderr


def test_a_table_under_the_input_view_is_not_an_output(sh):
    sh(["sql", "--write", "create table leads as from 'leads.csv'; create view recent as from leads where false"])
    for source, output in [("recent", "leads"), ("leads", "main.LEADS"), ("leads", "duckbayes.main.leads")]:
        assert "is the input" in sh(f"score t {source} --into {output} --replace", code=1).stderr
    assert sh.query("select colour from leads") == [("red",), ("blue",)]


def create_leads(table):
    table.run_sql(
        "create table TABLE (id int, colour text, size text)",
        "insert into TABLE values (1, 'red', 'S'), (2, 'blue', 'L')",
    )
    return table


def make_url_alias(url):
    """Return another URL of the same database."""
    if url.startswith(("sqlite", "duckdb")):
        return url.replace("///", f"///{Path.cwd()}/in/../")
    return sa.make_url(url).set(host="localhost").render_as_string(hide_password=False)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["sqlite", "duckdb", "postgres", "mariadb"])
def test_a_table_that_the_source_reads_is_not_an_output(sh, make_table, backend):
    leads, view = create_leads(make_table(backend)), make_table(backend, kind="view")
    view.run_sql(f"create view TABLE as select * from {leads.name}")
    schema = {"postgres": "public", "mariadb": sa.make_url(leads.url).database}.get(backend, "main")
    for source, output, mode in [
        (["--table", leads.name], f"{schema}.{leads.name.upper()}", "--replace"),
        (["--table", view.name], leads.name, "--replace"),
        (["--query", f"with x as (select * from {schema}.{leads.name}) select * from x"], leads.name, "--replace"),
        (["--query", f"select * from {view.name}"], leads.name, "--append"),
    ]:
        result = sh(["score", "t", leads.url, *source, "-o", make_url_alias(leads.url), "--into", output, mode], code=1)
        assert "is the input" in result.stderr
    sh(["load", "leads", leads.url, "--table", view.name])
    result = sh(["score", "t", "leads.csv", "-o", make_url_alias(leads.url), "--into", leads.name, "--replace"], code=1)
    assert "was loaded" in result.stderr
    assert leads.run_sql("select * from TABLE") == [(1, "red", "S"), (2, "blue", "L")]


def test_postgresql_is_recognized_through_a_pooler_and_a_function(sh, make_table, pgbouncer_url):
    leads, function = create_leads(make_table("postgres")), make_table("postgres", kind="function")
    body = f"begin return query select * from {leads.name}; end"
    function.run_sql(f"create function TABLE() returns setof {leads.name} language plpgsql as '{body}'")
    source = [leads.url, "--query", f"select * from {function.name}()"]
    result = sh(["score", "t", *source, "-o", pgbouncer_url, "--into", leads.name, "--replace"], code=1)
    assert "is the input" in result.stderr


@pytest.mark.parametrize("backend", ["sqlite", "mariadb"])
def test_an_incremental_query_may_read_the_scores_that_it_appends_to(sh, make_table, backend):
    leads, scores = create_leads(make_table(backend)), make_table(backend)
    command = ["score", "t", leads.url, "-o", leads.url, "--into", scores.name, "--query"]
    for _ in range(2):
        sh([*command, f"select * from {leads.name} {scores.name} where id = 1", "--replace"])
    unscored = f"select * from {leads.name} where id not in (select id from {scores.name})"
    sh([*command, unscored, "--append"])
    sh([*command, unscored, "--replace"], code=1)
    assert scores.run_sql("select id, prediction from TABLE order by id") == [(1, "A"), (2, "B")]


def test_a_job_skips_a_night_whose_query_has_no_rows(sh, make_table):
    leads = create_leads(make_table("sqlite"))
    job = f"[score]\nmodel = 't'\nsources = ['{leads.url}']\nquery = 'select * from {leads.name} where id > 2'\n"
    Path("job.toml").write_text(f"{job}output = 'out.csv'\n")
    assert "allow_no_input" in sh("run job.toml", code=3).stderr
    Path("job.toml").write_text(f"{job}output = 'out.csv'\nallow_no_input = true")
    sh("run job.toml")
    assert not Path("out.csv").exists()


@pytest.mark.slow
def test_outputs_in_object_storage(sh, s3_bucket):
    filesystem, bucket = resolve_url(s3_bucket)

    def read_object(key):
        with filesystem.open_input_file(f"{bucket}/{key}") as file:
            return file.read()

    for _ in range(2):
        sh(f"score t leads.csv -o {s3_bucket}/out/scored.parquet")
        sh(f"export t -o {s3_bucket}/model.duckdb")
    assert pq.read_table(io.BytesIO(read_object("out/scored.parquet")))["prediction"].to_pylist() == ["A", "B"]
    sh(f"sql \"from 'leads.csv'\" -o {s3_bucket}/in/leads.csv")
    sh(f"score t leads.csv --min-rows 3 -o {s3_bucket}/in/leads.csv", code=3)
    assert "DuckDB database" in sh(f"export t --format pmml -o {s3_bucket}/model.duckdb", code=1).stderr
    assert "does not exist" in sh(f"score t leads.csv -o {s3_bucket}-absent/out.csv", code=1).stderr
    assert "is an input" in sh(f"score t '{s3_bucket}/in/*.csv' -o {s3_bucket}/in/leads.csv", code=1).stderr
    sh(f"load leads {s3_bucket}/in/leads.csv")
    assert "was loaded" in sh(f"sql 'select 1' -o {s3_bucket}/in/leads.csv", code=1).stderr
    assert read_object("in/leads.csv").decode() == LEADS


def test_no_output_replaces_any_file_that_a_model_was_trained_on(sh, monkeypatch):
    Path("events").mkdir()
    for name in ("events/a.csv", "events/b.csv", "new.csv"):
        sh.file(name, T)
    sh("train 'events/*.csv' --name m --label label")
    monkeypatch.chdir("events")
    for name in ("a.csv", "b.csv"):
        assert "overwritten" in sh(f"--db ../duckbayes.duckdb score m ../new.csv -o {name}", code=1).stderr
