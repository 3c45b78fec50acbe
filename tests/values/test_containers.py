"""A value is the same value in every container."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckbayes
import pyarrow as pa
import pytest
from containers import ENGINES, SOURCES, SPARK_ENGINES, Scorers

pytestmark = pytest.mark.slow

# For each case: the training values of the classes A and B, then two values as another tool holds them.
CASES = {
    "whole_as_integer": (("1", "2"), (1, 2)),
    "whole_as_float": (("1", "2"), (1.0, 2.0)),
    "whole_as_decimal": (("1", "2"), (Decimal("1.00"), Decimal("2.00"))),
    "float_as_integer": (("1.0", "2.0"), (1, 2)),
    "price_as_float": (("9.90", "12.50"), (9.9, 12.5)),
    "float_as_decimal": (("9.9", "12.5"), (Decimal("9.90"), Decimal("12.50"))),
    "float_as_price": (("9.9", "0.5"), ("9.90", ".50")),
    "code_as_integer": (("007", "02134"), (7, 2134)),
    "integer_as_code": (("7", "0"), ("007", "000")),
    "yes_as_boolean": (("yes", "no"), (True, False)),
    "letter_as_boolean": (("Y", "N"), (True, False)),
    "digit_as_boolean": (("1", "0"), (True, False)),
    "python_as_boolean": (("True", "False"), (True, False)),
    "boolean_as_digit": (("true", "false"), (1, 0)),
    "boolean_as_letter": (("TRUE", "FALSE"), ("t", "f")),
    "date": (("2020/1/5", "1 May 2020"), (date(2020, 1, 5), date(2020, 5, 1))),
    "midnight": (("2020-01-05", "2020-05-01"), (datetime(2020, 1, 5), datetime(2020, 5, 1))),
    "instant": (
        ("2020-01-05T18:30:00+09:00", "2020-05-01 04:15:00-05"),
        (datetime(2020, 1, 5, 9, 30, tzinfo=UTC), datetime(2020, 5, 1, 9, 15, tzinfo=UTC)),
    ),
    "time": (("8:30", "5:45 PM"), (time(8, 30), time(17, 45))),
    "case_and_spaces": (("Red", "blue"), (" RED", "Blue ")),
}
MISSING_MARKS = ["", "NA", "NULL", "\\N", "nan"]


@pytest.fixture(scope="module")
def database_path(tmp_path_factory):
    """A model with a feature per case. Each value multiplies its class's odds by 2, and a missing mark by 2 for B."""
    path = tmp_path_factory.mktemp("containers") / "model.duckdb"
    columns = {name: training_values for name, (training_values, _) in CASES.items()}
    columns |= {f"mark_{index}": ("x", None) for index in range(len(MISSING_MARKS))}
    rows = pa.table({name: list(cells) for name, cells in columns.items()} | {"label": ["A", "B"]})
    duckbayes.connect(path).train(rows, name="m", label="label", missing="category")
    return path


def check_container(database_path, request, container):
    """In row i, only case i has the value of A; so a value that is not recognized changes the odds of every row."""
    names = [name for name in CASES if not (name == "time" and container in SPARK_ENGINES)]
    table = {"key": list(range(len(names)))}
    for name, (_, (value_of_a, value_of_b)) in CASES.items():
        cells = [value_of_a if name == row_name else value_of_b for row_name in names]
        if name not in names:  # Spark has no type for a time of day.
            cells = list(map(str, cells))
        table[name] = pa.array(cells, pa.decimal128(9, 2) if isinstance(value_of_a, Decimal) else None)
    table |= {f"mark_{index}": [mark] * len(names) for index, mark in enumerate(MISSING_MARKS)}
    probabilities = Scorers(database_path, "m", request).score(container, pa.table(table))
    expected_odds = 2.0 ** (2 - len(CASES) - len(MISSING_MARKS))
    odds = {name: probability / (1 - probability) for name, probability in zip(names, probabilities, strict=True)}
    assert odds == pytest.approx(dict.fromkeys(names, expected_odds), rel=1e-9, abs=0)


@pytest.mark.parametrize("container", SOURCES + ENGINES)
def test_each_value_is_recognized(database_path, request, container):
    check_container(database_path, request, container)


@pytest.mark.parametrize("container", SPARK_ENGINES)
def test_each_value_is_recognized_on_spark(spark, database_path, request, container):
    check_container(database_path, request, container)
