"""The prior-matrix macro and nb_given, on the worked examples."""

from pathlib import Path

import pytest
from conftest import ROOT
from pytest import approx

DATA = ROOT / "data"


def ranking(sh, *arguments):
    return [(row["class"], float(row["posterior"]), int(row["rank"])) for row in sh.rows(["infer", *arguments])]


@pytest.mark.parametrize(
    ("file", "observed", "classes"),
    [
        ("animals.csv", "collar in_tree", "cat monkey dog bear"),
        ("animals_ja.csv", "首輪 木の上", "ネコ サル イヌ クマ"),
    ],
)
def test_animals(sh, file, observed, classes):
    posteriors = (approx(p, abs=1e-8) for p in (0.56451613, 0.29032258, 0.12903226, 0.01612903))
    assert ranking(sh, DATA / file, *observed.split()) == list(
        zip(classes.split(), posteriors, range(1, 5), strict=True)
    )
    assert not list(Path().iterdir())


def test_top_absent_features_and_priors(sh):
    animals = DATA / "animals.csv"
    assert ranking(sh, animals, "collar", "--top", 1) == [("dog", approx(8 / 18), 1)]
    assert ranking(sh, animals, "Collar", "collar", "--absent", "in_tree")[0] == ("dog", approx(72 / 118), 1)
    assert ranking(sh, animals, "collar", "--prior", "cat=2,dog=1,monkey=1,bear=0")[0] == ("cat", approx(14 / 24), 1)


def test_a_prior_column_zeros_and_ties(sh):
    sh.file("m.csv", "kind,prior,x / c,0.25,0 / b,0.25,0.8 / a,0.5,0.4")
    assert ranking(sh, "m.csv", "x") == [("a", approx(0.5), 1), ("b", approx(0.5), 2), ("c", 0, 3)]
    assert ranking(sh, "m.csv", "x", "--prior", "uniform")[0] == ("b", approx(2 / 3), 1)


def test_two_thousand_features_do_not_underflow(sh):
    names = [f"f{number}" for number in range(2000)]
    sh.file("m.csv", f"class,{','.join(names)} / a,0.02{',0.01' * 1999} / b{',0.01' * 2000}")
    assert ranking(sh, "m.csv", *names)[0] == ("a", approx(2 / 3), 1)


@pytest.mark.parametrize(
    ("matrix", "arguments", "words"),
    [
        ("a,0.5,0.5", "z", "Feature 'z' is not in the matrix. Use one of: x, y"),
        ("a,0.5,1.5", "x", "class 'a' and feature 'y' is '1.5'"),
        ("a,0.5,", "x", "class 'a' and feature 'y' is empty"),
        ("a,0.5,0.5 / a,0.1,0.1", "x", "Class 'a' is in the matrix twice"),
        ("a,0,0.5 / b,0.5,1", "x --absent y", "rules out every class (a by x, b by y)"),
        ("a,0.5,0.5", "x --absent x", "both observed and absent"),
        ("a,0.5,0.5", "x --prior a=1,b=1", "'b', which is not a class"),
        ("a,0.5,0.5 / b,0.1,0.1", "x --prior a=1", "no probability for class 'b'"),
    ],
)
def test_a_faulty_matrix_or_evidence_is_named(sh, matrix, arguments, words):
    assert words in sh(f"infer {sh.file('m.csv', f'class,x,y / {matrix}')} {arguments}", code=1).stderr


def test_conditional_probability_in_both_directions(sh):
    sh(["load", "numbers", DATA / "numbers.csv"])
    query = "select probability from nb_given('numbers', '{}', '{}') where a_value = 'yes' and b_value = 'yes'"
    assert sh.query(query.format("even", "multiple_of_3")) == [(approx(1 / 3),)]
    assert sh.query(query.format("multiple_of_3", "even")) == [(approx(1 / 2),)]


def test_a_loaded_matrix_works_in_sql(sh):
    sh(["load", "animals", DATA / "animals.csv"])
    assert sh.query("from nb_infer('animals', ['collar'])")[0] == ("dog", approx(8 / 18), 1)


def test_patients(sh):
    sh(["load", "patients", DATA / "patients.csv"])
    sh("train patients --label diagnosis --alpha 0")
    assert float(sh.score("sex,blood_type / male,O", name="patients")[0]["p_malignant"]) == approx(49 / 82)
    shares = sh.query(
        "select class_given_value from nb_conditional where value in ('male', 'O') order by class, value desc"
    )
    assert [share for (share,) in shares] == approx([2 / 9, 3 / 5, 7 / 9, 2 / 5])
