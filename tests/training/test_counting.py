"""The counting pass, against pandas."""

from collections import Counter

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from duckbayes.common import scratch
from duckbayes.config.io import ReadOptions
from duckbayes.storage.database import Database
from duckbayes.training.count_table import CountingScheme
from duckbayes.training.holdout import choose_holdout_indices
from duckbayes.training.learn import train_on_rows
from duckbayes.training.plan import make_plan
from duckbayes.training.raw_counts import RawCounts
from duckbayes.training.row_counter import RowCounter
from duckbayes.training.rows import StreamedRows
from duckbayes.training.source import select_rows
from duckbayes.training.table_rows import TableRows
from hypothesis import given
from hypothesis import strategies as st

ROWS = st.lists(
    st.tuples(st.sampled_from(["a", "A", "", None]), st.sampled_from([1, 2, None]), st.sampled_from(["x", "y", None])),
    max_size=12,
)
COUNTER = RowCounter.from_plan(make_plan("t", ["text", "number", "label"], {"label": "label"}), CountingScheme())


def count_tuples(rows, *, as_dictionary=False):
    schema = pa.schema({"text": pa.string(), "number": pa.int64(), "label": pa.string()})
    table = pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)
    if as_dictionary:
        table = pa.table([column.cast(pa.string()).dictionary_encode() for column in table.columns], schema.names)
    return COUNTER(table)


def to_counter(counts):
    totals = Counter()
    for entry in counts.to_arrow().to_pylist():
        totals[entry["column"], entry["value"], entry["label"]] += entry["weight"]
    return +totals


def count_in_python(rows):
    return Counter(
        (name, None if cell is None else str(cell), row[-1])
        for row in rows
        for name, cell in zip(("text", "number", "label"), row, strict=True)
    )


@given(ROWS, ROWS)
def test_counts_add_and_subtract_across_column_types(first_rows, second_rows):
    first, second = count_tuples(first_rows), count_tuples(second_rows, as_dictionary=True)
    total = RawCounts.from_arrow((first + second).to_arrow())
    assert to_counter(total) == count_in_python(first_rows + second_rows)
    assert to_counter(total + -first) == count_in_python(second_rows)
    assert to_counter(total.subtract_subset(second)) == count_in_python(first_rows)


def test_sql_and_streamed_counts_agree_with_pandas(monkeypatch):
    monkeypatch.setattr("duckbayes.training.table_rows._MIN_SQL_ROWS", 10)
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({name: generator.integers(3, size=99) for name in ("it's", "weight", "label")})
    counter = RowCounter.from_plan(
        make_plan("t", frame.columns, {"label": "label", "weight": "weight"}), CountingScheme()
    )
    expected = frame.astype({"it's": str, "label": str}).groupby(["it's", "label"])["weight"].sum().to_dict()
    with scratch.connect() as connection:
        connection.register("frame", frame)
        connection.execute("create table counted_rows as from frame")
        for rows in (TableRows(connection, "t", "counted_rows"), StreamedRows.from_table(pa.table(frame))):
            totals = to_counter(rows.count_values(counter))
            assert {key[1:]: weight for key, weight in totals.items() if key[0] == "it's"} == expected
        connection.execute("drop table counted_rows")


@pytest.mark.parametrize("row_count", [3_000, 450_000])
def test_a_source_is_read_once_with_the_held_out_rows_of_any_other_source(row_count):
    generator, pass_count = np.random.default_rng(0), 0
    labels = generator.integers(2, size=row_count)
    table = pa.table({"x": labels + generator.integers(4, size=row_count), "label": labels})

    def read_batches(columns):
        nonlocal pass_count
        pass_count += 1
        return table.select(columns).to_batches(50_000)

    plan = make_plan("t", table.column_names, {"label": "label"})
    held_out = train_on_rows(StreamedRows("t", table.column_names, read_batches), plan).trained.held_out
    assert pass_count == 1
    sample_labels = labels[choose_holdout_indices(row_count)]
    assert held_out["baseline_accuracy"] == pytest.approx(np.bincount(sample_labels).max() / len(sample_labels))


@pytest.mark.parametrize("row_count", [200_001, 1_000_000, 10**9])
def test_the_held_out_rows_are_uniform(row_count):
    indices = choose_holdout_indices(row_count)
    assert len(set(indices)) == 5_000
    assert np.bincount(indices * 10 // row_count, minlength=10) == pytest.approx([500] * 10, abs=4 * 21)


def test_a_null_text_is_missing_in_a_column_that_is_counted_on_a_grid(sh, monkeypatch):
    monkeypatch.setattr("duckbayes.training.high_cardinality.EXACT_ROWS", 300)
    amounts = np.where(np.arange(400) % 8, np.random.default_rng(0).random(400), -999)
    pd.DataFrame({"amount": amounts, "label": ["A", "B"] * 200}).to_csv("t.csv", index=False)
    sh("load t t.csv")
    sh("train t --label label --null -999")
    assert sh.query("select sum(n) from nb_frequency where value is not null") == [(350,)]


@pytest.mark.parametrize(
    ("source", "where"), [("shuffled", ""), ("t", "random() < 0.5"), ("t", "is_drawn()"), ("t.csv", "random() < 0.5")]
)
def test_every_pass_returns_the_same_rows_in_the_same_order(sh, source, where):
    with duckdb.connect("duckbayes.duckdb") as connection:
        connection.execute("create table t as from range(100) numbers(x); copy t to 't.csv'")
        connection.execute("create view shuffled as from t order by random(); create macro is_drawn() as random() < .5")
    database = Database()
    with (
        database.read() as connection,
        select_rows(database, connection, source, {"where": where}, ReadOptions()) as selected,
    ):
        first_pass, second_pass = (pa.concat_tables(selected.rows.stream_tables(["x"])) for _ in range(2))
        assert first_pass == second_pass == selected.rows.take_rows(np.arange(selected.rows.size), ["x"])
