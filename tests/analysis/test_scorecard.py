"""nb_scorecard and nb_importance."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, T
from duckbayes import NaiveBayes, connect
from pytest import approx
from sklearn.feature_selection import SelectFromModel


def count_matches(label, cell):
    """Return the factor of a scorecard line with the value `label` for a record's `cell`, as docs/decisions.md says."""
    if pd.isna(cell):
        return label == "(missing)"
    if isinstance(cell, str):
        return label == cell
    if ranges := re.findall(r"\(([^,]+), ([^)\]]+)([)\]])", label):
        return any(float(low) < cell < float(high) or (cell, end) == (float(high), "]") for low, high, end in ranges)
    return {"(constant)": 1, "(per unit)": cell, "(per squared unit)": cell**2}.get(label, label == f"{cell:g}")


def sum_points(scorecard, row):
    total = 0.0
    for feature, lines in scorecard[1:].groupby("feature"):
        names, labels = feature.split(" × "), [value.split(" & ") for value in lines["value"]]
        for parts, points in zip(labels, lines["points"], strict=True):
            total += points * math.prod(map(count_matches, parts, [row[name] for name in names]))
    return scorecard["points"][0] + total


def test_the_points_match_a_hand_calculation(sh):
    sh.train(T)
    assert sh.query("from nb_scorecard('t', 'a')") == [
        ("(base)", None, approx(600 + 20 * math.log2(3 / 2 / 50))),
        ("colour", "blue", approx(20 * math.log2((2 / 5) / (3 / 4)))),
        ("colour", "red", approx(20 * math.log2((3 / 5) / (1 / 4)))),
        ("size", "L", approx(20 * math.log2((2 / 5) / (3 / 4)))),
        ("size", "S", approx(20 * math.log2((3 / 5) / (1 / 4)))),
    ]


@pytest.mark.parametrize(
    "options", [{"missing": "category"}, {"gaussian": "monthly_charge", "prior": "uniform"}, {"method": "auto"}]
)
def test_a_rows_points_add_up_to_its_scaled_log_odds(sh, options):
    rows, database = pd.read_csv(ROOT / "data/churn.csv").drop(columns="customer_id"), connect()
    rows.loc[::5, "tenure_months"], rows.loc[::7, "monthly_charge"] = 12, None
    estimator = NaiveBayes(label="churn", **options).fit(rows)
    database.save("m", estimator)
    scorecard = database.sql("from nb_scorecard('m@1', 'no', base_score := 500, base_odds := 10, pdo := 40)")
    log_odds = np.subtract(*estimator.predict_log_proba(rows[:15]).T)
    totals = [sum_points(scorecard, row) for _, row in rows[:15].iterrows()]
    assert totals == approx(500 + 40 * (log_odds - math.log(10)) / math.log(2), abs=1e-9)
    labels = scorecard.query("feature == 'tenure_months'")["value"]
    assert {sum(count_matches(label, half / 2) for label in labels) for half in range(-2, 160)} == {1}


def test_a_combination_is_a_line_of_the_scorecard_and_has_importance(sh):
    sh.train(
        "x,y,z,label" + " / 0,0,a,A / 1,1,a,A / 0,1,a,B / 1,0,a,B / 0,0,b,A / 1,1,b,A / 0,1,b,B / 1,0,b,B" * 25,
        "--method auto",
    )
    scorecard = connect().sql("from nb_scorecard('t', 'A', base_score := 0, base_odds := 1, pdo := ln(2))")
    [scored] = sh.score("x,y,z / 1,1,a")
    assert scorecard["feature"].str.contains(" × ").any()
    assert sum_points(scorecard, {"x": 1, "y": 1, "z": "a"}) == approx(
        math.log(float(scored["p_A"]) / float(scored["p_B"]))
    )
    assert dict(sh.query("select feature, importance from nb_importance")) == approx(
        {"x": math.log(2) / 2, "y": math.log(2) / 2, "z": 0}, abs=0.02
    )


def test_with_more_classes_the_other_class_must_be_named(sh):
    sh.train("x,label / a,1 / a,2 / b,2 / b,3")
    assert sh.query("select points from nb_scorecard('t', 1, against := 3) where value = 'a'") == [(approx(20),)]
    for arguments, message in [("1", "Pass against"), ("4", "no class '4'"), ("1, against := 1", "another class")]:
        assert message in sh(["sql", f"from nb_scorecard('t', {arguments})"], code=1).stderr


