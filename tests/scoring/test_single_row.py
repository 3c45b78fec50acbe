"""One row gets the scores that it gets in a batch."""

import duckbayes
import pandas as pd
import pytest


@pytest.fixture(scope="module")
def model():
    rows = pd.DataFrame({"amount": range(60), "grade": [str(row // 20 + 1) for row in range(60)]})
    return duckbayes.NaiveBayes().fit(rows, [row >= 30 for row in range(60)])


@pytest.mark.parametrize("column", ["amount", "grade"])
@pytest.mark.parametrize("cell", ["３", "５０", " 3 ", "3.0", "−3", "+3", "(3)", "1e1", "٣", "NA", "", None, 3.0, True])
def test_a_cell_is_read_alone_as_it_is_among_other_rows(model, column, cell):
    row = {"amount": "40", "grade": "2", column: cell}
    batch = pd.DataFrame([row, {"amount": "1", "grade": "1"}], dtype=object)
    assert list(model.predict_proba_one(row).values()) == pytest.approx(model.predict_proba(batch)[0], abs=1e-12)
