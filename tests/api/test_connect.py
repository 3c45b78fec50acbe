"""`duckbayes.connect` and `duckbayes.infer`."""

import inspect
import subprocess
import sys
from pathlib import Path

import click
import duckbayes
import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import ROOT
from duckbayes import DuckbayesError, GateError, NaiveBayes, UsageError
from duckbayes.cli import cli

T = pd.DataFrame({"colour": ["red", "red", "blue", "blue", "blue"], "size": list("SLSLL"), "label": list("AAABB")})


@pytest.fixture
def db(sh):
    connection = duckbayes.connect("t.duckdb")
    assert connection.load("t", T)["rows"] == 5
    assert connection.train("t", label="label") == "t@1"
    return connection


@pytest.mark.parametrize("name", cli.commands)
def test_each_command_is_a_method_that_takes_its_options(name):
    parameters = inspect.signature(getattr(duckbayes.Connection, name)).parameters
    options = {
        option.name for option in cli.commands[name].params if isinstance(option, click.Option) and not option.hidden
    }
    assert "options" in parameters or options - {"as_json", "yes"} <= set(parameters)


def test_importing_the_package_loads_nothing_heavy_and_infer_stays_a_function():
    script = """
import sys, duckbayes, duckbayes.cli
assert not {"pandas", "numpy", "duckdb", "pyarrow", "altair"} & set(sys.modules)
assert callable(duckbayes.infer) and callable(duckbayes.connect)
assert not {"sklearn", "altair"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([9, 2, 9], name="n"),
        pd.Index(["z", "a", "z"]),
        pd.MultiIndex.from_tuples([(2, "b"), (1, "a"), (2, "b")]),
    ],
)
def test_scores_keep_the_callers_index(db, index):
    rows = pd.DataFrame({"size": ["S", None, "S"], "colour": ["red", None, "green"]}, index=index)
    scored = db.score("t", rows)
    pd.testing.assert_index_equal(scored.index, index)
    assert scored["p_A"].tolist() == pytest.approx([216 / 241, 3 / 5, 18 / 23])
    assert db.score("t", rows[:1], rows[1:]).index.equals(index)


def test_a_long_key_with_gaps_passes_through_exactly(db):
    rows = pl.DataFrame({"id": [2**60 + 1, None], "colour": ["red", "red"], "size": ["S", "L"]})
    assert db.score("t", rows)["id"][0] == 2**60 + 1


def test_a_list_of_dictionaries_is_rows(db):
    assert db.score("t", [{"colour": "blue", "size": "L"}])["prediction"].tolist() == ["B"]


def test_scoring_applies_the_gates_and_writes_where_it_is_told(db):
    db.train(pd.concat([T] * 40), name="many", label="label")
    recoded = pd.DataFrame({"id": range(200), "colour": "7", "size": "S"})
    with pytest.raises(GateError, match="recoded"):
        db.score("many", recoded)
    assert db.score("many", recoded, allow_unseen=True, into="scores") is None
    assert db.sql("select count(*) as n from scores")["n"][0] == 200
    with pytest.raises(UsageError, match="Did you mean 'explain'"):
        db.score("t", T, explian=1)


def test_versions_and_batches_are_managed_as_on_the_command_line(db):
    db.load("t", pd.DataFrame({"colour": ["green"] * 2, "size": "S", "label": "C"}))
    assert db.train("t") == "t@2"
    assert db.explain("t", {"colour": "green", "size": "S"})["probability"][0] == pytest.approx(9 / 13)
    assert db.history("t")["version"].tolist() == [1, 2]
    assert db.rollback("t") == "t@1"
    assert db.unload("t", 2) == 2
    db.drop("t@2")
    assert db.history("t")["version"].tolist() == [1]
    assert len(db.status()) >= 2
    assert db.evaluate("t", test=T)["accuracy"] == 1


def test_queries_are_read_only_unless_asked(db):
    with pytest.raises(DuckbayesError, match="read-only"):
        db.sql("create table mine as select 1 as x")
    db.sql("create table mine as select 1 as x", write=True)
    Path("q.sql").write_text("from mine")
    assert db.sql(file=Path("q.sql"), output="out.csv") is None
    assert Path("out.csv").read_text() == "x\n1\n"


def test_a_job_runs_and_a_model_exports(db):
    T.to_csv("new.csv", index=False)
    Path("job.toml").write_text('[score]\nmodel = "t"\nsources = ["new.csv"]\noutput = "out.csv"\n')
    assert db.run("job.toml")["rows_out"] == 5
    assert db.sql(db.export("t", format="sql", table="t"))["prediction"].tolist() == list("AAABB")


@pytest.mark.parametrize("labels", [list("AAABB"), [10, 10, 10, 2, 2], [True] * 3 + [False] * 2, [1.5] * 3 + [1.0] * 2])
def test_an_estimator_goes_into_a_database_and_comes_back_the_same(sh, labels):
    features, db = T[["colour", "size"]], duckbayes.connect()
    model = NaiveBayes(alpha=0.5).fit(features, labels, sample_weight=[1, 2, 1, 1, 1])
    assert db.save("m", model) == "m@1"
    back = db.model("m")
    assert (back.classes_.dtype, back.predict(features).tolist(), back.alpha) == (model.classes_.dtype, labels, 0.5)
    assert back.feature_names_in_.tolist() == ["colour", "size"]
    expected = model.predict_proba(features).max(axis=1)
    np.testing.assert_array_equal(back.predict_proba(features).max(axis=1), expected)
    db.load("rows", T)
    assert sh.numbers("score m rows", "probability") == pytest.approx(expected)
    assert db.sql("from nb_classify('m', 'rows')")["probability"].tolist() == pytest.approx(expected)
    assert db.train("rows", name="m") == "m@2"


def test_a_model_in_a_notebook_is_a_short_table_of_escaped_text():
    model = NaiveBayes().fit(pd.DataFrame({"<b>x": list("aab")}), ["<i>", "<i>", "B"])
    page = model._repr_mimebundle_()["text/html"]
    assert "&lt;i&gt; 66.7%" in page and "&lt;b&gt;x" in page and len(page) < 1_000
    assert "NaiveBayes" in NaiveBayes()._repr_html_()


def test_infer_takes_classes_from_the_first_column_or_the_index():
    matrix = pd.DataFrame({"animal": ["cat", "dog"], "collar": [0.25, 0.75], "purrs": [0.9, 0.1]})
    for given in (matrix, matrix[::-1], matrix.set_index("animal"), matrix.set_index("animal").rename_axis(None)):
        ranked = duckbayes.infer(given, ["collar", "purrs"])
        assert ranked["class"].tolist() == ["cat", "dog"]
        assert ranked["posterior"].tolist() == pytest.approx([0.75, 0.25])
    assert len(duckbayes.infer(ROOT / "data/animals.csv", "collar", top=2)) == 2


def test_train_takes_a_list_of_rows_and_explains_an_empty_one(sh):
    database = duckbayes.connect()
    rows = [{"colour": "red", "label": "A"}, {"colour": "blue", "label": "B"}]
    assert database.train(rows, label="label", name="m") == "m@1"
    with pytest.raises(duckbayes.DuckbayesError, match="nothing to read"):
        database.train([], label="label", name="m")


def test_a_dictionary_of_single_values_is_one_row(sh):
    database = duckbayes.connect()
    database.train(T, name="t", label="label")
    assert database.score("t", {"colour": "red", "size": "S"})["p_A"].tolist() == pytest.approx([216 / 241])
    with pytest.raises(duckbayes.DuckbayesError, match="both single values and sequences"):
        database.score("t", {"colour": "red", "size": ["S", "L", "S"]})
    rows = [{"colour": "red", "size": "S", "label": label} for label in "AB"]
    assert database.evaluate("t", test=rows)["accuracy"] == 0.5


def test_a_saved_model_cannot_be_named_by_a_url(sh):
    estimator = duckbayes.NaiveBayes().fit([["a"], ["b"]], ["A", "B"])
    with pytest.raises(duckbayes.UsageError, match=r"user:\*\*\*@host/db is a URL"):
        duckbayes.connect().save("postgresql://user:secret@host/db", estimator)
