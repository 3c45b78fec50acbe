"""The estimator on raw tables."""

import doctest
import io
import logging
import pickle
from dataclasses import fields

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import ROOT
from duckbayes import DuckbayesError, NaiveBayes, connect
from duckbayes.config.training import Settings
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

X = pd.DataFrame({"colour": ["red", "red", "blue", "blue", "blue"], "size": list("SLSLL")})
Y = list("AAABB")
RED_SMALL = 216 / 241
TEXT = ["region", "contract", "internet", "tech_support", "payment"]


@pytest.fixture(scope="module")
def churn():
    frame = pd.read_csv(ROOT / "data/churn.csv")
    return frame.drop(columns="churn"), frame["churn"]


def test_the_docstring_example_holds():
    [example] = doctest.DocTestFinder(recurse=False).find(NaiveBayes, module=False, globs=globals().copy())
    assert doctest.DocTestRunner().run(example) == (0, 3)


def test_every_training_option_is_a_parameter_with_the_same_default():
    inapplicable = ("last", "time", "group")  # A frame has no batches, and `fit` holds out no rows.
    expected = {option.name: option.default for option in fields(Settings) if option.name not in inapplicable}
    assert expected.items() <= NaiveBayes().get_params().items()


@pytest.mark.parametrize(
    "container",
    [
        lambda frame: frame,
        lambda frame: frame.astype("category"),
        lambda frame: frame.astype(object),
        lambda frame: frame.set_axis([7, 3], axis=1),
        pl.from_pandas,
        pa.table,
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().astype(str),
        lambda frame: frame.to_numpy().tolist(),
        lambda frame: frame.to_dict("records"),
    ],
)
def test_every_container_gives_the_textbook_posterior(container):
    model = NaiveBayes().fit(container(X), Y)
    assert model.predict_proba(container(X))[0] == pytest.approx([RED_SMALL, 1 - RED_SMALL], abs=1e-14)
    assert model.predict_proba([["red", "S"]])[0, 0] == pytest.approx(RED_SMALL)


def test_many_rows_of_python_objects_give_what_few_do_and_stay_as_they_were():
    cells = {"colour": [*X["colour"], None, "Red"], "size": [1, 2, 1.0, "2", 2, np.nan, 1], "gap": None, "flag": True}
    few = pd.DataFrame(cells, dtype=object)
    many, labels = pd.concat([few] * 8_000), [*Y, "B", "A"]
    expected = NaiveBayes().fit(few, labels, sample_weight=8_000).predict_proba(few)
    np.testing.assert_allclose(NaiveBayes().fit(many, labels * 8_000).predict_proba(many)[-7:], expected)
    assert (many.dtypes == "object").all()


def test_partial_fit_goes_on_after_a_fit_that_counted_numbers_on_a_grid(monkeypatch):
    monkeypatch.setattr("duckbayes.training.high_cardinality.EXACT_ROWS", 500)
    draw = np.random.default_rng(2)
    labels = draw.integers(2, size=2_000)
    numbers = draw.normal(labels, 1)[:, None]
    model = NaiveBayes(gaussian=0).fit(numbers[:1_000], labels[:1_000]).partial_fit(numbers[1_000:], labels[1_000:])
    np.testing.assert_allclose(model.predict_proba(numbers), GaussianNB().fit(numbers, labels).predict_proba(numbers))


def test_it_agrees_with_categorical_nb_on_weighted_rows(churn):
    features, labels = churn[0][TEXT].fillna("gap"), churn[1]
    weights = np.random.default_rng(0).uniform(0.1, 3, len(labels))
    codes = OrdinalEncoder().fit_transform(features)
    peer = CategoricalNB(alpha=0.3).fit(codes, labels, sample_weight=weights)
    model = NaiveBayes(alpha=0.3).fit(features, labels, sample_weight=weights)
    np.testing.assert_allclose(model.predict_log_proba(features), peer.predict_log_proba(codes), atol=1e-12)
    assert model.score(features, labels, weights) == pytest.approx(peer.score(codes, labels, weights))


