"""The default method's outputs on public data sets stay those of release 0.1.0, through every interface.

`python test_pinned_outputs.py DATASETS_DIRECTORY` under that release writes pinned_outputs.json.
"""

import json
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import duckbayes
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from duckbayes.cli import cli

PINS_PATH = Path(__file__).with_name("pinned_outputs.json")
DATASET_NAMES = ["credit-g", "hypothyroid", "iris", "soybean", "titanic", "vote"]


def summarize_numbers(numbers):
    """Return the first values and two sums, one weighted by position, so that a change in any value shows."""
    flat = np.asarray(numbers, dtype=float).ravel()
    return [*flat[:3].tolist(), float(flat.mean()), float(np.average(flat, weights=np.arange(len(flat)) % 17 + 1))]


def compute_outputs(path):
    """Train on the file at `path` in the working directory, and return a summary of each interface's output."""
    rows = pd.read_csv(path, dtype=str, keep_default_na=False)
    label = rows.columns[-1]
    for arguments in (
        ["load", "d", str(path)],
        ["train", "d", "--label", label],
        ["score", "d", str(path), "-o", "scores.parquet"],
    ):
        assert CliRunner().invoke(cli, ["--db", "d.duckdb", *arguments], catch_exceptions=False).exit_code == 0
    database = duckbayes.connect("d.duckdb")
    estimator = duckbayes.NaiveBayes().fit(rows.drop(columns=label), rows[label])
    outputs = {
        "score": pd.read_parquet("scores.parquet").filter(regex="^p_"),
        "nb_classify": database.sql("select probability from nb_classify('d', 'd')"),
        "exported_sql": database.sql(database.export("d", table="d")).filter(regex="^p_"),
        "predict_proba": estimator.predict_proba(rows),
        "predict_proba_one": list(estimator.predict_proba_one(rows.iloc[0].to_dict()).values()),
        "explain": database.explain("d", str(path), row=1)["push"],
        "nb_conditional": database.sql("select probability from nb_conditional order by probability"),
    }
    metrics = database.evaluate("d")
    outputs["evaluate"] = [metrics[name] for name in ("accuracy", "log_loss", "auc")]
    return {interface: summarize_numbers(numbers) for interface, numbers in outputs.items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", DATASET_NAMES)
def test_outputs_equal_the_pinned_ones(sh, datasets, name):
    expected = json.loads(PINS_PATH.read_text())[name]
    actual = compute_outputs(datasets / "clean" / f"{name}.csv")
    assert actual == {interface: pytest.approx(numbers, abs=1e-9) for interface, numbers in expected.items()}


if __name__ == "__main__":
    pins = {}
    for dataset_name in DATASET_NAMES:
        csv_path = Path(sys.argv[1], "clean", f"{dataset_name}.csv").resolve()
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            pins[dataset_name] = compute_outputs(csv_path)
    PINS_PATH.write_text("{\n" + ",\n".join(f'"{key}": {json.dumps(pin)}' for key, pin in pins.items()) + "\n}\n")
