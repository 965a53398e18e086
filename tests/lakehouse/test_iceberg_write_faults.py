"""Whatever happens during a natively encoded write, the Iceberg table ends up as it would on Spark."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import stoker
from tests.lakehouse import formats
from tests.lakehouse.iceberg_twins import Twins, folder_of, writer_of
from tests.oracle import DISTRIBUTED, STOCK, configured, place
from tests.system import standalone
from tests.system.processes import WORKER, started, wait_until

pytestmark = pytest.mark.long

CREATE = (
    "CREATE TABLE {} USING iceberg PARTITIONED BY (p) TBLPROPERTIES ('format-version' = 3, 'write.merge.mode' = 'MODE')"
    " AS SELECT id, id % 2 p, 0L v FROM range(10)"
)
ON_READ = CREATE.replace("MODE", "merge-on-read")
# Its source has three rows, and takes a while.
SLOW_MERGE = """
    MERGE INTO {} t USING (SELECT id FROM range(900000000) WHERE id % 300000002 = 3) s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET v = v + 1 WHEN NOT MATCHED THEN INSERT (id, p, v) VALUES (id, 2, 1)"""


def failed_jobs(spark):
    tracker = spark.sparkContext.statusTracker()
    return {job for job in tracker.getJobIdsForGroup() if tracker.getJobInfo(job).status == "FAILED"}


def test_killed_worker(spark):
    twins = Twins(spark)
    twins.run(ON_READ)
    (worker,) = started(WORKER)
    with ThreadPoolExecutor() as pool:
        merge = pool.submit(twins.run, SLOW_MERGE, writer="iceberg", where="rerun")
        wait_until(lambda: any(link.status == psutil.CONN_ESTABLISHED for link in worker.net_connections()))
        worker.kill()
        merge.result()


def test_tasks_that_cannot_store_their_files(spark):
    twins = Twins(spark).on_spark(ON_READ)
    blockers = [folder_of(table) / "data" / "p=2" for table in (twins.stock, twins.own)]
    errors = []
    for table, blocker, settings in zip((twins.stock, twins.own), blockers, (STOCK, {}), strict=True):
        blocker.write_text("not a folder")
        with configured(spark, settings), pytest.raises(Exception, match="p=2") as caught:
            spark.sql(f"INSERT OVERWRITE {table} SELECT id, id % 3, 1 FROM range(100)")
        errors.append(caught.type)
    assert errors[0] == errors[1]
    assert len(twins.agree("SELECT * FROM {}")) == 10

    blockers[0].unlink()
    before = failed_jobs(spark)
    with ThreadPoolExecutor() as pool:
        merge = pool.submit(twins.run, SLOW_MERGE, writer="iceberg", where="rerun")
        wait_until(lambda: failed_jobs(spark) - before)
        blockers[1].unlink()
        assert list(merge.result().reruns) == ["its files could not be stored"]


@pytest.mark.parametrize("mode", ["merge-on-read", "copy-on-write"])
def test_concurrent_commits(spark, tmp_path, mode):
    twins = Twins(spark).on_spark(CREATE.replace("MODE", mode))
    begun, go = tmp_path / "begun", tmp_path / "go"

    def waiting(value):
        if value == 3:
            begun.touch()
        while value == 3 and not go.exists():
            time.sleep(0.01)
        return value

    spark.udf.register("waiting", waiting, "long")

    def overtaken(statement, table, settings):
        begun.unlink(missing_ok=True), go.unlink(missing_ok=True)
        with configured(spark, settings), ThreadPoolExecutor() as pool:
            slow = pool.submit(spark.sql, statement.format(table))
            try:
                wait_until(begun.exists)
                twins.rows(f"INSERT INTO {table} VALUES (3, 1, 7)")
            finally:
                go.touch()
            return slow.result()

    source = "SELECT waiting(id) id, id % 2 p, 1L v FROM range(0, 4, 1, 1)"
    merge = f"MERGE INTO {{}} t USING ({source}) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = t.v + s.v"
    for table, settings in ((twins.stock, STOCK), (twins.own, {})):
        report = stoker.report(overtaken(f"INSERT INTO {{}} {source}", table, settings))
        assert ("Write Parquet" in str(report)) == (table == twins.own)
        with pytest.raises(Exception, match=r"Found conflicting files|has been concurrently modified"):
            overtaken(merge, table, settings)
    assert len(twins.agree("SELECT * FROM {}")) == 16


def test_foreach_batch(spark, tmp_path):
    twins = Twins(spark).on_spark(ON_READ)
    spark.range(100).write.parquet(str(tmp_path / "in"))
    merge = (
        "MERGE INTO {} t USING (SELECT id % 20 id, 1L p, max(id) v FROM changes GROUP BY 1) s ON t.id = s.id"
        " WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )

    def upsert(batch, _number):
        batch.createOrReplaceTempView("changes")
        batch.sparkSession.sql(merge.format(twins.own))

    stream = spark.readStream.schema("id LONG").parquet(str(tmp_path / "in")).writeStream.trigger(availableNow=True)
    stream.foreachBatch(upsert).option("checkpointLocation", str(tmp_path / "marks")).start().awaitTermination()
    spark.range(100).createOrReplaceTempView("changes")
    twins.rows(merge.format(twins.stock))
    spark.catalog.refreshTable(twins.own)
    assert len(twins.agree("SELECT * FROM {}")) == 20
    files = twins.rows(f"SELECT file_path FROM {twins.own}.data_files WHERE record_count > 5")
    assert {writer_of(file.file_path) for file in files} == {"native"}


def test_speculative_tasks_add_nothing_twice(tmp_path):
    merge = SLOW_MERGE.replace("range(900000000) WHERE id % 300000002", "range(30000) WHERE id % 7")
    compact = "CALL ice.system.rewrite_data_files(table => '{}', options => map('rewrite-all', 'true'))"
    with standalone.speculating(tmp_path) as settings:
        twins = Twins(formats.session(**settings))
        for statement in (ON_READ.replace("range(10)", "range(20000)").replace("% 2", "% 5"), merge, compact):
            assert place(twins.run(statement, DISTRIBUTED, same_files=False)) != "rerun"
        earlier = standalone.writing_stages_with_second_attempts(twins.spark, tmp_path)
        twins.rows(f"TRUNCATE TABLE {twins.own}")
        for writes in range(1, 10):
            with configured(twins.spark, DISTRIBUTED):
                insert = twins.spark.sql(f"INSERT INTO {twins.own} SELECT id, id % 5, 0 FROM range(60000)")
            assert place(stoker.report(insert)) == "native"
            if standalone.writing_stages_with_second_attempts(twins.spark, tmp_path) - earlier:
                (totals,) = twins.rows(f"SELECT sum(1), sum(id) FROM {twins.own}")
                assert totals == (writes * 60_000, writes * sum(range(60_000)))
                return
    pytest.fail("no task that stores files had a second attempt")
