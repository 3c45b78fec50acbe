"""A file's signature selects its reader. Each format gives the values that were written, or is named in an error."""

import bz2
import datetime
import gzip
import io
import lzma
import pickle
import tarfile
import zipfile
from pathlib import Path

import duckdb
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from duckbayes.common.errors import DuckbayesError
from reading import CLEAN, RECORDS, read_columns, write_file

pytestmark = pytest.mark.usefixtures("sh")

DATA = CLEAN.encode()
ZSTD_FRAME = pa.compress(DATA, "zstd", asbytes=True)
COMPRESSED_FILES = {
    **{f"bzip2 -{level}": bz2.compress(DATA, level) for level in (1, 5, 9)},
    "pbzip2": bz2.compress(DATA[:20]) + bz2.compress(DATA[20:]),
    "joined gzip": gzip.compress(DATA[:20]) + gzip.compress(DATA[20:]),
    "pzstd": b"\x50\x2a\x4d\x18\x04\0\0\0" + len(ZSTD_FRAME).to_bytes(4, "little") + ZSTD_FRAME,
    "xz": lzma.compress(DATA),
    "lz4": pa.compress(DATA, "lz4", asbytes=True),
}


@pytest.mark.parametrize("tool", COMPRESSED_FILES)
def test_a_compressed_file_is_read_and_a_truncated_one_is_an_error(tool):
    assert read_columns(write_file(COMPRESSED_FILES[tool])) == RECORDS
    with pytest.raises(DuckbayesError, match="cut short"):
        read_columns(write_file(COMPRESSED_FILES[tool][:-9]))


def test_a_compressed_parquet_file_is_read():
    pq.write_table(pa.table(RECORDS), "a.parquet")
    assert read_columns(write_file(gzip.compress(Path("a.parquet").read_bytes()), "a.parquet.gz")) == RECORDS


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.csv", CLEAN)


def write_tar(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.add(write_file(CLEAN))


@pytest.mark.parametrize(
    ("description", "write"),
    [
        ("Stata", lambda path: pd.DataFrame({"a": [1]}).to_stata(path, version=114)),
        ("Stata", lambda path: pd.DataFrame({"a": [1]}).to_stata(path, version=118)),
        ("SPSS", b"$FL2@(#) IBM SPSS STATISTICS 64-bit\x02\0\0\0"),
        ("SAS", bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011")),
        ("SAS", b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!" + b"0" * 30),
        ("ARFF", b"% Title, and notes\n%\n\n@RELATION iris\n@attribute a {x,y}\n@data\nx\n"),
        ("R data", gzip.compress(b"X\n\0\0\0\x03\0\x04\x03\x01", mtime=0)),
        ("Feather", lambda path: pyarrow.feather.write_feather(pa.table(RECORDS), path)),
        ("ORC", lambda path: pyarrow.orc.write_table(pa.table(RECORDS), path)),
        ("pickle", pickle.dumps(RECORDS)),
        ("zip archive", write_zip),
        ("an archive", write_tar),
    ],
)
def test_an_unsupported_format_is_named(description, write):
    write("export") if callable(write) else write_file(write, "export")
    with pytest.raises(DuckbayesError, match=f"export is .*{description}"):
        read_columns("export")


def test_parquet_int96_timestamps_do_not_overflow():
    timestamps = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1, 8, 30, 0, 250)]
    pq.write_table(pa.table({"t": timestamps}), "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_columns("a.parquet") == {"t": timestamps}


@pytest.mark.parametrize("data_type", [pa.binary(), pa.large_binary(), pa.binary(5)])
def test_parquet_text_stored_as_binary_is_text(data_type):
    columns = {"city": ["Köln".encode(), b"?    ", None], "key": [b"\xff\0\0\0\1"] * 3}
    pq.write_table(pa.table({name: pa.array(cells, data_type) for name, cells in columns.items()}), "a.parquet")
    assert read_columns("a.parquet", null=("?",)) == {"city": ["Köln", None, None], "key": columns["key"]}


def test_parquet_intervals_and_periods_are_read_as_written():
    duckdb.sql("copy (select unnest([interval 90 minutes, interval '2 days 3 hours', null]) as d) to 'a.parquet'")
    assert read_columns("a.parquet") == {"d": ["01:30:00", "2 days 03:00:00", None]}
    pd.DataFrame({"month": pd.PeriodIndex(["2024-01", None], freq="M")}).to_parquet("b.parquet")
    assert read_columns("b.parquet") == {"month": ["2024-01", None]}


@pytest.mark.parametrize("form", ["parquet", "xlsx"])
def test_times_and_durations_score_as_in_the_csv(sh, form):
    frame = pd.DataFrame({"at": [datetime.time(8, 30), datetime.time(17)] * 4, "label": list("ABABABAA")})
    frame["wait"] = pd.to_timedelta(["90min", "26h"] * 4)
    frame.to_csv("a.csv", index=False)
    frame.to_parquet("a.parquet")
    write_workbook([list(frame), *([at, label, wait.to_pytimedelta()] for at, label, wait in frame.to_numpy())])
    sh("load t a.csv")
    sh("train t --label label")
    assert sh.numbers(f"score t a.{form}", "p_A") == sh.numbers("score t a.csv", "p_A")


def write_workbook(rows, merged_ranges=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell_range in merged_ranges:
        book.active.merge_cells(cell_range)
    book.save("a.xlsx")
    return "a.xlsx"


def test_a_merged_cell_has_its_value_in_each_row_and_column():
    rows = [
        ["Report"],
        ["region", "a", "b"],
        ["North", "x", "y"],
        [None, "z", None],
        ["South", "x", "y"],
        [None, "y", "x"],
    ]
    rows += [[None, "x", "x"], ["Source: the sales ledger"]]
    assert read_columns(write_workbook(rows, ["A1:C1", "A3:A4", "B4:C4", "A5:A6", "A8:C8"])) == {
        "region": ["North", "North", "South", "South", None],
        "a": ["x", "z", "x", "y", "x"],
        "b": ["y", "z", "y", "x", "x"],
    }


def test_a_merged_cell_of_an_ods_sheet_has_its_value_in_each_row():
    def build_cell(text, attributes=""):
        return f'<table:table-cell office:value-type="string" {attributes}><text:p>{text}</text:p></table:table-cell>'

    rows = [
        build_cell("region") + build_cell("shop"),
        build_cell("North", 'table:number-rows-spanned="2"') + build_cell("a"),
        "<table:covered-table-cell/>" + build_cell("b"),
    ]
    namespaces = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {namespaces}><office:body><office:spreadsheet><table:table table:name="s">{body}'
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    assert read_columns(write_file(data.getvalue(), "a.ods")) == {"region": ["North", "North"], "shop": ["a", "b"]}


def test_a_formula_needs_a_saved_value():
    def write_formula(*value):
        with xlsxwriter.Workbook("a.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row("A1", ["n", "double"])
            sheet.write("A2", 2)
            sheet.write_formula("B2", "=2*A2", None, *value)
        return "a.xlsx"

    assert read_columns(write_formula(4)) == {"n": [2], "double": [4]}
    for write in (write_formula, lambda: write_workbook([["n", "double"], [2, "=2*A2"]])):
        with pytest.raises(DuckbayesError, match="no saved value, in 'B2'"):
            read_columns(write())
