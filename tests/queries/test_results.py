"""Every way in which Spark takes a region's rows."""

import threading

import pytest
from pyspark.sql import functions as F

import stoker
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, answer, assert_same, configured, place

QUERY = "SELECT g, s, sum(n) AS total, max(ts) AS latest FROM t GROUP BY g, s ORDER BY g, s"


def shown(frame, capsys):
    frame.show(5)
    return capsys.readouterr().out


ACTIONS = {
    "show": shown,
    "count": lambda frame, _: frame.count(),
    "take": lambda frame, _: frame.take(3),
    "tail": lambda frame, _: frame.tail(3),
    "toPandas": lambda frame, _: frame.toPandas().to_csv(),
    "toLocalIterator": lambda frame, _: list(frame.toLocalIterator()),
    "rdd": lambda frame, _: frame.rdd.collect(),
}


@pytest.mark.parametrize("name", ACTIONS)
def test_action(spark, capsys, name):
    with configured(spark, STOCK):
        wanted = ACTIONS[name](spark.sql(QUERY), capsys)
    for settings in ({}, FORCE_RERUN):
        with configured(spark, settings | {"spark.sql.execution.arrow.pyspark.enabled": "true"}):
            frame = spark.sql(QUERY)
            assert ACTIONS[name](frame, capsys) == wanted
        assert "HashAggregate" in stoker.report(frame).native_operators
        assert bool(stoker.report(frame).reruns) == bool(settings)


@pytest.mark.parametrize("settings", [{}, DISTRIBUTED, FORCE_RERUN], ids=["one task", "distributed", "rerun"])
@pytest.mark.parametrize("query", [QUERY, QUERY.partition(" ORDER BY")[0]], ids=["sorted", "unsorted"])
def test_partitioned_write(spark, tmp_path, query, settings):
    with configured(spark, settings):
        frame = spark.sql(query)
        frame.write.partitionBy("g").parquet(str(tmp_path / "out"))
    assert "HashAggregate" in stoker.report(frame).native_operators
    with configured(spark, STOCK):
        written = spark.read.schema(frame.schema).parquet(str(tmp_path / "out")).select(frame.columns)
        assert sorted(written.collect(), key=repr) == sorted(spark.sql(query).collect(), key=repr)


def test_large_sorted_result_stays_parallel_and_in_order(spark):
    rows = 3_000_000
    frame = spark.range(rows).select((F.col("id") * 7919 % rows).alias("z")).orderBy("z")

    def bounds(batches):
        import pyarrow as pa

        values = pa.Table.from_batches(list(batches)).column(0).to_numpy()
        assert (values[1:] - values[:-1] == 1).all()
        yield pa.record_batch({"first": [values[0]], "last": [values[-1]]})

    mapped = frame.mapInArrow(bounds, "first long, last long")
    parts = mapped.collect()
    assert "Sort" in stoker.report(mapped).native_operators
    assert len(parts) > 1
    assert [part.first for part in parts] == [0, *(part.last + 1 for part in parts[:-1])]
    assert parts[-1].last == rows - 1


@pytest.mark.long
def test_result_larger_than_the_heap(spark, tmp_path):
    """60 million rows of six longs are 2.9 GB, and the driver has 2."""
    frame = spark.range(60_000_000).select([(F.col("id") + n).alias(f"c{n}") for n in range(6)])
    frame.write.parquet(str(tmp_path / "out"))
    assert stoker.report(frame).native_operators
    assert not stoker.report(frame).reruns
    assert len(list((tmp_path / "out").glob("*.parquet"))) > 1
    with configured(spark, STOCK):
        written = spark.read.parquet(str(tmp_path / "out"))
        assert tuple(written.agg(F.count("*"), F.sum("c0")).first()) == (60_000_000, sum(range(60_000_000)))


def test_concurrent_queries(spark):
    frames = [spark.sql(f"SELECT count(*) FROM t JOIN v ON t.id < {n} AND v.id = 0") for n in range(20)]
    counts = {}
    threads = [threading.Thread(target=lambda n=n: counts.update({n: frames[n].collect()[0][0]})) for n in range(1, 20)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counts == {n: n for n in range(1, 20)}
    assert {place(stoker.report(frame)) for frame in frames[1:]} == {"native"}


def test_region_travels_to_executors_inside_a_larger_plan(spark, tmp_path):
    """A writer's tasks carry the whole plan, in its canonical form too."""
    frame = spark.sql("SELECT g, i FROM t TABLESAMPLE (100 PERCENT)").groupBy("g", "i").count().repartition("g")
    frame.write.partitionBy("g").parquet(str(tmp_path / "out"))
    assert "HashAggregate" in stoker.report(frame).native_operators
    assert spark.read.parquet(str(tmp_path / "out")).agg(F.sum("count")).first()[0] == 1500


def shuffle_bytes(spark):
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    return context.statusStore().executorList(True).head().totalShuffleWrite()


@pytest.mark.parametrize(
    ("rows", "shuffled"), [(0, False), (3000, False), pytest.param(30_000, True, marks=pytest.mark.long)]
)
def test_only_a_large_collected_result_is_shuffled(spark, rows, shuffled):
    """A row has about 300 bytes, so the largest result outgrows what a task brings along, after its first blocks."""
    query = f"SELECT id, repeat(string(id), 60) AS text FROM range(30000) WHERE id < {rows} ORDER BY id DESC"
    wanted = answer(spark, query, STOCK)
    before = shuffle_bytes(spark)
    assert_same(wanted, answer(spark, query), ordered=True)
    assert (shuffle_bytes(spark) > before) == shuffled
