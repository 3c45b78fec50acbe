"""Rows out of and into SQLite and PostgreSQL, beside pandas' `read_sql` and `to_sql`.

pandas only moves the rows. duckbayes also stores what it reads, and computes what it writes.
PostgreSQL takes part when DUCKBAYES_TEST_POSTGRES holds the URL of a database in which tables may be created.
"""

import os
import sys
from collections.abc import Iterator

import sqlalchemy as sa
from harness import Measurement, clear_path, get_workload, measure_in_turns, run_duckbayes, run_python, scale_rows

ROWS = 300_000
COPY_IN = """
import sys, pyarrow.parquet as pq
from duckbayes.config.io import WriteOptions
from duckbayes.io import writers
writers.write_table(pq.read_table(sys.argv[1]), WriteOptions(output=sys.argv[2], into=sys.argv[3], replace=True))
"""
READ_SQL = "import sys, pandas as pd; pd.read_sql(f'select * from {sys.argv[2]}', sys.argv[1])"
TO_SQL = """
import sys, pandas as pd
pd.read_parquet(sys.argv[1]).to_sql(sys.argv[3], sys.argv[2], index=False, if_exists='replace')
"""


def run_section() -> Iterator[Measurement]:
    yield from _measure_database("SQLite", f"sqlite:///{clear_path('bench.sqlite')}")
    if url := os.environ.get("DUCKBAYES_TEST_POSTGRES"):
        yield from _measure_database("PostgreSQL", url)
    else:
        print("PostgreSQL is left out: set DUCKBAYES_TEST_POSTGRES.", file=sys.stderr)


def _measure_database(name: str, url: str) -> Iterator[Measurement]:
    records, model, scored = get_workload(ROWS), clear_path("databases.duckdb"), clear_path("databases-scored.parquet")
    source, scores, peer_scores = (f"bench_{role}_{os.getpid()}" for role in ("source", "scores", "peer"))
    run_duckbayes("--db", model, "load", "m", records)
    run_duckbayes("--db", model, "train", "m", "--label", "class")
    run_duckbayes("--db", model, "score", "m", records, "-o", scored)
    try:
        run_python("-c", COPY_IN, records, url, source)
        cost = measure_in_turns(
            {
                "load": lambda: run_duckbayes("--db", clear_path("landed.duckdb"), "load", "m", url, "--table", source),
                "read_sql": lambda: run_python("-c", READ_SQL, url, source),
                "score": lambda: run_duckbayes(
                    "--db", model, "score", "m", records, "-o", url, "--into", scores, "--replace"
                ),
                "to_sql": lambda: run_python("-c", TO_SQL, scored, url, peer_scores),
            }
        )
    finally:
        with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
            for table in (source, scores, peer_scores):
                connection.exec_driver_sql(f"drop table if exists {table}")
    rows = f"{scale_rows(ROWS):,} rows"
    yield Measurement(f"load {rows} from {name}", cost["load"], "pandas read_sql", cost["read_sql"])
    yield Measurement(f"score {rows} into {name}", cost["score"], "pandas to_sql", cost["to_sql"])
