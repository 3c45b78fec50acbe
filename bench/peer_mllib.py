"""MLlib's Naive Bayes on one-hot features: peer_mllib.py MASTER INPUT.parquet OUT

It prints the seconds that training and scoring took, once Spark is up.
"""

import sys
import time

from pyspark.ml import Pipeline
from pyspark.ml.classification import NaiveBayes
from pyspark.ml.feature import OneHotEncoder, StringIndexer, VectorAssembler
from spark import open_ready_session


def train_and_score(rows, out: str) -> None:
    features = [name for name in rows.columns if name != "class"]
    indexes, vectors = ([f"{name}_{suffix}" for name in features] for suffix in ("index", "vector"))
    stages = [
        StringIndexer(inputCols=[*features, "class"], outputCols=[*indexes, "label"]),  # All columns in one pass.
        OneHotEncoder(inputCols=indexes, outputCols=vectors, dropLast=False),
        VectorAssembler(inputCols=vectors, outputCol="features"),
        NaiveBayes(),
    ]
    scored = Pipeline(stages=stages).fit(rows).transform(rows)
    scored.select("class", "prediction", "probability").write.parquet(out)


if __name__ == "__main__":
    master, source, out = sys.argv[1:]
    with open_ready_session(master) as spark:
        start = time.perf_counter()
        train_and_score(spark.read.parquet(source), out)
        print(time.perf_counter() - start)
