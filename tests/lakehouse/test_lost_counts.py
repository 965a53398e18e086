"""A region with one of Delta's counters loses its blocks, when its rows have been counted."""

import pytest
from pyspark.sql import functions as f

import stoker
from tests.lakehouse import formats
from tests.oracle import configured
from tests.system.losses import KEYS, SEVERAL_TASKS, TOTALS, removing_shuffle_files, struck, totals

pytestmark = pytest.mark.long


def counter(spark):
    """The condition that Delta's statements count rows with, and its metric."""
    sql = spark._jvm.org.apache.spark.sql
    metric = sql.execution.metric.SQLMetrics.createMetric(spark._jsc.sc(), "rows")
    counting = sql.delta.metric.IncrementMetric(sql.catalyst.expressions.Literal.TrueLiteral(), metric)
    column = sql.Column if spark.version < "4" else sql.classic.ExpressionUtils.column
    return type(f.lit(1))(column(counting)), metric


@pytest.mark.parametrize("above", ["Spark's operator", "a region"])
def test_each_row_is_counted_once(tmp_path, above):
    spark = formats.session(**{"spark.master": "local[1]", "spark.default.parallelism": "4"})
    (frame, spoil), (condition, metric) = totals(spark, tmp_path), counter(spark)
    frame = struck(frame.where(condition), tmp_path, spoil, removing_shuffle_files())
    frame = frame.groupBy("k").max("total") if above == "a region" else frame
    with configured(spark, SEVERAL_TASKS):
        assert sorted(frame.collect()) == TOTALS
    assert stoker.report(frame).reruns
    assert metric.value() == KEYS
