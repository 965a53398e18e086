"""What a region tells Spark's UI and event log about its work."""

from tests.oracle import DISTRIBUTED, compare


def test_rows_bytes_and_skipped_row_groups(spark):
    for settings in ({}, DISTRIBUTED):
        metrics = compare(spark, "SELECT s FROM t WHERE id IN (700, 701)", settings=settings).metrics
        assert (metrics["numOutputRows"], metrics["filesSkipped"], metrics["rowGroupsSkipped"]) == (2, 2, 11)
        assert 0 < metrics["bytesRead"] < 4000
        assert metrics["peakMemory"] > 0


def test_inner_operators_have_times(spark):
    query = """SELECT max(r) FROM (SELECT rank() OVER (ORDER BY c, k) r FROM
        (SELECT a.id % 150000 k, count(*) c FROM range(300000) a JOIN range(300000) b ON a.id = b.id * 2 GROUP BY 1))"""
    metrics = compare(spark, query).metrics
    assert all(metrics[key] > 0 for key in ("joinTime", "aggregateTime", "windowTime", "nativeTime"))


def test_tasks_have_input_metrics(spark):
    context = spark.sparkContext
    context.setJobGroup("measured", "")
    spark.sql("SELECT sum(n) FROM t").collect()
    context.setJobGroup("", "")
    context._jsc.sc().listenerBus().waitUntilEmpty()
    (job,) = context.statusTracker().getJobIdsForGroup("measured")
    (stage,) = context.statusTracker().getJobInfo(job).stageIds
    data = context._jsc.sc().statusStore().lastStageAttempt(stage)
    assert (data.inputRecords(), data.shuffleWriteRecords()) == (1500, 0)
    assert data.inputBytes() > 1500


def test_unpivoted_text_is_streamed_and_not_stored(spark, tmp_path):
    (tmp_path / "a.csv").write_text("1,2,3\n" * 1_500_000)
    table = spark.read.csv(str(tmp_path / "a.csv"), "a long, b long, c long")
    report = compare(spark, lambda: table.unpivot([], ["a", "b", "c"], "name", "value").agg({"value": "sum"}))
    assert report.metrics["peakMemory"] < 3 * 8 * 1_500_000 / 2
