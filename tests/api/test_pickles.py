"""Pickled estimators. format_1/make_pickles.py wrote the files beside it under release 0.1.0."""

import gzip
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from duckbayes import DuckbayesError, NaiveBayes
from duckbayes.common.serialization import deserialize_table
from sklearn.base import clone

FORMAT_1_DIRECTORY = Path(__file__).with_name("format_1")
EXPECTED = json.loads((FORMAT_1_DIRECTORY / "expected.json").read_text())


@pytest.fixture(scope="module")
def churn():
    features = pd.read_csv(ROOT / "data/churn.csv")
    return features, features.pop("churn")


@pytest.fixture(scope="module")
def new_rows():
    return pd.read_csv(ROOT / "data/churn_new.csv")[:10]


def load_format_1(name):
    return pickle.loads(gzip.decompress((FORMAT_1_DIRECTORY / f"{name}.pkl.gz").read_bytes()))


def dump_contents(state):
    """Return the pickled `state` as text, with every Arrow stream in it decompressed."""
    if isinstance(state, dict):
        return " ".join(map(dump_contents, state.values()))
    return str(deserialize_table(state).to_pydict() if isinstance(state, bytes) else state)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_format_1_pickle_predicts_the_same(name, new_rows):
    after_predict = joblib.load(FORMAT_1_DIRECTORY / f"{name}.after_predict.joblib")
    for model in (load_format_1(name), pickle.loads(pickle.dumps(after_predict))):
        assert model.classes_.tolist() == EXPECTED[name]["classes"]
        np.testing.assert_allclose(model.predict_proba(new_rows), EXPECTED[name]["posteriors"], atol=1e-12)
    posteriors = model.predict_proba_one(new_rows.iloc[0].to_dict())
    assert list(posteriors.values()) == pytest.approx(EXPECTED[name]["posteriors"][0], abs=1e-12)
    assert clone(model).get_params().keys() == NaiveBayes().get_params().keys()


@pytest.mark.parametrize(("name", "alpha"), [("naive", 0.5), ("partial_fit", 1)])
def test_partial_fit_continues_from_a_format_1_pickle(name, alpha, churn, new_rows):
    features, labels = churn
    continued = load_format_1(name).partial_fit(features[300:600], labels[300:600])
    expected = NaiveBayes(alpha=alpha).fit(features[:600], labels[:600]).predict_proba(new_rows)
    np.testing.assert_allclose(continued.predict_proba(new_rows), expected, atol=1e-12)


@pytest.mark.slow
def test_a_format_1_pickle_loads_in_a_process_that_has_not_imported_the_package():
    script = "import joblib, sys; print(joblib.load(sys.argv[1]).roles_['customer_id'])"
    path = FORMAT_1_DIRECTORY / "auto.after_predict.joblib"
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "identifier\n"


def test_a_pickle_names_no_class_of_the_package_but_the_public_one(churn):
    class_names = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            class_names.add(f"{module}.{name}")
            return super().find_class(module, name)

    model = NaiveBayes().fit(*churn)
    model.predict_one(churn[0].iloc[0])
    RecordingUnpickler(io.BytesIO(pickle.dumps(model))).load()
    assert {name for name in class_names if not name.startswith("numpy")} == {"duckbayes.NaiveBayes"}


@pytest.mark.parametrize("source", ["fit", "partial_fit", "format 1"])
def test_a_pickle_holds_no_identifier_value(source, churn):
    model = load_format_1("partial_fit") if source == "format 1" else getattr(NaiveBayes(), source)(*churn)
    contents = dump_contents(model.__getstate__())
    assert "two_year" in contents
    assert "C00" not in contents


def test_a_pickle_of_a_later_format_is_refused():
    with pytest.raises(DuckbayesError, match=r"format version 3.*Upgrade"):
        NaiveBayes().__setstate__(NaiveBayes().__getstate__() | {"_format_version": 3})
