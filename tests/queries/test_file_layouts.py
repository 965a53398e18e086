"""Natively written files are as many as Spark's, and have Spark's rows wherever those follow from the data."""

import itertools
import re

import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

import stoker
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, answer, assert_same_rows, configured, place

long = pytest.mark.long
_numbers = itertools.count()
SMALL_PARTITIONS = {"spark.sql.files.maxPartitionBytes": "8k", "spark.sql.files.openCostInBytes": "1"}


def written(spark, tmp_path, query, settings, writer=lambda write: write, where="native"):
    """Each file's ids, by its folder and the number of the task that wrote it."""
    folder = tmp_path / str(next(_numbers))
    with configured(spark, settings):
        writer((frame := query()).write).parquet(str(folder))
        report = stoker.report(frame)
    assert "spark.stoker.enabled" in settings or place(report) == where, report
    names = {
        file: re.sub(r"-\w{8}(-\w{4}){3}-\w{12}", "", str(file.relative_to(folder)))
        for file in folder.rglob("*.parquet")
    }
    return {name: pq.ParquetFile(file).read()["id"].to_pylist() for file, name in names.items()}


def as_sets(files):
    return {name: sorted(ids) for name, ids in files.items()}


def joined(facts):
    return facts.join(F.broadcast(facts.sparkSession.table("v").select("k").distinct()), "k", "left")


@long
@pytest.mark.parametrize(
    "query",
    [
        lambda t: t.repartition(5, "s", "k").sortWithinPartitions(-F.col("id")),
        lambda t: t.repartition(3, F.col("k") % 2, F.repeat("s", 50), "x", "n", "ts"),
        lambda t: t.repartition(40, "b"),
        lambda t: joined(t.repartition(4, "g")).select("id", F.col("g").alias("h")),
        lambda t: t.where("id * i > 1e12").repartition(4, "g"),
        lambda t: t.coalesce(3),
        lambda t: t.coalesce(500),
        lambda t: joined(t.where("id % 1000 < 300")).coalesce(2),
        lambda t: joined(t.coalesce(2)),
        lambda t: t.sparkSession.range(0, 1000, 1, 7).where("id > 500").coalesce(4),
    ],
)
def test_each_file_has_sparks_rows(spark, tmp_path, query):
    def run(settings):
        return written(spark, tmp_path, lambda: query(spark.table("t")), SMALL_PARTITIONS | settings)

    wanted = run(STOCK)
    is_sorted = "Sort" in query(spark.table("t"))._jdf.queryExecution().logical().toString()
    for got in map(run, ({}, DISTRIBUTED)):
        assert got == wanted if is_sorted else as_sets(got) == as_sets(wanted)


@long
@pytest.mark.parametrize("settings", [{}, DISTRIBUTED], ids=["alone", "distributed"])
def test_a_number_of_files_gets_even_shares_in_each_folder(spark, tmp_path, settings):
    def run(own):
        return written(spark, tmp_path, lambda: spark.table("t").repartition(4), own, lambda w: w.partitionBy("b"))

    wanted, got = run(STOCK), run(settings)
    assert got.keys() == wanted.keys()
    assert sorted(itertools.chain(*got.values())) == sorted(itertools.chain(*wanted.values()))
    sizes = [len(ids) for name, ids in got.items() if name.startswith("b=true")]
    assert max(sizes) - min(sizes) <= (min(sizes) // 3 if settings else 1)


@long
@pytest.mark.parametrize(
    ("query", "where"),
    [
        (lambda t: t.repartition(7).coalesce(3), "native"),
        (lambda t: t.select(F.lit(1).alias("id")).repartition(6), "native"),
        (lambda t: t.groupBy("id").count().coalesce(3), "native"),
        (lambda t: t.where("id * i > 1e12").repartition(3), "native"),
        (lambda t: t.repartitionByRange(3, "id"), "mixed"),
        (lambda t: t.repartition(3, "k").drop("k"), "mixed"),
        (lambda t: t.repartition(5, "k").coalesce(2), "mixed"),
    ],
)
def test_as_many_files_as_spark_writes(spark, tmp_path, query, where):
    wanted = written(spark, tmp_path, lambda: query(spark.table("t")), STOCK)
    got = written(spark, tmp_path, lambda: query(spark.table("t")), {}, where=where)
    assert got.keys() == wanted.keys()
    assert sorted(itertools.chain(*got.values())) == sorted(itertools.chain(*wanted.values()))


@long
def test_a_large_shuffle_is_coalesced_to_the_number_asked_for(spark, tmp_path):
    got = written(spark, tmp_path, lambda: spark.range(500_000).groupBy("id").count().coalesce(2), {})
    assert len(got) == 2
    assert sorted(itertools.chain(*got.values())) == list(range(500_000))


def buckets(spark, name, writer, settings, query=lambda t: t):
    """The sorted ids of each folder's buckets."""
    with configured(spark, settings):
        writer(query(spark.table("t")).write).saveAsTable(name, format="parquet", mode="overwrite")
    found = {}
    for path in spark.table(name).inputFiles():
        folder, bucket = re.fullmatch(rf".*/{name}/(.*)part-.*_(\d{{5}})\.c\d+\.snappy\.parquet", path).groups()
        file = pq.ParquetFile(path.removeprefix("file://"))
        assert settings == FORCE_RERUN or ("parquet-mr version" in file.metadata.created_by) == (settings == STOCK)
        rows = [(row["i"] is not None, row["i"], row["id"]) for row in file.read(["i", "id"]).to_pylist()]
        found.setdefault((folder, bucket), []).append(rows)
    return found


@pytest.mark.parametrize(
    ("keys", "folders", "variants"),
    [
        (["k"], ["b"], [{}]),
        pytest.param(["s", "d"], [], [{}, DISTRIBUTED, FORCE_RERUN], marks=long),
        pytest.param(["x", "n", "ts", "r"], ["g"], [DISTRIBUTED], marks=long),
    ],
)
def test_buckets_have_sparks_rows_in_order(spark, keys, folders, variants):
    def writer(write):
        return write.partitionBy(folders).bucketBy(3, *keys).sortBy("i", "id")

    def merged(files):
        return {key: sorted(itertools.chain(*own)) for key, own in files.items()}

    wanted = buckets(spark, "bucketed", writer, STOCK)
    for settings in variants:
        got = buckets(spark, "bucketed", writer, settings)
        assert merged(got) == merged(wanted)
        assert all(rows == sorted(rows) for own in got.values() for rows in own)
    spark.sql("DROP TABLE bucketed")


@long
@pytest.mark.parametrize("settings", [{}, DISTRIBUTED | {"spark.sql.maxConcurrentOutputFileWriters": "4"}])
def test_sparks_bucketed_joins_and_filters_are_right(spark, settings):
    files = buckets(spark, "bucketed", lambda write: write.bucketBy(4, "k"), settings, lambda t: t.repartition(4, "k"))
    assert [len(own) for own in files.values()] == [1] * 4
    merging = STOCK | {"spark.sql.autoBroadcastJoinThreshold": "-1"}
    for query in ("SELECT a.id, b.id FROM {} a JOIN v b USING (k)", "SELECT id FROM {} WHERE k = 3"):
        wanted, got = (answer(spark, query.format(name), merging).rows for name in ("t", "bucketed"))
        assert wanted
        assert_same_rows(wanted, got)
    spark.sql("DROP TABLE bucketed")
