"""Which changes in a feature column stop the scores."""

import numpy as np
import pandas as pd
import pytest

GENERATOR = np.random.default_rng(0)


def make_rows(values, row_count=300, positive_values=()):
    """Return rows whose `x` is drawn from `values`. It predicts the label, as `amount` does; `age` does not."""
    x = GENERATOR.choice(values, row_count)
    is_positive = GENERATOR.random(row_count) < np.where(np.isin(x, positive_values), 0.85, 0.15)
    amount = GENERATOR.lognormal(np.where(is_positive, 6.5, 6), 0.4).round(2)
    age = GENERATOR.integers(18, 80, row_count)
    return pd.DataFrame({"x": x, "amount": amount, "age": age, "label": np.where(is_positive, "yes", "no")})


def train_on(sh, *batches):
    for number, rows in enumerate(batches):
        rows.to_csv(f"{number}.csv", index=False)
        sh(f"load t {number}.csv")
    sh("train t --label label")


def score_rows(sh, rows, code=0):
    rows.to_csv("new.csv", index=False)
    return sh("score t new.csv", code=code).stderr


def test_values_that_turn_over_from_batch_to_batch_do_not_stop_the_scores(sh):
    train_on(sh, make_rows(["alder", "birch"], 300, ["alder"]), make_rows(["cedar", "elm"], 300, ["elm"]))
    assert "300 unseen values" in score_rows(sh, make_rows(["fir", "hazel"]))


@pytest.mark.parametrize(
    ("trained", "next_values"),
    [(["May", "June", "July", "August"], ["September"]), (["wave 1", "wave 2", "wave 3", "wave 4"], ["wave 5"])],
)
def test_the_next_member_of_a_series_passes_and_a_recoding_of_it_does_not(sh, trained, next_values):
    train_on(sh, make_rows(trained, 600, trained[:2]))
    score_rows(sh, make_rows(next_values))
    assert "'x'" in score_rows(sh, make_rows(["a", "b", "c", "d"]), code=3)


def test_faults_in_strong_columns_stop_the_scores_and_others_are_reported(sh):
    trees = ["alder", "birch", "cedar", "elm"]
    train_on(sh, make_rows(trees, 1000, trees[:2]).sort_values("x"))
    rows = make_rows(trees)
    for changed, expected_text in [
        (rows.assign(x=rows["x"].str[0]), "100% of its values are unseen"),
        (rows.assign(x=rows["x"].replace({"alder": "A", "birch": "B", "cedar": "C"})), "of its values are unseen"),
        (rows.assign(x=None), "missing in 100%"),
        (rows.assign(amount=rows["amount"] * 100), "unit looks changed"),
        (rows.assign(amount=rows["age"], age=rows["amount"]), "look swapped"),
    ]:
        assert expected_text in score_rows(sh, changed, code=3)
    assert "too little to stop scoring" in score_rows(sh, rows.assign(age=None))
    score_rows(sh, make_rows([*trees, "fir", "hazel", "larch", "oak"]))
    score_rows(sh, rows.assign(amount=rows["amount"] * 1.5))
    score_rows(sh, make_rows(["elm"]))
