"""Write the estimators of format 1 and their predictions. Run it with the release that is to be recorded."""

import gzip
import json
import pickle
import sys
import tempfile
from pathlib import Path

import duckbayes
import joblib
import pandas as pd
from duckbayes import NaiveBayes

data_directory, output_directory = map(Path, sys.argv[1:])
features = pd.read_csv(data_directory / "churn.csv")[:300]
labels = features.pop("churn")
new_rows = pd.read_csv(data_directory / "churn_new.csv")[:10]

estimators = {
    "naive": NaiveBayes(alpha=0.5).fit(features, labels),
    "auto": NaiveBayes(method="auto").fit(features, labels),
    "gaussian": NaiveBayes(gaussian=["monthly_charge"], null=["north"]).fit(features, labels == "yes"),
    "partial_fit": NaiveBayes().partial_fit(features[:150], labels[:150]).partial_fit(features[150:], labels[150:]),
}
with tempfile.TemporaryDirectory() as directory:
    database = duckbayes.connect(Path(directory) / "models.duckdb")
    database.load("churn", features.assign(churn=labels))
    database.train("churn", label="churn")
    estimators["database"] = database.model("churn")

expected = {}
for name, estimator in estimators.items():
    (output_directory / f"{name}.pkl.gz").write_bytes(gzip.compress(pickle.dumps(estimator), mtime=0))
    expected[name] = {"classes": estimator.classes_.tolist(), "posteriors": estimator.predict_proba(new_rows).tolist()}
    estimator.predict_one(new_rows.iloc[0].to_dict())
    joblib.dump(estimator, output_directory / f"{name}.after_predict.joblib", compress=9)
(output_directory / "expected.json").write_text(json.dumps(expected) + "\n")
