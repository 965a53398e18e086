"""A `repartition` or a `coalesce` in mid-plan ends no region, and its partitions are there wherever they can show."""

from itertools import pairwise

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import stoker
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, compare, configured, place

long = pytest.mark.long
NOT_ADAPTIVE = {"spark.sql.adaptive.enabled": "false"}
LAYOUTS = {
    "count": lambda rows: rows.repartition(5),
    "count and key": lambda rows: rows.repartition(5, "k"),
    "key": lambda rows: rows.repartition("k"),
    "range": lambda rows: rows.repartitionByRange(3, F.desc("k")),
    "one": lambda rows: rows.coalesce(1),
    "two": lambda rows: rows.coalesce(2),
    "rebalance": lambda rows: rows.sparkSession.sql("SELECT /*+ REBALANCE(k) */ * FROM {rows}", rows=rows),
    "hint": lambda rows: rows.hint("repartition", 4),
}


def rows(spark):
    return spark.table("t").select("id", "k", "g", "i")


def joined(spark, facts):
    return facts.join(spark.table("v").select("k", F.col("id").alias("other")), "k")


def totals(facts):
    return facts.groupBy("k").agg(F.sum("i").alias("total"))


def ranked(facts):
    return facts.withColumn("n", F.row_number().over(Window.partitionBy("k").orderBy("g")))


def quick_for(names, *quick):
    return [name if name in quick else pytest.param(name, marks=long) for name in names]


@pytest.mark.parametrize("name", quick_for(LAYOUTS, "count", "range", "two", "rebalance"))
def test_it_ends_no_region(spark, name):
    report = compare(spark, lambda: totals(joined(spark, LAYOUTS[name](rows(spark).where("i > 0")))))
    assert str(report).count("Native region") == 1


def partitions(spark, query, settings):
    """Each partition's rows, and where the query ran."""
    with configured(spark, settings):
        frame = query()
        return [sorted(part, key=repr) for part in frame.rdd.glom().collect()], place(stoker.report(frame))


@pytest.mark.parametrize(
    ("name", "work"),
    [
        ("count and key", totals),
        pytest.param("count and key", ranked, marks=long),
        pytest.param("one", totals, marks=long),
        pytest.param("one", lambda facts: facts.orderBy("i", "id"), marks=long),
    ],
)
def test_an_rdd_has_sparks_partitions(spark, name, work):
    def query():
        return work(LAYOUTS[name](rows(spark)))

    wanted, _ = partitions(spark, query, STOCK)
    for settings, where in (({}, "native"), (DISTRIBUTED | NOT_ADAPTIVE, "native"), (FORCE_RERUN, "rerun")):
        assert partitions(spark, query, settings) == (wanted, where)


@long
def test_ranges_stay_in_order(spark):
    parts, where = partitions(spark, lambda: totals(LAYOUTS["range"](rows(spark).where("k >= 0"))), {})
    keys = [[row.k for row in part] for part in parts]
    assert (len(keys), where) == (3, "native")
    assert all(min(higher) > max(lower) for higher, lower in pairwise(keys))


@long
def test_sorted_rows_are_not_dealt_out_again(spark):
    """A shuffle's blocks reach a task in any order."""
    query = rows(spark).repartitionByRange(3, "k").orderBy("k", "id")
    assert "Sort" in compare(spark, lambda: query.select("*"), "mixed", ordered=True).spark_operators


@long
@pytest.mark.parametrize("name", ["count and key", "key"])
def test_partitions_of_rows_that_spark_feeds(spark, name):
    def query():
        fed = rows(spark).where("reflect('java.lang.Long', 'toHexString', id) != 'a'")
        return totals(LAYOUTS[name](fed))

    wanted, _ = partitions(spark, query, STOCK)
    got, where = partitions(spark, query, {})
    assert where == "mixed"
    assert got == wanted if name == "count and key" else len(got) <= 2


@pytest.mark.parametrize(
    ("name", "count"), [("count", 5), ("one", 1), pytest.param("count and key", 5, marks=long)], ids=str
)
def test_the_number_of_files_is_what_was_asked_for(spark, tmp_path, name, count):
    frame = joined(spark, LAYOUTS[name](rows(spark)))
    frame.write.parquet(str(tmp_path / "out"))
    assert place(stoker.report(frame)) == "native"
    assert "BroadcastHashJoin" in stoker.report(frame).native_operators
    assert len(list((tmp_path / "out").glob("*.parquet"))) == count
    with configured(spark, STOCK):
        assert sorted(spark.read.parquet(str(tmp_path / "out")).collect(), key=repr) == sorted(
            frame.collect(), key=repr
        )


