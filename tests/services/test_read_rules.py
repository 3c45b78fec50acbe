"""A model remembers how its data was read."""

import sqlite3
from contextlib import closing
from pathlib import Path

import duckbayes
import duckdb
import pandas as pd
import pytest

NUMBERS = [*range(1000, 1030), *range(5000, 5030)]
# The options of `load`, the training values (30 of class A, then 30 of B), and one value in local and standard form.
CASES = {
    "null": ("--null -999", [*map(str, NUMBERS[1:]), "-999"], "-999", ""),
    "decimal": ("--decimal ,", [f"{number // 1000}.{number % 1000:03}" for number in NUMBERS], "5.010", "5010"),
    "inferred_decimal": ("", [f"{number},5" for number in NUMBERS], "5.010", "5010"),
    "thousands": ("", [f"{number:,}.5" for number in NUMBERS], "5,010", "5010"),
    "date_order": ("--date-order dmy", ["01/02/2024"] * 30 + ["02/01/2024"] * 30, "2/1/2024", "2024-01-02"),
    "inferred_order": ("", [f"{m}/{d}/2024" for m in (1, 3) for d in range(1, 31)], "03/01/2024", "2024-03-01"),
    "as_typed": ("--as-typed x", ["1.2"] * 30 + ["1,2"] * 30, "1,2", "1,2"),
}


def write_csv(name, cells, labels):
    pd.DataFrame({"x": cells, "label": labels}).to_csv(name, index=False)
    return name


@pytest.fixture(params=CASES)
def case(request, sh):
    """Write train.csv and new.csv, and return the reader options and the standard form of the new value."""
    options, training_values, local_value, standard_value = CASES[request.param]
    write_csv("train.csv", training_values, ["A"] * 30 + ["B"] * 30)
    write_csv("new.csv", [local_value], ["B"])
    return options, standard_value


def check_score(sh, standard_value):
    [row] = sh.rows("score t new.csv")
    probability = float(row["p_B"])
    assert probability == pytest.approx(0.5, abs=0.02) if standard_value == "" else probability > 0.7
    return probability


@pytest.mark.slow
def test_the_options_of_load_apply_in_every_interface(sh, case):
    options, standard_value = case
    sh(f"load t train.csv {options}")
    sh("train t --label label")
    expected = pytest.approx(check_score(sh, standard_value), abs=1e-9)
    database, rows = duckbayes.connect(), pd.read_csv("new.csv", dtype=str)
    assert database.score("t", rows)["p_B"][0] == expected
    assert database.model("t").predict_proba(rows)[0, 1] == expected
    assert database.model("t").predict_proba_one({"x": rows["x"][0]})["B"] == expected
    assert 2.718281828459045 ** -database.evaluate("t", test="new.csv")["log_loss"] == expected
    step = database.explain("t", "new.csv").iloc[0]
    assert step["probability" if step["prediction"] == "B" else "against_probability"] == expected
    both_forms = pd.DataFrame({"x": [rows["x"][0], standard_value]})
    with duckdb.connect("duckbayes.duckdb", read_only=True) as connection:
        connection.register("new_rows", both_forms)
        actual = connection.execute("select posterior from nb_posterior('t', 'new_rows') where class = 'B'").fetchall()
        assert [posterior for (posterior,) in actual] == [expected] * 2
    for dialect, connect in {"duckdb": duckdb.connect, "sqlite": sqlite3.connect}.items():
        with closing(connect(":memory:")) as connection:
            connection.execute("create table new_rows (x text)")
            connection.executemany("insert into new_rows values (?)", both_forms.to_numpy().tolist())
            query = database.export("t", table="new_rows", dialect=dialect)
            assert [row[-1] for row in connection.execute(query).fetchall()] == [expected] * 2


def test_the_options_of_train_on_a_file_apply_in_score(sh, case):
    options, standard_value = case
    sh(f"train train.csv --name t --label label {options}")
    check_score(sh, standard_value)


def test_a_saved_estimator_keeps_its_reader_options(sh):
    rows = pd.DataFrame({"x": CASES["date_order"][1]})
    duckbayes.connect().save("t", duckbayes.NaiveBayes(date_order="dmy").fit(rows, ["A"] * 30 + ["B"] * 30))
    assert sh.score("x / 02/01/2024")[0]["prediction"] == "B"
    assert sh.score("x / 02/01/2024", "--date-order mdy")[0]["prediction"] == "A"


def test_a_job_scores_with_the_options_of_its_load(sh):
    write_csv("train.csv", CASES["date_order"][1], ["A"] * 30 + ["B"] * 30)
    write_csv("new.csv", ["02/01/2024"], [""])
    Path("job.toml").write_text(
        "[load]\ndataset = 't'\nsources = 'train.csv'\ndate_order = 'dmy'\n"
        "[train]\nlabel = 'label'\n[score]\nsources = 'new.csv'\ninto = 'scores'\n"
    )
    sh("run job.toml")
    assert sh.query("select prediction from scores") == [("B",)]
