"""Files and standard output: whole or not at all, and text stays text."""

import csv
import datetime
import io
import json
import os
import resource
import signal
import stat
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from duckbayes.common.errors import DuckbayesError, GateError
from duckbayes.config.io import WriteOptions
from duckbayes.io import writers
from hypothesis import given
from hypothesis import strategies as st

pytestmark = pytest.mark.usefixtures("sh")

SCORES = pa.table(
    {
        'the "id"; 🦆': ["007", 'a,"b"\nc', None],
        "prediction": pa.array(["-", "+", "-"]).dictionary_encode(),
        "probability": [216 / 241, -1e-300, None],
    }
)
WRITER_SCRIPT = """
import sys, pyarrow as pa
from duckbayes.io import writers
from duckbayes.config.io import WriteOptions
batch = pa.record_batch({"n": range(100_000)})
with writers.open_sink(WriteOptions(output=sys.argv[1]), batch.schema, writers.OverwriteGuard()) as sink:
    sink.write(batch)
    print("written", file=sys.stderr, flush=True)
    sys.stdin.read()
"""
EVERY_TYPE = """
select 1 as a, 2 as a, [1, 2] as list, {'k': 'v'} as struct, map {'k': 1} as map, interval 14 month as span,
    'ab'::blob as blob, uuid '00000000-0000-0000-0000-000000000001' as id, 'infinity'::date as never,
    1.50 as money, 5::hugeint as huge, 'x'::enum('x') as choice, null as nothing, time '01:02:03' as clock,
    timestamptz '2024-01-31 12:00:00+00' as moment, 'nan'::double as nan, union_value(n := 2) as either
"""


def write_scores(output, table=SCORES, **options):
    with writers.open_sink(WriteOptions(output=output, **options), table.schema, writers.OverwriteGuard()) as sink:
        for batch in table.to_batches(2):
            sink.write(batch)


def list_directory():
    return sorted(path.name for path in Path().iterdir())


def start_writer(output):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, output], **pipes)
    assert process.stderr.readline() == b"written\n"
    return process


FORMAT_READERS = {
    "csv": pd.read_csv,
    "tsv": lambda name: pd.read_csv(name, sep="\t"),
    "parquet": pd.read_parquet,
    "jsonl": lambda name: pd.DataFrame(map(json.loads, Path(name).read_text().splitlines())),
    "json": lambda name: pd.DataFrame(json.loads(Path(name).read_text())),
    "xlsx": lambda name: pd.read_excel(name, engine="openpyxl"),
}


@pytest.mark.parametrize("name", [*FORMAT_READERS, "csv.gz", "csv.zst"])
def test_another_program_reads_back_every_format(name):
    write_scores(f"out.{name}")
    if name.endswith("zst"):
        Path("out.csv").write_bytes(pa.input_stream("out.csv.zst").read())
        name = "csv"
    table = pa.Table.from_pandas(FORMAT_READERS[name.partition(".")[0]](f"out.{name}"))
    assert table.to_pydict() == SCORES.to_pydict()


def test_parquet_holds_plain_text_and_its_columns_when_empty():
    write_scores("out.parquet", SCORES.slice(0, 0))
    assert pq.read_table("out.parquet").schema.types == [pa.string(), pa.string(), pa.float64()]


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.xlsx", None])
def test_a_failed_run_publishes_nothing(output, capsys):
    Path(output or "out.csv").write_text("yesterday")
    with (
        pytest.raises(GateError),
        writers.open_sink(WriteOptions(output=output), SCORES.schema, writers.OverwriteGuard()) as sink,
    ):
        sink.write(SCORES.to_batches()[0])
        raise GateError("too many unseen values")
    assert [path.read_text() for path in Path().iterdir()] == ["yesterday"]
    assert capsys.readouterr().out == ""


@pytest.mark.slow
def test_the_next_write_clears_a_killed_run_and_spares_a_live_one():
    with start_writer("killed.parquet") as killed, start_writer("live.parquet") as live:
        killed.kill()
        killed.wait()
        assert len(list_directory()) == 2
        write_scores("out.csv")
        live.communicate()
    assert list_directory() == ["live.parquet", "out.csv"]
    assert pq.read_table("live.parquet").num_rows == 100_000


