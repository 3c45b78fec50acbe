"""The job file, and one night at a time."""

import json
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from conftest import ROOT
from duckbayes.cli import cli
from duckbayes.common.errors import DuckbayesError
from nights import NightlyJob, flip_labels, make_records

JOB = """
[load]
dataset = "churn"
sources = "labelled/*.csv"

[train]
label = "churn"

[score]
sources = "new/{date}.csv"
"""
CUSTOMERS = pd.read_csv(ROOT / "data" / "churn.csv", dtype=str)


def write_job(extra_keys="into = 'scores'", text=JOB):
    Path("job.toml").write_text(text + extra_keys, encoding="utf-8")


def write_rows(name, rows):
    Path(name).parent.mkdir(exist_ok=True)
    rows.to_csv(name, index=False)


@pytest.fixture
def run_night(sh):
    write_job()
    write_rows("labelled/a.csv", CUSTOMERS[:1200])
    for day in (1, 2):
        write_rows(f"new/2027-01-0{day}.csv", CUSTOMERS[-100 * day - 100 :].drop(columns="churn"))
    return lambda day=1, code=0: json.loads(sh(f"run job.toml --date 2027-01-0{day} --json", code=code).stdout)


def test_a_run_is_recorded_and_a_rerun_replaces_its_night(sh, run_night):
    first = run_night()
    assert (first["status"], first["rows_loaded"], first["rows_in"], first["rows_out"]) == ("succeeded", 1200, 200, 200)
    assert first["missing"] == CUSTOMERS[-200:]["region"].isna().sum()
    run_night(2)
    run_night()
    assert sh.query("select nb_night::varchar, nb_run, nb_version, count(*) from scores group by all order by all") == [
        ("2027-01-01", 3, 1, 200),
        ("2027-01-02", 2, 1, 300),
    ]
    assert sh.query("select run, status, version, rows_out, missing from nb_runs")[0] == (
        1,
        "succeeded",
        1,
        200,
        first["missing"],
    )
    assert sh.query("select count(*), count(feature) from nb_drift where run = 1") == [(9, 8)]
    assert sh.rows("status")[-1]["status"] == "succeeded"


def test_paths_are_relative_to_the_job_and_take_the_date_and_the_environment(sh, run_night, monkeypatch, tmp_path):
    write_job("output = '${OUT}/{date:%Y%m}.csv'")
    Path("out").mkdir()
    monkeypatch.chdir("out")
    assert "OUT is not set" in sh("run ../job.toml", code=2).stderr
    monkeypatch.setenv("OUT", "out")
    assert f"output = {tmp_path}/out/202701.csv" in sh("run ../job.toml --date 2027-01-01 --dry-run").stdout
    assert not (tmp_path / "duckbayes.duckdb").exists()
    sh("run ../job.toml --date 2027-01-01")
    assert len(pd.read_csv("202701.csv")) == 200 and (tmp_path / "duckbayes.duckdb").exists()


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("[train]\ndataset = 't'\nlable = 'x'", "Did you mean 'label'"),
        ("[trian]\nlabel = 'x'", "Did you mean 'train'"),
        ("wiat = 3\n[train]\ndataset = 't'", "Did you mean 'wait'"),
        ("[train]\ndataset = 't'\nbins = 'ten'", "whole number"),
        ("[train]\nlabel = x", "not valid TOML"),
        ("[score]\nmodel = 't'\nsources = 'a.csv'", "no output or into"),
        ("", "has no step"),
        ("[load]\ndataset = 't'\nsources = 2027-01-01", "Put it in quotes"),
        (JOB.replace("*", "a") + "output = 'labelled/a.csv'", "a source of [load]"),
        ("[report]\nmodel = 't'\noutput = 'job.toml'", "also the job file"),
    ],
)
def test_a_faulty_job_is_refused_before_anything_runs(sh, text, expected_text):
    write_job("", text)
    assert expected_text in sh("run job.toml", code=2).stderr and not Path("duckbayes.duckdb").exists()


def test_a_password_stays_out_of_the_plan_and_the_record(sh, run_night, monkeypatch, postgres_url):
    monkeypatch.setenv("WAREHOUSE", postgres_url.replace("@", "-wrong-password@", 1))
    write_job("output = '$WAREHOUSE'\ninto = 'scores'")
    output = sh("run job.toml --dry-run", code=1).output + sh("run job.toml --date 2027-01-01 --json", code=1).output
    assert "wrong-password" not in output and b"wrong-password" not in Path("duckbayes.duckdb").read_bytes()


