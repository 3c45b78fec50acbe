"""Directories, Parquet, JSON, workbooks and frames."""

import datetime
import json
import os
import threading
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from duckbayes.common.errors import DuckbayesError
from duckbayes.config.io import ReadOptions
from duckbayes.io import readers
from duckbayes.io.readers.records import BATCH_BYTES, BATCH_ROWS
from reading import CLEAN, RECORDS, read_columns, write_file

pytestmark = pytest.mark.usefixtures("sh")

ROWS = [{"city": "Köln", "size": 1.5, "label": "A"}, {"label": "B", "size": 20, "city": "Rome"}]
ROWS.append({"city": "Oslo", "label": "A"})


def find_sources(*arguments, **options):
    return readers.find_sources(arguments, ReadOptions(**options))


def test_patterns_are_sorted_and_a_file_comes_once(monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path("in [new]").mkdir()
    for name in ("b.csv", "a.csv", "c[1].csv", "in [new]/d.csv"):
        write_file(CLEAN, name)
    assert [source.path.name for source in find_sources("b.csv", "~/*.csv")] == ["b.csv", "a.csv", "c[1].csv"]
    assert [source.name for source in find_sources("c[1].csv", "in [new]/*.csv")] == ["c[1].csv", "in [new]/d.csv"]


@pytest.mark.parametrize(("given", "message"), [("dta.csv", "Did you mean 'data.csv'"), ("*.tsv", "No file matches")])
def test_no_match_is_no_input(given, message):
    write_file(CLEAN)
    with pytest.raises(readers.NoInputError, match=message):
        find_sources(given)


def test_partitions_become_columns_and_markers_are_skipped():
    table = pa.table({"day": ["a/b", "x", None], "n": [1, 2, 3]})
    pq.write_to_dataset(table, "lake", partition_cols=["day"])
    Path("lake/_temporary").mkdir()
    for name in ("_SUCCESS", "day=x/.part-0.parquet.crc", "_temporary/part-1.parquet", "README.md"):
        write_file("junk", f"lake/{name}")
    assert read_columns("lake") == read_columns("lake/*/*.parquet") == {"n": [3, 1, 2], "day": [None, "a/b", "x"]}
    assert read_columns("lake", ["day"]) == {"day": [None, "a/b", "x"]}


def test_a_delta_table_is_not_read_as_plain_files():
    Path("lake/_delta_log").mkdir(parents=True)
    with pytest.raises(DuckbayesError, match="deleted rows"):
        find_sources("lake")


def test_a_fingerprint_follows_the_records_and_not_the_name():
    for directory in ("day=1", "day=2"):
        Path(directory).mkdir()
        write_file(CLEAN, f"{directory}/a.csv")
    files = (
        write_file(CLEAN, "a.csv"),
        write_file(CLEAN, "b.csv"),
        write_file(CLEAN + "x,1,A\n", "c.csv"),
        "day=1",
        "day=2",
    )
    first, same, *others = (source.compute_fingerprint() for source in find_sources(*files))
    assert first == same
    assert len({first, *others}) == 4


def test_a_file_that_grows_while_it_is_read_is_an_error():
    [source] = find_sources(write_file(CLEAN))
    with source.open() as records:
        write_file(CLEAN + "Bern,3,A\n")
        with pytest.raises(DuckbayesError, match="changed while"):
            list(records.batches())


def test_a_named_pipe_is_read():
    os.mkfifo("pipe")
    threading.Thread(target=write_file, args=(CLEAN, "pipe"), daemon=True).start()
    assert read_columns("pipe") == RECORDS


def test_parquet_keeps_its_types_and_drops_an_unnamed_index():
    frame = pd.DataFrame({"n": [1, -999], "x": [0.5, np.nan], "t": ["?", "b"]}, index=[7, 3])
    frame.to_parquet("a.parquet")
    assert read_columns("a.parquet", null=("-999", "?")) == {"n": [1, None], "x": [0.5, None], "t": [None, "b"]}
    frame.set_index("t").to_parquet("keyed.parquet")
    assert list(read_columns("keyed.parquet")) == ["t", "n", "x"]


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.utf8())]
)
@pytest.mark.parametrize("group_rows", [7, 10_000])
def test_parquet_text_comes_in_order(kind, group_rows):
    cells = [f"v{row // 30}" for row in range(3000)]
    pq.write_table(pa.table({"a.b": pa.array(cells).cast(kind), "a": cells[::-1]}), "a.parquet", group_rows)
    assert read_columns("a.parquet") == {"a.b": cells, "a": cells[::-1]}


def test_one_giant_row_group_comes_in_bounded_batches():
    rows = 400_000
    table = pa.table({f"c{column}": np.arange(rows, dtype=np.int32) % 3 for column in range(30)})
    pq.write_table(table, "a.parquet", row_group_size=rows)
    with find_sources("a.parquet")[0].open() as records:
        sizes = [(batch.num_rows, batch.nbytes) for batch in records.batches()]
    assert sum(count for count, _ in sizes) == rows
    assert all(count <= BATCH_ROWS and size <= BATCH_BYTES for count, size in sizes)