def test_a_closed_pipe_is_quiet():
    with start_writer("-") as process:
        process.stdout.close()
        process.stdin.close()
        assert (process.wait(), process.stderr.read()) == (0, b"")


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet", "out.xlsx"])
def test_a_full_disk_is_a_clear_error(name):
    table = pa.table({"n": [row / 7 for row in range(5000)]})
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    with pytest.raises(DuckbayesError, match=f"Cannot write {name}: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, before[1]))
        try:
            writers.write_table(table, WriteOptions(output=name))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert list_directory() == []


def test_a_replaced_file_keeps_its_mode_and_its_links():
    Path("private.csv").touch(mode=0o600)
    Path("latest.csv").symlink_to("private.csv")
    write_scores("latest.csv")
    assert Path("latest.csv").is_symlink()
    assert stat.S_IMODE(Path("private.csv").stat().st_mode) == 0o600
    assert "007" in Path("private.csv").read_text()


def test_a_named_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        write_scores("pipe", pa.table({"n": [1]}))
        assert pipe.read() == "n\n1\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "./in.csv"}, "is an input"),
        ({"output": "link.csv"}, "is an input"),
        ({"output": "duckdb:///in.csv", "into": "t"}, "is an input"),
        ({"output": "absent/out.csv"}, "does not exist"),
        ({"output": "."}, "is a directory"),
        ({"output": "out.xls"}, "has no supported extension"),
        ({"output": "out.csv", "append": True}, "only with --into"),
        ({"output": "out.csv", "into": "t"}, "two outputs"),
        ({"into": "t", "append": True, "replace": True}, "contradict"),
        ({"output": "sqlite:///a.db"}, "--into TABLE"),
        ({"output": "sqlite://", "into": "t"}, "would be lost"),
    ],
)
def test_a_sink_that_cannot_work_is_refused_up_front(options, message):
    Path("in.csv").touch()
    Path("link.csv").hardlink_to("in.csv")
    with pytest.raises(DuckbayesError, match=message):
        writers.check_output(WriteOptions(**options), writers.OverwriteGuard(input_files=[Path("in.csv")]))


FORMULAS = ["=1+1", '=HYPERLINK("x")', "@SUM(A1)", "-2+3", "+cmd|' /C calc'!A0", "\t=A1", "{=A1}"]
HARMLESS = ["-", "+", "=", "-1.5", "-1e+5", "+44 (0)20 7946", "@ann", "A+", "<=50K", "-5-10", "<r>x</r>"]


def test_csv_escapes_formulas_and_nothing_else():
    table = pa.table({"=A1": pa.array(FORMULAS[:-1] + HARMLESS).dictionary_encode()})
    write_scores("out.csv", table)
    write_scores("raw.csv", table, keep_formulas=True)
    cells = [[cell for [cell] in csv.reader(io.StringIO(Path(name).read_text()))] for name in ("out.csv", "raw.csv")]
    assert cells[0] == ["'=A1", *("'" + formula for formula in FORMULAS[:-1]), *HARMLESS]
    assert cells[1] == ["=A1", *FORMULAS[:-1], *HARMLESS]


def test_a_sheet_holds_text_as_text_and_rounds_no_key():
    write_scores("out.xlsx", pa.table({"=A1": FORMULAS + HARMLESS}))
    cells = [row[0] for row in openpyxl.load_workbook("out.xlsx").active]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ["=A1", *FORMULAS, *HARMLESS]]
    write_scores("out.xlsx", pa.table({"key": [2**60], "n": [Decimal("1.5")], "on": [datetime.date(2024, 1, 31)]}))
    assert list(openpyxl.load_workbook("out.xlsx").active.values)[1] == (
        str(2**60),
        1.5,
        datetime.datetime(2024, 1, 31),
    )


@pytest.mark.parametrize("table", [pa.table({"t": ["x" * 40_000]}), pa.table({"n": pa.nulls(1_048_576)})])
def test_what_a_sheet_would_truncate_is_refused(table):
    with (
        pytest.raises(DuckbayesError, match="A sheet holds at most"),
        writers.open_sink(WriteOptions(output="out.xlsx"), table.schema, writers.OverwriteGuard()) as sink,
    ):
        sink.write(table.to_batches()[0])


def test_any_result_of_a_query_can_be_shown(capsys):
    connection = duckdb.connect()
    connection.execute("set timezone = 'UTC'")
    table = connection.sql(EVERY_TYPE).to_arrow_table()
    writers.write_table(table, WriteOptions())
    assert list(csv.reader(io.StringIO(capsys.readouterr().out)))[1] == [
        *["1", "2", "[1, 2]", '{"k": "v"}', '{"k": 1}', "14 months", "ab", "00000000-0000-0000-0000-000000000001"],
        *["infinity", "1.50", "5", "x", "", "01:02:03", "2024-01-31 12:00:00+00:00", "NaN", "2"],
    ]
    writers.write_table(table, WriteOptions(), "json")
    [record] = json.loads(capsys.readouterr().out)
    assert (record["a"], record["a_"], record["list"], record["money"], record["huge"]) == (1, 2, [1, 2], 1.5, 5)
    for text_format in ("table", "markdown"):
        writers.write_table(table, WriteOptions(), text_format)
        assert "14 months" in capsys.readouterr().out
    for name in ("out.parquet", "out.xlsx"):
        writers.write_table(table.select(range(1, table.num_columns)), WriteOptions(output=name))
    assert (
        FORMAT_READERS["xlsx"]("out.xlsx")["span"][0] == pq.read_table("out.parquet")["span"][0].as_py() == "14 months"
    )


