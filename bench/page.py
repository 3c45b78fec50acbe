"""Writes the measurements to docs/speed.md."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from harness import BENCH, ROUNDS, SCALE, Cost, Measurement

DOCS = BENCH.parent / "docs"
SECTIONS = {
    "job": "5 million rows by 20 categorical features",
    "shapes": "Other shapes",
    "growth": "Ten times the rows",
    "night": "A night on a long history",
    "auto": "The auto method",
    "commands": "Other commands",
    "python_api": "Python and explanations",
    "sql": "SQL",
    "databases": "Other databases",
    "spark": "Spark",
}
LIBRARIES = ("duckdb", "pyarrow", "numpy", "polars", "pandas", "scikit-learn", "lightgbm", "pyspark")
METHOD = """# Speed

`make bench` writes this page. Each time is that of whole processes, start-up included, unless the task is a call in
Python or a query. duckbayes and the peer take turns in one run, and the median of {rounds} is shown, with the highest
resident memory of any step. Checks and gates are on. A ratio above 1 means that duckbayes is faster; one in bold
is a peer's win.

The data comes from `bench/make_workload.py` and `bench/make_shape.py`, and the peers are the `bench/peer_*.py` scripts:
scikit-learn's `CategoricalNB` fed Arrow dictionary codes, and a hand-tuned Polars script with no checks. Neither stores
the records, which `load` does, and neither normalizes values. The peer for text is `CountVectorizer` with
`MultinomialNB`. A bare insert is DuckDB's `create table as` of the same columns as text.

Measured on {machine}, with Python {python}, {libraries}.
Ratios move with the machine. Where fresh memory is slow, as on a virtual machine that hands freed pages back to its
host, the side that uses more memory pays more: the first table's last row shows that cost here.
"""


def _format_time(seconds: float) -> str:
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 100 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.2f} s"


def _format_cost(cost: Cost | None) -> str:
    if cost is None:
        return ""
    return _format_time(cost.seconds) + (f", {cost.megabytes:,.0f} MB" if cost.megabytes else "")


def format_row(measurement: Measurement) -> str:
    ratio_text = ""
    if measurement.peer_cost:
        ratio = measurement.peer_cost.seconds / measurement.cost.seconds
        ratio_text = f"{ratio:.2f}×" if ratio >= 1 else f"**{ratio:.2f}×**"
    cells = (
        measurement.task,
        _format_cost(measurement.cost),
        measurement.peer_name,
        _format_cost(measurement.peer_cost),
        ratio_text,
    )
    return f"| {' | '.join(cells)} |"


def _describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{os.cpu_count()} cores ({named[1] if named else platform.machine()}) and {memory:.0f} GiB"


def write_page(sections: dict[str, list[Measurement]]) -> None:
    if SCALE != 1 or ROUNDS < 3:
        raise SystemExit("This was a trial, with BENCH_SCALE or BENCH_ROUNDS lowered, so the page stays as it is.")
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    parts = [
        METHOD.format(rounds=ROUNDS, machine=_describe_machine(), python=platform.python_version(), libraries=libraries)
    ]
    for name, measurements in sections.items():
        head = f"## {SECTIONS[name]}\n\n| Task | duckbayes | Peer | Peer's cost | Ratio |\n|---|---|---|---|---|"
        parts.append("\n".join([head, *map(format_row, measurements)]) + "\n")
    (DOCS / "speed.md").write_text("\n".join(parts), encoding="utf-8")