@long
def test_a_key_in_one_partition_gives_one_file_in_its_folder(spark, tmp_path):
    with configured(spark, DISTRIBUTED):
        joined(spark, rows(spark).repartition("g")).write.partitionBy("g").parquet(str(tmp_path / "out"))
    assert [len(list(folder.glob("*.parquet"))) for folder in (tmp_path / "out").glob("g=*")] == [1] * 7


@long
def test_a_cache_and_a_function_see_the_partitions(spark):
    def sizes(batches):
        yield from ((batch.iloc[:1][["k"]] * 0 + len(batch)) for batch in batches)

    def query():
        return totals(rows(spark).where("k >= 0").repartition(5, "k"))

    assert "HashAggregate" in compare(spark, lambda: query().mapInPandas(sizes, "k int"), "mixed").native_operators
    wanted, _ = partitions(spark, query, STOCK)
    cached = query().cache()
    try:
        assert partitions(spark, lambda: cached.select("*"), {})[0] == wanted
    finally:
        cached.unpersist()


@pytest.mark.parametrize(
    ("name", "key", "regions"), [("one", "g", 1), ("count and key", "k", 1), ("count and key", "g", 2)]
)
def test_picks_follow_the_partitions(spark, name, key, regions):
    picked = LAYOUTS[name](rows(spark)).groupBy(key).agg(F.first("id"), F.last("id"))
    report = compare(spark, lambda: picked.select("*"), "native" if regions == 1 else "mixed")
    assert str(report).count("Native region") == regions


SEEDED = {
    "partition id": lambda spark: totals(rows(spark)).repartition(3, "k").withColumn("z", F.spark_partition_id()),
    "split": lambda spark: totals(rows(spark)).repartition(3, "k").randomSplit([0.8, 0.2], seed=7)[0],
    "rand": lambda spark: joined(spark, rows(spark)).repartition(3, "k").withColumn("z", F.rand(7)),
    "id": lambda spark: totals(rows(spark)).orderBy("k").coalesce(1).withColumn("z", F.monotonically_increasing_id()),
    "broadcast side": lambda spark: (
        rows(spark).join(F.broadcast(totals(rows(spark))), "k").sample(fraction=0.3, seed=7)
    ),
}


@pytest.mark.parametrize("name", quick_for(SEEDED, "split"))
def test_work_beneath_a_seeded_operator_is_native_where_it_changes_no_partition(spark, name):
    compare(spark, lambda: SEEDED[name](spark), "mixed", variants=({}, DISTRIBUTED))


@long
@pytest.mark.parametrize("name", ["count", "count and key", "key"])
def test_other_work_beneath_a_sample_stays_on_spark(spark, name):
    compare(spark, lambda: LAYOUTS[name](totals(rows(spark))).sample(fraction=0.3, seed=7), "spark")


@long
def test_spark_drops_a_repartition_that_repeats_its_own_shuffle(spark):
    count = int(spark.conf.get("spark.sql.shuffle.partitions"))
    compare(spark, lambda: totals(rows(spark)).repartition(count, "k").randomSplit([0.8, 0.2], seed=7)[0], "spark")


def test_a_split_by_a_hash_is_native(spark):
    compare(spark, lambda: totals(rows(spark)).where(F.pmod(F.xxhash64("k", F.lit(7)), F.lit(100)) < 80))


@long
def test_work_above_a_split_is_native(spark):
    def query():
        return totals(joined(spark, rows(spark).randomSplit([0.8, 0.2], seed=7)[0]))

    assert {"HashAggregate", "BroadcastHashJoin"} <= set(compare(spark, query, "mixed").native_operators)


@long
@pytest.mark.parametrize("name", ["one", "count and key"])
def test_an_approximate_percentile_follows_the_partitions(spark, name):
    compare(spark, lambda: LAYOUTS[name](rows(spark)).agg(F.percentile_approx("k", [0.2, 0.5, 0.7], 5)), "mixed")


@long
def test_the_number_of_files_outlasts_a_python_udf(spark, tmp_path):
    same = F.udf(lambda id_: id_, "long")
    for name, frame in {"udf": rows(spark).repartition(5), "join": joined(spark, rows(spark).repartition(5))}.items():
        frame.withColumn("id", same("id")).write.parquet(str(tmp_path / name))
        assert len(list((tmp_path / name).glob("*.parquet"))) == 5
