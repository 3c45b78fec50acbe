"""Ten times the rows."""

from collections.abc import Iterator
from pathlib import Path

from harness import (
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

_REPEAT = """
import sys, pyarrow.parquet as pq
source = pq.ParquetFile(sys.argv[1])
with pq.ParquetWriter(sys.argv[2], source.schema_arrow) as writer:
    for group in list(range(source.num_row_groups)) * 10:
        writer.write_table(source.read_row_group(group))
"""


def run_section() -> Iterator[Measurement]:
    small, large = get_workload(2_000_000), WORK / f"repeated-{scale_rows(20_000_000)}.parquet"
    if not large.exists():
        run_python("-c", _REPEAT, small, large)

    def list_steps(size: str, source: Path) -> dict[str, object]:
        database = ("--db", "growth.duckdb")
        return {
            f"{size} load": lambda: run_duckbayes("--db", clear_path("growth.duckdb"), "load", "t", source),
            f"{size} train": lambda: run_duckbayes(*database, "train", "t", "--label", "class"),
            f"{size} score": lambda: run_duckbayes(*database, "score", "t", source, "-o", clear_path("out.parquet")),
            f"{size} table": lambda: run_duckbayes(*database, "score", "t", "t", "-o", clear_path("out.parquet")),
        }

    cost = measure_in_turns(list_steps("small", small) | list_steps("large", large))
    for task, parts in {
        "load + train + score": ("load", "train", "score"),
        "score a file": ("score",),
        "score a table": ("table",),
    }.items():
        before, after = (sum((cost[f"{size} {part}"] for part in parts), Cost(0)) for size in ("small", "large"))
        yield Measurement(
            f"20M rows: {task}", after, "10 × the time on 2M", Cost(10 * before.seconds, before.megabytes)
        )
    for name in ("growth.duckdb", "out.parquet"):
        clear_path(name)
