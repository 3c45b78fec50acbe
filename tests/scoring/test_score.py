"""Scoring: the output's shape, decisions, and the gates."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, T
from pytest import approx

NEW = "colour,size / red,S / blue,S / blue,L"
P_A = [216 / 241, 48 / 73, 32 / 107]  # By hand: for blue,S it is (3/5 * 2/5 * 3/5) against (2/5 * 3/4 * 1/4).


def test_order_is_kept_over_many_batches(sh):
    sh.train(T)
    draw, rows = np.random.default_rng(0), 400_000
    kinds = draw.integers(0, 3, rows)
    frame = pd.DataFrame({"id": range(rows), "colour": np.take(["red", "blue", " BLUE"], kinds)})
    frame.assign(size=np.take(["S", "s", "L"], kinds)).to_parquet("new.parquet", row_group_size=30_000)
    sh("score t new.parquet -o out.parquet")
    scored = pd.read_parquet("out.parquet")
    assert scored["id"].equals(frame["id"]) and np.allclose(scored["p_A"], np.take(P_A, kinds), rtol=0, atol=1e-12)


def test_several_files_score_as_one(sh):
    sh.train(T)
    sh.file("n1.csv", "id,colour,size / a,red,S")
    pd.DataFrame({"SIZE": ["L"], "colour": ["blue"], "id": [2]}).to_parquet("n2.parquet")
    assert [(row["id"], row["prediction"]) for row in sh.rows("score t 'n?.*'")] == [("a", "A"), ("2", "B")]


def test_a_dataset_scores_without_its_batch_column(sh):
    sh.train(T)
    assert list(sh.rows("score t t --keep size")[0]) == ["size", "label", "prediction", "probability", "p_A", "p_B"]


def test_an_input_column_with_an_outputs_name_is_kept(sh):
    sh.train(T)
    [row] = sh.score("Prediction,input_prediction,p_A,colour,size / mine,also,0.5,red,S")
    assert list(row.values())[:4] == ["mine", "also", "0.5", "A"] and len(row) == 7


def test_a_table_needs_a_key(sh):
    sh.train(T)
    assert "--keep" in sh(f"score t {sh.file('new.csv', NEW)} --into out", code=1).stderr


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", ["A", "A", "B"]),
        ("--min-probability 0.7", ["A", "", "B"]),
        ("--threshold B=0.3", ["A", "B", "B"]),
        ("--threshold b=0.8", ["A", "A", "A"]),
        ("--threshold A=0.8,B=0.7", ["A", "", "B"]),
        ("--costs costs.csv", ["A", "B", "B"]),
    ],
)
def test_decisions(sh, options, expected):
    sh.train(T)
    sh.file("costs.csv", "actual,B,A / A,1,0 / B,0,5")  # Missing a B costs 5, so B wins from P(B) = 1/6 up.
    scored = sh.score(NEW, options)
    assert [row["prediction"] for row in scored] == expected
    assert [float(row["p_A"]) for row in scored] == approx(P_A)
    assert all(row["probability"] == row[f"p_{row['prediction']}"] for row in scored if row["prediction"])


def test_top_lists_the_runners_up(sh):
    sh.train("x,label / a,A / a,B / a,B / a,C / a,C / a,C")
    [row] = sh.score("x / a", "--top 2")
    assert list(row) == ["prediction", "probability", "prediction_2", "probability_2"]
    assert (row["prediction"], row["prediction_2"], float(row["probability_2"])) == ("C", "B", approx(1 / 3))


@pytest.fixture
def tonight(sh):
    sh(["load", "churn", ROOT / "data" / "churn.csv"])
    sh("train churn --label churn")
    return pd.read_csv(ROOT / "data" / "churn_new.csv", dtype=str)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda rows: rows.assign(contract=rows["contract"].str[0]), ["'contract'", "'m'", "'monthly'"]),
        (lambda rows: rows.rename(columns={"payment": "internet", "internet": "payment"}), ["'payment'", "'fibre'"]),
        (lambda rows: rows.assign(contract=None), ["'contract'", "missing in 100%", "'monthly'"]),
        (lambda rows: rows.assign(tenure_months=rows["tenure_months"] + " months"), ["'tenure_months'", "a unit"]),
    ],
)
def test_a_recoded_column_stops_the_scores(sh, tonight, spoil, words):
    spoil(tonight).to_csv("new.csv", index=False)
    Path("out.csv").write_text("last night")
    message = sh("score churn new.csv -o out.csv", code=3).stderr
    assert all(word in message for word in words)
    assert Path("out.csv").read_text() == "last night" and not sh("score churn new.csv", code=3).stdout
    assert len(sh.rows("score churn new.csv --allow-unseen")) == 200
    spoil(tonight)[:99].to_csv("new.csv", index=False)
    assert len(sh.rows("score churn new.csv")) == 99


def test_the_gate_spares_what_training_gave_reason_to_expect(sh):
    def rows(start, day):
        ids = range(start, start + 400)
        rare = ["x" if row % 20 == 0 and not start else None for row in ids]
        return pd.DataFrame(
            {"day": day, "session": [row // 2 if row % 10 < 2 else f"s{row}" for row in ids], "rare": rare}
        )

    rows(0, "2027-01-01").assign(label=["A", "B"] * 200).to_csv("t.csv", index=False)
    rows(1000, "2027-01-02").to_csv("new.csv", index=False)
    sh("load t t.csv")
    assert "3 features" in sh("train t --label label --categorical session").stderr
    assert len(sh.rows("score t new.csv")) == 400


def test_drift_warns_and_can_refuse(sh):
    sh.train("x,label" + " / a,A / b,B" * 500)
    sh.file("new.csv", "x" + " / a" * 180 + " / b" * 20)
    psi = (0.9 - 0.5) * np.log(0.9 / 0.5) + (0.1 - 0.5) * np.log(0.1 / 0.5)
    warning = sh("score t new.csv").stderr
    assert f"x {psi:.3f}" in warning and "the predicted classes" in warning
    assert "past the limit of 0.5" in sh("score t new.csv --max-drift 0.5", code=3).stderr
    sh("score t new.csv --max-drift 2")


def test_ordinary_rows_do_not_drift(sh, tonight):
    assert "No drift" in sh(["score", "churn", ROOT / "data" / "churn_new.csv"]).stderr


@pytest.mark.parametrize("costs", [",0,1 / 0,0,1 / 1,5,0", "no,yes,actual / 0,1,0 / 5,0,1"])
def test_a_cost_file_of_another_layout_gets_a_remedy_that_works(sh, costs):
    sh.train("x,label / a,0 / b,1")
    said = sh(f"score t t.csv --costs {sh.file('costs.csv', costs)}", code=1).stderr
    assert "actual,0,1" in said and "--header-row" not in said
    sh.file("costs.csv", "actual,0,1 / 0,0,1 / 1,5,0")
    assert sh.score("x / a", "--costs costs.csv")[0]["prediction"] == "1"


@pytest.mark.parametrize("name", ["main.t", "MAIN.T", "main._nb_runs", "main.kept"])
def test_a_schema_does_not_open_a_protected_table_to_scores(sh, name):
    sh.train(T)
    sh(["sql", "--write", "create table kept as from t"])
    sh(f"score t kept --into {name} --replace", code=1)
    assert sh.query("select count(t.colour), count(kept.colour) from t positional join kept") == [(5, 5)]


def test_a_file_name_may_start_with_a_tilde(sh):
    sh(f"--db '~old.duckdb' train {sh.file('t.csv', T)} --label label")
    sh("--db '~old.duckdb' score t t.csv -o '~old.csv'")
    assert len(Path("~old.csv").read_text(encoding="utf-8").splitlines()) == 6
