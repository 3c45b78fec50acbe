"""Spark sends a pickled model to its executors."""

import pickle

import pyarrow as pa
from duckbayes.storage.models import build_model
from duckbayes.training.learn import train_on_rows
from duckbayes.training.plan import make_plan
from duckbayes.training.rows import StreamedRows


def measure_pickle(feature_count):
    columns = {f"x{index}": [f"v{row % 200}" for row in range(800)] for index in range(feature_count)}
    rows = StreamedRows.from_table(pa.table(columns | {"label": ["a", "b"] * 400}))
    training = train_on_rows(rows, make_plan(rows.name, rows.columns, {"label": "label"}), hold_out=False)
    return len(pickle.dumps(build_model(training.trained.to_stored_model())))


def test_the_pickle_of_a_model_grows_linearly_with_its_features():
    assert measure_pickle(40) < 11 * measure_pickle(4)
