"""Aggregates that the engine lacks stay in their region, and have Spark's own value."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.feature import Imputer
from pyspark.ml.functions import array_to_vector
from pyspark.ml.stat import Summarizer
from pyspark.sql import functions as F

from stoker import causes
from tests.oracle import DISTRIBUTED, STOCK, answer, compare, configured, place
from tests.queries.test_spark_code import with_functions

BOTH = ({}, DISTRIBUTED)
# Spark cuts the files into several pieces, and packs some of those into one partition.
SMALL_PIECES = {"spark.sql.files.maxPartitionBytes": "20000", "spark.sql.files.openCostInBytes": "0"}
SHARES = f"array({', '.join(f'{share / 40}D' for share in range(41))})"
# With so low an accuracy, the value depends on each row's place and partition.
ROUGH = f"percentile_approx(#, {SHARES}, 20)"


def rough(*values):
    return ", ".join(ROUGH.replace("#", value) for value in values)


QUICK = {
    "groups": f"SELECT g, {rough('i', 'x', 'n')}, count(*), stddev(i), max(s), first(id) FROM t GROUP BY g",
    "broadcast join": f"SELECT {rough('t.i + u.i')}, histogram_numeric(u.i, 5) FROM t JOIN u USING (k)",
    "beside a median": f"SELECT b, median(i), {rough('id')}, mode(s) FROM t GROUP BY b",
}
MORE = {
    "types": f"SELECT {rough('CAST(i AS BYTE)', 'CAST(x AS FLOAT)', 'm', 'd', 'ts', 'make_dt_interval(i)')} FROM t",
    "filters": f"SELECT g, percentile_approx(100 DIV i, {SHARES}, 9) FILTER (WHERE i <> 0), "
    "mode(s) FILTER (WHERE id < 0) FROM t GROUP BY g",
    "no rows": f"SELECT {rough('i')}, mode(s), count(*), hll_sketch_agg(s) FROM t WHERE id % 2 = 2",
    "no rows beside a median": f"SELECT {rough('i')}, median(i) FROM t WHERE id % 2 = 2",
    "no groups": f"SELECT {rough('i')} FROM t WHERE id % 2 = 2 GROUP BY g",
    "no arguments": "SELECT g, percentile_approx(1, 0.5) FROM t GROUP BY g",
    "small groups": "SELECT k, percentile_approx(i, 0.5), count_min_sketch(s, 0.5D, 0.5D, 1) FROM t GROUP BY k",
    "beside distinct": "SELECT g, percentile_approx(i, 0.3), count(DISTINCT s) FROM t GROUP BY g",
    "beside two distinct": f"SELECT g, {rough('i')}, count(DISTINCT s), count(DISTINCT b) FROM t GROUP BY g",
    "rollup": f"SELECT g, b, {rough('i')} FROM t GROUP BY ROLLUP (g, b)",
    "explode": f"SELECT e, {rough('i')} FROM t LATERAL VIEW explode(a) AS e GROUP BY e",
    "outer join": f"SELECT /*+ BROADCAST(u) */ {rough('u.i', 't.i')} FROM u RIGHT JOIN t USING (k)",
    "merge join": "SELECT /*+ MERGE(t) */ t.g, percentile_approx(u.i, 0.4) FROM t FULL JOIN u USING (k) GROUP BY 1",
    "semi join": f"SELECT {rough('i')} FROM t WHERE k IN (SELECT k FROM u)",
    "union": f"SELECT {rough('i')} FROM (SELECT i FROM u UNION ALL SELECT id FROM range(99) UNION ALL SELECT i FROM t)",
    "range": f"SELECT {rough('hash(id)')} FROM range(5000, 3, -7, 6)",
    "values": "SELECT histogram_numeric(col1, 2) FROM VALUES (0), (1), (2), (10), (4), (7), (3)",
    "limit": f"SELECT {rough('i')} FROM (SELECT * FROM t LIMIT 700)",
    "of groups": "SELECT percentile_approx(c, 0.5) FROM (SELECT count(*) c FROM t GROUP BY k)",
    "subquery": "SELECT id FROM t WHERE i > (SELECT percentile_approx(i, 0.9, 20) FROM u)",
    "Spark's code beneath": "SELECT g, mode(soundex(s)), percentile(i, 0.5, abs(k)) FROM t WHERE k > 0 GROUP BY g",
    "sketches": "SELECT g, hll_sketch_agg(s), count_min_sketch(i, 0.1D, 0.9D, 1), "
    "bitmap_count(bitmap_construct_agg(id)) FROM t GROUP BY g",
    "declarative": "SELECT g, string(sum(make_dt_interval(i))), string(avg(make_ym_interval(i))) FROM t GROUP BY g",
    "window": f"SELECT id, {ROUGH.replace('#', 'i')} OVER w, sum(i) OVER w, percentile(x, 0.9) OVER w, "
    "approx_count_distinct(s) OVER w FROM t WINDOW w AS (PARTITION BY g, b)",
    "window by odd keys": "SELECT id, percentile_approx(i, 0.5) OVER (PARTITION BY s, r, a) FROM t",
    "window in order": "SELECT id, histogram_numeric(i, 3) OVER w, first(id) OVER w FROM u WINDOW w AS "
    "(PARTITION BY g ORDER BY id % 7 DESC ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)",
    "window of all rows": "SELECT id, histogram_numeric(i, 3) OVER () FROM u",
    "nested": "SELECT g, mode(r), mode(a) FROM t GROUP BY g",
}


@pytest.mark.parametrize(
    "query",
    [
        *(pytest.param(query, id=name) for name, query in QUICK.items()),
        *(pytest.param(query, id=name, marks=pytest.mark.long) for name, query in MORE.items()),
    ],
)
def test_the_value_is_sparks_own(spark, query):
    compare(spark, query, settings=SMALL_PIECES, variants=BOTH)


@pytest.mark.long
def test_summaries_of_many_batches_are_sparks_own(spark, tmp_path):
    random, rows = np.random.default_rng(1), 230_000
    odd = random.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, 7.0], rows)
    columns = {
        "smooth": random.normal(size=rows),
        "coarse": random.integers(0, 10, rows),
        "falling": -np.arange(rows),
        "odd": np.where(random.random(rows) < 0.5, odd, random.normal(size=rows)),
        "sparse": pa.array(random.random(rows), mask=np.arange(rows) >= 100_000),
    }
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet", row_group_size=40_000)
    calls = [f"string(percentile_approx({name}, {SHARES}, {accuracy}))" for name in columns for accuracy in (50, 10000)]
    frame = spark.read.parquet(str(tmp_path))
    compare(spark, lambda: frame.selectExpr(*calls), variants=BOTH)


@pytest.mark.long
@pytest.mark.parametrize("format_", ["csv", "orc"])
def test_other_files_keep_sparks_partitions(spark, tmp_path, format_):
    with configured(spark, STOCK):
        spark.range(9000, numPartitions=3).selectExpr("hash(id) h").write.format(format_).save(str(tmp_path / "rows"))
    rows = spark.read.format(format_).schema("h int").load(str(tmp_path / "rows"))
    where = "native" if format_ == "csv" else "mixed"
    compare(spark, lambda: rows.selectExpr(rough("h")), where, settings=SMALL_PIECES, variants=BOTH)


@pytest.mark.long
def test_the_rows_that_spark_feeds_keep_their_partitions(spark):
    fed = spark.table("t").select("i", F.rand(1).alias("drawn"))
    report = compare(spark, lambda: fed.selectExpr(rough("i"), rough("drawn")), "mixed", variants=BOTH)
    assert "ObjectHashAggregate" in report.native_operators


@pytest.mark.long
def test_a_region_does_not_change_the_partitions_of_an_aggregate_above_it(spark):
    rows = spark.table("t").join(spark.table("u").select("k"), "k").where("b")
    called = rows.select(F.udf(lambda i: i, "int")("i").alias("i"))
    report = compare(spark, lambda: called.selectExpr(rough("i")), "mixed", settings=SMALL_PIECES, variants=BOTH)
    assert "ObjectHashAggregate" in report.native_operators
    for moved in (rows.coalesce(2), rows.repartition(3)):
        compare(spark, lambda moved=moved: moved.selectExpr(rough("i")), "mixed", settings=SMALL_PIECES)


@pytest.mark.long
def test_a_cached_frame_keeps_its_partitions(spark):
    with configured(spark, SMALL_PIECES):
        rows = spark.table("t").select("g", "i").cache()
        try:
            rows.count()
            for settings in BOTH:
                wanted, got = (
                    answer(spark, lambda: rows.where("g < 4").selectExpr(rough("i")), own) for own in (STOCK, settings)
                )
                assert got.rows == wanted.rows
                assert got.report.spark_expressions == ["percentile_approx"]
        finally:
            rows.unpersist()


@pytest.mark.long
def test_very_many_groups_take_one_step(spark, tmp_path):
    ids = np.arange(40_000)
    pq.write_table(pa.table({"k": ids % 15_000, "i": ids * 7919 % 1009}), tmp_path / "rows.parquet")
    rows = spark.read.parquet(str(tmp_path))
    report = compare(spark, lambda: rows.groupBy("k").agg(F.percentile_approx("i", 0.5)), variants=BOTH)
    assert str(report).count("Aggregate [") == 1


@pytest.mark.long
def test_distinct_values_stay_on_spark_with_their_scan(spark):
    report = compare(spark, "SELECT percentile_approx(DISTINCT i, 0.5) FROM t WHERE b", "spark")
    assert report.causes == ["ApproximatePercentile with DISTINCT"]


@pytest.mark.parametrize(
    ("value", "key", "where"),
    [
        pytest.param(rough("i"), "string(id % 128)", "rerun", marks=pytest.mark.runs("CollectRows", "Unsorted")),
        pytest.param(
            f"string(percentile_approx(x, {SHARES}))",
            "k",
            "rerun",
            marks=[pytest.mark.long, pytest.mark.runs("IsNaNOrNegativeZero")],
        ),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [
                (rough("i"), "string(id % 127)", "native"),
                ("percentile_approx(i, 0.5, 3)", "k", "spark"),
                ("histogram_numeric(i, 2)", "k", "spark"),
                ("mode(s)", "string(k)", "rerun"),
                (f"percentile_approx(id / 7, {SHARES})", "string(k)", "native"),
                (f"string(percentile_approx(IF(b, double('NaN'), i), {SHARES}))", "k", "rerun"),
            ]
        ),
    ],
)
def test_spark_answers_where_its_sort_of_many_groups_shows(spark, value, key, where):
    report = compare(spark, f"SELECT {key}, {value} FROM t GROUP BY 1", where, variants=BOTH)
    assert (causes.MANY_GROUPS in str(report)) == (where != "native")


@pytest.mark.long
def test_many_groups_of_a_cached_frame_or_of_sparks_rows(spark):
    def grouped(rows):
        return rows.groupBy("k").agg(F.expr(rough("v")))

    rows = spark.range(0, 60_000, 1, 4).selectExpr("string(hash(id) % 150) k", "hash(id, 1) v")
    compare(spark, lambda: grouped(rows.withColumn("v", F.rand(1))), "spark")
    try:
        rows.cache().count()
        wanted, got = (answer(spark, lambda: grouped(rows), settings) for settings in (STOCK, {}))
        assert got.report.reruns == [causes.MANY_GROUPS]
        assert sorted(got.rows) == sorted(wanted.rows)
    finally:
        rows.unpersist()


@pytest.mark.long
def test_many_groups_are_native_where_spark_does_not_sort_them(spark):
    unsorted = {"spark.sql.objectHashAggregate.sortBased.fallbackThreshold": "1000"}
    compare(spark, "SELECT k, percentile_approx(i, 0.5, 3) FROM t GROUP BY k", settings=unsorted, variants=BOTH)


@pytest.mark.long
def test_after_a_shuffle_the_value_is_the_same_in_every_run(spark):
    query = f"SELECT /*+ MERGE(t) */ {rough('t.i * u.i')} FROM t JOIN u USING (k)"
    one, other = (answer(spark, query, variant) for variant in BOTH)
    assert (place(one.report), place(other.report)) == ("native", "native")
    assert one.rows == other.rows


@pytest.mark.long
def test_values_that_take_several_blocks(spark):
    query = "SELECT k % 30, md5(count_min_sketch(i, 0.00005D, 0.9D, 1)) FROM u GROUP BY 1"
    compare(spark, query)


@pytest.mark.long
def test_users_aggregates_see_sparks_rows_and_partitions(spark):
    with_functions(spark).udf.registerJavaUDAF("old_trace", "org.apache.spark.testing.OldTrace")
    for query in (
        "SELECT g, trace(s), sum(i), first(seen(i)) FROM t GROUP BY g",
        "SELECT t.g, old_trace(u.s), median(t.i) FROM t JOIN u USING (k) GROUP BY 1",
        "SELECT id, trace(s) OVER (PARTITION BY g) FROM u WHERE g IS NOT NULL",
    ):
        compare(spark, query, settings=SMALL_PIECES, variants=BOTH)


@pytest.mark.long
def test_an_aggregate_with_an_accumulator_stays_on_spark(spark):
    query = "SELECT /*+ MERGE(t) */ length(replace(counted_trace(t.s), '|')) FROM t JOIN u USING (k)"
    report = compare(with_functions(spark), query, "mixed")
    assert "SortMergeJoin" in report.native_operators
    assert any(reason.endswith("holds an accumulator") for reason in report.reasons)


@pytest.mark.long
def test_summarizer(spark):
    vectors = array_to_vector(F.array(F.col("id") * 1.1, F.hash("id") / 7))
    rows = spark.table("t").select("g", vectors.alias("v"))
    summary = Summarizer.metrics("mean", "variance", "numNonZeros").summary(F.col("v")).cast("string")
    compare(spark, lambda: rows.groupBy("g").agg(summary), variants=BOTH)


@pytest.mark.long
def test_imputer(spark):
    imputer = Imputer(strategy="median", inputCols=["i", "x"], outputCols=["filled_i", "filled_x"], relativeError=0.05)
    with configured(spark, STOCK):
        wanted = imputer.fit(spark.table("t")).surrogateDF.collect()
    assert imputer.fit(spark.table("t")).surrogateDF.collect() == wanted


@pytest.mark.long
def test_an_error_is_sparks(spark):
    compare(
        spark,
        "SELECT percentile(i, 0.5, i) FROM t",
        "rerun",
        raises=answer(spark, "SELECT percentile(1, 0.5, -1)").error,
    )


@pytest.mark.parametrize(
    "profile",
    [
        pytest.param(lambda rows: rows.select("i", "x", "s").summary(), id="summary"),
        pytest.param(lambda rows: rows.describe(), id="describe", marks=pytest.mark.long),
        pytest.param(lambda rows: rows.crosstab("g", "s"), id="crosstab", marks=pytest.mark.long),
        pytest.param(lambda rows: rows.freqItems(["k", "s"], 0.1), id="freqItems", marks=pytest.mark.long),
    ],
)
def test_profiles(spark, profile):
    def rounded():
        """Means and deviations are text, in which the order of a sum shows."""
        frame = profile(spark.table("t"))
        texts = [name for name, type_ in frame.dtypes if type_ == "string"]
        return frame.withColumns({name: F.substring(F.col(f"`{name}`"), 1, 11) for name in texts})

    compare(spark, rounded, variants=BOTH)


@pytest.mark.long
def test_approx_quantile(spark):
    def quantiles():
        return spark.table("t").approxQuantile(["i", "x"], [0.1, 0.5, 0.77], 0.05)

    if spark.version < "4.1":
        pytest.skip("it is a job over an RDD, whose tasks are merged as they finish")
    with configured(spark, STOCK):
        wanted = quantiles()
    assert quantiles() == wanted
    executions = spark._jsparkSession.sharedState().statusStore()
    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    assert "Spark[approx_percentile]" in executions.executionsList().last().physicalPlanDescription()
