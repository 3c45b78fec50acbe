"""The estimator against OrdinalEncoder + CategoricalNB on a DataFrame, and what `score --explain` costs."""

import statistics
import sys
import time
from collections.abc import Iterator
from functools import partial

from harness import Measurement, clear_path, get_workload, measure_in_turns, run_duckbayes, run_python

PEER = "OrdinalEncoder + CategoricalNB"


def run_section() -> Iterator[Measurement]:
    def measure_call(step: str, rows: int) -> tuple:
        run = partial(run_python, __file__, step, get_workload(rows), use_printed_time=True)
        costs = measure_in_turns({side: partial(run, side) for side in ("duckbayes", "peer")})
        return costs["duckbayes"], PEER, costs["peer"]

    yield Measurement("`fit`, a DataFrame of 1 million rows", *measure_call("fit", 1_000_000))
    yield Measurement("`predict_proba`, the same", *measure_call("predict_proba", 1_000_000))
    yield Measurement("`fit`, 1,000 rows", *measure_call("fit", 1_000))
    yield Measurement("`fit` and a first `predict`, 1,000 rows", *measure_call("fit_predict", 1_000))
    yield Measurement("`predict_one`, 20 features", *measure_call("predict_one", 1_000))

    source, database = get_workload(5_000_000), ("--db", clear_path("explain.duckdb"))
    run_duckbayes(*database, "train", source, "--name", "m", "--label", "class")
    score = partial(run_duckbayes, *database, "score", "m", source, "-o", "explained.parquet")
    costs = measure_in_turns({"reasons": partial(score, "--explain", 3), "plain": score})
    yield Measurement("`score --explain 3`, 5 million rows", costs["reasons"], "plain `score`", costs["plain"])


def time_call(step: str, path: str, side: str) -> float:
    """Return the time of one call, after the imports, reading the DataFrame and a fit on a few rows."""
    import pandas as pd
    from duckbayes import NaiveBayes
    from sklearn.naive_bayes import CategoricalNB
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder

    features = pd.read_parquet(path)
    labels = features.pop("class")
    model = NaiveBayes() if side == "duckbayes" else make_pipeline(OrdinalEncoder(), CategoricalNB())
    model.fit(features[:1_000], labels[:1_000])
    if step == "fit":
        calls = [partial(model.fit, features, labels)] * (1 if len(labels) > 1_000 else 9)
    elif step == "fit_predict":
        calls = [lambda: model.fit(features, labels).predict(features)] * 9
    elif step == "predict_proba":
        calls = [partial(model.fit(features, labels).predict_proba, features)]
    elif side == "duckbayes":
        calls = [partial(model.predict_one, row) for row in features.to_dict("records")]
    else:
        calls = [partial(model.predict, features[index : index + 1]) for index in range(100)]
    times = []
    for call in calls:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


if __name__ == "__main__":
    print(time_call(*sys.argv[1:]))
