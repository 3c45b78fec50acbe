"""Exports that overlap count each record once, and rows that are equal by chance all stay."""

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from duckbayes.storage import overlap


def count_rows(sh):
    return sh.query("select count(*) from t")[0][0]


@pytest.mark.parametrize("is_one_batch", [False, True])
def test_shared_rows_count_once(sh, make_records, write_file, is_one_batch):
    spans = [(0, 400), (300, 600), (380, 700)]
    paths = [write_file(f"{start:03}.csv", make_records(0, 700)[start:stop]) for start, stop in spans]
    for group in [paths] if is_one_batch else [[path] for path in paths]:
        message = sh(["load", "t", *group]).stderr
    assert "overlap" in message
    assert sh.query("select count(*), count(distinct id), (select sum(n) from nb_batches) from t") == [(700, 700, 700)]


def test_unloading_the_older_export_leaves_the_newer_one_whole(sh, make_records, write_file):
    for start in (0, 50):
        sh(["load", "t", write_file(f"{start}.csv", make_records(0, 150)[start : start + 100])])
    sh("unload t 1")
    assert sh.query("select count(*), min(id) from t") == [(100, "customer-0050")]
    sh("load t 50.csv --again")
    assert count_rows(sh) == 200


def test_overlap_is_found_without_an_identifier_and_keeps_a_repeated_record(sh, database):
    customers = pd.read_csv(ROOT / "data" / "churn.csv", dtype=str).drop(columns="customer_id")
    database.load("t", customers[:1000])
    database.load("t", pd.concat([customers[800:1500], customers[900:901]]).sample(frac=1, random_state=0))
    assert count_rows(sh) == 1501


def test_one_shared_row_is_found_among_rows_with_many_values(sh, database):
    customers = pd.read_csv(ROOT / "data" / "churn.csv", dtype=str)
    database.load("t", customers[:500])
    database.load("t", customers[499:900])
    assert count_rows(sh) == 900


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_overlap_among_few_categories_is_found_by_its_order(sh, database, make_records, step):
    records = make_records(0, 700).drop(columns="id")
    database.load("t", records[:400][::step])
    database.load("t", records[300:600][::step], records[380:][::step])
    assert sh.query("select colour, size, class from t order by all") == sorted(records.itertuples(False, None))


def make_periodic_rows(generator):
    return pd.DataFrame({"x": np.arange(int(generator.integers(100, 200))) % 12})


def make_categories(generator):
    return pd.DataFrame(generator.integers(4, size=(500, 6))).add_prefix("x")


def make_restarting_ids(generator):
    return pd.DataFrame({"id": range(300), "x": generator.choice(["a", "b"], 300, p=[0.97, 0.03]), "y": "c"})


def make_count_table(generator):
    cells = pd.MultiIndex.from_product([range(20), range(20)], names=["a", "b"]).to_frame(index=False)
    return cells.assign(n=generator.poisson(cells.a * cells.b / 4))


@pytest.mark.parametrize("make_frame", [make_periodic_rows, make_categories, make_restarting_ids, make_count_table])
def test_rows_that_are_equal_by_chance_all_stay(sh, database, make_frame):
    generator = np.random.default_rng(0)
    frames = [make_frame(generator) for _ in range(4)]
    database.load("t", *frames[:3])
    database.load("t", frames[3])
    assert count_rows(sh) == sum(map(len, frames))


def test_overlap_with_a_batch_beyond_the_compared_rows_is_found_by_probing(sh, database, make_records, monkeypatch):
    monkeypatch.setattr(overlap, "MIN_COMPARED_ROWS", 0)
    records = make_records(0, 2000)
    for start, stop in [(100, 1000), (1000, 1900), (1880, 1920), (80, 120)]:
        database.load("t", records[start:stop])
    assert count_rows(sh) == 1840


@pytest.mark.parametrize("has_identifier", [False, True])
@pytest.mark.parametrize("wider_index", [0, 1], ids=["dropped", "added"])
def test_overlap_is_found_when_a_column_is_added_or_dropped(sh, database, make_records, wider_index, has_identifier):
    records = make_records(0, 400).drop(columns=[] if has_identifier else ["id"])
    exports = [records[:300], records[100:]]
    exports[wider_index] = exports[wider_index].assign(channel="web")
    for export in exports:
        database.load("t", export, allow_missing_columns=True)
    assert count_rows(sh) == 400
    sh("unload t 1")
    assert sh.query("select count(*), count(channel) from t") == [(300, 300 * wider_index)]


def test_labels_for_rows_that_were_loaded_without_them_are_kept(sh, database, make_records):
    database.load("t", make_records(0, 100).assign(**{"class": None}))
    database.load("t", make_records(0, 100))
    assert sh.query("select count(class) from t") == [(100,)]
