"""The metrics against scikit-learn's and SciPy's, with weights and ties."""

import numpy as np
import pytest
from duckbayes.model.metrics import Outcomes, compute_class_curves, compute_metrics
from pytest import approx
from scipy.stats import ks_2samp
from sklearn import metrics


def build_outcomes(class_count=2, is_weighted=False, has_ties=False, signal=1.0, row_count=400):
    generator = np.random.default_rng(class_count)
    actual = generator.choice(class_count, row_count, p=np.arange(class_count, 0, -1) / sum(range(class_count + 1)))
    scores = generator.normal(size=(class_count, row_count)) + signal * (actual == np.arange(class_count)[:, None])
    odds = 2 ** np.round(scores) if has_ties else np.exp(scores)
    weights = generator.exponential(size=row_count) if is_weighted else np.ones(row_count)
    return Outcomes(list("abcd")[:class_count], actual, odds.argmax(axis=0), odds / odds.sum(axis=0), weights)


def build_binary_outcomes(actual, probabilities):
    posteriors = np.array([1 - np.array(probabilities), probabilities])
    return Outcomes(["no", "yes"], np.array(actual), posteriors.argmax(axis=0), posteriors, np.ones(len(actual)))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize(("class_count", "positive", "signal"), [(2, None, 1), (2, 0, 1), (2, 1, -1), (4, 2, 1)])
def test_the_metrics_of_one_class_equal_scikit_learns(class_count, positive, signal, has_ties, is_weighted):
    outcomes = build_outcomes(class_count, is_weighted, has_ties, signal)
    result = compute_metrics(outcomes, positive)
    index = 1 if positive is None else positive
    is_positive, scores, weights = outcomes.actual == index, outcomes.posteriors[index], outcomes.weights
    false_rate, true_rate, _ = metrics.roc_curve(is_positive, scores, sample_weight=weights)
    expected = {
        "average_precision": metrics.average_precision_score(is_positive, scores, sample_weight=weights),
        "brier_score": metrics.brier_score_loss(is_positive, scores, sample_weight=weights),
        "ks": np.abs(true_rate - false_rate).max(),
        "log_loss": metrics.log_loss(outcomes.actual, outcomes.posteriors.T, sample_weight=weights),
        "accuracy": metrics.accuracy_score(outcomes.actual, outcomes.predicted, sample_weight=weights),
    }
    if class_count == 2:
        expected["auc"] = metrics.roc_auc_score(is_positive, scores, sample_weight=weights)
    assert {name: result[name] for name in expected} == approx(expected, abs=1e-9)
    assert result["positive"] == outcomes.classes[index]
    if not is_weighted:
        assert result["ks"] == approx(ks_2samp(scores[is_positive], scores[~is_positive]).statistic, abs=1e-9)
    for row in result["thresholds"][::4]:
        is_flagged = scores >= row["threshold"]
        counts = metrics.confusion_matrix(is_positive, is_flagged, sample_weight=weights).ravel()
        names = ("true_negatives", "false_positives", "false_negatives", "true_positives")
        assert [row[name] for name in names] == approx(counts, abs=1e-9)
        assert row["volume"] == approx(np.average(is_flagged, weights=weights), abs=1e-9)
        assert row["recall"] == approx(counts[3] / counts[2:].sum(), abs=1e-9)
        assert row["precision"] == (approx(counts[3] / counts[1::2].sum(), abs=1e-9) if is_flagged.any() else None)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_without_a_positive_class_each_class_counts_by_its_size(is_weighted):
    outcomes = build_outcomes(4, is_weighted, has_ties=True)
    result, arguments = compute_metrics(outcomes), (outcomes.actual, outcomes.posteriors.T)
    weights = outcomes.weights
    assert [result["auc"], result["average_precision"], result["brier_score"]] == approx(
        [
            metrics.roc_auc_score(*arguments, multi_class="ovr", average="weighted", sample_weight=weights),
            metrics.average_precision_score(*arguments, average="weighted", sample_weight=weights),
            metrics.brier_score_loss(*arguments, sample_weight=weights),
        ],
        abs=1e-9,
    )
    assert (result["positive"], result["gains"], result["thresholds"]) == (None, [], [])


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("has_ties", [False, True])
def test_gains_lie_on_the_curve_of_recall_by_volume(is_weighted, has_ties):
    outcomes = build_outcomes(2, is_weighted, has_ties)
    false_rate, recall, _ = metrics.roc_curve(outcomes.actual, outcomes.posteriors[1], sample_weight=outcomes.weights)
    base_rate = np.average(outcomes.actual, weights=outcomes.weights)
    expected = np.interp(np.arange(1, 11) / 10, base_rate * recall + (1 - base_rate) * false_rate, recall)
    gains = compute_metrics(outcomes)["gains"]
    assert [row["gain"] for row in gains] == approx(expected, abs=1e-9)
    assert [row["lift"] for row in gains] == approx(10 * np.diff(expected, prepend=0), abs=1e-9)


def test_equal_scores_have_no_lift_in_any_row_order():
    result = compute_metrics(build_binary_outcomes([1] * 3 + [0] * 17, [0.15] * 20))
    assert [row["lift"] for row in result["gains"]] == approx([1] * 10)
    assert [result["auc"], result["ks"], result["average_precision"]] == approx([0.5, 0, 0.15])


def test_costs_match_a_hand_calculation():
    outcomes = build_binary_outcomes([0, 0, 0, 1, 0, 1], [0.01, 0.1, 0.3141, 0.3171, 0.6, 0.9])
    result = compute_metrics(outcomes, costs=np.array([[0, 1], [5, 0.0]]))
    costs = {row["threshold"]: row["expected_cost"] for row in result["thresholds"]}
    assert result["best_threshold"] == 0.317
    assert [costs[0.001], costs[0.317], costs[0.5], costs[0.95]] == approx([4 / 6, 1 / 6, 6 / 6, 10 / 6])
    # The least expected cost flags from 1/6 up, which takes in two negatives. Flagging every row takes in four.
    assert [result["expected_cost"], result["baseline_cost"]] == approx([2 / 6, 4 / 6])


def test_a_row_below_the_threshold_costs_what_its_most_probable_other_class_does():
    outcomes, costs = build_outcomes(3, is_weighted=True), np.arange(9.0).reshape(3, 3) ** 2 % 7
    for row in compute_metrics(outcomes, 2, costs)["thresholds"]:
        predicted = np.where(outcomes.posteriors[2] >= row["threshold"], 2, outcomes.posteriors[:2].argmax(axis=0))
        assert row["expected_cost"] == approx(np.average(costs[outcomes.actual, predicted], weights=outcomes.weights))


def test_rows_of_one_class_have_no_ranking_metrics():
    result = compute_metrics(build_binary_outcomes([0, 0], [0.1, 0.6]))
    assert [result[name] for name in ("auc", "average_precision", "ks", "gains")] == [None, None, None, []]
    assert result["brier_score"] == approx((0.01 + 0.36) / 2)


@pytest.mark.parametrize("has_ties", [False, True])
def test_a_stored_curve_is_exact_at_every_step_of_the_slider(has_ties):
    outcomes = build_outcomes(3, has_ties=has_ties, row_count=5_000)
    points = compute_class_curves(outcomes)[2]["points"]
    assert len(points) < 200
    for threshold in np.arange(101) / 100:
        counts = [[0, 0], *(point[1:] for point in points if point[0] >= threshold)][-1]
        flagged = outcomes.actual[outcomes.posteriors[2] >= threshold - 1e-12]
        assert counts == [np.sum(flagged == 2), np.sum(flagged != 2)]
