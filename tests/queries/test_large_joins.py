"""Joins in ranges of a key and skewed joins, on eight slots, with tables large enough for the default sizes."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stoker
from tests import sessions
from tests.oracle import STOCK, answer, assert_same, compare, configured, place
from tests.queries.test_task_retries import damage

pytestmark = pytest.mark.long

ORDERS, FACTS = 800_000, 3_000_000
STAGES = {"spark.stoker.singleTask.maxBytes": "0"}
RANGES = STAGES | {"spark.stoker.task.bytes": "2m"}


@pytest.fixture
def spark():
    """A shuffle's bytes stand for its rows. Spark's count of records is that of blocks."""
    return sessions.session(**{"spark.master": "local[8]", "spark.shuffle.compress": "false"})


def saved(spark, folder, columns, files=1, **options):
    folder.mkdir()
    table = pa.table(columns)
    step = len(table) // files
    for number in range(files):
        pq.write_table(table.slice(number * step, step), folder / f"{number}.parquet", **options)
    spark.read.parquet(str(folder)).createOrReplaceTempView(folder.name)


@pytest.fixture
def shop(spark, tmp_path):
    """Orders have the even keys. Items have two rows for each key, and begin and end later."""
    orders, items = np.arange(ORDERS), np.arange(4 * ORDERS)
    options = {"row_group_size": 10_000, "use_dictionary": False}
    saved(spark, tmp_path / "sales", {"k": 2 * orders, "v": orders % 101}, 2, **options)
    saved(spark, tmp_path / "items", {"k": items // 2 + 1000, "w": items % 7}, 4, **options)
    return tmp_path


def in_ranges(report):
    return any("joined in" in note for note in report.decisions)


TOTALS = "SELECT count(*), sum(s.k), sum(v), sum(i.k), sum(v * w) FROM sales s {} JOIN items i ON s.k = i.k"
REDUCED = "SELECT count(*), sum(n) FROM (SELECT k, sum(w) n FROM items GROUP BY k) JOIN items USING (k) WHERE w = 5"


@pytest.mark.parametrize(
    "query",
    [
        TOTALS.format("FULL"),
        "SELECT v, count(*) FROM sales s WHERE NOT EXISTS (SELECT 1 FROM items i WHERE s.k = i.k AND w > 3) GROUP BY v",
        "SELECT i.k, count(*) n, max(v) FROM sales s LEFT JOIN items i USING (k) GROUP BY 1 ORDER BY n DESC, 1 LIMIT 9",
        REDUCED,
    ],
    ids=["full", "anti", "padded keys", "a reduced aggregate"],
)
def test_join_in_ranges(spark, shop, query):
    assert in_ranges(compare(spark, query, settings=RANGES))


def test_write_above_a_join_in_ranges(spark, shop):
    query = "SELECT k, v, w FROM sales JOIN items USING (k) WHERE (v + w) % 50 = 0"
    frame = spark.sql(query)
    with configured(spark, RANGES):
        frame.write.partitionBy("w").parquet(str(shop / "out"))
    assert place(stoker.report(frame)) == "native"
    assert in_ranges(stoker.report(frame))
    got = (tuple(row.values()) for row in pq.read_table(shop / "out").to_pylist())
    assert sorted(got) == sorted(map(tuple, answer(spark, query, STOCK).rows))


def test_damaged_page_in_one_range_is_ignored_as_on_spark(spark, shop):
    damage(shop / "items" / "1.parquet", 50)
    report = compare(spark, TOTALS.format("LEFT"), settings=RANGES | {"spark.sql.files.ignoreCorruptFiles": "true"})
    assert in_ranges(report)
    assert any("reader fed" in note for note in report.decisions)


def shuffled_bytes(spark, group):
    """For each stage of the group's jobs in turn, what its tasks have read from shuffles."""
    context = spark.sparkContext
    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker, store = context.statusTracker(), context._jsc.sc().statusStore()
    stages = {stage for job in tracker.getJobIdsForGroup(group) for stage in tracker.getJobInfo(job).stageIds}
    for tasks in (store.taskList(stage, 0, 1000) for stage in sorted(stages)):
        reads = (tasks.apply(n).taskMetrics().get().shuffleReadMetrics() for n in range(tasks.size()))
        yield [read.localBytesRead() + read.remoteBytesRead() for read in reads]


@pytest.mark.parametrize(
    ("files", "group", "sizes"),
    [(8, 50_000, {"spark.stoker.task.bytes": "1m"}), (8, FACTS, {}), (1, 100_000, {}), (1, FACTS, {})],
    ids=["small tasks", "files that compress well", "one file", "one row group"],
)
def test_no_task_of_a_skewed_join_reads_a_third_of_the_rows(spark, tmp_path, files, group, sizes):
    rows = np.arange(FACTS)
    facts = {"k": np.where(rows % 10, 7, rows // 10 % 1000), "v": rows % 101}
    saved(spark, tmp_path / "facts", facts, files, row_group_size=group)
    saved(spark, tmp_path / "names", {"k": np.arange(1000), "w": np.arange(1000) % 13})
    query = "SELECT /*+ MERGE(names) */ (v + w) % 5, count(*), sum(v * w) FROM facts JOIN names USING (k) GROUP BY 1"
    wanted = answer(spark, query, STOCK)
    spark.sparkContext.setJobGroup(tmp_path.name, "")
    try:
        got = answer(spark, query, STAGES | sizes)
    finally:
        spark.sparkContext.setLocalProperty("spark.jobGroup.id", None)
    assert_same(wanted, got)
    *dealt, joined = (sizes for sizes in shuffled_bytes(spark, tmp_path.name) if sum(sizes) > FACTS)
    assert 3 * max(joined) < sum(joined) >= 16 * FACTS
    assert len(dealt) == (files == 1 and group == FACTS)
