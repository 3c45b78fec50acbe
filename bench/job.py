"""The whole job on 5 million rows by 20 features, and start-up."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import BENCH, Cost, Measurement, clear_path, get_workload, measure_in_turns, run_duckbayes, run_python

ROWS = 5_000_000
FILL_MEMORY = "import numpy; numpy.ones(10**9, numpy.uint8)"
BARE_INSERT = """
import sys, duckdb
path = sys.argv[1] + ("" if sys.argv[1].endswith((".csv", ".parquet")) else "/*.parquet")
with duckdb.connect(sys.argv[2], config={"storage_compatibility_version": "v1.4.0"}) as connection:
    connection.execute(f"create table t as select columns(*)::varchar from '{path}'")
"""
PEER_NAMES = {"sklearn": "scikit-learn", "text": "scikit-learn", "polars": "Polars"}


def measure_steps(source: Path, peers: tuple[str, ...], output: str, has_insert: bool = False) -> dict[str, Cost]:
    """Return the cost of each step of duckbayes and of `peers` on `source`."""

    def run_peer(peer: str, step: str) -> Cost:
        outputs = [clear_path(output)] if step == "score" else []
        return run_python(BENCH / f"peer_{peer}.py", step, source, f"{peer}.pkl", *outputs)

    steps = {
        "load": lambda: run_duckbayes("--db", clear_path("job.duckdb"), "load", "t", source),
        "train": lambda: run_duckbayes("--db", "job.duckdb", "train", "t", "--label", "class"),
        "score": lambda: run_duckbayes("--db", "job.duckdb", "score", "t", source, "-o", clear_path(output)),
        "train file": lambda: run_duckbayes("--db", clear_path("file.duckdb"), "train", source, "--label", "class"),
    }
    if has_insert:
        steps["insert"] = lambda: run_python("-c", BARE_INSERT, source, clear_path("bare.duckdb"))
    steps |= {f"{peer} {step}": partial(run_peer, peer, step) for peer in peers for step in ("train", "score")}
    return measure_in_turns(steps)


def compare_steps(name: str, costs: dict[str, Cost], peers: tuple[str, ...]) -> Iterator[Measurement]:
    """Yield the rows that compare the `costs` of `measure_steps` with the first of `peers`, and scoring with all."""
    peer_total = costs[f"{peers[0]} train"] + costs[f"{peers[0]} score"]
    from_file, stored = costs["train file"] + costs["score"], costs["load"] + costs["train"] + costs["score"]
    yield Measurement(f"{name}: train from the file + score", from_file, PEER_NAMES[peers[0]], peer_total)
    yield Measurement(f"{name}: load + train + score", stored, PEER_NAMES[peers[0]], peer_total)
    if "insert" in costs:
        yield Measurement(
            f"{name}: load + train + score", stored, "bare insert + score", costs["insert"] + costs["score"]
        )
    for peer in peers:
        yield Measurement(f"{name}: score", costs["score"], PEER_NAMES[peer], costs[f"{peer} score"])


def run_section() -> Iterator[Measurement]:
    peers = ("sklearn", "polars")
    for suffix, name in {"parquet": "Parquet", "csv": "CSV"}.items():
        source = get_workload(ROWS, suffix)
        costs = measure_steps(source, peers, "out.parquet")
        yield from compare_steps(name, costs, peers)
        from_file = costs["train file"] + costs["score"]
        yield Measurement(
            f"{name}: train from the file + score", from_file, "Polars", costs["polars train"] + costs["polars score"]
        )
        yield Measurement(f"{name}: load", costs["load"])
        yield Measurement(f"{name}: train after load", costs["train"])
        floor = measure_in_turns({"read": partial(run_python, BENCH / "read_only.py", source)})
        yield Measurement(f"{name}: only read the file (the floor)", floor["read"])
    costs = measure_steps(get_workload(100, "csv"), ("sklearn",), "out.parquet")
    yield Measurement("Score 100 rows", costs["score"], "scikit-learn", costs["sklearn score"])
    yield Measurement("`--help`", measure_in_turns({"help": partial(run_duckbayes, "--help")})["help"])
    steps = {
        "idle": partial(run_python, "-c", "import time; time.sleep(10)"),
        "fill": partial(run_python, "-c", FILL_MEMORY),
    }
    yield Measurement("Only fill 1 GB of fresh memory", measure_in_turns(steps)["fill"])
