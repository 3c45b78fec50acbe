"""Faulty labelled batches, and real changes that resemble them."""

import json
from pathlib import Path

import pytest
from nights import NightlyJob, flip_labels, make_records, shuffle_labels

pytestmark = pytest.mark.slow


@pytest.fixture
def job(sh):
    """A job whose first night has trained on 400 rows."""
    job = NightlyJob(sh)
    job.run_night(1, make_records(400))
    return job


def test_a_bad_batch_costs_no_scores_and_shows_until_it_is_unloaded(sh, job):
    for _ in range(2):
        record = job.run_night(2, shuffle_labels(make_records(400, 400)), code=3)
        assert (record["status"], record["version"], record["rows_out"]) == ("refused", 1, 120)
        assert "shuffled" in record["error"] and "duckbayes accept t 2" in record["error"]
    record = job.run_night(3, make_records(400, 800))
    assert record["quarantined"] == [2] and "Batch 2 of t is quarantined" in record["stderr"]
    assert sh.query("select n from nb_models") == [(800,)]
    assert sh.query("select count(*), count(distinct nb_night) from scores") == [(360, 3)]
    assert [row["number"] for row in sh.rows("status") if row["status"] == "quarantined"] == ["2"]
    assert json.loads(sh("status --json").stdout)["datasets"][0]["quarantined"] == [2]
    sh("unload t 2")
    assert "is quarantined" not in job.run_night(3)["stderr"]


def test_a_retry_succeeds_once_the_file_is_corrected(sh, job):
    job.run_night(2, flip_labels(make_records(400, 400)), code=3)
    assert job.run_night(2, make_records(400, 400))["version"] == 2
    assert sh.query("select n from nb_models") == [(800,)]


def test_a_respelled_label_is_never_learned_and_a_new_class_can_be_accepted(sh, job):
    for night in (2, 3, 4):
        rows = make_records(400, 400 * night)
        rows.loc[rows.index[rows["class"] == "yes"][::4], "class"] = "Y"
        assert "'Y' looks like a variant of 'yes'" in job.run_night(night, rows, code=3)["error"]
    rows = make_records(400, 5000)
    rows.loc[:49, "class"] = "pending"
    assert "'pending'" in job.run_night(5, rows, code=3)["error"]
    sh("accept t 5")
    job.run_night(5)
    assert sh.query("select class from nb_prior order by class") == [("no",), ("pending",), ("yes",)]


@pytest.mark.parametrize(
    "change",
    [flip_labels, lambda rows: rows.assign(colour=rows["colour"].map({"red": "R", "blue": "B"}))],
    ids=["labels", "column"],
)
def test_a_change_that_three_nights_agree_on_is_accepted(sh, job, change):
    for night, code in ((2, 3), (3, 3), (4, 0), (5, 0)):
        record = job.run_night(night, change(make_records(150, 1000 * night)), code=code)
    assert record["quarantined"] == [] and sh.query("select n from nb_models") == [(1000,)]


def test_faults_with_a_good_batch_between_them_do_not_agree(sh, job):
    job.run_night(2, flip_labels(make_records(200, 2000)), code=3)
    job.run_night(3, flip_labels(make_records(200, 3000)), code=3)
    job.write_labelled("2027-01-03b", make_records(200, 3500))
    assert job.run_night(4, flip_labels(make_records(200, 4000)), code=3)["quarantined"] == [2, 3, 5]


def test_a_new_class_rate_and_a_new_signal_are_no_fault(sh, job):
    rows = make_records(2000, 2000)
    job.run_night(2, rows[(rows["class"] == "yes") | (rows.index % 15 == 0)])
    rows = make_records(400, 5000)
    job.run_night(
        3,
        rows.assign(
            colour=make_records(400, 9000)["colour"],
            size=rows["colour"].map({"red": "L", "blue": "S"}).where(rows.index % 2 == 0, "S"),
        ),
    )
    assert sh.query("select len(batches) from nb_all_models order by version")[-1] == (3,)


def test_a_constant_label_is_quarantined(job):
    assert "every label is 'no'" in job.run_night(2, make_records(400, 400).assign(**{"class": "no"}), code=3)["error"]


def test_a_truncated_file_does_not_replace_its_rows(sh):
    job = NightlyJob(sh, load="replace = true")
    job.write_labelled("all", make_records(2000))
    job.run_night(1)
    job.write_labelled("all", make_records(2000)[:15])
    assert "truncated" in job.run_night(2, code=3)["error"]
    assert sh.query("select count(*), (select n from nb_models) from t where _nb_batch = 1") == [(2000, 2000)]
    job.write_labelled("all", make_records(2100, 1))
    job.run_night(3)
    assert sh.query("select n from nb_models") == [(2100,)]


def test_small_files_are_accepted_once_they_recur(sh, job):
    for night, row_count, code in ((2, 400, 0), (3, 25, 3), (4, 25, 3), (5, 400, 0), (6, 25, 0), (7, 25, 0)):
        job.run_night(night, make_records(row_count, 1000 * night), code=code)
    assert sh.query("select n from nb_models") == [(1300,)]


def test_an_unreadable_file_stops_neither_other_files_nor_the_scores(sh, job):
    Path("labelled/broken.csv").write_text("id,colour,class\nr9000,red,yes\n")
    record = job.run_night(2, make_records(400, 400), code=1)
    assert "broken.csv lacks 'size'" in record["error"] and (record["version"], record["rows_out"]) == (2, 120)


def test_a_new_column_is_stored_and_is_a_feature_only_on_request(sh, job):
    rows = make_records(400, 400)
    job.run_night(2, rows.assign(closed_by=rows["class"].map({"yes": "sales", "no": "system"})))
    job.run_night(3, make_records(400, 800))
    role_query = "select role, (select count(closed_by) from t) from nb_columns where name = 'closed_by'"
    assert sh.query(role_query) == [("ignored", 400)]
    job.write_file(train="categorical = ['closed_by']")
    job.run_night(4, incoming=make_records(120, 5000).assign(closed_by="sales"))
    assert sh.query(role_query) == [("categorical", 400)]


def test_an_ignored_column_may_be_dropped_and_a_deleted_key_no_longer_applies(sh):
    job = NightlyJob(sh, train="ignore = ['colour']")
    job.run_night(1, make_records(400))
    assert job.run_night(2, make_records(400, 400).drop(columns="colour"))["rows_loaded"] == 400
    job.write_file()
    job.run_night(3)
    assert sh.query("select role from nb_columns where name = 'colour'") == [("categorical",)]


def test_a_file_that_grows_adds_only_its_new_rows(sh):
    job, rows = NightlyJob(sh), make_records(605)
    for night, row_count in enumerate((400, 600, 605), 1):
        job.write_labelled("all", rows[:row_count])
        job.run_night(night)
        assert sh.query("select count(*), (select n from nb_models) from t") == [(row_count, row_count)]
