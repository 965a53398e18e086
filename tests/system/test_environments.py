"""Other shuffle managers, a strict Kryo and a slow file system. All share one session, to save its start."""

import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as f

import stoker
from stoker.rewrite.ir import codec
from stoker.rewrite.ir.fragments import WorkerOptions
from tests import sessions
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, answer, compare, configured, place
from tests.system.environment import odd_session
from tests.system.processes import PLANNER, started, wait_until
from tests.system.test_clusters import LOCAL_CLUSTER

ROWS = 70_000
TWO_TASKS = {"spark.stoker.singleTask.maxBytes": "0", "spark.stoker.task.bytes": "300k"}
LOST, REPEATED = "the shuffle lost a block", "the shuffle repeated a block"


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.fixture
def spark():
    return odd_session()


def shuffle(habit):
    return {"spark.test.shuffle": habit}


def overwrite(spark, folder, settings):
    """Replaces a file with many rows, checks them, and gives the report."""
    folder.mkdir(exist_ok=True)
    pq.write_table(pa.table({"id": [-1]}), folder / "old.parquet")
    frame = spark.range(ROWS).selectExpr("id", "id * 2654435761 % 1000003 AS noise", "id % 2 AS part")
    with configured(spark, settings):
        frame.write.mode("overwrite").partitionBy("part").parquet(str(folder))
    assert sorted(pq.read_table(folder)["id"].to_pylist()) == list(range(ROWS))
    return stoker.report(frame)


def check_order(spark, settings, rows):
    """Spark's operators read the result from its blocks, and number its rows."""
    with configured(spark, settings):
        frame = spark.range(rows).selectExpr("id", "repeat(string(id), 30) AS wide").orderBy(f.desc("id"))
        held = frame._jdf.queryExecution().toRdd()
        held = spark._jsparkSession.internalCreateDataFrame(held, frame._jdf.schema(), False)
    with configured(spark, settings | STOCK):
        misplaced = held.coalesce(1).where(f"id + monotonically_increasing_id() != {rows - 1}")
        assert (misplaced.count(), held.count()) == (0, rows)
    assert place(stoker.report(frame)) == "native", stoker.report(frame).reruns


@pytest.mark.parametrize("habit", [long("sends large records first"), "reverses"])
def test_reordered_blocks_stay_native(spark, tmp_path, habit):
    check_order(spark, shuffle(habit), ROWS)
    assert place(overwrite(spark, tmp_path, shuffle(habit) | TWO_TASKS)) == "native"


@pytest.mark.long
def test_more_early_blocks_than_memory_holds(spark):
    context, tracker = spark.sparkContext, spark.sparkContext.statusTracker()
    context.setJobGroup("early", "")
    check_order(spark, shuffle("reverses"), 1_500_000)
    context.setJobGroup("", "")
    context._jsc.sc().listenerBus().waitUntilEmpty()
    numbers = {stage for job in tracker.getJobIdsForGroup("early") for stage in tracker.getJobInfo(job).stageIds}
    stages = map(context._jsc.sc().statusStore().lastStageAttempt, numbers)
    assert any(stage.shuffleReadRecords() and stage.diskBytesSpilled() for stage in stages)


@pytest.mark.parametrize("habit", ["reverses", long("drops the first")])
def test_rerun_reads_its_input_in_order(spark, habit):
    def query():
        three_blocks = spark.range(0, ROWS, 1, 1).selectExpr("reflect('java.lang.Math', 'abs', id) AS text")
        return three_blocks.selectExpr("first(text)", "last(text)", "count(text)")

    compare(spark, query, "rerun", settings=shuffle(habit), variants=(FORCE_RERUN,))


@pytest.mark.parametrize(
    ("habit", "reason"),
    [
        long("drops the first", LOST),
        ("drops the last two", LOST),
        ("drops a task", LOST),
        ("repeats one", REPEATED),
        ("mixes attempts", "the shuffle mixed the blocks of two attempts of a task"),
        ("drops one late", LOST),
        long("rejects records", "a stage failed"),
    ],
)
def test_overwrite_survives_a_faulty_shuffle(spark, tmp_path, habit, reason):
    assert overwrite(spark, tmp_path, shuffle(habit) | TWO_TASKS).reruns == [reason]


@pytest.mark.long
def test_overwrite_by_sparks_writer_survives_a_late_loss(spark, tmp_path):
    frame = spark.range(ROWS).groupBy((f.col("id") % 100).alias("k")).count()
    with configured(spark, shuffle("drops one late")):
        frame.write.mode("overwrite").csv(str(tmp_path), encoding="ISO-8859-1")
    lines = [line for path in tmp_path.glob("*.csv") for line in path.read_text().splitlines()]
    assert sorted(lines) == sorted(f"{k},{ROWS // 100}" for k in range(100))
    assert stoker.report(frame).reruns == [LOST]


@pytest.mark.parametrize("habit", ["drops a task", long("drops the last two"), long("repeats one")])
def test_fault_between_stages_is_rerun(spark, habit):
    query = f"SELECT id % 7, count(*) FROM range({ROWS}) GROUP BY 1"
    compare(spark, query, "rerun", settings=shuffle(habit) | TWO_TASKS)


