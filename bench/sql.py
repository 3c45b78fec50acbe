"""Scoring in SQL beside `score`, and how long the views take in a file that holds many versions.

Run as a script, it is a plain DuckDB client: sql.py DATABASE FILE.sql OUTPUT.
"""

import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import WORK, Measurement, clear_path, get_workload, measure_in_turns, run_duckbayes, run_python, scale_rows

OTHER_VERSIONS = 200
VIEWS = ("models", "prior", "frequency", "conditional", "evidence", "importance", "terms", "cells")
COPY_VERSION = """
import sys
from duckbayes.storage import versions
from duckbayes.storage.database import Database
with Database(db=sys.argv[1]).write() as connection:
    stored = versions.fetch_version(connection, versions.resolve_version(connection, "big"))
    for _ in range(int(sys.argv[2])):
        versions.make_current(connection, versions.save_version(connection, "big", stored))
"""


def run_section() -> Iterator[Measurement]:
    yield from measure_scoring()
    yield from measure_views()


def measure_scoring() -> Iterator[Measurement]:
    """Each way reads the same table and writes the same columns to Parquet, but for nb_classify's lack of p_<class>."""
    database = clear_path("sql.duckdb")
    run_duckbayes("--db", database, "load", "records", get_workload(1_000_000))
    classify, exported = WORK / "classify.sql", WORK / "exported.sql"
    for method in ("naive", "auto"):
        run_duckbayes("--db", database, "train", "records", "--label", "class", "--name", method, "--method", method)
        run_duckbayes("--db", database, "export", method, "--table", "records", "-o", exported)
        classify.write_text(f"from nb_classify('{method}', 'records')")
        costs = measure_in_turns(
            {
                "score": partial(run_duckbayes, "--db", database, "score", method, "records", "-o", "sql.parquet"),
                "nb_classify": partial(run_python, __file__, database, classify, "sql.parquet"),
                "exported SQL": partial(run_python, __file__, database, exported, "sql.parquet"),
            }
        )
        for way in ("nb_classify", "exported SQL"):
            task = f"{way}, {scale_rows(1_000_000):,} rows, {method}"
            yield Measurement(task, costs[way], "duckbayes score", costs["score"])


def measure_views() -> Iterator[Measurement]:
    database = clear_path("versions.duckdb")
    run_duckbayes("--db", database, "train", get_workload(5_000_000), "--label", "class", "--name", "big")
    run_python("-c", COPY_VERSION, database, OTHER_VERSIONS)
    steps = {name: partial(run_python, __file__, database, f"nb_{name}", use_printed_time=True) for name in VIEWS}
    name, slowest = max(measure_in_turns(steps).items(), key=lambda timed: timed[1].seconds)
    task = f"the slowest view (nb_{name}), {scale_rows(5_000_000):,} rows, {OTHER_VERSIONS} other versions"
    yield Measurement(task, slowest)


def run_client(database: str, query: str, output: str | None = None) -> None:
    """Write a query's answers to `output`; or without one, print the seconds that a whole view takes."""
    import duckdb

    connection = duckdb.connect(database, read_only=True)
    if output:
        text = Path(query).read_text().strip().removesuffix(";")
        connection.execute(
            f"copy (select columns('^(class|prediction|probability|p_.*)$') from ({text})) to '{output}'"
        )
        return
    start = time.perf_counter()
    connection.execute(f"create temp table answer as from {query}")
    print(time.perf_counter() - start)


if __name__ == "__main__":
    run_client(*sys.argv[1:])
