"""What a model knows, asked in SQL."""

import math
import re

import duckdb
import pandas as pd
import pytest
from conftest import ROOT, T
from sklearn.metrics import mutual_info_score

MATRIX = "create table animals as from (values ('cat', 0.7, 0.5), ('dog', 0.8, 0.1)) as v (class, collar, in_tree)"


def test_importance_is_the_mutual_information_that_scikit_learn_computes(sh):
    rows = pd.read_csv(ROOT / "data" / "churn.csv")[["region", "contract", "payment", "churn"]].dropna()
    rows.to_csv("churn.csv", index=False)
    sh("train churn.csv --label churn")
    expected = sorted((-mutual_info_score(rows[name], rows["churn"]), name) for name in rows.columns[:3])
    assert sh.query("select feature, mutual_information, rank from nb_importance") == [
        (name, pytest.approx(-nats), rank) for rank, (nats, name) in enumerate(expected, 1)
    ]


def test_a_feature_tells_nothing_where_it_is_missing(sh):
    sh.train("full,half,label / a,a,A / b,b,B / a,,A / b,,B")
    assert sh.query("select feature, mutual_information from nb_importance") == [
        ("full", pytest.approx(math.log(2))),
        ("half", pytest.approx(math.log(2) / 2)),
    ]


def test_evidence_for_two_classes(sh):
    sh.train(T)
    assert sh.query("select class, n, support, weight_of_evidence, lift from nb_evidence where value = 'red'") == [
        ("A", 2, 2, pytest.approx(math.log((3 / 5) / (1 / 4))), pytest.approx(5 / 3)),
        ("B", 0, 2, pytest.approx(math.log((1 / 4) / (3 / 5))), 0),
    ]


def test_evidence_sets_a_class_against_all_the_others(sh):
    sh.train("x,label / a,A / a,B / b,B / b,B / b,C / c,C", "--alpha 0")
    actual = dict(sh.query("select value || class, weight_of_evidence from nb_evidence"))
    assert (actual["aA"], actual["bA"], actual["cC"]) == (pytest.approx(math.log(1 / (1 / 5))), -math.inf, math.inf)


def test_diff_shows_what_moved_and_nothing_else(sh):
    sh.train("x,label / a,A / b,A / a,B")
    sh(f"load t {sh.file('more.csv', 'x,label / B,B / B,B')}")
    sh("train t")
    moved = [
        ("x", "a", "B", 1, 1, 2 / 3, 2 / 5, -4 / 15),
        ("x", "B", "B", 0, 2, 1 / 3, 3 / 5, 4 / 15),
        (None, None, "A", 2, 2, 2 / 3, 2 / 5, -4 / 15),
        (None, None, "B", 1, 3, 1 / 3, 3 / 5, 4 / 15),
    ]
    for arguments in ("'t'", "'t', 1, 2", "'t@2'"):
        assert sh.query(f"from nb_diff({arguments}) order by feature, class, old_n desc") == [
            *map(pytest.approx, moved)
        ]
    assert sh.query("from nb_diff('t', 2, 2)") == []
    for arguments, message in (("'t', 1, 9", "no version 9"), ("'t@1'", "no earlier version"), ("'u'", "no model 'u'")):
        with pytest.raises(duckdb.Error, match=message):
            sh.query(f"from nb_diff({arguments})")


def test_diff_shows_a_new_value(sh):
    sh.train(T)
    sh(f"load t {sh.file('more.csv', 'colour,size,label / green,S,A')}")
    sh("train t")
    query = "select old_n, new_n, change from nb_diff('t') where value = 'green' and class = 'A'"
    assert sh.query(query) == [(None, 1, pytest.approx(2 / 7))]


@pytest.mark.parametrize("column", ["seen", "observed", "name", "class", "feature_key", "p"])
def test_infer_takes_a_table_of_observations(sh, column):
    lists = "(1, ['collar']), (2, ['collar', 'in_tree']), (3, []), (4, ['collar'])"
    sh(["sql", "--write", f"{MATRIX}; create table sightings as from (values {lists}) as v (id, {column})"])
    query = (
        f"select id, r.class, posterior from sightings, nb_infer('animals', {column}) as r where rank = 1 order by id"
    )
    expected = [(1, "dog", 8 / 15), (2, "cat", 35 / 43), (3, "cat", 1 / 2), (4, "dog", 8 / 15)]
    assert sh.query(query) == [*map(pytest.approx, expected)]


def test_a_misspelt_observation_in_a_table_is_an_error(sh):
    sh(["sql", "--write", MATRIX])
    with pytest.raises(duckdb.Error, match="'colar' is not in the matrix"):
        sh.query("from (values (['collar']), (['colar'])) as v (seen), nb_infer('animals', v.seen)")


def test_a_trained_model_as_a_prior_matrix(sh):
    sh.train(T.replace("red", "it's red"))
    first, _ = sh.rows(["sql", "from nb_matrix('t')"])
    assert list(first) == ["class", "prior", "colour=blue", "colour=it's red", "size=L", "size=S"]
    assert list(map(float, list(first.values())[1:])) == pytest.approx([3 / 5, 2 / 5, 3 / 5, 2 / 5, 3 / 5])
    seen = "['colour=it''s red', 'size=S']"
    for matrix in ("nb_matrix('t')", f"nb_matrix('t', {seen})"):
        assert sh.query(f"with m as (from {matrix}) from nb_infer('m', {seen})")[0] == (
            "A",
            pytest.approx(216 / 241),
            1,
        )


def test_a_matrix_of_too_many_values_asks_for_a_choice(sh):
    sh.train("x,label / " + " / ".join(f"v{number},{number % 2}" for number in range(1002)), "--categorical x")
    with pytest.raises(duckdb.Error, match="Pass chosen"):
        sh.query("from nb_matrix('t')")
    with pytest.raises(duckdb.Error, match="no model 'u'"):
        sh.query("from nb_matrix('u', ['x=v0'])")
    assert sh.query("from nb_matrix('t', ['x=v0'])")[0] == ("0", 0.5, pytest.approx(2 / 1503))


def test_every_view_and_column_has_a_comment(sh):
    sh.train(T)
    described = sh.query(
        """select view_name, comment from duckdb_views() where starts_with(view_name, 'nb_')
        union all
        select table_name || '.' || column_name, comment from duckdb_columns() where starts_with(table_name, 'nb_')"""
    )
    assert {"nb_prior", "nb_all_conditional.probability"} <= dict(described).keys()
    assert [name for name, comment in described if not comment] == []


def test_the_reference_names_every_view_column_and_macro(sh):
    sh.train(T)
    page = (ROOT / "docs" / "sql.md").read_text(encoding="utf-8")
    for (macro,) in sh.query("select function_name from duckdb_functions() where starts_with(function_name, 'nb_')"):
        assert f"`{macro}(" in page
    for view, column in sh.query("select table_name, column_name from duckdb_columns() where table_name ^@ 'nb_'"):
        row = re.search(rf"^\| `{view.replace('nb_all_', 'nb_')}` .*", page, re.MULTILINE)
        assert row and (column in ("model", "version") or re.search(rf"\b{column}\b", row[0])), (view, column)