def test_a_cut_parquet_file_is_an_error():
    pq.write_table(pa.table(RECORDS), "a.parquet")
    with pytest.raises(DuckbayesError, match="cut short"):
        read_columns(write_file(Path("a.parquet").read_bytes()[:-9], "a.parquet"))


JSON_FORMS = {
    "lines": "".join(json.dumps(row) + "\r\n\r\n" for row in ROWS),
    "array": "\ufeff" + json.dumps(ROWS, indent=2, ensure_ascii=False),
    "wrapped": json.dumps({"count": 3, "results": ROWS}),
    "lists": json.dumps(RECORDS),
    **{orient: pd.DataFrame(RECORDS).to_json(orient=orient) for orient in ("columns", "split", "records")},
}


@pytest.mark.parametrize("form", JSON_FORMS)
def test_every_form_of_json_gives_the_same_records(form):
    assert read_columns(write_file(JSON_FORMS[form], "data[1]")) == RECORDS


def test_a_json_key_may_come_late_and_change_type():
    rows = [{"it's": "2024-01-31T00:00:00"}] * 30_000 + [{"it's": 12345678901234567890, "b": True}, {"b": [1]}]
    columns = read_columns(write_file("\n".join(map(json.dumps, rows)), "a.jsonl"))
    assert columns["it's"][-3:] == ["2024-01-31T00:00:00", "12345678901234567890", None]
    assert columns["b"][-3:] == [None, "true", "[1]"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": 2}\n{"a": }\n', "a.json is not valid JSON"),
        ('[{"a": 1}, {"a": 2}', "a.json is not valid JSON"),
        ('{"a": 1}\n{"a": "é"}\n'.encode("cp1252"), "Line 2 .*--encoding"),
        ('{"a": 1}\n'.encode("utf-16"), "Line 1 .*--encoding"),
        ("[1, 2]", "not an object"),
        ("[]", "no records"),
        ('{"a": 1, "a": 2}', "two columns"),
    ],
)
def test_bad_json_gets_its_cause(content, message):
    with pytest.raises(DuckbayesError, match=message):
        read_columns(write_file(content, "a.json"))


def write_workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    return "book.xlsx"


def test_a_sheet_is_read_past_its_title_and_empty_rows():
    day = datetime.date(2024, 1, 31)
    rows = [[], [None, "Report"], [], [None, "code", "x", "on", 2024], [None, "007", 1.234, day, True], []]
    rows += [[None, 7, "2,5", "31/12/2023", "#N/A"], [None, "Total", 3.734]]
    assert read_columns(write_workbook(data=rows)) == {
        "code": ["007", "7"],
        "x": ["1.2340", "2.5"],
        "on": ["2024-01-31", "2023-12-31"],
        "2024": [True, None],
    }


def test_one_of_several_sheets_must_be_named():
    book = write_workbook(old=[["a"], ["x"]], new=[["a"], ["y"]])
    with pytest.raises(DuckbayesError, match="--sheet with one of: 'old', 'new'"):
        read_columns(book)
    with pytest.raises(DuckbayesError, match="Did you mean 'new'"):
        read_columns(book, sheet="neww")
    assert read_columns(book, sheet="New") == {"a": ["y"]}
    assert (
        find_sources(book, sheet="old")[0].compute_fingerprint()
        != find_sources(book, sheet="new")[0].compute_fingerprint()
    )


def test_a_pandas_frame_may_hold_anything():
    frame = pd.DataFrame(
        {
            0: [1, "a", np.nan],
            "flag": [True, 2.0, pd.NA],
            "x": [0.5, np.nan, 2],
            "kind": pd.Categorical(["u", None, "u"]),
            "code": pd.Categorical([1, 2, None]),
            "band": pd.cut([1, 5, np.nan], [0, 2, 6]),
            "month": pd.PeriodIndex(["2024-01", None, "2024-02"], freq="M"),
            "big": [2**70, 1, None],
        },
        index=list("pqr"),
    )
    assert read_columns(frame) == {
        "0": ["1", "a", None],
        "flag": ["true", "2", None],
        "x": [0.5, None, 2],
        "kind": ["u", None, "u"],
        "code": [1, 2, None],
        "band": ["(0, 2]", "(2, 6]", None],
        "month": ["2024-01", None, "2024-02"],
        "big": [str(2**70), "1", None],
    }


def test_polars_and_arrow_tables_lose_no_row():
    frame = pl.DataFrame({"a": pl.Series(["u", None], dtype=pl.Categorical), "x": [1.5, float("nan")]})
    for given in (frame, frame.lazy(), pa.table(frame), pa.table(frame).to_reader()):
        assert read_columns(given) == {"a": ["u", None], "x": [1.5, None]}


def test_a_saved_row_number_is_dropped_and_another_unnamed_column_is_named():
    assert read_columns(pa.table({"Unnamed: 0": [0, 1], "": ["x", "y"]})) == {"column2": ["x", "y"]}


def test_long_values_in_parquet_stay_codes():
    values = pa.array([letter * 100_000 for letter in "abc"])
    pq.write_table(pa.table({"t": pa.DictionaryArray.from_arrays([0, 1, 2] * 9000, values)}), "a.parquet")
    with find_sources("a.parquet")[0].open() as records:
        assert sum(batch.nbytes for batch in records.batches()) < 1_000_000
