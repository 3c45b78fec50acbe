"""Scoring names the cause when a spreadsheet has turned dates into serial numbers, or added units."""

import pytest


def build_table(cell, rows=120, distinct=40):
    return " / ".join(
        [
            "x,c,label",
            *(f"{cell(row % distinct + 1)},k,{'AB'[2 * (row % distinct) // distinct]}" for row in range(rows)),
        ]
    )


@pytest.mark.parametrize(
    ("trained", "scored", "cause"),
    [
        (str, "${}".format, "unit or currency"),
        (lambda day: f"2024-01-{day % 28 + 1:02}", lambda day: 45292 + day, "serial numbers"),
    ],
)
def test_the_warning_and_the_gate_name_the_cause(sh, trained, scored, cause):
    sh.train(build_table(trained))
    assert cause in sh(f"score t {sh.file('few.csv', build_table(scored, 5))}").stderr
    assert cause in sh(f"score t {sh.file('many.csv', build_table(scored))}", code=3).stderr


def test_new_postcodes_are_not_dates(sh):
    sh.train(build_table(lambda row: 45000 + row % 5))
    assert "serial" not in sh(f"score t {sh.file('few.csv', build_table(lambda row: 46000 + row, 5))}").stderr