def test_it_agrees_with_gaussian_nb_on_an_array():
    draw = np.random.default_rng(1)
    labels = draw.integers(3, size=200)
    numbers = draw.normal(labels[:, None], 1, (200, 3))
    model = NaiveBayes(gaussian=[0, 1, 2]).fit(numbers, labels)
    expected = GaussianNB().fit(numbers, labels).predict_proba(numbers)
    np.testing.assert_allclose(model.predict_proba(numbers), expected, atol=1e-7)
    assert list(model.predict_proba_one(dict(enumerate(numbers[0]))).values()) == pytest.approx(expected[0])


@pytest.mark.parametrize(
    ("labels", "classes", "kind"),
    [
        ([10, 10, 10, 2, 2], [2, 10], "i"),
        (np.array([10, 10, 10, 2, 2], np.uint8), [2, 10], "u"),
        ([True, True, True, False, False], [False, True], "b"),
        ([1.0, 1.0, 1.0, -0.5, -0.5], [-0.5, 1.0], "f"),
        (np.array(["b", "b", "b", "a", "a"]), ["a", "b"], "U"),
        (pd.Categorical([10, 10, 10, 2, 2], categories=[10, 5, 2]), [2, 10], "i"),
        (pd.Series(["07", "07", "07", "007", "007"]), ["007", "07"], "O"),
        (["1,5", "1,5", "1,5", "01/02/2024", "01/02/2024"], ["01/02/2024", "1,5"], "O"),
        (pl.Series([10, 10, 10, 2, 2]), [2, 10], "i"),
        (pl.Series(list("bbbaa"), dtype=pl.Categorical), ["a", "b"], "O"),
        (pa.chunked_array([[True, True], [True, False, False]]), [False, True], "b"),
    ],
)
def test_labels_come_back_in_their_type_and_in_scikit_learns_order(labels, classes, kind):
    model = NaiveBayes().fit(X, labels)
    assert (model.classes_.tolist(), model.predict(X).dtype.kind) == (classes, kind)
    assert model.predict_proba(X)[0, 1] == pytest.approx(RED_SMALL)
    assert model.predict(X)[0] == model.predict_one({"colour": "red", "size": "S"}) == classes[1]
    assert type(model.predict_one({"colour": "red", "size": "S"})) is type(classes[1])
    assert model.score(X, labels) == 1


@pytest.mark.parametrize(
    "labels", [pd.array([1, 1, 1, 0, 0, None]), [1, 1, 1, 0, 0, None], pa.array([1, 1, 1, 0, 0, None])]
)
def test_a_row_with_no_label_is_left_out_and_whole_numbers_stay_whole(labels):
    model = NaiveBayes().fit(pd.concat([X, X[:1]]), labels)
    assert model.classes_.dtype.kind == "i"
    assert model.predict_proba(X)[0, 1] == pytest.approx(RED_SMALL)


def test_labels_that_differ_in_case_are_one_class_unless_exact(caplog):
    labels = ["a", "A", "A", "B", "B"]
    model = NaiveBayes().fit(X, labels)
    assert (model.classes_.tolist(), model.score(X, labels)) == (["A", "B"], 1)
    assert "exact=True" in caplog.text
    assert NaiveBayes(exact=True).fit(X, labels).classes_.tolist() == ["A", "B", "a"]


def test_rows_pair_by_position_and_columns_by_name():
    model = NaiveBayes().fit(X.set_axis([3, 3, 0, 9, 1]), pd.Series(Y, index=[9, 1, 3, 3, 0], name="size"))
    assert model.feature_names_in_.tolist() == ["colour", "size"]
    assert model.predict_proba(pd.DataFrame({"Size": ["S"], "id": [9], "colour": [" RED"]}))[0, 0] == pytest.approx(
        RED_SMALL
    )
    with pytest.raises(DuckbayesError, match=r"no column 'colour'.*Did you mean 'color'"):
        model.predict(X.rename(columns={"colour": "color"}))
    with pytest.raises(DuckbayesError, match="two columns named 'size'"):
        NaiveBayes().fit(X[["size", "size"]], Y)


