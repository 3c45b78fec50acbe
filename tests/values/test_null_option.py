"""`--null` means the same texts in training and in every way to score."""

import duckbayes
import pandas as pd
import pyarrow as pa
import pytest
from containers import ENGINES, Scorers


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    connection = duckbayes.connect(tmp_path_factory.mktemp("nulls") / "m.duckdb")
    rows = pd.DataFrame({"x": [*map(str, range(60)), *["Refused"] * 3], "label": ["A", "B"] * 30 + ["A"] * 3})
    connection.train(rows, name="m", label="label", exact=True, null="Refused", missing="category", bins=1)
    return connection


@pytest.mark.slow
@pytest.mark.parametrize("container", ["arrow", *ENGINES])
def test_an_exact_null_text_is_missing_in_a_numeric_feature(database, request, container):
    joint_a, joint_b = 33 * (3 + 1) / (33 + 2), 30 * (0 + 1) / (30 + 2)
    scores = Scorers(database.path, "m", request).score(container, pa.table({"key": [1], "x": ["Refused"]}))
    assert scores == pytest.approx([joint_a / (joint_a + joint_b)])


def test_a_row_whose_label_is_a_null_text_needs_no_weight(sh):
    sh.train("x,w,label / a,1,A / b,2,B / a,,pending", "--weight w --null pending")
    assert sh.query("select class, n from nb_prior") == [("A", 1), ("B", 2)]
