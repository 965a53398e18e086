"""An action that needs few rows must not read them all, and what follows a region must run in parallel."""

import pytest

import stoker
from tests.oracle import DISTRIBUTED, compare, configured, place

BY_COST = {"spark.stoker.minInputBytes": "1"}
JOINED = "SELECT t.id FROM t JOIN v USING (k) WHERE t.s = 'a'"
TOTALS = "SELECT k, count(*) AS n FROM t GROUP BY k"


def jobs(spark):
    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    return set(spark.sparkContext.statusTracker().getJobIdsForGroup())


@pytest.mark.parametrize("query", [f"{JOINED} LIMIT 500", f"SELECT sum(id) FROM ({JOINED} LIMIT 500)"])
def test_limit_over_a_broadcast_join_leaves_the_large_side_to_spark(spark, query):
    with configured(spark, BY_COST):
        frame = spark.sql(query)
        frame.collect()
    report = stoker.report(frame)
    assert "BroadcastHashJoin" in report.spark_operators
    assert "Spark stops reading once the limit is reached" in report.reasons


def test_limit_over_work_that_reads_everything_is_native(spark):
    compare(spark, f"{JOINED.replace('SELECT', 'SELECT /*+ MERGE(t) */')} LIMIT 500", settings=BY_COST)
    compare(spark, f"{TOTALS} LIMIT 500", settings=BY_COST)


def test_rdd_of_a_filtered_scan_runs_nothing_until_it_is_read(spark):
    with configured(spark, BY_COST):
        frame = spark.sql("SELECT id FROM t WHERE s = 'a'")
        rows = frame.collect()
        assert place(stoker.report(frame)) == "native"
        before = jobs(spark)
        assert frame.rdd.getNumPartitions() > 1
        assert jobs(spark) <= before
        assert sorted(frame.rdd.collect()) == sorted(rows)


@pytest.mark.parametrize("settings", [{}, DISTRIBUTED], ids=["one task", "distributed"])
@pytest.mark.parametrize("query", [TOTALS, f"{TOTALS} ORDER BY k", JOINED])
def test_small_result_has_rows_for_every_core(spark, query, settings):
    with configured(spark, settings):
        frame = spark.sql(query)
        parts = frame.rdd.glom().collect()
    assert place(stoker.report(frame)) == "native"
    assert sum(map(bool, parts)) >= 2
    rows, wanted = [row for part in parts for row in part], frame.collect()
    assert rows == wanted if "ORDER" in query else sorted(rows, key=repr) == sorted(wanted, key=repr)


def test_small_result_that_spark_only_writes_is_one_file(spark, tmp_path):
    frame = spark.sql(TOTALS)
    frame.write.csv(str(tmp_path / "out"), encoding="ISO-8859-1")
    assert "HashAggregate" in stoker.report(frame).native_operators
    assert len(list((tmp_path / "out").glob("*.csv"))) == 1