def test_information_value_is_that_of_credit_scoring(sh):
    rows = pd.read_csv(ROOT / "data/churn.csv")[["region", "contract", "payment", "churn"]]
    rows.loc[::9, "payment"] = None
    connect().train(rows, name="m", label="churn")
    for feature, information_value in sh.query("select feature, information_value from nb_importance"):
        good, bad = pd.crosstab(rows[feature].fillna("missing"), rows["churn"], normalize="columns").to_numpy().T
        assert information_value == approx(np.sum((good - bad) * np.log(good / bad)), abs=1e-9)


@pytest.mark.parametrize("code_count", [100, 1_000, 5_000])
def test_a_random_code_with_many_values_ranks_below_a_weak_signal(sh, code_count):
    generator = np.random.default_rng(code_count)
    labels = generator.random(3_000) < 0.2
    rows = pd.DataFrame({"code": generator.integers(code_count, size=3_000), "label": labels})
    rows["signal"] = generator.random(3_000) < 0.4 + 0.12 * labels
    connect().train(rows, name="m", label="label", categorical="code")
    signal, code = sh.query("select feature, mutual_information, importance from nb_importance order by rank")
    assert (signal[0], code[0]) == ("signal", "code")
    assert code[1] > signal[1] and code[2] < 0.002 and signal[2] == approx(signal[1], abs=0.001)


def test_feature_importances_follow_the_columns_and_sum_to_one(sh):
    rows = pd.read_csv(ROOT / "data/churn.csv")
    features = rows.drop(columns="churn")
    estimator = NaiveBayes().fit(features, rows["churn"])
    connect().save("m", estimator)
    expected = pd.Series(dict(sh.query("select feature, importance from nb_importance")))
    assert estimator.feature_importances_ == approx((expected / expected.sum()).reindex(features.columns).fillna(0))
    selected = SelectFromModel(estimator, prefit=True, max_features=2, threshold=0).get_support()
    assert set(features.columns[selected]) == {"contract", "tenure_months"}
    assert not hasattr(NaiveBayes(), "feature_importances_")
    assert NaiveBayes().fit([["a", "x"], ["b", "x"]], [0, 1]).feature_importances_.tolist() == [1, 0]


@pytest.mark.parametrize("method", ["naive", "auto"])
def test_text_tags_dates_and_units_have_a_scorecard_an_explanation_and_a_report(sh, method):
    rows, generator = pd.read_csv(ROOT / "data/messages.csv")[:300], np.random.default_rng(0)
    rows["team"] = is_billing = rows["team"] == "billing"
    hours = generator.integers(60, size=300) * 24 + generator.integers(14, size=300) + 8 * is_billing
    rows["sent"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")
    rows["weight"] = [f"{weight:.1f} kg" for weight in generator.normal(20 + 6 * is_billing, 5)]
    database = connect()
    database.train(rows, name="m", label="team", method=method, max_order=int(method == "auto"))
    scorecard = database.sql("from nb_scorecard('m', true, base_score := 0, base_odds := 1, pdo := ln(2))")
    record = {"message": "refund", "flags": "gift;photo", "sent": "2024-01-10 09:00", "weight": "21.03 kg"}
    steps = database.explain("m", record)
    log_odds = steps["log_odds"].iloc[-1] * (1 if steps["prediction"][0].lower() == "true" else -1)
    assert {"gift", "photo", "refund"} <= set(steps["value"])

    cells = {"sent (hour)": "09:00", "sent (weekday)": "Wednesday", "sent (month)": "January", "weight": 21.03}
    is_token = scorecard["value"].isin(["refund", "gift", "photo"])
    is_trend = scorecard["feature"] == "sent (trend)"
    edges = scorecard["value"][is_trend].str.extract(r"\((.+), (.+).$")
    trend_points = scorecard["points"][is_trend][(edges[0] < record["sent"]) & (record["sent"] <= edges[1])]
    total = sum_points(scorecard[scorecard["feature"].isin(["(base)", *cells])], cells)
    assert len(trend_points) <= 1
    assert total + scorecard["points"][is_token].sum() + trend_points.sum() == approx(log_odds, abs=1e-9)

    assert not database.sql("select feature, value, class from nb_conditional").duplicated().any()
    page = database.report("m").read_text()
    assert re.search(r"Top tokens of message.*<h4>true</h4>.*>(money|refund|invoice)<.*Top tags", page, re.S | re.I)
    assert '"name":"sent (hour)"' in page and "@example.com" not in page
