"""Executors in processes of their own."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import stoker
from tests import sessions
from tests.integration.object_store import free_ports
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, answer, assert_same, compare, configured, place
from tests.queries import tables
from tests.queries.test_operators import ORDERED, UNORDERED
from tests.system import standalone
from tests.system.processes import EXECUTOR, WORKER, is_gone, started, wait_until

LOCAL_CLUSTER = {"spark.master": "local-cluster[2,1,1024]", "spark.executor.memory": "1g", "spark.locality.wait": "0"}
SHUFFLED = DISTRIBUTED | {"spark.stoker.broadcast.enabled": "false"}
SEVERAL_STAGES = """
    SELECT a.id % 5 AS g, count(*), sum(b.total)
    FROM range(6000000) a JOIN (SELECT id % 2000000 AS k, sum(id) AS total FROM range(6000000) GROUP BY 1) b
    ON a.id % 3000000 = b.k GROUP BY 1 ORDER BY 1"""
MANY_TASKS = SHUFFLED | {"spark.stoker.task.bytes": "8m"}


def check_operators(spark):
    tables.register(spark)
    for name in ("aggregate", "full join", "not in", "windows", "scalar subqueries"):
        compare(spark, UNORDERED[name], variants=({}, DISTRIBUTED, SHUFFLED))
    compare(spark, ORDERED["sort"], ordered=True, variants=({}, DISTRIBUTED, FORCE_RERUN))


def test_local_cluster(tmp_path):
    spark = sessions.session(**LOCAL_CLUSTER)
    check_operators(spark)
    (tmp_path / "a.csv").write_text("".join(f"{n},x\n" for n in range(9000)) + "odd,y\n")
    frame = spark.read.csv(str(tmp_path / "a.csv"), "n int, s string")
    with configured(spark, DISTRIBUTED):
        frame.write.partitionBy("s").parquet(str(tmp_path / "out"))
    assert place(stoker.report(frame)) == "native"
    assert spark.read.parquet(str(tmp_path / "out")).selectExpr("count(*)", "count(n)").first()[:] == (9001, 9000)
    workers = started(WORKER)
    assert len(workers) == 2
    sessions.stop()
    wait_until(lambda: all(map(is_gone, workers)))


def stages_done(spark, group):
    tracker = spark.sparkContext.statusTracker()
    return sum(tracker.getJobInfo(job).status == "SUCCEEDED" for job in tracker.getJobIdsForGroup(group))


@pytest.mark.long
def test_executor_killed_in_mid_query_changes_no_answer():
    spark = sessions.session(**LOCAL_CLUSTER)
    wanted = answer(spark, SEVERAL_STAGES, STOCK)

    def run():
        spark.sparkContext.setJobGroup("killed", "")
        return answer(spark, SEVERAL_STAGES)

    with configured(spark, MANY_TASKS), ThreadPoolExecutor() as pool:
        got = pool.submit(run)
        wait_until(lambda: stages_done(spark, "killed") >= 2)
        started(EXECUTOR)[0].kill()
        assert not got.done()
        assert_same(wanted, got.result(), ordered=True)


def write(spark, folder):
    with configured(spark, MANY_TASKS):
        frame = spark.range(6_000_000).selectExpr("id", "id % 20 AS part")
        frame.write.partitionBy("part").parquet(str(folder))
    return stoker.report(frame)


def check_written(spark, folder, report):
    assert place(report) == "native"
    (totals,) = answer(spark, f"SELECT count(*), sum(id) FROM parquet.`{folder}`", STOCK).rows
    assert totals[:] == (6_000_000, sum(range(6_000_000)))
    assert [path.name for path in folder.rglob("_*")] == ["_SUCCESS"]


@pytest.mark.long
def test_executor_killed_in_mid_write_leaves_no_partial_or_repeated_file(tmp_path):
    spark, folder = sessions.session(**LOCAL_CLUSTER), tmp_path / "out"
    with ThreadPoolExecutor() as pool:
        report = pool.submit(write, spark, folder)
        wait_until(lambda: any(files for _, _, files in os.walk(folder)))
        started(EXECUTOR)[0].kill()
        assert not report.done()
        check_written(spark, folder, report.result())


@pytest.mark.long
def test_speculative_tasks_change_no_answer(tmp_path):
    with standalone.speculating(tmp_path) as settings:
        spark = sessions.session(**settings)
        compare(spark, SEVERAL_STAGES, ordered=True, variants=(MANY_TASKS,))
        for number in range(10):
            check_written(spark, tmp_path / f"out{number}", write(spark, tmp_path / f"out{number}"))
            if standalone.writing_stages_with_second_attempts(spark, tmp_path):
                return
    pytest.fail("no task that stores files had a second attempt")


@pytest.mark.long
def test_standalone_master_with_two_workers_and_a_shuffle_service(tmp_path):
    """Executors come and go, and the blocks of those that have gone are served by the first worker's service."""
    (service,) = free_ports(1)
    options = f"-Dspark.shuffle.service.enabled=true -Dspark.shuffle.service.port={service}"
    with standalone.cluster(tmp_path, [("127.0.0.1", options), ("127.0.0.1", "")]) as settings:
        spark = sessions.session(
            **settings,
            **{
                "spark.shuffle.service.enabled": "true",
                "spark.shuffle.service.port": str(service),
                "spark.dynamicAllocation.enabled": "true",
                "spark.dynamicAllocation.initialExecutors": "2",
                "spark.dynamicAllocation.executorIdleTimeout": "8s",
            },
        )
        wait_until(lambda: len(started(WORKER)) == 2)
        check_operators(spark)

        with configured(spark, DISTRIBUTED):
            frame = spark.sql("SELECT g, count(*) FROM t GROUP BY g")
            rows = frame._jdf.queryExecution().toRdd()
        wait_until(lambda: not started(EXECUTOR) and not started(WORKER))
        assert rows.count() == 7
        assert stoker.report(frame).native_operators