def test_whole_number_column_names_are_names_too():
    model = NaiveBayes().fit(X.set_axis([0, 1], axis=1), Y)
    assert model.predict_proba(pd.DataFrame({1: ["S"], 0: ["red"]}))[0, 0] == pytest.approx(RED_SMALL)
    with pytest.raises(DuckbayesError, match="no column '0'"):
        model.predict(pd.DataFrame({1: ["S"], 2: ["red"]}))


def test_the_label_weight_and_condition_may_be_columns():
    frame = pd.concat([X.assign(kind=Y, w=1.0), X.assign(kind="C", w=[0, 0, 9, 9, 9])])
    model = NaiveBayes(label="kind", weight="w", where="w <> '9'").fit(frame)
    assert model.predict_proba(X)[0] == pytest.approx([RED_SMALL, 1 - RED_SMALL])
    assert model.predict_proba(X.to_numpy())[0, 0] == pytest.approx(RED_SMALL)


def test_unseen_values_are_reported_and_never_refused(caplog):
    rows = pd.DataFrame({"colour": ["green"] * 200, "size": ["S", "XL"] * 100})
    with caplog.at_level(logging.WARNING):
        assert NaiveBayes().fit(pd.concat([X] * 50), Y * 50).predict_proba(rows)[1, 0] == pytest.approx(3 / 5)
    assert "300 unseen values" in caplog.text


def test_a_row_that_rules_out_every_class_has_no_prediction_and_no_nan(caplog):
    model = NaiveBayes(alpha=0).fit([["red", "S"], ["blue", "L"]], [1, 2])
    rows = [["red", "L"], ["red", "S"]]
    assert model.predict(rows).tolist() == [None, 1]
    assert model.predict_proba(rows).tolist() == [[0, 0], [1, 0]]
    assert model.predict_log_proba(rows).tolist() == [[-np.inf, -np.inf], [0, -np.inf]]
    assert (model.predict_one({0: "red", 1: "L"}), model.predict_proba_one({0: "red", 1: "L"})) == (None, {1: 0, 2: 0})
    assert model.score(rows, [3, 1]) == 0.5
    assert "ruled out every class" in caplog.text


def test_a_log_probability_survives_where_the_probability_underflows():
    rows = np.repeat([["x"], ["y"]], 60, axis=1)
    model = NaiveBayes(alpha=1e-9).fit(rows, [0, 1])
    assert model.predict_log_proba(rows)[0, 1] == pytest.approx(60 * np.log(1e-9))


def test_no_rows_give_no_answers():
    model = NaiveBayes().fit(X, Y)
    assert (model.predict(X[:0]).shape, model.predict_proba(X[:0]).shape) == ((0,), (0, 2))


def test_it_works_in_pipelines_cross_validation_and_grid_search(churn):
    features, labels = churn[0][TEXT].fillna("gap"), churn[1]
    ours = make_pipeline(FunctionTransformer(), NaiveBayes())
    peer = make_pipeline(OrdinalEncoder(), CategoricalNB())
    scores = [cross_val_score(each, features, labels, cv=3, scoring="neg_log_loss") for each in (ours, peer)]
    np.testing.assert_allclose(*scores)
    grid = {"alpha": np.array([1e6, 1.0]), "ignore": [["region"]]}
    search = GridSearchCV(NaiveBayes(), grid, cv=2, scoring="neg_log_loss", error_score="raise").fit(*churn)
    assert search.best_params_["alpha"] == 1


def test_it_pickles_without_the_identifiers_and_clones(churn):
    model = NaiveBayes().fit(*churn)
    model.predict_one(churn[0].iloc[0])
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.predict_proba(churn[0]) == model.predict_proba(churn[0])).all()
    assert model.roles_["customer_id"] == "identifier"
    assert not hasattr(clone(model), "classes_")


