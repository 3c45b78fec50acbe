"""Tag features."""

import json
import pickle
from pathlib import Path

import duckbayes
import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from duckbayes.common.serialization import deserialize_table

TAG_LISTS = [["red", "big"], ["big", "rund ü"], ["red"], ["rund ü", "red", "big"], [], ["rund ü"]]
LABELS = list("AABBAB")


def test_a_cell_is_a_set(sh):
    sh.train("x,label / a;b,A / a;a;c,A / c,B", "--tags x")
    # A has 4 tags and B has 1, of 3 distinct: P(a | A) = 3/7, P(b | A) = 2/7, and both are 1/4 in B.
    odds = 2 * (3 / 7) * (2 / 7) / (1 / 4) ** 2
    scored = sh.score("id,x / 1,a;b / 2,B; a;a / 3,b;new;a; / 4,")
    assert [float(row["p_A"]) for row in scored] == pytest.approx([odds / (1 + odds)] * 3 + [2 / 3])


def test_lists_are_the_same_tags_in_json_parquet_and_sql(sh):
    rows = [{"x": tags, "label": label} for tags, label in zip(TAG_LISTS, LABELS, strict=True)]
    Path("t.json").write_text(json.dumps(rows))
    pq.write_table(pa.Table.from_pylist(rows), "t.parquet")
    sh("train t.json --label label")
    assert sh.query("select distinct value from nb_conditional order by 1") == [("big",), ("red",), ("rund ü",)]
    expected = sh.numbers("score t t.json", "probability")
    assert sh.numbers("score t t.parquet", "probability") == expected
    with duckdb.connect("duckbayes.duckdb", read_only=True) as connection:
        query = "with typed as (from 't.parquet') select probability from nb_classify('t', 'typed')"
        assert [probability for (probability,) in connection.execute(query).fetchall()] == pytest.approx(expected)


def test_stored_counts_have_no_personal_tags(sh, monkeypatch):
    cells = ["red;ann@corp.example", "big; +44 20 7946 0958", "Bo Li <bo@corp.example>;big", "red;big", None]
    rows = pd.DataFrame({"x": cells * 4, "label": list("ABBAB") * 4})
    model = duckbayes.NaiveBayes(label="label", tags="x").fit(rows)
    expected = duckbayes.NaiveBayes(label="label", tags="x").fit(pd.concat([rows, rows])).predict_proba(rows)
    assert pickle.loads(pickle.dumps(model)).partial_fit(rows).predict_proba(rows) == pytest.approx(expected)
    monkeypatch.setattr("duckbayes.training.high_cardinality.EXACT_ROWS", 10)
    database = duckbayes.connect()
    for _ in range(2):
        database.load("t", rows, again=True)
        database.train("t", label="label", tags="x")
    assert database.model("t").predict_proba(rows) == pytest.approx(expected)
    blobs = [blob for (blob,) in sh.query("select counts from _nb_batch_counts")]
    for blob in [model._get_state().to_data()["counts"]["counts"], *blobs]:
        stored_text = str(deserialize_table(blob)["value"].to_pylist())
        assert "red;big" in stored_text
        assert not any(part in stored_text for part in ("corp.example", "7946", "Bo Li"))
