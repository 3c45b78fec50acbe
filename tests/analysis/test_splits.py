"""Folds by time and by group, and the hints that suggest them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from duckbayes import connect
from duckbayes.analysis.split_hints import suggest_splits
from duckbayes.common.errors import DuckbayesError
from duckbayes.config.training import Settings
from duckbayes.training.plan import make_plan
from duckbayes.training.rows import StreamedRows
from duckbayes.training.splits import split_rows
from pytest import approx


def list_folds(columns, fold_count=5, **settings):
    """Return the indices of each fold's training rows and test rows."""
    table = pa.table({"y": ["a"] * len(next(iter(columns.values())))} | columns)
    split = split_rows(StreamedRows.from_table(table), Settings(label="y", **settings), fold_count, seed=0)
    return [
        [
            np.flatnonzero(np.isin(split.partitions, part)).tolist()
            for part in (fold.train_partitions, fold.test_partition)
        ]
        for fold in split.folds
    ]


def write_csv(rows):
    rows.to_csv("t.csv", index=False)
    return "t.csv"


def build_grouped_rows(group_count=300, rows_per_group=5):
    """Return shuffled rows whose label is random per patient, and whose features identify the patient."""
    generator = np.random.default_rng(0)
    groups = pd.DataFrame({f"x{index}": generator.integers(150, size=group_count) for index in range(4)})
    groups = "v" + groups.astype(str)
    groups = groups.assign(patient=range(group_count), label=generator.choice(["A", "B"], group_count))
    return groups.loc[groups.index.repeat(rows_per_group)].sample(frac=1, random_state=0).reset_index(drop=True)


