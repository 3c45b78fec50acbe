"""Text, tags and integer codes on Spark: the exported query, and the Spark engine."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import raw_table
from agreement import assert_agree
from conftest import SPARK_MASTER
from raw_table import get_new_rows

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["mixed", "auto"])
def test_the_exported_query_agrees_with_score(spark, tmp_path_factory, name):
    models = raw_table.build_models(tmp_path_factory)
    spark.createDataFrame(get_new_rows()).createOrReplaceTempView("raw_rows")
    actual = spark.sql(models.export(name, table="raw_rows", dialect="spark")).collect()
    assert_agree([row.asDict() for row in actual], models.expected(name, get_new_rows()))


def test_the_engine_trains_and_scores_as_one_machine_does(spark, sh):
    pq.write_table(pa.Table.from_pylist(raw_table.generate_rows(900, seed=1)), "t.parquet")
    sh("train t.parquet --label label --id key --name local")
    engine = ["--engine", "spark", "--master", SPARK_MASTER]
    sh(["train", "t.parquet", "--label", "label", "--id", "key", "--name", "cluster", *engine])
    sh(["score", "cluster", "t.parquet", "-o", "scores", *engine])
    actual = pq.read_table("scores").sort_by("key")["p_a"].to_pylist()
    assert actual == pytest.approx(sh.numbers("score local t.parquet", "p_a"), abs=1e-9)
