"""Fitting does its arithmetic in NumPy. It must agree with the views, and with slow reference implementations."""

from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from duckbayes.model.outcomes import predict_labelled_rows
from duckbayes.storage.models import build_model
from duckbayes.training.auto import boosting
from duckbayes.training.auto.lift import LiftTable
from duckbayes.training.auto.newton import Penalty, minimize_loss
from duckbayes.training.auto.trees import Split, Tree, Variable, select_splits
from duckbayes.training.auto.variables import store_trees
from duckbayes.training.learn import train_on_rows
from duckbayes.training.plan import make_plan
from duckbayes.training.rows import StreamedRows
from scipy.optimize import minimize
from scipy.special import logsumexp


def train_auto(table, **options):
    rows = StreamedRows.from_table(table)
    plan = make_plan("t", rows.columns, {"label": "class", "method": "auto"} | options)
    return train_on_rows(rows, plan, hold_out=False).trained


def test_the_stored_terms_score_rows_as_the_trees_and_lifts_do(monkeypatch):
    generator, recorded = np.random.default_rng(0), {}
    a, b, x = generator.integers(3, size=900), generator.integers(4, size=900), generator.normal(size=900)
    label = np.where(generator.random(900) < 0.9, (a * (b > 1) + (x > 0.5)) % 3, 0)
    text = np.where(generator.random(900) < 0.05, "lots", np.where(generator.random(900) < 0.1, None, x.astype(str)))
    table = pa.table({"a": a, "b": b, "x": text.tolist(), "class": label, "w": generator.uniform(1, 3, 900)})

    def record_trees(trained, sample, trees, weight):
        term_count = len(trained.terms)
        store_trees(trained, sample, trees, weight)
        recorded["names"], recorded["table"] = {term.name for term in trained.terms[term_count:]}, sample.table
        recorded["scores"] = weight * sum(tree.scores[:, tree.leaves] for tree in trees).T

    monkeypatch.setattr("duckbayes.training.auto.store_trees", record_trees)
    monkeypatch.setattr("duckbayes.training.auto.regression.MIN_STORED_SCORE", 0)
    monkeypatch.setattr(boosting, "MAX_TREES", 16)
    trained = train_auto(table, weight="w", numeric=["x"])
    model = build_model(trained.to_stored_model())
    encoded = model.encode(recorded["table"])
    scores = sum(term.compute_scores(encoded) for term in model.terms if term.name in recorded["names"])
    assert np.diff(scores) == pytest.approx(np.diff(recorded["scores"]), abs=1e-5)
    for term in model.terms:
        if (stored := trained.terms[term.term_id]).kind == "table":
            lifts = LiftTable(term.radices, stored.cells, stored.class_ids, stored.n, 3)
            assert stored.weight * lifts.compute_table(stored.smoothing) == pytest.approx(
                term.table[lifts.cells], abs=1e-4
            )


@pytest.mark.parametrize("radices", [[6], [5, 4]])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_leaving_a_row_out_equals_counting_without_it(radices, is_weighted):
    generator = np.random.default_rng(0)
    cells = np.ravel_multi_index([generator.integers(2, radix, 30) for radix in radices], radices)
    classes = np.append(generator.integers(3, size=29), 3)
    weights = (generator.uniform(0.5, 2, 30) if is_weighted else np.ones(30)).astype(np.float32)
    table = LiftTable(radices, cells, classes, weights, 4)
    [margins] = table.compute_margins(table.entry_indices, classes, weights, [0.5])
    for row in range(30):
        others = LiftTable(radices, cells, classes, np.where(np.arange(30) == row, 0, weights), 4)
        lifts = np.roll(others.compute_table(0.5)[others.entry_indices[row]], -classes[row])
        assert margins[:, row] == pytest.approx(lifts[1:] - lifts[0], abs=1e-4)


@pytest.mark.parametrize("other_class_count", [1, 3])
def test_weights_are_those_that_a_general_optimizer_finds(other_class_count):
    generator, shape = np.random.default_rng(0), (other_class_count, 500)
    design = generator.normal(np.array([-0.5, -0.2, 0.4, 0.3])[:, None, None], size=(4, *shape)).astype(np.float32)
    offsets, row_weights = (
        generator.normal(size=shape).astype(np.float32),
        generator.uniform(0.5, 2, 500).astype(np.float32),
    )
    penalty = Penalty(2 * np.eye(4), np.array([1.0, 0, 0, 0]), np.array([0, 0, 0, -30.0]))

    def compute_loss(weights):
        scores = np.vstack([np.zeros(500), offsets + np.tensordot(weights, design, 1)])
        return logsumexp(scores, axis=0) @ row_weights + ((weights - penalty.center) ** 2).sum()

    expected = minimize(compute_loss, np.zeros(4), bounds=[(low, None) for low in penalty.lower_bounds]).x
    assert expected[2] == 0 and expected[3] < 0
    assert minimize_loss(design, offsets, row_weights, penalty, np.zeros(4)).weights == pytest.approx(
        expected, abs=0.005
    )


def test_splits_are_those_of_an_exhaustive_greedy_search():
    generator = np.random.default_rng(0)
    variables = [Variable(name, generator.integers(2, 10, 300), 10, True) for name in "xyz"]
    x, y, _ = (variable.codes for variable in variables)
    gradients = (generator.normal(size=300) + 2 * (x > 4) * np.where(y > 6, 1, -2)).astype(np.float32)

    def compute_gain(splits):
        leaves = Tree(splits).leaves
        return (
            (np.bincount(leaves, gradients) ** 2 - np.bincount(leaves, gradients**2)) / (np.bincount(leaves) + 3)
        ).sum()

    expected = []
    for _ in range(2):
        candidates = [Split(variable, threshold) for variable, threshold in product(variables, range(2, 9))]
        expected.append(max(candidates, key=lambda split: compute_gain([*expected, split])))
    assert select_splits(variables, np.arange(300), gradients[None], np.ones(300, np.float32), 3, 8)[:2] == expected


def test_a_leaf_is_shrunk_toward_its_parent():
    variables = [Variable("a", np.array([2, 2, 3]), 4, False), Variable("b", np.array([2, 3, 3]), 4, False)]
    tree = Tree([Split(variable, None) for variable in variables])
    step = tree.fit_leaves(np.array([[-1, -5, 4]], np.float32), np.ones((1, 3), np.float32), ridge=1)
    # The parents are 6 / (2 + 1) = 2 and -4 / (1 + 1) = -2. Each leaf is the mean of its row and its parent.
    assert step.tolist() == [[1.5, 3.5, -3]]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "max_error"), [("tic-tac-toe", 0.02), ("car", 0.04), ("nursery", 0.005)])
def test_rule_based_public_sets_are_learned(datasets, name, max_error):
    """The textbook model has an error of 10% to 30% on these."""
    table = pyarrow.csv.read_csv(datasets / "clean" / f"{name}.csv")
    is_test = np.random.default_rng(0).random(table.num_rows) < 0.2
    model = build_model(train_auto(table.filter(~is_test)).to_stored_model())
    outcomes = predict_labelled_rows(model, table.filter(is_test), name)
    assert np.mean(outcomes.actual != outcomes.predicted) <= max_error