@pytest.mark.long
def test_task_that_makes_lost_blocks_again_is_retried(spark):
    """Once rows have left there is no rerun, so a passing fault must not spoil the blocks for good."""
    with configured(spark, TWO_TASKS):
        frame = spark.sql(f"SELECT id % 7, count(*) FROM range({ROWS}) GROUP BY 1")
        rows = frame._jdf.queryExecution().toRdd()
    blocks = rows
    while "BlocksRDD" not in blocks.toString():
        blocks = blocks.dependencies().head().rdd()
    spark._jvm.org.apache.spark.testing.Mishaps.loseOutput(blocks.dependencies().head().shuffleId())
    spark.sparkContext.setLocalProperty("spark.test.shuffle", "drops one at first")
    try:
        assert rows.count() == 7
    finally:
        spark.sparkContext.setLocalProperty("spark.test.shuffle", None)
    assert place(stoker.report(frame)) == "native", stoker.report(frame).reruns


@pytest.mark.parametrize(
    ("habit", "error"), [("throws on the driver", "NoSuchMethodError"), ("throws in a task", "IllegalStateException")]
)
def test_unexpected_exception_is_rerun_and_called_a_bug(spark, tmp_path, habit, error):
    with sessions.logging_to(spark, tmp_path / "log"):
        got = answer(spark, f"SELECT count(*) FROM range({ROWS}) WHERE id % 7 = 0", shuffle(habit) | TWO_TASKS)
    assert (got.rows[0][0], got.report.reruns) == (ROWS // 7, [f"bug: {error} in the bridge"])
    log = (tmp_path / "log").read_text()
    assert error in log
    assert "secret" not in log


def test_worker_is_found_after_spark_has_evicted_its_cached_job_settings(spark):
    compare(spark, "SELECT sum(id) FROM range(9)")
    spark._jvm.org.apache.spark.testing.Mishaps.evict()
    compare(spark, "SELECT sum(id) FROM range(9)")


def test_strict_kryo(spark, tmp_path):
    (tmp_path / "a.csv").write_text("".join(f"{n},x\n" for n in range(9000)) + "odd,y\n")
    (tmp_path / "a.json").write_text('{"n": 1}\n{"n": 2}\nodd\n')

    def query():
        texts = spark.read.csv(str(tmp_path / "a.csv"), "n int, s string")
        keys = spark.read.json(f"slow://{tmp_path}/a.json", "n int")
        return texts.join(f.broadcast(keys), "n").orderBy("n")

    settings = DISTRIBUTED | {"spark.stoker.verify.fraction": "1"}
    assert compare(spark, query, ordered=True, variants=(settings,)).metrics["verified"] == 1
    (executor,) = json.loads(spark._jvm.io.stoker.Access().probe(codec.dumps(WorkerOptions())))
    assert "facts" in executor


@pytest.mark.long
def test_strict_kryo_broadcasts_what_is_too_large_to_come_with_the_tasks(spark):
    query = """
        SELECT /*+ BROADCAST(b) */ count(*), sum(b.twice)
        FROM range(3000000) a JOIN (SELECT id, id * 2 AS twice FROM range(600000)) b USING (id)"""
    got = answer(spark, query, DISTRIBUTED | {"spark.stoker.task.bytes": "8m"})
    assert (got.rows[0][:], place(got.report)) == ((600_000, 599_999 * 600_000), "native")


def slow_table(spark, folder, files):
    for number in range(files):
        pq.write_table(pa.table({"n": [number]}), folder / f"{number}.parquet")
    with configured(spark, {"spark.sql.sources.parallelPartitionDiscovery.threshold": "1000"}):
        return spark.read.schema("n long").parquet(f"slow://{folder}").where("n >= 3").groupBy().count()


@pytest.mark.long
def test_planner_that_reads_footers_for_over_a_minute_is_left_alive(spark, tmp_path):
    table, planners = slow_table(spark, tmp_path, 40), started(PLANNER)
    got = answer(spark, lambda: table, DISTRIBUTED)
    assert (got.rows[0][0], place(got.report), got.report.metrics["filesSkipped"]) == (37, "native", 3)
    assert started(PLANNER) == planners


@pytest.mark.long
def test_job_can_be_cancelled_while_the_planner_reads_footers(spark, tmp_path):
    table, planners, context = slow_table(spark, tmp_path, 500), started(PLANNER), spark.sparkContext

    def run():
        context.setJobGroup("footers", "")
        table.collect()

    with configured(spark, DISTRIBUTED), ThreadPoolExecutor() as pool:
        rows = pool.submit(run)
        wait_until(lambda: context.statusTracker().getActiveJobsIds())
        context.cancelJobGroup("footers")
        with pytest.raises(Exception, match="cancelled job group footers"):
            rows.result()
    assert len(context.statusTracker().getJobIdsForGroup("footers")) == 1
    compare(spark, "SELECT sum(id) FROM range(9)")
    assert started(PLANNER) == planners


@pytest.mark.long
@pytest.mark.parametrize("habit", ["ignores ranges", "refuses ranges"])
def test_manager_without_ranges_of_tasks_is_given_up_on(tmp_path, habit):
    spark = odd_session(**{"spark.app.name": habit})
    (reason,) = overwrite(spark, tmp_path, shuffle(habit) | TWO_TASKS).reruns
    assert "can't read a part" in reason
    assert compare(spark, "SELECT sum(id) FROM range(9)", "spark").reasons[0] == reason


@pytest.mark.long
def test_files_pass_through_a_reordering_shuffle_on_a_cluster(tmp_path):
    spark = odd_session(**LOCAL_CLUSTER)
    for habit in ("sends large records first", "reverses"):
        assert place(overwrite(spark, tmp_path, shuffle(habit) | TWO_TASKS)) == "native"
        check_order(spark, shuffle(habit), ROWS)
    for habit in ("drops the last two", "drops one late"):
        assert overwrite(spark, tmp_path, shuffle(habit) | TWO_TASKS).reruns == [LOST]