def build_drifting_rows():
    """Return rows in time order whose label is random per week."""
    days = np.arange(1_400) // 2
    labels = np.random.default_rng(0).choice(["A", "B"], 100)[days // 7]
    sold_on = (pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")).strftime("%d %b %Y")
    return pd.DataFrame({"sold_on": sold_on, "campaign": [f"c{day // 7}" for day in days], "label": labels})


def test_a_label_that_is_random_per_group_gives_chance_accuracy(sh):
    write_csv(build_grouped_rows())
    at_random = sh("evaluate t.csv --label label --json")
    assert json.loads(at_random.stdout)["accuracy"] > 0.9 and "--group 'patient'" in at_random.stderr
    by_group = sh("evaluate t.csv --label label --group PATIENT --json")
    result = json.loads(by_group.stdout)
    assert result["accuracy"] == approx(0.5, abs=0.08) and "overestimate" not in by_group.stderr
    assert (result["split"], [fold["rows"] for fold in result["folds"]]) == ("group", [300] * 5)


def test_a_label_that_is_random_per_week_gives_chance_auc_on_later_rows(sh):
    at_random = connect().evaluate(build_drifting_rows(), label="label", ignore="sold_on")
    assert at_random["auc"] > 0.95 and at_random["suggested_splits"]["time"] == ["sold_on"]
    by_time = connect().evaluate(build_drifting_rows(), label="label", ignore="sold_on", time="sold_on")
    assert by_time["split"] == "time" and np.mean([fold["auc"] for fold in by_time["folds"]]) == approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    "times",
    [
        ["9", "10", "11.5", "1e3"],
        ["31 Dec 2019", "2020/1/9", "2020-01-10", "Feb 1, 2020"],
        ["2020-01-01T12:00:00+09:00", "2020-01-01 04:00:00", "2020-01-01T04:00:00.5Z", "2019-12-31T23:30:00-05:00"],
        ["Nov-2011", "Dec-2011", "Apr-2012", "2012-05"],
        ["2019Q4", "2020-Q1", "2020 Q2", "2020-W40"],
        list(pd.date_range("2020-03-29", periods=4, freq="h", tz="Europe/Paris")),
    ],
)
def test_times_are_ordered_by_their_value_and_not_as_text(times):
    shuffled = [times[index] for index in (2, 0, 3, 1)]
    assert list_folds({"t": shuffled}, 3, time="t") == [[[1], [3]], [[1, 3], [0]], [[0, 1, 3], [2]]]


@pytest.mark.parametrize("seed", range(4))
def test_no_time_fold_trains_on_a_row_as_late_as_its_test_rows(seed):
    times = np.random.default_rng(seed).geometric(0.2 * (seed + 1), 500) * (-1) ** seed
    folds = list_folds({"t": times}, time="t")
    assert len(folds) == min(5, len(set(times)) - 1)
    assert all(times[train].max() < times[test].min() for train, test in folds)
    assert sorted(folds[-1][0] + folds[-1][1]) == list(range(500))


def test_rows_with_no_time_are_in_no_fold():
    assert list_folds({"t": ["1", None, "2", "-999", " "]}, 2, time="t", null=("-999",)) == [[[0], [2]]]


def test_variants_of_a_value_are_one_group_and_missing_values_are_not():
    folds = list_folds({"g": ["Ann", "ann ", None, "Bo", None, "BO"]}, 4, group="g")
    assert sorted(test for _, test in folds) == [[0, 1], [2], [3, 5], [4]]


def test_group_folds_each_get_a_part_of_a_rare_class():
    labels = np.where(np.arange(400) % 80 == 0, "rare", "frequent")
    folds = list_folds({"g": np.arange(400) // 4, "y": labels}, group="g")
    assert [np.sum(labels[test] == "rare") for _, test in folds] == [1] * 5


def test_with_both_options_test_rows_are_later_and_of_new_groups():
    folds = list_folds({"t": [1, 1, 2, 2, 3, 3], "g": list("abacdc")}, 2, time="t", group="g")
    assert folds == [[[0, 1], [3]], [[0, 1, 2, 3], [4]]]


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (["2020-01-01", "soon"], {"time": "x"}, "holds 'soon'"),
        (["2020-01-01", "7"], {"time": "x"}, "holds '7'"),
        (["1", "1"], {"time": "x"}, "fewer than two distinct times"),
        (["a", "A"], {"group": "x"}, "has one value"),
        (["", None], {"group": "x"}, "is empty"),
        (["a", "b"], {"group": "y"}, "is the label"),
    ],
)
def test_a_column_that_cannot_split_the_rows_is_an_error(cells, settings, message):
    with pytest.raises(DuckbayesError, match=message):
        list_folds({"x": cells}, 2, **settings)


def test_quantities_categories_and_unordered_dates_suggest_no_split():
    generator = np.random.default_rng(0)
    ages = generator.integers(18, 90, 3_000)
    columns = {
        "age": ages,
        "state": [f"s{number}" for number in generator.integers(50, size=3_000)],
        "born_on": np.datetime64("1970-01-01") + generator.integers(9_000, size=3_000),
        "order_id": np.arange(3_000),
        "y": ages + generator.normal(0, 5, 3_000) > 50,
    }

    def get_suggestions():
        return suggest_splits(StreamedRows.from_table(pa.table(columns)), make_plan("t", list(columns), {"label": "y"}))

    assert get_suggestions() == {"time": [], "group": []}
    columns |= {"customerId": generator.integers(500, size=3_000), "fiscal_year": 2024 - np.arange(3_000) // 600}
    assert get_suggestions() == {"time": ["fiscal_year"], "group": ["customerId"]}


def test_train_stores_metrics_of_held_out_groups_and_says_so(sh):
    sh(f"load t {write_csv(build_grouped_rows())}")
    sh("train t --label label")
    assert "whole groups of patient" in sh("train t --group patient").stderr
    at_random, by_group = sh.query("select held_out_split, held_out_accuracy from nb_all_models")
    assert at_random == ("held out at random", approx(0.9, abs=0.1))
    assert by_group == ("held out in whole groups of patient", approx(0.5, abs=0.15))
    assert json.loads(sh("evaluate t --json --folds 2").stdout)["split"] == "group"


def test_train_holds_out_the_latest_rows_and_still_learns_from_all(sh):
    rows = pd.DataFrame({"day": range(100, 0, -1), "x": ["a", "b"] * 50, "label": ["B", "A"] * 10 + ["A", "B"] * 40})
    sh(f"train {write_csv(rows)} --label label --time day --ignore day")
    assert sh.query("select held_out_split, held_out_accuracy, n from nb_models") == [
        ("held out as the latest by day", 0, 100)
    ]
    assert "held out at random" in sh(f"train {write_csv(rows.assign(day=1))}").stderr


@pytest.mark.slow
def test_coin_tosses_in_a_view_with_no_stable_order_give_chance_accuracy(sh, monkeypatch):
    monkeypatch.setattr("duckbayes.services.evaluate._MAX_CACHED_CELLS", 0)
    sh.train("x,label / a,A")
    columns = ", ".join(f"'v' || md5_number(range || 'x{index}') % 1500 as x{index}" for index in range(6))
    table = f"create table tosses as select {columns}, md5_number(range || 'y') % 2 as label from range(4000)"
    sh(["sql", "--write", f"{table}; create view shuffled as from tosses order by random()"])
    assert json.loads(sh("evaluate shuffled --label label --json").stdout)["accuracy"] == approx(0.5, abs=0.04)
