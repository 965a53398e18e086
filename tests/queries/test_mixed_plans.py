"""Regions beside Spark's own operators."""

import pandas as pd
import pytest
from pyspark.sql import Observation
from pyspark.sql import functions as F

import stoker
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, compare, configured, place

NOT_ADAPTIVE = {"spark.sql.adaptive.enabled": "false"}
EVERY_WAY = ({}, NOT_ADAPTIVE, DISTRIBUTED, FORCE_RERUN, FORCE_RERUN | NOT_ADAPTIVE)


def test_unsupported_expression_costs_one_hop(spark):
    query = """SELECT w, count(*), sum(u.n) FROM (SELECT k, reflect('java.lang.Integer', 'toHexString', 255) w FROM v) z
               JOIN u USING (k) GROUP BY w"""
    report = compare(spark, query, "mixed")
    assert any("Join" in name for name in report.native_operators)


def test_every_type_passes_through_spark_and_back(spark):
    def query():
        return spark.table("u").repartition(3, "id").sample(1.0).join(spark.table("v").select("k"), "k")

    report = compare(spark, query, "mixed", variants=EVERY_WAY)
    assert report.reruns


def test_sparks_lambda_reads_null_elements_of_a_native_array(spark, tmp_path):
    spark.sql("SELECT * FROM VALUES (array(1, NULL)), (array(3)) t(a)").write.parquet(str(tmp_path / "t"))
    table = spark.read.parquet(str(tmp_path / "t")).repartition(1)
    compare(spark, lambda: table.selectExpr("transform(a, v -> soundex(string(v)))"), "mixed")


def test_python_and_pandas_udfs(spark):
    @F.pandas_udf("double")
    def half(values: pd.Series) -> pd.Series:
        return values / 2

    def query():
        length = F.udf(lambda text: len(text or ""), "int")
        return spark.table("t").groupBy(length("s").alias("l")).agg(F.sum(half("i")), F.count("*")).orderBy("l")

    report = compare(spark, query, "mixed", ordered=True, variants=({}, FORCE_RERUN))
    assert {"HashAggregate", "Sort", "ArrowEvalPython"} <= set(report.native_operators)


def test_other_source(spark, tmp_path):
    (tmp_path / "names.txt").write_text("ab\né\nab\n", "utf-8")

    def query():
        names = spark.read.text(str(tmp_path))
        return spark.table("t").join(names, names.value == F.col("s")).groupBy("s").count()

    assert compare(spark, query, "mixed", variants=({}, DISTRIBUTED)).spark_operators[-1] == "Scan text"


def test_text_from_spark_that_is_not_utf8_is_rerun(spark):
    def query():
        broken = F.udf(lambda: b"\xe9", "binary").asNondeterministic()().cast("string")
        return spark.table("v").select(broken.alias("s")).groupBy("s").count().select("count")

    assert compare(spark, query, "rerun").reruns == ["a string is not valid UTF-8"]


def test_cached_aggregate_is_read_natively(spark):
    totals = spark.sql("SELECT k, g, sum(n) AS total FROM t GROUP BY k, g")
    with configured(spark, STOCK):
        wanted = sorted(totals.where("g > 2").groupBy("g").agg(F.max("total")).collect())
    totals.cache()
    try:
        for settings in EVERY_WAY:
            with configured(spark, settings):
                frame = totals.where("g > 2").groupBy("g").agg(F.max("total"))
                assert sorted(frame.collect()) == wanted
                assert "InMemoryTableScan" in stoker.report(frame).native_operators
                assert "HashAggregate" in stoker.report(frame).native_operators
    finally:
        totals.unpersist()


@pytest.mark.parametrize("settings", [{}, FORCE_RERUN], ids=["native", "rerun"])
def test_observation_sees_each_row_once(spark, settings):
    observation = Observation()
    with configured(spark, settings):
        observed = spark.table("t").observe(observation, F.count(F.lit(1)).alias("rows"))
        frame = observed.join(spark.table("v").where("i > 0").select("k"), "k").groupBy().count()
        frame.collect()
    assert place(stoker.report(frame)) == ("rerun" if settings else "mixed")
    assert observation.get == {"rows": 1500}


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.withColumn("z", F.rand(7)),
        lambda frame: frame.withColumn("z", F.monotonically_increasing_id()),
        lambda frame: frame.withColumn("z", F.spark_partition_id()),
        lambda frame: frame.sample(fraction=0.3, seed=7).withColumn("z", F.col("id")),
    ],
    ids=["rand", "monotonically_increasing_id", "spark_partition_id", "sample"],
)
def test_what_depends_on_partitions_sees_sparks(spark, change):
    def query():
        return change(spark.table("t").where("i > 0")).groupBy("g").agg(F.max("z"), F.count("z"))

    report = compare(spark, query, "mixed")
    assert "Scan parquet" in report.spark_operators


def test_repartition_and_sort_within_partitions(spark):
    def partitions(settings):
        with configured(spark, settings):
            frame = spark.sql("SELECT k, count(*) AS c FROM t GROUP BY k").repartition(3, "k").sortWithinPartitions("k")
            return frame.rdd.glom().collect(), place(stoker.report(frame))

    assert partitions({}) == (partitions(STOCK)[0], "mixed")


def test_first_after_a_sort_follows_the_sort(spark):
    def query():
        return spark.table("t").orderBy(F.desc("id")).coalesce(1).groupBy("g").agg(F.first("id"))

    compare(spark, query, variants=({}, DISTRIBUTED))


def test_error_in_a_spark_input_is_sparks(spark):
    def query():
        return spark.table("t").sample(1.0).select(F.expr("i * 2147483647").alias("z")).groupBy("z").count()

    compare(spark, query, "mixed", raises="ARITHMETIC_OVERFLOW")


def test_streaming_is_left_alone(spark, tmp_path):
    spark.table("v").select("g").write.parquet(str(tmp_path / "in"))
    counts = spark.readStream.schema("g long").parquet(str(tmp_path / "in")).groupBy("g").count()
    writer = counts.writeStream.outputMode("complete").format("memory").queryName("counts")
    stream = writer.option("checkpointLocation", str(tmp_path / "state")).trigger(availableNow=True).start()
    stream.awaitTermination()
    assert "Stoker" not in stream._jsq.explainInternal(False)
    assert sum(row["count"] for row in spark.table("counts").collect()) == 12


def test_list_collected_after_a_window_follows_the_window(spark):
    query = """SELECT g, collect_list(id), max(n) FROM (
               SELECT g, id, row_number() OVER (PARTITION BY g ORDER BY i, id) AS n FROM t) GROUP BY g"""
    compare(spark, query, variants=({}, DISTRIBUTED))


def test_rows_numbered_after_a_sort_follow_the_sort(spark):
    def query():
        return spark.table("u").orderBy("i", "id").selectExpr("id", "row_number() OVER (ORDER BY 'any')")

    compare(spark, query, variants=({}, DISTRIBUTED))
