"""Cross-validation and checks on test rows, against scikit-learn's metrics."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, T
from duckbayes import connect
from duckbayes.analysis.comparison import IS_HIGHER_BETTER, compare_methods
from duckbayes.presentation.evaluation_tables import build_wide_tables
from pytest import approx
from scipy import stats
from sklearn import metrics


def run_evaluate(sh, command):
    return json.loads(sh(f"evaluate {command} --json").stdout)


def test_metrics_on_test_rows_match_scikit_learn(sh, datasets):
    rows = pd.read_csv(datasets / "clean" / "car.csv", dtype=str).sample(frac=1, random_state=0)
    rows[400:].to_csv("t.csv", index=False)
    rows[:400].to_csv("test.csv", index=False)
    sh("load t t.csv")
    sh("train t --label class")
    sh("score t test.csv -o out.parquet")
    scored, result = pd.read_parquet("out.parquet"), run_evaluate(sh, "t --test test.csv")
    actual, predicted, posteriors = scored["class"], scored["prediction"], scored.filter(regex="^p_").to_numpy()
    assert result["accuracy"] == approx(metrics.accuracy_score(actual, predicted))
    assert result["baseline_accuracy"] == approx((actual == "unacc").mean())
    assert result["log_loss"] == approx(metrics.log_loss(actual, posteriors))
    assert result["auc"] == approx(metrics.roc_auc_score(actual, posteriors, multi_class="ovr", average="weighted"))
    assert [row["precision"] for row in result["classes"]] == approx(
        metrics.precision_score(actual, predicted, average=None)
    )
    assert [row["recall"] for row in result["classes"]] == approx(metrics.recall_score(actual, predicted, average=None))
    assert {(row["actual"], row["predicted"]): row["n"] for row in result["confusion"]} == dict(
        scored.groupby(["class", "prediction"], observed=True).size()
    )
    gaps = ((actual == predicted) - scored["probability"]).groupby(
        (scored["probability"] * 10).astype(int).clip(upper=9)
    )
    assert result["calibration_error"] == approx(gaps.sum().abs().sum() / 400)


def test_leaving_one_out_matches_a_hand_calculation(sh):
    sh(f"load t {sh.file('t.csv', 'x,label / x,A / x,A / y,B / y,B / z,C')}")
    result = run_evaluate(sh, "t --label label --folds 5")
    # An A row left out: A has 1/4 * 2/4, B 2/4 * 1/5, C 1/4 * 1/4, so P(A) = 10/23. The C row's class is absent.
    assert sorted(fold["log_loss"] for fold in result["folds"]) == approx([-math.log(10 / 23)] * 4 + [-math.log(1e-15)])
    assert result["accuracy"] == approx(4 / 5) and math.isfinite(result["log_loss"])


@pytest.mark.parametrize("method", ["naive", "auto"])
def test_pure_noise_reports_chance(sh, method):
    generator = np.random.default_rng(0)
    columns = {f"c{number}": generator.integers(0, 40, 600).astype(str).astype(object) + "x" for number in range(12)}
    columns |= {f"n{number}": generator.normal(size=600) for number in range(6)}
    pd.DataFrame(columns | {"label": generator.choice(["A", "B"], 600)}).to_csv("t.csv", index=False)
    result = run_evaluate(sh, f"t.csv --label label --method {method}")
    assert result["accuracy"] == approx(0.5, abs=0.06) and result["auc"] == approx(0.5, abs=0.07)


def test_folds_are_seeded_and_stratified(sh):
    sh(f"load t {sh.file('t.csv', 'x,label' + ' / a,A / b,A / a,A / b,B' * 5)}")
    assert [fold["accuracy"] for fold in run_evaluate(sh, "t --label label --alpha 1000")["folds"]] == [0.75] * 5
    first, again, other = (run_evaluate(sh, f"t --label label --seed {seed}") for seed in (0, 0, 1))
    assert first == again != other


def test_a_column_that_gives_the_label_away_is_named(sh):
    rows = pd.read_csv(ROOT / "data" / "churn.csv")
    rows.assign(closed_on=rows["churn"].map({"yes": "2026-12-01"})).to_csv("t.csv", index=False)
    result = sh("evaluate t.csv --label churn --json")
    assert json.loads(result.stdout)["giveaways"] == ["closed_on"] and "'closed_on' alone predicts" in result.stderr


def test_compare_sets_the_methods_side_by_side(sh):
    sh(f"load t {sh.file('t.csv', 'x,y,label' + ' / 0,0,A / 1,1,A / 0,1,B / 1,0,B' * 50)}")
    rows = sh.rows("evaluate t --label label --compare")
    accuracy = {row["method"]: float(row["value"]) for row in rows if row["metric"] == "accuracy"}
    assert accuracy["naive"] < 0.6 and accuracy["auto"] == 1
    assert [float(row["value"]) < 0.05 for row in rows if row["metric"] == "accuracy_p_value"] == [True]


def test_labels_that_the_model_lacks_are_errors(sh):
    sh.train(T)
    result = sh(f"evaluate t --test {sh.file('test.csv', 'colour,size,label / red,S,a / red,S,Z / red,S,')} --json")
    assert json.loads(result.stdout)["accuracy"] == 0.5 and "'Z'" in result.stderr


def test_unseen_values_in_test_rows_are_reported(sh):
    sh.train("colour,label" + " / red,A / blue,B" * 2)
    stderr = sh(f"evaluate t --test {sh.file('test.csv', 'colour,label' + ' / green,A' * 100)}").stderr
    assert "100 unseen values" in stderr and "'green'" in stderr and "looks recoded" in stderr


def test_compare_takes_max_order(sh):
    rows = sh.file("t.csv", "colour,label" + " / red,A / blue,B" * 4)
    rows = sh.rows(f"evaluate {rows} --label label --compare --max-order 1 --folds 2")
    assert {row["method"] for row in rows} == {"naive", "auto"}


def test_the_positive_class_and_costs_agree_with_what_score_decides(sh):
    rows = pd.read_csv(ROOT / "data" / "churn.csv")
    rows[:1500].to_csv("t.csv", index=False)
    rows[1500:].to_csv("test.csv", index=False)
    sh("train t.csv --label churn")
    sh.file("costs.csv", "actual,yes,no / yes,0,5 / no,1,0")
    result = run_evaluate(sh, "t --test test.csv --costs costs.csv")

    def compute_cost(options):
        scored = pd.DataFrame(sh.rows(f"score t test.csv {options}"))
        return ((scored["churn"] != scored["prediction"]) * scored["churn"].map({"yes": 5, "no": 1})).mean()

    best_cost = min(row["expected_cost"] for row in result["thresholds"])
    assert result["positive"] == "yes"
    assert compute_cost(f"--threshold yes={result['best_threshold']}") == approx(best_cost)
    assert compute_cost("--costs costs.csv") == approx(result["expected_cost"])
    scores = sh.numbers("score t test.csv", "p_no")
    expected = metrics.average_precision_score(rows["churn"][1500:] == "no", scores)
    assert run_evaluate(sh, "t --test test.csv --positive NO")["average_precision"] == approx(expected, abs=1e-9)
    assert "not a class" in sh("evaluate t.csv --label churn --positive maybe", code=1).stderr


def test_python_names_the_positive_class_by_a_value_of_any_type(sh):
    rows = pd.DataFrame({"x": list("aab") * 10, "y": [1, 1, 0] * 10})
    assert connect().evaluate(rows, label="y", positive=1)["positive"] == "1"


def test_the_standard_deviation_is_over_the_folds(sh):
    result = run_evaluate(sh, f"{ROOT / 'data' / 'churn.csv'} --label churn --folds 3")
    assert result["fold_std"] == approx(pd.DataFrame(result["folds"])[list(result["fold_std"])].std().to_dict())
    assert (result["split"], result["suggested_splits"]) == ("random", {"time": [], "group": []})
    tables = build_wide_tables(result)
    assert [table.num_rows for title, table in tables.items() if title.startswith("Gains")] == [10]


def test_a_difference_is_tested_with_a_correction_for_shared_training_rows():
    def build_result(method, accuracies, losses):
        folds = [
            dict.fromkeys(IS_HIGHER_BETTER) | {"rows": 25, "training_rows": 75, "accuracy": accuracy, "log_loss": loss}
            for accuracy, loss in zip(accuracies, losses, strict=True)
        ]
        return {"method": method, "folds": folds}

    naive, auto = [0.8, 0.7, 0.75, 0.8], [0.83, 0.71, 0.79, 0.82]
    accuracy, loss = compare_methods(build_result("naive", naive, [1] * 4), build_result("auto", auto, [2, 2.1] * 2))
    plain = stats.ttest_rel(auto, naive)
    assert accuracy["p_value"] == approx(2 * stats.t.sf(plain.statistic / math.sqrt(1 + 4 / 3), 3))
    assert plain.pvalue < 0.05 and (accuracy["better"], loss["better"]) == (None, "naive")


def test_a_fold_may_name_a_class_by_another_variant(sh):
    sh.file("t.csv", "x,label / " + "a,true / b,false / " * 10 + "a,yes")
    result = json.loads(sh("evaluate t.csv --label label --folds 2 --json").stdout)
    assert (len(result["classes"]), result["accuracy"]) == (2, 1)