def test_no_input_or_too_few_rows_fail_unless_allowed(sh, run_night):
    assert "allow_no_input" in run_night(3, code=3)["error"]
    write_rows("new/2027-01-04.csv", CUSTOMERS[:0])
    assert "0 rows" in run_night(4, code=3)["error"]
    write_job("into = 'scores'\nallow-no-input = true\nmin_rows = 0")
    assert [run_night(day)["status"] for day in (3, 4)] == ["succeeded"] * 2
    write_rows("labelled/b.csv", CUSTOMERS[:0])
    assert "min_rows" in run_night(code=3)["error"]


def test_a_refused_night_keeps_the_last_model_and_scores(sh, run_night):
    run_night()
    write_rows("labelled/b.csv", CUSTOMERS[1200:1600])
    write_rows("new/2027-01-01.csv", CUSTOMERS[-200:].assign(internet="?"))
    refused = run_night(code=3)
    assert (refused["status"], refused["unseen"], refused["rows_out"]) == ("refused", 200, 0)
    assert sh.query("select (select version from nb_models), max(nb_run), count(*) from scores") == [(1, 1, 200)]
    assert run_night(2)["version"] == 2 and sh.query("select version from nb_models") == [(2,)]


@pytest.mark.parametrize(
    "inject_fault",
    [
        pytest.param(lambda rows: rows.assign(churn=rows["churn"].map({"yes": "no", "no": "yes"})), id="swapped"),
        pytest.param(
            lambda rows: rows.assign(churn=rows["churn"].sample(frac=1, random_state=0).values), id="shuffled"
        ),
        pytest.param(lambda rows: rows.assign(churn=rows["churn"].map({"yes": "left", "no": "stayed"})), id="renamed"),
        pytest.param(lambda rows: rows.assign(contract=rows["contract"].str[0]), id="recoded feature"),
    ],
)
def test_a_bad_batch_is_quarantined_until_it_is_accepted(sh, run_night, inject_fault):
    run_night()
    write_rows("labelled/b.csv", inject_fault(CUSTOMERS[1200:1500]))
    write_rows("labelled/c.csv", CUSTOMERS[1500:1700])
    assert "duckbayes accept churn 2" in run_night(code=3)["error"]
    run_night(2)
    assert sh.query("select n, (select count(*) from churn) from nb_models") == [(1400, 1700)]
    sh("accept churn 2")
    run_night(2)
    assert sh.query("select n from nb_models") == [(1700,)]


def test_a_job_can_publish_an_export_and_a_report(sh, run_night):
    write_job("into = 'scores'\n[export]\nformat = 'duckdb'\noutput = 'model.duckdb'\n[report]\noutput = 'model.html'")
    run_night()
    assert len(sh.rows("--db model.duckdb score churn new/2027-01-01.csv")) == 200
    assert "contract" in Path("model.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "is_path"), [("sales.events", False), ("events", False), ("labelled", True), ("*.csv", True)]
)
def test_spark_gets_a_table_by_name_and_files_by_path(sh, run_night, monkeypatch, tmp_path, name, is_path):
    def reject_source(source, *_):
        raise DuckbayesError(f"Spark was asked for <{source}>")

    monkeypatch.setattr("duckbayes.spark.rows.open_spark_rows", reject_source)
    write_job("", f"[train]\ndataset = '{name}'\nname = 'm'\nlabel = 'churn'\nengine = 'spark'")
    assert f"<{tmp_path / name if is_path else name}>" in run_night(code=1)["error"]


def test_a_dollar_in_a_password_does_not_show_the_rest_of_it(sh):
    write_job("output = 'postgresql://ann:open$sesame@127.0.0.1/crm'\ninto = 'scores'")
    output = sh("run job.toml --dry-run", code=2).stderr
    assert "$$" in output and "sesame" not in output


def test_a_mistyped_date_is_not_cut_to_another_night(sh):
    write_job()
    assert "--date cannot be" in sh("run job.toml --date 2027-01-311 --dry-run", code=2).stderr


