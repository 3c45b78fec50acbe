"""Numbers with a unit or a currency sign as features."""

from datetime import timedelta

import duckbayes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from containers import ENGINES, SPARK_ENGINES, Scorers

NUMBERS = np.random.default_rng(0).integers(-200_000, 900_000, 400) / 100
LABELS = np.where(NUMBERS + np.random.default_rng(1).normal(0, 1000, 400) > 3000, "A", "B")
FORMATS = {
    "dollars": lambda number: f"{'-' * int(number < 0)}${abs(number):,.2f}",
    "accounting": lambda number: f"(${-number:,.2f})" if number < 0 else f"${number:,.2f}",
    "euros": lambda number: f"{number:,.2f} €".translate(str.maketrans(",.", ".,")),
    "spaced": lambda number: f"{number:,.2f} zł".translate(str.maketrans(",.", "\u00a0,")),
    "kilograms": lambda number: f"{number}kg",
    "percent": lambda number: f"{number} %",
    "code": lambda number: f"USD {number}",
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_number_with_a_unit_scores_as_the_number_does(name):
    plain, formatted = pd.DataFrame({"x": NUMBERS}), pd.DataFrame({"x": map(FORMATS[name], NUMBERS)})
    model = duckbayes.NaiveBayes().fit(formatted, LABELS)
    assert model.roles_ == {"x": "numeric"}
    expected = duckbayes.NaiveBayes().fit(plain, LABELS).predict_proba(plain)
    assert model.predict_proba(formatted) == pytest.approx(expected, abs=1e-12)


def test_mixed_units_are_not_compared():
    rows = pd.DataFrame({"x": [f"{number} {unit}" for unit in ("g", "kg") for number in range(1, 200)]})
    labels = ["light"] * 199 + ["light"] * 99 + ["heavy"] * 100
    model = duckbayes.NaiveBayes().fit(rows, labels)
    assert list(model.predict(pd.DataFrame({"x": ["180 g", "180 kg", "20 kg"]}))) == ["light", "heavy", "light"]
    assert model.predict_proba_one({"x": "180 lb"})["heavy"] == pytest.approx(100 / 398)


@pytest.mark.parametrize(
    ("cells", "low_cell", "high_cell"),
    [
        ([f"${2 + index / 50:.3f}" for index in range(100)], "$2.1", "3.9"),
        ([f"{index} kg" for index in range(100)], "12,5 kg", "1,250 kg"),
        ([f"{index * 20:,} €".replace(",", ".") for index in range(100)], "900 €", "1.500 €"),
        ([str(index) for index in range(50)] + ["65+"] * 50, "30", "65+"),
        ([f"00:0{index // 20}:{index % 20 + 10}" for index in range(100)], "0:01:05", "0 days 00:04:00"),
        ([f"{index}:30" for index in range(100)], "9:05", "85:10"),
        ([f"{index + 10}:07" for index in range(50)] + [f"1:{index:02}:10" for index in range(50)], "58:30", "100:30"),
        ([f"{index // 25} days {index % 24:02}:10:05" for index in range(100)], "23:00:00", "2 days, 5:00:00"),
    ],
)
def test_formats_keep_the_order_of_their_numbers(cells, low_cell, high_cell):
    model = duckbayes.NaiveBayes().fit(pd.DataFrame({"x": cells}), ["low"] * 50 + ["high"] * 50)
    assert model.roles_ == {"x": "numeric"}
    assert [model.predict_one({"x": cell}) for cell in (low_cell, high_cell)] == ["low", "high"]


def test_a_stored_reason_quotes_no_personal_text(sh):
    sh.train("x,label / " + " / ".join(f"{index},A" for index in range(60)) + " / ask jane.roe@example.com,B")
    assert sh.query("select role, reason from nb_columns") == [("numeric", "no number in 1 row")]


def test_seat_numbers_are_no_quantities():
    rows = pd.DataFrame({"x": [f"{row}{letter}" for row in range(1, 30) for letter in "ABC"] * 3})
    assert duckbayes.NaiveBayes().fit(rows, ["A", "B", "B"] * 87).roles_ == {"x": "categorical"}


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    connection = duckbayes.connect(tmp_path_factory.mktemp("quantities") / "m.duckdb")
    weights = [f"{abs(number):.1f} {'kg' if index % 3 else 'lb'}" for index, number in enumerate(NUMBERS)]
    laps = [f"0:{int(abs(number)) // 200:02}:{int(number) % 60:02}" for number in NUMBERS]
    rows = pd.DataFrame({"price": map(FORMATS["euros"], NUMBERS), "weight": weights, "lap": laps, "label": LABELS})
    rows["race"] = [str(timedelta(seconds=int(abs(number)))).removeprefix("0:") for number in NUMBERS]
    connection.train(rows, name="naive", label="label")
    connection.train(rows, name="auto", label="label", method="auto")
    return connection


def check_agreement(database, request, model, container):
    prices = ["1.234,50 €", "-12,00€", "(7,5 €)", "5000.5", "$5", "free", "n/a", "", None, "€"]
    laps = ["0:05:00", "00:40:10.5", "0:20", "0 days 00:30:00", "12", "slow", "NA", None, " 1:00:00", ":"]
    weights = ["5000.5 kg", "5000.5 LB", "12,5kg", "1,200 lb.", "7", "5 oz", "1.2.3 kg", "?", None, "8000 kg"]
    races = ["41:07", "1:26:10", "75:00", "1 days 02:00:00", "0 day, 0:10:00", "x days 1:00", "2 days", "", None, "5"]
    rows, scorers = (
        pa.table({"key": range(10), "price": prices, "weight": weights, "lap": laps, "race": races}),
        Scorers(database.path, model, request),
    )
    assert scorers.score(container, rows) == pytest.approx(scorers.score("arrow", rows), abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["naive", "auto"])
@pytest.mark.parametrize("container", ENGINES)
def test_every_engine_agrees_with_score(database, request, model, container):
    check_agreement(database, request, model, container)


@pytest.mark.slow
@pytest.mark.parametrize("container", SPARK_ENGINES)
def test_spark_agrees_with_score(spark, database, request, container):
    check_agreement(database, request, "naive", container)


def test_random_quantities_evaluate_at_chance(database):
    generator = np.random.default_rng(2)
    rows = pd.DataFrame({"x": map(FORMATS["dollars"], generator.normal(0, 99, 1500)), "y": generator.choice(2, 1500)})
    assert database.evaluate(rows, label="y")["accuracy"] == pytest.approx(0.5, abs=0.04)
