"""Train and score on Spark, against MLlib on the same cluster. The clock starts once both executors are up.

Run as `spark.py MASTER INPUT.parquet OUT {path,frame}`, it is our side, and prints its seconds.
"""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from duckbayes.config.commands import ScoreConfig, TrainConfig, build_config
from harness import BENCH, WORK, Cost, Measurement, clear_path, get_workload, measure_in_turns, run_python, scale_rows

MASTER = "local-cluster[2,1,2048]"
ROWS = 1_000_000


def run_section() -> Iterator[Measurement]:
    source, out = get_workload(ROWS), WORK / "spark-scored"

    def run_script(script: str, *arguments: str) -> Cost:
        shutil.rmtree(out, ignore_errors=True)
        cost = run_python(BENCH / script, MASTER, source, out, *arguments, use_printed_time=True)
        return Cost(cost.seconds)  # The driver's memory would say nothing of the executors'.

    costs = measure_in_turns(
        {
            "path": lambda: run_script("spark.py", "path"),
            "frame": lambda: run_script("spark.py", "frame"),
            "peer": lambda: run_script("peer_mllib.py"),
        }
    )
    task = f"Spark: train and score {scale_rows(ROWS):,} rows"
    yield Measurement(f"{task} from a Parquet path", costs["path"], "MLlib", costs["peer"])
    yield Measurement(f"{task} from a DataFrame", costs["frame"], "MLlib", costs["peer"])


@contextmanager
def open_ready_session(master: str) -> Iterator:
    """The session that both sides use, once its executors are up and have run a first job."""
    from duckbayes.spark.session import open_session

    with open_session(master) as spark:
        while spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() < 3:  # The driver counts as one.
            time.sleep(0.1)
        spark.range(2, numPartitions=2).collect()
        yield spark


def _train_and_score(master: str, source: str, out: str, kind: str) -> None:
    with open_ready_session(master) as spark:
        start = time.perf_counter()
        from duckbayes.services.score import score_source
        from duckbayes.services.train import train_model
        from duckbayes.storage.database import Database

        database = Database(db=clear_path("spark.duckdb"))
        rows = spark.read.parquet(source) if kind == "frame" else source
        train_model(database, rows, build_config(TrainConfig, {"name": "bench", "label": "class", "engine": "spark"}))
        score_source(database, "bench", [rows], build_config(ScoreConfig, {"output": out, "engine": "spark"}))
        print(time.perf_counter() - start)


if __name__ == "__main__":
    _train_and_score(*sys.argv[1:])
