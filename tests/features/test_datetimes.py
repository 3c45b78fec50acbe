"""Dates and timestamps as features."""

import duckbayes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from containers import ENGINES, SPARK_ENGINES, Scorers
from sklearn.naive_bayes import CategoricalNB

TEXTS = [
    *("2021-03-07 08:15:00", "2021-03-07T23:30:00-05:00", "2021-03-08 00:30:00+0530", "2020-02-29", "2021/3/7 9:05"),
    *("2035-12-31 23:59:59.5", "1969-12-31 23:00", "7 Mar 2021", "March 7, 2021", "07-MAR-2021", "2021-03", "Mar-2021"),
    *("2021-03-07 1:05 PM", "20210307", "2021年3月7日", " 2021-10-01T12:00:00Z ", "soon", "2021-13-01", "NA", "", None),
    *("2023-02-30", "2021-04-31", "2100-02-29", "2000-02-29", "2021-03-07T10", "2021-03-07 23"),
]


def make_rows(row_count=1500):
    generator = np.random.default_rng(0)
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(generator.integers(0, 700 * 1440, row_count), "min")
    is_busy = (times.hour > 15) | (times.day_of_week > 4) | (times.month == 3)
    return pd.DataFrame({"sold": times, "label": np.where(is_busy ^ (generator.random(row_count) < 0.1), "A", "B")})


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    connection = duckbayes.connect(tmp_path_factory.mktemp("datetimes") / "m.duckdb")
    connection.train(make_rows(), name="naive", label="label", missing="category")
    connection.train(make_rows(), name="auto", label="label", method="auto")
    return connection


def test_the_parts_are_those_that_pandas_gives():
    rows = make_rows()
    model = duckbayes.NaiveBayes(bins=1).fit(rows[["sold"]].astype(str), rows["label"])
    parts = np.column_stack([rows["sold"].dt.hour, rows["sold"].dt.day_of_week, rows["sold"].dt.month - 1])
    assert model.roles_ == {"sold": "datetime"}
    assert model.predict_proba(rows) == pytest.approx(CategoricalNB().fit(parts, rows["label"]).predict_proba(parts))


def test_a_date_after_the_training_range_is_ordinary_input(database, caplog):
    rows = make_rows(300)
    scores = database.score("naive", rows.assign(sold=rows["sold"] + pd.DateOffset(years=28)))
    assert (scores["prediction"] == rows["label"]).mean() > 0.8
    assert "unseen" not in caplog.text


def check_agreement(database, request, model, container):
    scorers, rows = Scorers(database.path, model, request), pa.table({"key": range(len(TEXTS)), "sold": TEXTS})
    assert scorers.score(container, rows) == pytest.approx(scorers.score("arrow", rows), abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["naive", "auto"])
@pytest.mark.parametrize("container", ENGINES)
def test_every_engine_agrees_with_score(database, request, model, container):
    check_agreement(database, request, model, container)


@pytest.mark.slow
@pytest.mark.parametrize("container", SPARK_ENGINES)
def test_spark_agrees_with_score(spark, database, request, container):
    check_agreement(database, request, "naive", container)


def test_random_dates_evaluate_at_chance(database):
    rows = make_rows().assign(label=np.random.default_rng(1).choice(["A", "B"], 1500))
    assert database.evaluate(rows, label="label")["accuracy"] == pytest.approx(0.5, abs=0.04)


def test_a_time_of_day_has_only_an_hour(sh):
    sh.train(
        "t,label / " + " / ".join(f"{hour}:{minute},{'AB'[hour > 11]}" for hour in range(24) for minute in (10, 40))
    )
    assert sh.query("select distinct feature from nb_conditional") == [("t (hour)",)]
    assert sh.score("t / 3:15 PM")[0]["prediction"] == "B"


def test_the_role_can_be_forced(sh):
    sh.train("day,label / 20240106,A / 20240108,B", "--datetime day")
    assert ("day (weekday)", "Saturday") in sh.query("select feature, value from nb_conditional")