def test_a_pickle_grows_in_step_with_the_features():
    cells = np.random.default_rng(0).integers(200, size=(400, 16)).astype(str)
    small, large = (NaiveBayes(categorical=range(n)).fit(cells[:, :n], [0, 1] * 200) for n in (4, 16))
    assert len(pickle.dumps(large)) < 4.2 * len(pickle.dumps(small))


@pytest.mark.parametrize("options", [{}, {"gaussian": "monthly_charge", "missing": "category", "alpha": "auto"}])
@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_partial_fit_gives_what_one_fit_gives(churn, options, start):
    features, labels = churn
    order = np.argsort(labels.to_numpy(), kind="stable")  # So that the first rows have one class.
    first, second, third = np.split(order, [12, 1600])  # Twelve rows make numbers look like categories.
    weights = np.ones(len(labels))
    weights[third] = 2.5
    model = getattr(NaiveBayes(**options), start)(features.iloc[first], labels.iloc[first])
    model = pickle.loads(pickle.dumps(model.partial_fit(features.iloc[second, ::-1], labels.iloc[second])))
    model.partial_fit(features.iloc[third], labels.iloc[third], sample_weight=weights[third])
    whole = NaiveBayes(**options).fit(features, labels, weights)
    assert model.roles_ == whole.roles_
    np.testing.assert_allclose(model.predict_proba(features), whole.predict_proba(features), atol=1e-12)


def test_partial_fit_takes_new_classes_and_keeps_a_column_for_declared_ones():
    model = NaiveBayes().partial_fit(X, Y, classes=["A", "B", "C"])
    assert model.predict_proba(X)[0] == pytest.approx([RED_SMALL, 1 - RED_SMALL, 0])
    model.partial_fit([["green", "S"]] * 2, ["C", "C"])
    assert model.predict_proba([["green", "S"]])[0] == pytest.approx([3 / 13, 1 / 13, 9 / 13])


def test_partial_fit_may_start_with_a_column_that_is_still_empty():
    model = NaiveBayes().partial_fit(pd.DataFrame({"a": [None]}), ["A"])
    assert model.predict(pd.DataFrame({"a": ["x"]})).tolist() == ["A"]
    assert model.partial_fit(pd.DataFrame({"a": ["x", "y"]}), ["A", "B"]).predict_proba([["y"]])[0, 0] == pytest.approx(
        0.5
    )


def test_a_refused_partial_fit_changes_nothing():
    model = NaiveBayes().fit(X, Y)
    with pytest.raises(DuckbayesError, match="different columns: 'shape'"):
        model.partial_fit(X.assign(shape="round"), Y)
    with pytest.raises(DuckbayesError, match="Use fit on all"):
        model.set_params(method="auto").partial_fit(X, Y)
    assert model.predict_proba(X)[0, 0] == pytest.approx(RED_SMALL)


def test_partial_fit_goes_on_from_a_stored_model_or_says_why_not(churn, tmp_path):
    features, labels = churn[0][["customer_id", *TEXT]], churn[1] == "yes"
    db = connect(tmp_path / "m.duckdb")
    db.save("text", NaiveBayes(missing="category").fit(features[:900], labels[:900]))
    model = db.model("text").partial_fit(features[900:], labels[900:])
    whole = NaiveBayes(missing="category").fit(features, labels)
    np.testing.assert_allclose(model.predict_proba(features), whole.predict_proba(features), atol=1e-14)
    assert model.classes_.dtype == bool
    db.save("numbers", NaiveBayes().fit(*churn))
    with pytest.raises(DuckbayesError, match="'tenure_months', 'monthly_charge' only as bins"):
        db.model("numbers").partial_fit(*churn)


