"""`evaluate --test` on rows that the model was trained on."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from duckbayes import connect


def build_rows(start, row_count=300):
    generator = np.random.default_rng(start)
    choices = {"colour": ["red", "blue"], "price": [9.95, 1.0], "label": ["yes", "no"]}
    columns = {name: generator.choice(values, row_count) for name, values in choices.items()}
    return pd.DataFrame({"id": [f"r{start + index}" for index in range(row_count)]} | columns)


def describe_split(sh, source):
    result = sh(f"evaluate t --test {source} --json")
    metrics = json.loads(result.stdout)
    assert ("training rows" in result.stderr) == (metrics["split"] == "training")
    return metrics["split_description"].partition("; ")[2]


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_loaded_file_its_copy_and_the_dataset_are_training_rows(sh, has_ids):
    for name, start in (("a", 0), ("b", 300), ("later", 600)):
        build_rows(start).iloc[:, 0 if has_ids else 1 :].to_csv(f"{name}.csv", index=False)
    sh("load t a.csv b.csv")
    sh("train t --label label")
    assert describe_split(sh, "t") == "these are the training rows"
    sh("load t later.csv")
    shutil.copy("b.csv", "copy.csv")
    assert [describe_split(sh, source) for source in ("copy.csv", "t", "later.csv")] == [
        "they include the training rows of 'copy.csv'",
        "they include the training rows of 't'",
        "",
    ]
    sh(["train", "t", "--where", "_nb_batch < 2"])
    assert describe_split(sh, "later.csv") == ""


@pytest.mark.parametrize("is_loaded", [True, False])
def test_training_rows_are_recognized_in_another_format_and_among_new_rows(sh, is_loaded):
    rows = build_rows(0)
    rows.to_csv("t.csv", index=False, float_format="%.2f")
    if is_loaded:
        sh("load t t.csv")
    sh(f"train {'t' if is_loaded else 't.csv'} --label label")
    assert connect().evaluate("t", test=rows[::-1].drop(columns="id"))["split"] == "training"
    pd.concat([rows[:100], build_rows(300)]).to_csv("mixed.csv", index=False, float_format="%.2f")
    assert describe_split(sh, "mixed.csv") == "about 25% of them are training rows"
    build_rows(600).to_csv("t.csv", index=False)
    assert describe_split(sh, "t.csv") == ""
