"""The auto method beside LightGBM, and on small tables beside CatBoost."""

import sys
import time
from collections.abc import Iterator
from functools import partial

from harness import BENCH, Measurement, clear_path, get_workload, measure_in_turns, run_duckbayes, run_python


def run_section() -> Iterator[Measurement]:
    source = get_workload(500_000)
    database, peer = ("--db", clear_path("auto.duckdb")), BENCH / "peer_lightgbm.py"
    run_duckbayes(*database, "load", "t", source)
    cost = measure_in_turns(
        {
            "train": lambda: run_duckbayes(*database, "train", "t", "--reset", "--label", "class", "--method", "auto"),
            "score": lambda: run_duckbayes(*database, "score", "t", source, "-o", clear_path("out.parquet")),
            "peer train": lambda: run_python(peer, "train", source, "lightgbm.pkl"),
            "peer score": lambda: run_python(peer, "score", source, "lightgbm.pkl", clear_path("out.parquet")),
        }
    )
    yield Measurement("500,000 rows: `train --method auto`", cost["train"], "LightGBM", cost["peer train"])
    yield Measurement("500,000 rows: score with it", cost["score"], "LightGBM", cost["peer score"])
    for row_count in (150, 2_000):
        run_side = partial(run_python, __file__, row_count, use_printed_time=True)
        cost = measure_in_turns({side: partial(run_side, side) for side in ("duckbayes", "peer")})
        task = f"{row_count:,} rows of data/churn.csv: `fit` + `predict_proba`"
        yield Measurement(task, cost["duckbayes"], "CatBoost", cost["peer"])


def time_small_fit(row_count: int, side: str) -> float:
    """Return the time to fit and predict `row_count` rows with default settings, after the imports."""
    import pandas as pd
    from catboost import CatBoostClassifier
    from duckbayes import NaiveBayes

    features = pd.read_csv(BENCH.parent / "data" / "churn.csv", nrows=row_count).drop(columns="customer_id")
    labels, text_columns = features.pop("churn"), list(features.select_dtypes("str"))
    features[text_columns] = features[text_columns].fillna("")
    peer = CatBoostClassifier(cat_features=text_columns, verbose=0, allow_writing_files=False)
    model, start = NaiveBayes(method="auto") if side == "duckbayes" else peer, time.perf_counter()
    model.fit(features, labels).predict_proba(features)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(time_small_fit(int(sys.argv[1]), sys.argv[2]))