@pytest.mark.parametrize(
    "bad_rows", [CUSTOMERS[:0], CUSTOMERS[:1200].assign(churn="maybe")], ids=["cut off", "relabelled"]
)
def test_a_bad_file_does_not_replace_its_good_rows(sh, run_night, bad_rows):
    write_job(text=JOB.replace("[train]", "replace = true\n[train]"))
    run_night()
    write_rows("labelled/a.csv", bad_rows)
    assert "Batch 2 of churn is quarantined" in run_night(code=3)["error"]
    assert sh.query("select count(*), (select n from nb_models) from churn where _nb_batch = 1") == [(1200, 1200)]
    write_rows("labelled/a.csv", CUSTOMERS[:1500])
    run_night()
    assert sh.query("select n from nb_models") == [(1500,)]


def test_training_on_a_file_by_hand_does_not_turn_the_check_off(sh, run_night):
    run_night()
    sh("train labelled/a.csv --name churn")
    write_rows("labelled/b.csv", CUSTOMERS[1200:1500].assign(churn="maybe"))
    assert "quarantined" in run_night(code=3)["error"]


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (JOB.encode("utf-16"), "Save it as UTF-8"),
        (JOB.encode("utf-16-le"), "Save it as UTF-8"),
        (f"# Müller\n{JOB}".encode("cp1252"), "Save it as UTF-8"),
        (JOB.replace('"churn"', "“churn”").encode(), "typographic quotes"),
        (JOB.replace("label =", "label\u00a0=").encode(), "no-break"),
        (JOB.replace("labelled/", "labelled\\").encode(), "single quotes"),
        (JOB.replace("new/", "in\\new").encode(), "single quotes"),
        (f"{JOB}replace = True".encode(), "lower case"),
    ],
    ids=["utf-16", "no mark", "ansi", "quotes", "space", "bad escape", "valid escape", "boolean"],
)
def test_a_job_file_from_an_editor_gets_the_cause_of_its_error(sh, content, expected_text):
    Path("job.toml").write_bytes(content)
    assert expected_text in sh("run job.toml", code=2).stderr


def test_a_job_file_may_have_a_byte_order_mark_and_crlf(sh):
    Path("job.toml").write_text(JOB + "into = 'scores'", encoding="utf-8-sig", newline="\r\n")
    assert "label = churn" in sh("run job.toml --dry-run").stdout


@pytest.mark.parametrize("password", ["open sesame", "open&sesame=1"])
@pytest.mark.parametrize("source", ["sqlite:///absent/crm.db?password={}", "host=crm password='{}'"])
def test_a_password_from_the_environment_reaches_no_message_and_no_file(sh, monkeypatch, source, password):
    monkeypatch.setenv("PASSWORD", password)
    write_job("", f'''[load]\ndataset = "t"\ntable = "t"\nsources = "{source.format("${PASSWORD}")}"''')
    output = "".join(CliRunner().invoke(cli, ["run", "job.toml", flag]).output for flag in ("--dry-run", "--json"))
    assert "Error" in output and "sesame" not in output
    assert not [path for path in Path().iterdir() if b"sesame" in path.read_bytes()]


def test_a_first_night_without_labelled_input_is_refused(sh):
    write_job()
    message = sh("run job.toml", code=3).stderr
    assert "allow_no_input" in message and "no dataset" not in message


def test_an_export_that_only_its_name_makes_a_database_is_replaced_each_night(sh):
    job = NightlyJob(sh, score="into = 'scores'\n[export]\noutput = 'analysts.duckdb'")
    job.run_night(1, make_records(300))
    assert job.run_night(2, make_records(300, 300))["status"] == "succeeded"


def test_a_file_in_the_working_directory_does_not_shadow_a_table_that_a_job_scores(sh):
    job = NightlyJob(sh, "job")
    job.write_labelled("first", make_records(300))
    job.path.write_text(job.path.read_text().replace("incoming/{date}.csv", "t"))
    sh.file("t", "id,colour,size / r1,red,S")
    assert job.run_night(1)["rows_out"] == 300


def test_a_model_whose_name_has_an_at_sign_scores_despite_a_quarantine(sh):
    job = NightlyJob(sh, train="name = 'churn@eu'")
    job.run_night(1, make_records(300))
    assert job.run_night(2, flip_labels(make_records(300, 300)), code=3)["rows_out"] == 120


def test_jobs_that_share_a_database_by_environment_keep_each_others_scores(sh, monkeypatch):
    east, west = NightlyJob(sh, "east"), NightlyJob(sh, "west")
    east.run_night(1, make_records(300))  # This leaves east/duckbayes.duckdb.
    monkeypatch.setenv("DUCKBAYES_DB", str(Path("duckbayes.duckdb").resolve()))
    east.run_night(1)
    assert "did not write them" in west.run_night(1, make_records(300), code=1)["error"]
