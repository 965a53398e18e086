"""Sixteen task slots, with shuffles, CSV, calls of Spark's code and writes at once, within one budget."""

import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import stoker
from stoker.rewrite.policy import MIB
from tests import sessions
from tests.oracle import STOCK, answer, assert_same, assert_same_rows, place
from tests.system.processes import MEMBER, WORKER, is_gone, peak_memory, started, wait_until

pytestmark = [pytest.mark.long, pytest.mark.skipif(sys.platform != "linux", reason="memory is not watched elsewhere")]
BUDGET_MIB, ROWS = 2800, 800_000
SETTINGS = {
    "spark.master": "local[16]",
    "spark.scheduler.mode": "FAIR",
    "spark.stoker.worker.memory": f"{BUDGET_MIB}m",
    "spark.stoker.singleTask.maxBytes": "0",
    "spark.stoker.task.bytes": "2m",
    "spark.stoker.broadcast.enabled": "false",
}
QUERIES = [
    "SELECT a.kind, max(b.word), sum(b.id) FROM stored a JOIN stored b ON a.other = b.id GROUP BY 1",
    "SELECT kind, count(DISTINCT word), sum(other) FROM lines GROUP BY 1",
    "SELECT soundex(concat('a', word)), count(*) FROM stored GROUP BY 1",
]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    spark, folder = sessions.session(**SETTINGS), tmp_path_factory.mktemp("tables")
    rows = duckdb.sql(f"SELECT i id, i * 7919 % {ROWS} other, i % 20 kind, md5(i::TEXT) word FROM range({ROWS}) t(i)")
    rows.write_parquet(str(folder / "t.parquet"), row_group_size=20_000)
    rows.write_csv(str(folder / "t.csv"), header=False)
    (stored := spark.read.parquet(str(folder / "t.parquet"))).createOrReplaceTempView("stored")
    spark.read.csv(str(folder / "t.csv"), stored.schema).createOrReplaceTempView("lines")
    yield spark
    sessions.stop()


def members_after_a_query(spark):
    assert place(answer(spark, QUERIES[1]).report) == "native"
    return wait_until(lambda: len(found := started(MEMBER)) == 4 and found)


def test_all_kinds_of_work_at_once(spark, tmp_path):
    def write():
        frame = spark.table("lines")
        frame.write.partitionBy("kind").parquet(str(tmp_path / "out"))
        return stoker.report(frame)

    members = members_after_a_query(spark)
    wanted = [answer(spark, query, STOCK) for query in QUERIES]
    totals = "SELECT kind, count(*), sum(id), sum(other), max(word) FROM {} GROUP BY 1"
    before = [member.cpu_times().user for member in members]
    with peak_memory(*started(WORKER)) as peak, ThreadPoolExecutor(4) as pool:
        writing = pool.submit(write)
        for stock, got in zip(wanted, pool.map(lambda query: answer(spark, query), QUERIES), strict=True):
            assert_same(stock, got)
        assert place(writing.result()) == "native"
    assert peak() < BUDGET_MIB * MIB
    assert all(member.cpu_times().user > seconds + 0.1 for member, seconds in zip(members, before, strict=True))
    written, source = (answer(spark, totals.format(name), STOCK) for name in (f"parquet.`{tmp_path}/out`", "lines"))
    assert_same_rows(source.rows, written.rows)


def test_all_processes_are_replaced_after_one_dies(spark):
    old = [*members_after_a_query(spark), *started(WORKER)]
    old[0].kill()
    wait_until(lambda: all(map(is_gone, old)))
    new = members_after_a_query(spark)
    sessions.stop()
    wait_until(lambda: all(map(is_gone, new)))
