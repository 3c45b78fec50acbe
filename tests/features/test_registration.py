"""A new feature kind takes one class and one registration."""

import sqlite3
from contextlib import closing

import duckbayes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from duckbayes import features, values
from duckbayes.features.encoder import FIRST_LEVEL, MISSING, FeatureEncoder, RoleDecision


class StarsEncoder(FeatureEncoder):
    """Reads a rating such as `***` as low, up to two stars, or high."""

    role = kind = "stars"

    @classmethod
    def detect_role(cls, column):
        return RoleDecision(cls.role) if all(set(text) == {"*"} for text in column.sample_texts) else None

    @classmethod
    def fit(cls, column, rules, settings):
        return [cls(column.name, rules, pa.array(["low", "high"]))]

    def parse(self, column):
        texts = values.to_text(column).to_pylist()
        return np.array([MISSING if text is None else FIRST_LEVEL + (len(text) > 2) for text in texts])

    def emit_sql(self, query):
        text = query.read_text(self.feature, self.rules)
        return (
            f"case when length({text}) > 2 then {FIRST_LEVEL + 1} when {text} is not null then {FIRST_LEVEL} else 0 end"
        )


def test_a_registered_kind_trains_scores_explains_and_exports(sh):
    features.ENCODER_TYPES.insert(0, StarsEncoder)
    try:
        sh.train("rating,label / *,A / **,A / ***,B / ****,B / *,B")
        expected = pytest.approx(2 * (1 / 4) / (2 * (1 / 4) + 3 * (3 / 5)))  # P(high | A) = 1/4, P(high | B) = 3/5.
        assert sh.query("select role from nb_columns") == [("stars",)]
        [row] = sh.score("id,rating / 1,*****", "--explain 1")
        assert (float(row["p_A"]), row["reason_1"]) == (expected, "rating=high")
        assert sh.query("select posterior from nb_predict('t', {rating: '*****'}) where class = 'A'") == [(expected,)]
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.execute("create table new as select '*****' as rating")
            assert connection.execute(sh("export t --table new --dialect sqlite").stdout).fetchone()[-2] == expected
        assert "cannot express the stars feature 'rating'" in sh("export t --format pmml", code=1).stderr
        rows = pd.read_csv("t.csv")
        model = duckbayes.NaiveBayes().fit(rows[["rating"]], rows["label"])
        assert model.predict_proba_one({"rating": "*****"})["A"] == expected
    finally:
        features.ENCODER_TYPES.remove(StarsEncoder)
