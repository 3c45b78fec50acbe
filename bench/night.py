"""One night of the job, 100,000 rows loaded and 100,000 scored, on a short and on a long history."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

from harness import (
    ROUNDS,
    WORK,
    Cost,
    Measurement,
    clear_path,
    get_workload,
    measure_in_turns,
    run_duckbayes,
    run_python,
    scale_rows,
)

NIGHT_ROWS, SHORT_HISTORY, LONG_HISTORY = 100_000, 300_000, 15_000_000
_JOB = """
db = "{name}.duckdb"
[load]
dataset = "t"
sources = "night-{{date:%d}}.parquet"
{key}
[train]
label = "class"
[score]
sources = "night-{{date:%d}}-incoming.parquet"
into = "scores"
"""
_ADD_IDS = """
import sys, duckdb
source, output, first_id, repeats, excluded = sys.argv[1:]
duckdb.sql(f'''copy (
    select 'id' || ({first_id} + row_number() over ()) as id, rows.* {excluded}
    from ({" union all ".join([f"from '{source}'"] * int(repeats))}) as rows
) to '{output}' ''')
"""


def _write_rows(name: str, row_count: int, first_id: int, repeats: int = 1, has_label: bool = True) -> Path:
    """Write a workload of `row_count` rows `repeats` times, with distinct ids from `first_id`."""
    excluded = "" if has_label else "exclude (class)"
    run_python("-c", _ADD_IDS, get_workload(row_count), clear_path(name), first_id, repeats, excluded)
    return WORK / name


def _prepare_job(name: str, history: Path, key: tuple[str, ...]) -> Iterator[Cost]:
    """Load and train on `history`, run one night that is not timed, and return the costs of the following nights."""
    (WORK / f"{name}.toml").write_text(_JOB.format(name=name, key="key = 'id'" if key else ""), encoding="utf-8")
    database = ("--db", clear_path(f"{name}.duckdb"))
    run_duckbayes(*database, "load", "t", history, *key)
    run_duckbayes(*database, "train", "t", "--label", "class")
    nights = (run_duckbayes("run", f"{name}.toml", "--date", f"2027-01-{day:02}") for day in count(1))
    next(nights)
    return nights


def run_section() -> Iterator[Measurement]:
    files = [
        _write_rows("history-short.parquet", SHORT_HISTORY, 0),
        _write_rows("history-long.parquet", LONG_HISTORY // 3, 0, repeats=3),
    ]
    for day in range(1, ROUNDS + 2):  # Each night loads the labels of the rows that the night before it scored.
        for suffix, index in (("", day), ("-incoming", day + 1)):
            row_count = NIGHT_ROWS + index * NIGHT_ROWS // scale_rows(NIGHT_ROWS)  # The row count seeds a workload.
            first_id = LONG_HISTORY + 2 * NIGHT_ROWS * index
            files.append(_write_rows(f"night-{day:02}{suffix}.parquet", row_count, first_id, has_label=not suffix))
    for description, key in (("no key", ()), ("with a key and nb_performance", ("--key", "id"))):
        short, long = _prepare_job("short", files[0], key), _prepare_job("long", files[1], key)
        costs = measure_in_turns({"short": short.__next__, "long": long.__next__})
        yield Measurement(f"A night on 15M rows, {description}", costs["long"], "on 300,000 rows", costs["short"])
    for name in (*(path.name for path in files), "short.duckdb", "long.duckdb"):
        clear_path(name)
