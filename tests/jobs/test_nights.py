"""Which job and which version a night belongs to, promotion, retention and measured performance."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from nights import NightlyJob, flip_labels, get_run_date, make_records
from sklearn import metrics

pytestmark = pytest.mark.slow


def count_sqlite_rows(query):
    with closing(sqlite3.connect("out.db")) as connection:
        return connection.execute(query).fetchall()


@pytest.mark.parametrize("top", ["db = '../duckbayes.duckdb'", ""], ids=["one database", "two databases"])
def test_two_jobs_with_one_file_name_do_not_delete_each_others_night(sh, tmp_path, top):
    score = f"output = 'sqlite:///{tmp_path}/out.db'\ninto = 'scores'"
    east, west = (NightlyJob(sh, name, top=top, score=score) for name in ("east", "west"))
    east.run_night(1, make_records(400))
    for _ in range(2):
        assert "name = 'west'" in west.run_night(1, make_records(400), make_records(70, 5000), code=1)["error"]
    west.write_file(top=f"{top}\nname = 'west'", score=score)
    west.run_night(1, incoming=make_records(70, 5000))
    east.run_night(1)
    assert count_sqlite_rows("select nb_job, count(*) from scores group by nb_job") == [("job", 120), ("west", 70)]


def test_a_copied_job_directory_still_owns_its_nights(sh):
    NightlyJob(sh, "old").run_night(1, make_records(400))
    shutil.copytree("old", "new")
    assert NightlyJob(sh, "new").run_night(1)["rows_out"] == 120


def test_an_old_night_is_scored_by_the_version_that_scored_it_first(sh):
    job, first_night = NightlyJob(sh), make_records(400, 400)
    job.run_night(1, make_records(400), first_night)
    query = "select id, p_yes, nb_version from scores where nb_night = '2027-01-01' order by id"
    expected = sh.query(query)
    job.run_night(2, first_night)
    assert job.run_night(1, incoming=first_night)["version"] == 1
    assert sh.query(query) == expected and sh.query("select version from nb_models") == [(2,)]
    sh("drop t@1 --yes")
    assert "model = 't@2'" in job.run_night(1, incoming=first_night, code=1)["error"]
    assert sh.query(query) == expected


def test_a_clearly_worse_version_is_held_back_until_a_better_one_comes(sh):
    job = NightlyJob(sh)
    job.run_night(1, make_records(600))
    job.write_file(train="ignore = ['colour']")
    assert "held-out rows" in job.run_night(2)["note"]
    record = job.run_night(3, make_records(600, 600))
    assert (record["version"], record["candidate"], record["promoted"]) == (1, 3, False)
    assert "300 new rows that neither was trained on" in sh.query("select note from nb_runs where run = 3")[0][0]
    job.write_file()
    assert job.run_night(4)["promoted"] and sh.query("select version, n from nb_models") == [(4, 1200)]


def test_a_hold_ends_after_a_week_or_when_the_current_version_cannot_score(sh):
    job = NightlyJob(sh)
    job.run_night(1, make_records(600))
    job.write_file(train="ignore = ['colour']")
    assert [job.run_night(night)["version"] for night in range(2, 10)] == [1] * 7 + [2]
    job.write_file()
    job.run_night(10)
    job.write_file(train="ignore = ['colour']")
    record = job.run_night(11, incoming=make_records(120, 5000).drop(columns="colour"))
    assert (record["version"], record["promoted"]) == (4, True)


def compute_expected_metrics(scores, labels):
    """Return scikit-learn's value of each column of nb_performance after `night`, for one night's `scores`."""
    joined = scores.merge(labels[["id", "class"]], on="id")
    actual = joined["class"]
    return pytest.approx(
        (
            len(scores),
            len(joined),
            metrics.accuracy_score(actual, joined["prediction"]),
            actual.value_counts(normalize=True).max(),
            metrics.log_loss(actual, joined[["p_no", "p_yes"]]),
            metrics.roc_auc_score(actual == "yes", joined["p_yes"]),
        )
    )


def test_performance_follows_labels_that_arrive_late_or_are_corrected_or_withdrawn(sh):
    job, rows = NightlyJob(sh, load="key = 'id'", score="output = 'out-{date}.csv'"), make_records(300, 1000)
    query = "select * exclude (model, version, night) from nb_performance where night = '2027-01-01'"
    job.run_night(1, pd.concat([make_records(400), rows[:50]]), rows)
    scores = pd.read_csv("out-2027-01-01.csv")
    assert sh.query(query) == [compute_expected_metrics(scores, rows[:50])]
    record = job.run_night(2, rows[50:200])
    assert sh.query(query) == [expected := compute_expected_metrics(scores, rows[:200])]
    assert tuple(record["performance"][0].values())[2:] == expected and 0.8 < record["held_out"]["accuracy"] < 1
    assert json.loads(sh("status --json").stdout)["models"][0]["performance"] == record["performance"]
    assert (
        "night 2027-01-01: accuracy" in next(row for row in sh.rows("status") if row["kind"] == "performance")["detail"]
    )

    job.run_night(3, flip_labels(rows[100:]), code=3)
    assert sh.query(query) == [expected]
    sh("accept t 3")
    assert sh.query(query) == [compute_expected_metrics(scores, pd.concat([rows[:100], flip_labels(rows[100:])]))]
    sh("unload t 3")
    assert sh.query(query) == [expected]
    rows[200:].replace({"class": {"yes": "TRUE", "no": "FALSE"}}).to_csv("late.csv", index=False)
    sh("load t late.csv")
    assert sh.query(query) == [compute_expected_metrics(scores, rows)]
    sh(["delete", "t", "--where", "id = 'r1000'", "--yes"])
    assert sh.query(query) == [compute_expected_metrics(scores[1:], rows)]
    job.run_night(1, incoming=rows[1:])
    assert sh.query(query) == [compute_expected_metrics(scores[1:], rows)]


def test_performance_of_many_classes_with_a_composite_key(sh):
    generator = np.random.default_rng(0)
    rows = make_records(900).assign(id=np.arange(900) // 2, shop=["north", "south"] * 450)
    rows["class"] = rows["class"].mask(generator.random(900) < np.where(rows["size"] == "L", 0.4, 0.1), "maybe")
    job = NightlyJob(sh, load="key = ['shop', 'id']", train="id = 'id'", score="output = 'out-{date}.csv'")
    job.run_night(1, rows[:600], rows[600:])
    job.run_night(2, rows[600:], rows[:0].reindex(range(1)).assign(id=999, shop="north"))
    scores, actual = pd.read_csv("out-2027-01-01.csv"), rows["class"][600:]
    probabilities = scores[["p_maybe", "p_no", "p_yes"]]
    auc = metrics.roc_auc_score(actual, probabilities, multi_class="ovr", average="weighted")
    assert sh.query("select n_labelled, log_loss, auc from nb_performance")[0] == pytest.approx(
        (300, metrics.log_loss(actual, probabilities), auc)
    )


@pytest.mark.parametrize("time_key", ["", "time = 'seen'"])
def test_retention_deletes_old_records_versions_and_scores(sh, time_key):
    keys = {"load": f"keep_days = 2\n{time_key}", "score": "into = 'scores'\nkeep_days = 1"}
    job = NightlyJob(sh, train="keep_versions = 2\nignore = 'seen'", **keys)
    for night in range(1, 6):
        job.run_night(night, make_records(150, 1000 * night).assign(seen=str(get_run_date(night))))
    assert sh.query("select min(seen), count(*), (select n from nb_models) from t") == [("2027-01-03", 450, 450)]
    assert sh.query("select version from nb_all_models") == [(4,), (5,)]
    assert sh.query("select distinct day(nb_night) from scores order by all") == [(4,), (5,)]
    sh("rollback t 4")
    for night in (6, 7):
        job.run_night(night, make_records(150, 1000 * night).assign(seen=str(get_run_date(night))))
    assert sh.query("select version, is_current from nb_all_models") == [(4, True), (6, False), (7, False)]


def test_an_empty_night_from_a_database_is_skipped_only_if_allowed(sh, tmp_path):
    with closing(sqlite3.connect("crm.db")) as connection:
        make_records(400).assign(day="2027-01-01").to_sql("leads", connection, index=False)
    source = (
        f"""sources = 'sqlite:///{tmp_path}/crm.db'\nquery = "select {{}} from leads where day = '{{{{date}}}}'"\n"""
    )
    load, score = source.format("id, colour, size, class"), source.format("id, colour, size")

    def write_job(extra):
        text = f"[load]\ndataset = 't'\n{load}{extra}\n[train]\nlabel = 'class'\n[score]\n{score}into = 's'\n{extra}"
        Path("job.toml").write_text(text)

    write_job("allow_no_input = true")
    sh("run job.toml --date 2027-01-01")
    assert json.loads(sh("run job.toml --date 2027-01-02 --json").stdout)["status"] == "succeeded"
    write_job("")
    assert sh("run job.toml --date 2027-01-03", code=3).stderr.count("allow_no_input") == 2
    assert sh.query("select count(*), (select count(*) from s) from nb_batches") == [(1, 400)]
