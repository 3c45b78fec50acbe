"""Posteriors against independent sources: R's e1071, scikit-learn, and exact fractions."""

from fractions import Fraction
from math import prod

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from duckbayes import values
from duckbayes.common import scratch
from duckbayes.storage.models import build_model
from duckbayes.training.learn import train_on_rows
from duckbayes.training.plan import make_plan
from duckbayes.training.rows import StreamedRows
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.preprocessing import OrdinalEncoder


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def compute_posteriors(sh, training, scoring, options=""):
    training.to_csv("train.csv", index=False)
    scoring.to_csv("new.csv", index=False)
    sh("load t train.csv")
    sh(f"train t --label class {options}")
    sh("score t new.csv -o out.parquet")
    return pd.read_parquet("out.parquet").filter(regex="^p_").rename(columns=lambda name: name[2:])


@pytest.mark.parametrize("name", ["car", "soybean", "vote"])
def test_posteriors_match_e1071(sh, datasets, name):
    rows = read(datasets / "clean" / f"{name}.csv")
    expected = pd.read_csv(datasets / "oracles" / f"{name}.e1071.csv", index_col="row")
    actual = compute_posteriors(sh, rows.drop(expected.index), rows.loc[expected.index])
    assert actual[expected.columns].to_numpy() == approx(expected.to_numpy(), abs=1e-9)


@pytest.mark.parametrize(("name", "alpha"), [("nursery", 1), ("splice", 0.5), ("letter", 1)])
def test_posteriors_match_categorical_nb(sh, datasets, name, alpha):
    rows = read(datasets / "clean" / f"{name}.csv")
    codes = OrdinalEncoder().fit_transform(rows.drop(columns="class"))
    peer = CategoricalNB(alpha=alpha).fit(codes, rows["class"])
    actual = compute_posteriors(sh, rows, rows, f"--alpha {alpha}")
    assert np.abs(actual[peer.classes_].to_numpy() - peer.predict_proba(codes)).max() < 1e-9


def test_weights_and_priors_match_categorical_nb(sh, datasets):
    rows = read(datasets / "clean" / "car.csv")
    weights = np.random.default_rng(0).uniform(0.1, 3, len(rows))
    codes = OrdinalEncoder().fit_transform(rows.drop(columns="class"))
    peer = CategoricalNB(class_prior=[0.1, 0.2, 0.3, 0.4]).fit(codes, rows["class"], sample_weight=weights)
    actual = compute_posteriors(sh, rows.assign(w=weights), rows, "--weight w --prior acc=1,good=2,unacc=3,vgood=4")
    assert np.abs(actual[peer.classes_].to_numpy() - peer.predict_proba(codes)).max() < 1e-9


@pytest.mark.parametrize("rows", [300, 250_000])
def test_a_gaussian_feature_matches_gaussian_nb(sh, rows):
    draw = np.random.default_rng(0)
    label = draw.choice(["a", "b", "c"], rows)
    frame = pd.DataFrame({"x": 1e6 + draw.normal(label == "a", 1 + (label == "b")), "class": label})
    peer = GaussianNB().fit(frame[["x"]], label)
    actual = compute_posteriors(sh, frame, frame[:200], "--gaussian x")
    assert np.abs(actual.to_numpy() - peer.predict_proba(frame[["x"]][:200])).max() < 1e-7


def test_every_public_data_set_trains_and_scores_with_only_a_label(sh, datasets):
    files = sorted((datasets / "clean").glob("*.csv"))
    assert len(files) == 24
    for file in files:
        sh(["load", file.stem, file])
        sh(f"train {file.stem} --label class")
        sh(["score", file.stem, file, "-o", "out.parquet"])
        scored = pd.read_parquet("out.parquet")
        assert len(scored) == len(read(file))
        assert scored.filter(regex="^p_").sum(axis=1).to_numpy() == approx(1)
        assert (scored["class"] == scored["prediction"]).mean() > 0.5, file.stem


def compute_exact_posteriors(training, row, alpha):
    """The formulas of the default model, in fractions, one row at a time."""
    labelled = [(cells, label) for *cells, label in training if label]
    scores = {}
    for name in sorted({label for _, label in labelled}):
        class_rows = [cells for cells, label in labelled if label == name]
        factors = []
        for column, value in enumerate(row):
            levels = {cells[column] for cells, _ in labelled} - {None}
            if value in levels:
                present = sum(cells[column] is not None for cells in class_rows) + alpha * len(levels)
                matching = sum(cells[column] == value for cells in class_rows) + alpha
                factors.append(matching / present if present else Fraction(1, len(levels)))
        scores[name] = Fraction(len(class_rows), len(labelled)) * prod(factors)
    total = sum(scores.values())
    return [score / total if total else 0 for score in scores.values()]


cells = st.sampled_from(["a", "b", "c", "d", None])


@given(
    st.lists(st.tuples(cells, cells, cells, st.sampled_from(["x", "y", "z", None])), max_size=30),
    st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=10),
    st.sampled_from([Fraction(0), Fraction(1, 2), Fraction(1), Fraction(3)]),
)
def test_posteriors_match_exact_fractions(training, scoring, alpha):
    training = [("a", None, None, "y"), *training]

    def table(rows):
        return pa.table(
            [pa.array(column, pa.string()) for column in zip(*rows, strict=True)], list("fghl")[: len(rows[0])]
        )

    plan = make_plan("t", list("fghl"), {"label": "l", "alpha": float(alpha)})
    model = build_model(train_on_rows(StreamedRows.from_table(table(training)), plan).trained.to_stored_model())
    best, actual = model.predict(model.encode(table(scoring)))
    for index, row in enumerate(scoring):
        expected = compute_exact_posteriors(training, row, alpha)
        assert actual[:, index] == approx([float(share) for share in expected], abs=1e-12)
        assert best[index] == (expected.index(max(expected)) if any(expected) else -1)


@given(st.lists(st.text("0123456789.eE+-_ xnaifNA\t", max_size=6) | st.floats().map(repr), min_size=1, max_size=8))
def test_the_quick_number_parser_agrees_with_the_macro(texts):
    by_macro = scratch.query_tables("select _nb_number(raw) from t", t=pa.table({"raw": texts})).column(0).to_pylist()
    one_by_one = [values.parse_numbers(pa.array([text]))[0] for text in texts]
    assert one_by_one == approx(
        [np.nan if number is None else number for number in by_macro], nan_ok=True, rel=0, abs=0
    )
