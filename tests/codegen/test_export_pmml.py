"""The exported PMML, on an independent engine."""

import shutil
from pathlib import Path

import agreement
import pyarrow as pa
import pytest
import raw_table
from agreement import MODELS, assert_agree, new_rows
from conftest import T, unavailable


@pytest.fixture(scope="module")
def engine():
    if not shutil.which("java"):
        unavailable("pypmml needs Java")
    from pypmml import Model

    yield Model
    Model.close()


def predict_rows(model, rows):
    present = ({name: cell for name, cell in row.items() if cell is not None} for row in rows)
    return [dict(model.predict(row)) for row in present]


def is_a_number_or_missing(row):
    return row["amount"] not in ("lots", "1e999", "1_0", "12 apples")


@pytest.mark.parametrize("model", [name for name in MODELS if name != "unsmoothed"])
def test_the_engine_agrees_with_score(engine, tmp_path_factory, model):
    models = agreement.build(tmp_path_factory)
    rows = [row for row in new_rows().to_pylist() if is_a_number_or_missing(row) and row["rare"] != "1.0"]
    expected = models.expected(model, pa.Table.from_pylist(rows))
    actual = predict_rows(engine.fromString(models.export(model, format="pmml")), rows)
    assert_agree(actual, expected, [name for name in expected[0] if name not in ("key", "label")])


def test_the_textbook_value_from_a_file(engine, sh):
    sh.train(T)
    sh("export t -o t.pmml")
    [row] = predict_rows(engine.load(str(Path("t.pmml").resolve())), [{"colour": "red", "size": "S"}])
    assert row == pytest.approx({"prediction": "A", "probability": 216 / 241, "p_A": 216 / 241, "p_B": 25 / 241})


def test_a_tie_goes_to_the_class_that_sorts_first(engine, sh):
    sh.train("x,label / 1,b / 1,Z / 1,a / 2,b / 2,Z / 2,a")
    [row] = predict_rows(engine.fromString(sh("export t --format pmml").stdout), [{"x": "1"}])
    assert row["prediction"] == "Z"


@pytest.mark.parametrize(
    ("rows", "options", "named"),
    [
        (T, "--alpha 0", "probability of zero, as in 'colour', 'size'"),
        (T, "--prior A=1,B=0", "'the prior'"),
        ("x,label / a\x01b,A / c,B", "", r"control characters in 'a\x01b'"),
        ("probability,label / low,A / high,B", "", "an output named 'probability'"),
    ],
)
def test_what_pmml_cannot_express_is_refused_by_name(sh, rows, options, named):
    sh.train(rows, options)
    assert named in sh("export t -o t.pmml", code=1).stderr
    assert not Path("t.pmml").exists()


@pytest.mark.slow
def test_integer_codes_agree_when_auto_also_bins_and_combines_them(engine, tmp_path_factory):
    models, rows = raw_table.build_models(tmp_path_factory), raw_table.generate_rows(30, seed=3)
    inputs = [{"teacher": row["teacher"], "room": row["room"]} for row in rows]
    actual = predict_rows(engine.fromString(models.export("codes", format="pmml")), inputs)
    assert_agree(actual, models.expected("codes", pa.Table.from_pylist(inputs)), ["prediction", "p_a", "p_b"])
