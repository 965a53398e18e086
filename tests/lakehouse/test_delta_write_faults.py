"""Whatever happens during a natively encoded write, the Delta table ends up as it would on Spark."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from pyspark.sql import functions as F

from tests.lakehouse import formats
from tests.lakehouse.delta_commits import last_commit
from tests.oracle import DISTRIBUTED, STOCK, answer, configured
from tests.system import standalone
from tests.system.processes import WORKER, started, wait_until

pytestmark = pytest.mark.long


def save(frame, table, mode="append"):
    frame.select("id", (F.col("id") % 3).alias("p")).write.format("delta").partitionBy("p").mode(mode).save(str(table))
    return last_commit(table)


def totals(spark, table):
    """Of the files, and not of their statistics."""
    return tuple(answer(spark, f"SELECT count(id + 1), sum(id) FROM delta.`{table}`", STOCK).rows[0])


def test_killed_worker_and_failing_tasks(spark, tmp_path):
    assert save(spark.range(0, 30, 3), tmp_path).writers == {"native"}
    (worker,) = started(WORKER)
    with ThreadPoolExecutor() as pool:
        commit = pool.submit(save, spark.range(300_000_000).where("id % 100000002 = 3"), tmp_path)
        wait_until(lambda: any(link.status == psutil.CONN_ESTABLISHED for link in worker.net_connections()))
        worker.kill()
        assert commit.result().writers == {"spark"}
    assert totals(spark, tmp_path) == (13, 135 + 300_000_015)

    (tmp_path / "p=2").write_text("not a folder")
    errors = []
    for settings in (STOCK, {}):
        with configured(spark, settings), pytest.raises(Exception, match="p=2") as caught:
            save(spark.range(100), tmp_path, "overwrite")
        errors.append(caught.type)
    assert errors[0] == errors[1]
    assert last_commit(tmp_path) == commit.result()
    assert totals(spark, tmp_path) == (13, 135 + 300_000_015)


def test_concurrent_commits(spark, tmp_path):
    table = tmp_path / "table"
    save(spark.range(10), table)

    def overtaken(mode):
        begun, go = tmp_path / f"{mode}-begun", tmp_path / f"{mode}-go"

        @F.udf("long")
        def waiting(value):
            begun.touch()
            while value == 0 and not go.exists():  # Only one task waits, so that a core stays free.
                time.sleep(0.01)
            return value

        with ThreadPoolExecutor() as pool:
            slow = pool.submit(save, spark.range(10, numPartitions=1).select(waiting("id").alias("id")), table, mode)
            try:
                wait_until(begun.exists)
                with configured(spark, STOCK):
                    save(spark.range(10), table)
            finally:
                go.touch()
            return slow.result()

    assert overtaken("append").writers == {"native"}
    with pytest.raises(Exception, match="DELTA_CONCURRENT_APPEND"):
        overtaken("overwrite")
    assert totals(spark, table) == (40, 180)


def test_foreach_batch(spark, tmp_path):
    spark.range(100).write.parquet(str(tmp_path / "in"))
    stream = spark.readStream.schema("id LONG").parquet(str(tmp_path / "in")).writeStream.trigger(availableNow=True)

    def distinct(batch, _number):
        save(batch.selectExpr("id % 10 id").distinct(), tmp_path / "out")

    stream.foreachBatch(distinct).option("checkpointLocation", str(tmp_path / "marks")).start().awaitTermination()
    assert last_commit(tmp_path / "out").writers == {"native"}
    assert totals(spark, tmp_path / "out") == (10, 45)


def test_speculative_tasks_add_no_file_twice(tmp_path):
    with standalone.speculating(tmp_path) as settings:
        spark, table = formats.session(**settings), tmp_path / "out"
        with configured(spark, STOCK):
            spark.range(60_000, numPartitions=6).write.parquet(str(tmp_path / "in"))
        earlier = standalone.writing_stages_with_second_attempts(spark, tmp_path)
        for writes in range(1, 10):
            with configured(spark, DISTRIBUTED):
                commit = save(spark.read.parquet(str(tmp_path / "in")), table)
            assert commit.writers == {"native"}
            assert commit.metrics["numOutputRows"] == "60000"
            assert sum(json.loads(text)["numRecords"] for _, text in commit.statistics) == 60_000
            if standalone.writing_stages_with_second_attempts(spark, tmp_path) - earlier:
                assert totals(spark, table) == (writes * 60_000, writes * sum(range(60_000)))
                return
    pytest.fail("no task that stores files had a second attempt")
