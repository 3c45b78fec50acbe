"""The commands that have no peer, on a table with a key, a timestamp, a price, tags, text and categories."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import WORK, Measurement, clear_path, get_shape, get_workload, measure_in_turns, run_duckbayes


def run_section() -> Iterator[Measurement]:
    for size, row_count in {"1,000 rows": 1_000, "500,000 rows": 500_000}.items():
        yield from _measure_commands(size, get_shape("mixed", row_count))
    yield _measure_evaluate(get_workload(5_000_000))


def _measure_commands(size: str, source: Path) -> Iterator[Measurement]:
    job = f"[load]\ndataset = 't'\nsources = '{source.name}'\nkey = 'id'\n[train]\nlabel = 'class'\n"
    (WORK / "job.toml").write_text(f"{job}[score]\nsources = '{source.name}'\noutput = 'out.parquet'\n")
    commands = {
        "score": f"score t {source.name} -o out.parquet",
        "score --into": "score t t --into scores --replace",
        "evaluate": "evaluate t --label class",
        "evaluate --time": "evaluate t --label class --time created",
        "explain": f"explain t {source.name} --row 1",
        "report": "report t -o report.html",
        "export": "export t --format duckdb -o export.duckdb",
        "status": "status",
        "delete": "delete t --where id<10 --yes",
        "vacuum": "vacuum",
    }
    steps = {"run": lambda: run_duckbayes("--db", clear_path("commands.duckdb"), "run", "job.toml")}
    steps |= {name: partial(run_duckbayes, "--db", "commands.duckdb", *line.split()) for name, line in commands.items()}
    for name, cost in measure_in_turns(steps).items():
        yield Measurement(f"{size}: `{name}`", cost)
    clear_path("export.duckdb")


def _measure_evaluate(source: Path) -> Measurement:
    run_command = partial(run_duckbayes, "--db", clear_path("commands.duckdb"))
    run_command("load", "t", source)
    steps = {
        "train": partial(run_command, "train", "t", "--label", "class", "--reset"),
        "score": partial(run_command, "score", "t", source, "-o", "out.parquet"),
        "evaluate": partial(run_command, "evaluate", "t", "--label", "class"),
    }
    costs = measure_in_turns(steps)
    task = "`evaluate`, 5 folds of 5M rows by 20 categories"
    return Measurement(task, costs["evaluate"], "`train` + `score`", costs["train"] + costs["score"])
