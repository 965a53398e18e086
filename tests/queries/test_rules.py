"""Rewrite rules, against Spark. Each test also asserts that its rule applied."""

import pytest

from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Column
from tests.oracle import DISTRIBUTED, compare, region_of

SMALL = {"spark.stoker.semiJoinReduction.minRows": "0"}
BOTH = ({}, DISTRIBUTED)


@pytest.mark.parametrize("kind", ["INNER", "LEFT", "RIGHT"])
@pytest.mark.parametrize("keys", ["v.s", "v.s, t.g", "'all'"])
def test_aggregate_before_a_join(spark, kind, keys):
    """The dimension has repeated, NULL and unmatched keys."""
    calls = "count(*), count(t.i), sum(t.n), avg(t.n), min(t.d), max(t.x)"
    query = f"SELECT {keys}, {calls} FROM t {kind} JOIN v ON t.g = v.g + 2 GROUP BY {keys}"
    assert str(compare(spark, query, settings=SMALL, variants=BOTH)).count("Aggregate") == 2


def test_aggregate_before_a_join_that_is_not_the_last(spark):
    query = "SELECT v.s, sum(t.i * u.i) FROM v JOIN t ON t.g = v.g JOIN u ON t.k = u.k AND u.b GROUP BY v.s"
    assert str(compare(spark, query, settings=SMALL, variants=BOTH)).count("Aggregate") == 2


def test_repeats_are_dropped_before_a_join(spark):
    query = "SELECT v.s, count(DISTINCT t.g), sum(DISTINCT v.i) FROM t JOIN v ON t.g = v.g + 2 GROUP BY v.s"
    assert str(compare(spark, query, settings=SMALL, variants=BOTH)).count("Aggregate") == 2


def test_dropna_checks_each_column_before_a_join(spark):
    left = spark.table("t").selectExpr("k", "s", "if(i > 20, double('NaN'), x) AS x")
    right = spark.table("v").selectExpr("k", "float(x) AS y", "a")
    assert "AtLeastNNonNulls" not in str(compare(spark, lambda: left.join(right, "k").dropna()))


def test_long_lists_above_a_sort_are_cut(spark):
    query = """SELECT id, g IN (1, 2, 3, 5, 8, 13) FROM (SELECT * FROM t ORDER BY id DESC LIMIT 900)
               WHERE i IN (1, 2, 3, 4, 5, 6, 7, NULL)"""
    assert str(compare(spark, query, ordered=True, variants=BOTH)).count(" OR In(") == 2


def test_an_argument_that_may_need_sparks_code_is_computed_ahead(spark):
    query = "SELECT g, avg(length(upper(s))), max(upper(s)) FROM t GROUP BY g"
    compare(spark, query, variants=BOTH)
    (groups,) = (node for node in p.walk(region_of(spark.sql(query))) if isinstance(node, p.Aggregate))
    assert {type(call.function.args[0]) for call in groups.calls} == {Column}


def test_compared_sums_of_floats_stay_native(spark):
    totals = "WITH r AS (SELECT v.s, sum(t.x) total FROM t JOIN v ON t.g = v.g GROUP BY v.s)"
    compare(spark, f"{totals} SELECT * FROM r WHERE total = (SELECT max(total) FROM r)", settings=SMALL)


def test_shared_scan_skips_partitions(spark, tmp_path):
    spark.table("t").select("g", "i").write.mode("overwrite").partitionBy("g").parquet(str(tmp_path))
    spark.read.schema("i int, g long").parquet(str(tmp_path)).createOrReplaceTempView("parted")
    query = """SELECT p.i FROM parted p JOIN v ON p.g = v.g
               WHERE v.k = 3 AND coalesce(p.i, 0) <= (SELECT max(i) FROM parted q WHERE q.g = v.g)"""
    report = str(compare(spark, query, settings=SMALL))
    assert report.count("Scan ") == 2
    assert " skipped " in report


def test_two_scans_with_one_dimension_are_one(spark):
    query = """SELECT t.id, t.s FROM t JOIN u ON t.k = u.k
               WHERE u.s = 'a' AND coalesce(t.x, 0) < (SELECT max(x) FROM t t2 WHERE t2.k = u.k AND t2.i > 0)"""
    assert str(compare(spark, query, settings=SMALL)).count("Scan t ") == 1


def test_aggregate_in_ranges_of_a_clustered_key(spark, tmp_path):
    rows = spark.range(8_000_000, numPartitions=12).selectExpr("id div 2 AS k", "id % 7 AS v")
    rows.write.mode("overwrite").parquet(str(tmp_path))
    table = spark.read.parquet(str(tmp_path))
    report = compare(spark, lambda: table.groupBy("k").sum("v").groupBy("sum(v)").count())
    assert "aggregated in 2 ranges of k" in str(report)