def test_a_time_with_a_fixed_offset_keeps_its_instant(capsys):
    write_scores(None, pa.table({"at": pa.array([0], pa.timestamp("s", "+05:30"))}))
    assert capsys.readouterr().out == "at\n1970-01-01 00:00:00+00:00\n"


def test_markdown_cells_stay_text(capsys):
    writers.write_table(pa.table({"p_yes": ["a|<b>\n*c*"], "n": [1]}), WriteOptions(), "markdown")
    assert capsys.readouterr().out == "| p_yes | n |\n| --- | ---: |\n| a\\|\\<b><br>\\*c\\* | 1 |\n"


def test_a_terminal_gets_a_drawn_table_that_is_cut_short(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    wide = {f"column{number}": [0.123456789] * 150 for number in range(20)}
    write_scores(
        None, pa.table({"id": ["[red]x\x1b[2J"] * 150, **wide, "prediction": ["yes"] * 150, "p_yes": [1.0] * 150})
    )
    out = capsys.readouterr().out
    assert out.count("[red]x\\x1b[2J") == out.count(" yes ") == 100
    assert "first 100 of 150 rows" in out
    assert "of 23 columns" in out
    assert "-o" not in out  # Not every command that draws a table has that option.


TIMESTAMPS = st.datetimes(datetime.datetime(1000, 1, 1)) | st.dates(datetime.date(1000, 1, 1)).map(
    lambda date: datetime.datetime.combine(date, datetime.time(1, 2, 3, 120_000 * (date.day % 2)))
)
CELL_STRATEGIES = {
    "text": (pa.string(), st.text('a ,;"\\\r\n\té\x01')),
    "first": (pa.float64(), st.floats(allow_nan=False, allow_infinity=False)),
    "second": (pa.float64(), st.floats(0, 1)),
    "single": (pa.float32(), st.floats(width=32) | st.none()),
    "integer": (pa.int64(), st.integers(-(2**63), 2**63 - 1) | st.none()),
    "flag": (pa.bool_(), st.booleans() | st.none()),
    "naive": (pa.timestamp("us"), TIMESTAMPS | st.none()),
    "last": (pa.float64(), st.floats() | st.none()),
}


@given(st.lists(st.tuples(*(strategy for _, strategy in CELL_STRATEGIES.values())), min_size=1, max_size=4))
def test_text_formats_equal_those_of_polars(rows):
    schema = pa.schema((name, data_type) for name, (data_type, _) in CELL_STRATEGIES.items())
    table = pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)
    frame = pl.DataFrame(table)
    expected = {
        "out.csv": frame.write_csv(datetime_format="%F %T%.f"),
        "out.tsv": frame.write_csv(datetime_format="%F %T%.f", separator="\t"),
        "out.jsonl": frame.write_ndjson(),
    }
    for name, text in expected.items():
        write_scores(name, table)
        assert Path(name).read_bytes().decode() == text


def test_csv_keeps_small_decimals_and_offsets(capsys):
    instant = datetime.datetime(2024, 1, 31, 12, 0, 0, 500_000, datetime.UTC)
    zoned = pa.array([instant], pa.timestamp("us", "Asia/Kolkata"))
    write_scores(None, pa.table({"small": [Decimal("0.0000000010")], "at": zoned, "time": [instant.time()]}))
    assert capsys.readouterr().out == "small,at,time\n0.0000000010,2024-01-31 17:30:00.500+05:30,12:00:00.500\n"


def test_a_file_that_another_program_locks_is_retried_and_then_kept(monkeypatch):
    """Windows refuses to replace an open file with PermissionError."""
    replace = Path.replace

    def replace_or_fail(path, target):
        nonlocal remaining_failures
        remaining_failures -= 1
        if remaining_failures >= 0:
            raise PermissionError(13, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    monkeypatch.setattr("duckbayes.io.writers.atomic._REPLACE_TIMEOUT_SECONDS", 0.15)
    remaining_failures = 1
    write_scores("out.csv", pa.table({"n": [1]}))
    remaining_failures = 1_000
    with pytest.raises(DuckbayesError, match="another program has it open"):
        write_scores("out.csv", pa.table({"n": [2]}))
    assert [path.read_text() for path in Path().iterdir()] == ["n\n1\n"]
