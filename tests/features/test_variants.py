"""Which raw values are one category."""

import random

import duckbayes
import pyarrow as pa
import pytest
from containers import ENGINES, Scorers


def list_levels(sh):
    return [value for (value,) in sh.query("select distinct value from nb_frequency order by value")]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("True False", "1 0", ["False", "True"]), ("1 0", "t f", ["f", "t"]), ("yes no", "true false", ["no", "yes"])],
)
def test_boolean_labels_in_two_formats_are_two_classes(sh, first, second, expected):
    for index, labels in enumerate((first, second)):
        sh(f"load t {sh.file(f'{index}.csv', 'x,label / a,{} / b,{}'.format(*labels.split()))}")
    sh("train t --label label")
    assert sh.query("select class, n from nb_prior order by class") == [(name, 2) for name in expected]


@pytest.mark.parametrize("cells", ["f n", "n t y", "0 1 2 f t", "Y no yes", "1.1 1.10", "007 7"])
def test_values_that_only_resemble_each_other_stay_apart(sh, cells):
    sh.train("x,label / " + " / ".join(f"{cell},A" for cell in cells.split()))
    assert list_levels(sh) == cells.split()


def test_one_instant_in_two_time_zones_is_one_value(sh):
    sh.train("x,label / 2020-01-05T09:00:00+09:00,A / 2020-01-04 19:00:00-05,B")
    assert len(list_levels(sh)) == 1


def test_a_number_that_could_be_two_codes_is_unseen(sh):
    sh.train("x,label / 007,A / 07,B")
    assert float(sh.score("x / 7")[0]["p_A"]) == pytest.approx(0.5)


def test_case_is_merged_where_it_is_only_typing(sh):
    generator = random.Random(0)
    rows = [(generator.choice([str.lower, str.upper, str.title])(word), word) for word in ["red", "blue"] * 200]
    sh.train("x,label / " + " / ".join(map(",".join, rows)))
    assert len(list_levels(sh)) == 2


@pytest.mark.slow
@pytest.mark.parametrize("container", ["arrow", *ENGINES])
def test_case_stays_apart_where_it_carries_signal(tmp_path, request, container):
    rows = pa.table(
        {"gene": ["BB", "Bb", "bb", "bb"] * 10 + ["Cc", "cc"], "label": ["A", "A", "B", "B"] * 10 + ["A"] * 2}
    )
    duckbayes.connect(tmp_path / "m.duckdb").train(rows, name="m", label="label")
    new_rows = pa.table({"key": range(4), "gene": ["BB", " Bb", "bb", "CC"]})
    # The four levels are BB, Bb, bb and cc. A has 22 rows and B has 20.
    odds = [(22 * (n_a + 1) / 26) / (20 * (n_b + 1) / 24) for n_a, n_b in [(10, 0), (10, 0), (0, 20), (2, 0)]]
    actual = Scorers(tmp_path / "m.duckdb", "m", request).score(container, new_rows)
    assert actual == pytest.approx([ratio / (1 + ratio) for ratio in odds], abs=1e-9)
