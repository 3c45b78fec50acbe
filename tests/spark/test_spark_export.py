"""The exported SELECT, on Spark."""

import agreement
import pytest
from agreement import assert_agree, new_rows


@pytest.mark.parametrize("model", ["auto", "gaussian", "gaps", "unsmoothed"])
def test_the_query_agrees_with_score(spark, tmp_path_factory, model):
    models = agreement.build(tmp_path_factory)
    spark.createDataFrame(new_rows()).createOrReplaceTempView("export_input")
    actual = spark.sql(models.export(model, table="export_input", dialect="spark")).collect()
    assert_agree([row.asDict() for row in actual], models.expected(model))
