"""Stored counts: training reads only the batches that are new or changed, and gives the model trained afresh."""

import duckbayes
import duckdb
import numpy as np
import pandas as pd
import pytest
from duckbayes.common.serialization import deserialize_table
from duckbayes.training.table_rows import TableRows
from pytest import approx

BATCH_SIZE = 200


def make_batch(start, row_count=BATCH_SIZE, seed=0):
    generator = np.random.default_rng([start, seed])
    labels = generator.choice(["yes", "no"], row_count)
    return pd.DataFrame(
        {
            "id": [f"K{index}" for index in range(start, start + row_count)],
            "colour": generator.choice(["red", "Red", "blue", f"new{start}", None], row_count),
            "amount": generator.integers(30, size=row_count) + 0.5 + (labels == "yes"),
            "weight": generator.integers(4, size=row_count) / 3,
            "label": labels,
        }
    )


class Dataset:
    """A keyed dataset of three batches, with a model whose counts are stored."""

    def __init__(self, path, monkeypatch, **settings):
        self.database, self.settings, self.counted_row_count = duckbayes.connect(path), settings, 0
        count_values = TableRows.count_values

        def record_count(rows, counter):
            self.counted_row_count += rows.size
            return count_values(rows, counter)

        monkeypatch.setattr(TableRows, "count_values", record_count)
        monkeypatch.setattr("duckbayes.training.high_cardinality.EXACT_ROWS", 300)
        for start in range(0, 3 * BATCH_SIZE, BATCH_SIZE):
            self.database.load("d", make_batch(start), key="id")
        assert self.train(label="label", **settings) == 3 * BATCH_SIZE

    def execute(self, query):
        with duckdb.connect(self.database.path) as connection:
            return connection.execute(query).df()

    def train(self, **options):
        """Train, and return the number of rows that were counted."""
        self.counted_row_count = 0
        self.database.train("d", **options)
        return self.counted_row_count

    def check_model(self, condition="true"):
        """Compare the model with one fitted to the table's rows that meet `condition`."""
        rows = self.execute(f"select * exclude (_nb_batch) from d where {condition}")
        settings = {"weight": self.settings.get("weight", "")}
        expected = duckbayes.NaiveBayes(label="label", **settings).fit(rows).predict_proba(rows)
        assert self.database.model("d").predict_proba(rows) == approx(expected, abs=1e-12)


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    return Dataset(tmp_path / "d.duckdb", monkeypatch)


@pytest.mark.slow
def test_only_new_and_changed_batches_are_counted(tmp_path, monkeypatch):
    dataset = Dataset(tmp_path / "d.duckdb", monkeypatch, weight="weight")
    assert dataset.train() == 0
    dataset.database.load("d", make_batch(600, 50))
    assert dataset.train() == 50
    dataset.check_model()

    # 20 keys of batch 1 and 30 of batch 2 are replaced: those rows are subtracted.
    dataset.database.load("d", make_batch(180, 50, seed=1))
    assert dataset.train() == 50 + 50
    dataset.check_model()

    dataset.execute("update d set colour = 'green' where id = 'K450'")
    dataset.execute("insert into d (id, colour, amount, weight, label) values ('X', 'red', '1.5', '1', 'maybe')")
    assert dataset.train() == BATCH_SIZE + 1
    dataset.check_model()

    dataset.database.unload("d", 2)
    assert dataset.train() == 0
    dataset.check_model()

    dataset.database.unload("d", 5)  # The rows of batch 1 that it replaced come back.
    assert dataset.train() == BATCH_SIZE
    dataset.check_model()


@pytest.mark.slow
def test_a_change_that_keeps_every_column_total_is_noticed(dataset):
    rows = dataset.execute("select label, first(id) as id from d where _nb_batch = 1 and colour = 'blue' group by all")
    red_row = dataset.execute("select id from d where _nb_batch = 1 and colour = 'red' and label = 'no'").id[0]
    blue_row = rows.set_index("label").id["yes"]
    dataset.execute(f"update d set label = if(label = 'yes', 'no', 'yes') where id in ('{red_row}', '{blue_row}')")
    assert dataset.train() == BATCH_SIZE
    dataset.check_model()


@pytest.mark.slow
def test_last_and_where_move_the_window_of_stored_counts(dataset):
    dataset.database.load("d", make_batch(600))
    assert dataset.train(last=3) == BATCH_SIZE
    dataset.check_model("_nb_batch > 1")
    dataset.train(where="d.colour != 'blue'")
    dataset.database.load("d", make_batch(590, 100, seed=1))
    dataset.train(last=0)
    dataset.check_model("colour != 'blue'")


@pytest.mark.slow
def test_a_setting_that_the_counts_depend_on_makes_them_stale(dataset):
    assert dataset.train(alpha=2) == 0
    assert dataset.train(ignore="colour") == 3 * BATCH_SIZE
    assert dataset.train(ignore="", alpha=1) == 3 * BATCH_SIZE
    dataset.check_model()
    assert dataset.train(label="label", reset=True) == 3 * BATCH_SIZE


@pytest.mark.slow
def test_a_grid_is_refitted_when_numbers_drift_or_rows_double_and_identifiers_are_not_stored(tmp_path, monkeypatch):
    monkeypatch.setattr("duckbayes.training.high_cardinality.EXACT_ROWS", 300)
    database, generator = duckbayes.connect(tmp_path / "d.duckdb"), np.random.default_rng(0)
    amounts, increment_counts = [], []
    for index, (row_count, offset) in enumerate([(400, 0), (100, 0), (100, 1), (600, 0)]):
        batch = make_batch(1_000 * index, row_count).assign(amount=generator.random(row_count) + offset)
        database.load("d", batch)
        database.train("d", label="label")
        amounts += batch["amount"].tolist()
        bins = database.sql("select value, sum(n) as n from nb_frequency where feature = 'amount' group by all")
        edges = [tuple(map(float, text[1:-1].split(", "))) for text in bins["value"]]
        assert bins["n"].tolist() == [sum(low < amount <= high for amount in amounts) for low, high in edges]
        increments = database.sql("select counts from _nb_batch_counts")["counts"]
        increment_counts.append(len(increments))
    assert increment_counts == [1, 2, 1, 1]
    assert set(deserialize_table(increments[0])["column"].to_pylist()) == {"colour", "amount", "weight", "label"}


@pytest.mark.slow
def test_erasure_clears_the_stored_counts(dataset):
    assert dataset.database.delete("d", "colour = 'new0'") > 0
    assert dataset.execute("select counts from _nb_batch_counts union all select counts from _nb_count_sets").empty
    dataset.train()
    dataset.check_model()


def test_dropping_a_model_deletes_its_counts(dataset):
    query = "select model from _nb_count_sets union all select model from _nb_batch_counts"
    assert len(dataset.execute(query)) == 2
    dataset.database.drop("d", model=True)
    assert dataset.execute(query).empty