@pytest.mark.parametrize("options", [{"null": "-1"}, {"gaussian": "monthly_charge"}, {"method": "auto"}])
def test_predict_one_agrees_with_a_frame_however_the_cells_are_spelled(churn, options):
    model = NaiveBayes(**options).fit(*churn)
    rows = churn[0][:20].to_dict("records")
    odd = [
        " MONTHLY ",
        "never seen",
        "",
        None,
        float("nan"),
        pd.NA,
        2,
        2.0,
        "2.0",
        True,
        -1,
        "-1",
        "1,234.5",
        np.inf,
        np.float32(3),
    ]
    rows += [rows[0] | dict.fromkeys(["contract", "monthly_charge", "support_calls"], cell) for cell in odd * 2]
    for row in rows:
        expected = model.predict_proba(pd.DataFrame([row]))[0]
        assert list(model.predict_proba_one(row).values()) == pytest.approx(expected, abs=1e-12), row
        assert model.predict_one(row) == model.classes_[expected.argmax()]
    with pytest.raises(DuckbayesError, match="no column 'region'"):
        model.predict_one({name: cell for name, cell in rows[0].items() if name != "region"})


def test_a_tie_goes_to_the_same_class_for_one_row_as_for_many():
    model = NaiveBayes().fit([["x"], ["x"]], ["b", "a"])
    assert model.predict([["x"]])[0] == model.predict_one({0: "x"}) == "a"


def test_it_gives_what_the_command_line_gives(churn, sh):
    sh(["train", ROOT / "data/churn.csv", "--label", "churn"])
    scored = pd.read_csv(io.StringIO(sh(["score", "churn", ROOT / "data/churn_new.csv"]).stdout))
    ours = NaiveBayes().fit(*churn).predict_proba(pd.read_csv(ROOT / "data/churn_new.csv"))
    np.testing.assert_allclose(ours, scored[["p_no", "p_yes"]], atol=1e-14)


def test_one_row_is_read_as_in_a_batch():
    generator = np.random.default_rng(0)
    features = pd.DataFrame(
        {
            "amount": generator.integers(3_000, size=200) + 0.5,
            "level": generator.integers(1, 6, size=200),
            "code": generator.choice(["１", "２", "abc", "1,5"], 200),
            "day": generator.choice(["2024-01-13", "2024-02-01"], 200),
        }
    )
    model = NaiveBayes().fit(features, features["amount"] / 1_000 + features["level"] / 2 > 3)
    cells = {
        "amount": ["２９００", "2,900.5", "−5", " 12 ", pd.NA],
        "level": ["５", 5.0, "05"],
        "code": ["１", "1,5", 1],
        "day": ["13/01/2024", np.datetime64("2024-01-13"), pd.Timestamp("2024-01-13")],
    }
    rows = features[:20].to_dict("records")
    for name, variants in cells.items():
        for row in (rows[0] | {name: cell} for cell in variants):
            in_batch = model.predict_proba(pd.DataFrame([row, *rows]))[0]
            assert list(model.predict_proba_one(row).values()) == pytest.approx(in_batch, abs=1e-12), row
    assert model.predict_proba_one(rows[0] | {"amount": "２９００"}) == model.predict_proba_one(
        rows[0] | {"amount": 2900}
    )


def test_fit_warns_once_of_the_columns_that_it_leaves_out_unasked(churn, caplog):
    features, labels = churn[0].assign(notes=None), churn[1]
    NaiveBayes(ignore="region").fit(features, labels).partial_fit(features[:5], labels[:5])
    [warning] = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    assert "'customer_id' (identifier: " in warning and "'notes' (empty: no values)" in warning
    assert "region" not in warning


def test_partial_fit_takes_numbers_beyond_the_grid_for_no_frequent_number(monkeypatch):
    monkeypatch.setattr("duckbayes.training.high_cardinality.EXACT_ROWS", 500)
    numbers = np.random.default_rng(0).random((1_000, 1))
    model = NaiveBayes().fit(numbers, ["old"] * 1_000).partial_fit(numbers + 1, ["new"] * 1_000)
    assert model.predict([[0.5], [1.5]]).tolist() == ["old", "new"]
