"""Faults that users of other tools ran into. The expected values are worked by hand."""

from pathlib import Path

import pandas as pd
import pytest
from conftest import T
from pytest import approx


def p(rows, name="A"):
    return [float(row[f"p_{name}"]) for row in rows]


def test_textbook_table(sh):
    sh.train(T)
    [row] = sh.score("colour,size / red,S")
    assert list(row) == ["prediction", "probability", "p_A", "p_B"]
    assert (row["prediction"], float(row["probability"])) == ("A", approx(216 / 241, abs=1e-12))


def test_unseen_values_add_nothing_and_are_reported(sh):
    sh.train(T)
    assert p(sh.score("colour,size / green,S / green,XL")) == approx([18 / 23, 3 / 5])
    assert "3 unseen values" in sh("score t new.csv").stderr


def test_without_smoothing_a_row_can_rule_out_every_class(sh):
    sh.train("colour,size,label / red,S,A / blue,L,B", "--alpha 0")
    first, second = sh.score("colour,size / red,L / red,S")
    assert set(first.values()) == {""}
    assert (second["prediction"], float(second["probability"])) == ("A", 1)
    assert "1 row ruled out every class" in sh("score t new.csv").stderr


def test_without_smoothing_a_class_with_no_values_gets_one_over_v(sh):
    sh.train("x,label / a,A / b,A / c,A / ,B", "--alpha 0")
    assert sh.query("select probability from nb_conditional where class = 'B'") == [(approx(1 / 3),)] * 3


def test_a_later_batch_brings_another_class(sh):
    sh.train(T)
    sh(f"load t {sh.file('more.csv', 'label,size,colour / C,S,green / C,S,green')}")
    sh("train t")
    [row] = sh.score("colour,size / green,S")
    assert [float(row[f"p_{name}"]) for name in "ABC"] == approx([3 / 13, 1 / 13, 9 / 13])


def test_a_prior_for_an_unknown_class_is_refused(sh):
    sh.train(T)
    assert "'C', which is not a class" in sh("train t --prior A=0.3,B=0.3,C=0.4", code=1).stderr


def test_columns_are_matched_by_name(sh):
    sh.train(T)
    [row] = sh.score(" Size ,id,COLOUR / S,9,red")
    assert (row["id"], p([row])) == ("9", approx([216 / 241]))


def test_a_renamed_column_is_named_with_a_suggestion(sh):
    sh.train(T)
    message = sh(f"score t {sh.file('new.csv', 'color,size / red,S')}", code=1).stderr
    assert "no column 'colour'" in message and "Did you mean 'color'" in message


@pytest.mark.parametrize(
    ("training", "scoring", "expected"),
    [
        pytest.param("1,A / 3,A / 2,B / 2,B", "2 / 3", [1 / 4, 2 / 3], id="small integer codes"),
        pytest.param("1,A / 3,A / 2,B / 2,B", "2.0 / 3.0", [1 / 4, 2 / 3], id="codes written as floats"),
        pytest.param("NA,A / NA,A / ZA,B / ,B", "NA", [9 / 13], id="NA is a country"),
        pytest.param("007,A / 7,B", "007", [2 / 3], id="leading zeros"),
        pytest.param("007,A / 7,B", "7", [1 / 3], id="no leading zeros"),
        pytest.param("1.10,A / 1.1,B", "1.10", [2 / 3], id="trailing zeros"),
        pytest.param("0.00001,A / 5,B", "1e-05", [2 / 3], id="exponent"),
        pytest.param("Caf\u00e9,A / tea,B", "CAFE\u0301\u00a0", [2 / 3], id="case, composition and spaces"),
        pytest.param("Straße,A / οδος,B", "STRASSE / ΟΔΟΣ", [2 / 3, 1 / 3], id="letters with odd cases"),
        pytest.param(
            "2020-01-05,A / 2020-05-01,B",
            '2020/1/5 / 5 Jan 2020 / "May 1, 2020" / 2020-05-01T00:00:00 / 01-MAY-2020',
            [2 / 3, 2 / 3, 1 / 3, 1 / 3, 1 / 3],
            id="dates",
        ),
    ],
)
def test_one_feature(sh, training, scoring, expected):
    sh.train(f"x,label / {training}")
    assert p(sh.score(f"x / {scoring}")) == approx(expected)


def test_a_missing_cell_in_training(sh):
    sh.train(f"{T} / ,S,B")
    assert p(sh.score("colour,size / red,S")) == approx([18 / 23])


def test_yes_and_no_stay_text(sh):
    sh.train("x,label / yes,yes / no,no / maybe,no")
    assert [row["prediction"] for row in sh.score("x / yes / no")] == ["yes", "no"]
    assert "unseen" not in sh("score t new.csv").stderr


@pytest.mark.parametrize("column", [[2, 3], [2.0, 3.0], pd.array([2, 3], "Float32"), pd.Categorical([2, 3])])
def test_the_container_does_not_matter(sh, column):
    sh.train("x,flag,label / 1,True,A / 3,FALSE,A / 2,true,B / 2,False,B")
    pd.DataFrame({"x": column, "flag": [True, False]}).to_parquet("new.parquet")
    assert sh.numbers("score t new.parquet", "p_A") == approx([1 / 4, 2 / 3])
    assert "unseen" not in sh("score t new.parquet").stderr


def test_spellings_merge_into_the_commonest(sh):
    summary = sh.train("x,label / red,A / Red,a / Red ,A / RED,B / blue,B").stderr
    assert "'RED', 'Red ', 'red' into 'Red'" in summary and "'a' into 'A'" in summary
    assert sh.query("select value, class, n from nb_frequency") == [
        ("Red", "A", 3),
        ("Red", "B", 1),
        ("blue", "A", 0),
        ("blue", "B", 1),
    ]


def test_exact_keeps_cases_apart(sh):
    sh.train("x,label / ab,A / AB,a", "--exact")
    assert [row["prediction"] for row in sh.score("x / ab / AB")] == ["A", "a"]


def test_a_tie_goes_to_the_class_that_sorts_first(sh):
    sh.train("x,label / 1,zebra / 1,ant / 1,mole")
    assert sh.score("x / 1")[0]["prediction"] == "ant"


def test_a_row_of_empty_cells_keeps_its_place_only_among_features_alone(sh):
    sh.train(T)
    assert p(sh.score("colour,size / red,S / , /  / red,S")) == approx([216 / 241, 3 / 5, 216 / 241])
    assert "1 empty row" in sh("score t new.csv").stderr
    assert len(sh.score("id,colour,size / 1,red,S / ,, / 2,red,S")) == 2


def test_rows_without_a_label_are_counted_and_left_out(sh):
    assert "2 rows with no label" in sh.train(f"{T} / green,XL, / red,S, ").stderr
    assert p(sh.score("colour,size / red,S")) == approx([216 / 241])


def test_awkward_names_and_values_are_only_data(sh):
    Path("t.csv").write_text(
        '"a""; drop table t; --",select,${x},🦆,label\n"it\'s",$1,\\,🦆,"x\'); --"\nb,?,{},🐦,y\n', encoding="utf-8"
    )
    name = 'we"ird; name'
    sh(["load", name, "t.csv"])
    sh(["train", name, "--label", "label"])
    assert sh.numbers(["score", name, "t.csv"], "p_y") == approx([1 / 17, 16 / 17])
