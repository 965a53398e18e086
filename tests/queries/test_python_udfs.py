"""Python UDFs between regions, in Spark's own Python workers."""

import os
import signal
import threading
import time
from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyspark
import pytest
from pyspark import TaskContext
from pyspark.errors import PythonException
from pyspark.sql import functions as F

import stoker
from stoker import causes
from stoker.receipt import eligibility
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, answer, compare, configured, place

NOT_ADAPTIVE = {"spark.sql.adaptive.enabled": "false"}
EVERY_WAY = ({}, NOT_ADAPTIVE, DISTRIBUTED, FORCE_RERUN)
SMALL_BATCHES = {"spark.sql.execution.arrow.maxRecordsPerBatch": "70"}
SPARK = tuple(map(int, pyspark.__version__.split(".")[:2]))
ALL_COLUMNS = ["id", "k", "g", "i", "x", "n", "m", "s", "b", "d", "ts", "a", "r", "mp", "label"]


def joined(spark):
    return (
        spark.table("t")
        .join(spark.table("u").selectExpr("k", "s AS label", "id AS other"), "k")
        .withColumn("both", F.col("id") + F.col("other"))
    )


def doubled(kind):
    """Twice a number that is not NULL."""

    def of_series(values: pd.Series) -> pd.Series:
        return values * 2

    def of_batches(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        if held := list(batches):  # It reads all before it answers, and answers in one piece.
            yield pd.concat(held) * 2

    if kind == "arrow":
        if SPARK < (4, 1):
            pytest.skip("arrow_udf came with Spark 4.1")
        return F.arrow_udf(lambda values: pa.array([value * 2 for value in values.to_pylist()], pa.int64()), "long")
    if kind in ("series", "iterator"):
        return F.pandas_udf(of_series if kind == "series" else of_batches, "long")
    return F.udf(lambda value: value * 2, "long", useArrow=kind == "rows_by_arrow")


def every_column(frame):
    """Each value counts, and the rows stay in a region."""
    return frame.withColumn("mp", F.map_entries("mp")).groupBy(*frame.columns).count()


def test_udfs_of_three_kinds_between_a_join_and_an_aggregate(spark):
    def query():
        rows = joined(spark).withColumn("one", doubled("series")("both")).where("one % 3 > 0")
        rows = rows.withColumn("two", doubled("rows")(F.col("one") + 1))
        return every_column(rows.withColumn("three", doubled("rows_by_arrow")("two")))

    report = compare(spark, query, settings=SMALL_BATCHES)
    assert {"ArrowEvalPython", "BatchEvalPython", "BroadcastHashJoin"} <= set(report.native_operators)
    assert "of_series" in report.spark_expressions


@pytest.mark.long
@pytest.mark.parametrize("kind", ["rows", "rows_by_arrow", "series", "iterator", "arrow"])
def test_each_kind_passes_every_type(spark, kind):
    twice = doubled(kind)
    variants = (FORCE_RERUN, NOT_ADAPTIVE | SMALL_BATCHES | DISTRIBUTED)
    compare(spark, lambda: every_column(joined(spark).withColumn("z", twice("id"))), variants=variants)


@pytest.mark.long
@pytest.mark.parametrize("arrow", [False, True])
def test_arguments_and_results_of_every_type(spark, arrow):
    text = F.udf(lambda *values: repr(values), "string", useArrow=arrow)
    pair = F.udf(lambda word, day: ([word] * 2, day), "struct<words: array<string>, day: date>", useArrow=arrow)
    nothing = F.udf(lambda: 7, "int", useArrow=False)

    def query():
        span = F.expr("make_dt_interval(i)").alias("span")
        rows = joined(spark).select(text(*ALL_COLUMNS).alias("text"), pair("s", "d").alias("pair"), nothing(), span)
        return rows.groupBy(*rows.columns).count()

    compare(spark, query, settings=SMALL_BATCHES | {"spark.sql.session.timeZone": "Asia/Kolkata"})


@pytest.mark.long
def test_blocks_that_are_large_or_empty(spark):
    def query(bound):
        rows = spark.range(90_000).selectExpr("id % 9 AS k", "string(id) AS text").groupBy("k", "text")
        rows = rows.agg(F.max(F.col("text").cast("long")).alias("both"))
        rows = rows.withColumn("z", doubled("series")("both")).where(F.col("z") < bound)
        return rows.select(F.sum(doubled("rows")("z") - 4 * F.col("text").cast("long") + 1))

    compare(spark, lambda: query(150_000), variants=({}, FORCE_RERUN))
    compare(spark, lambda: query(-1))


def test_batches_of_a_plain_scan_are_sparks(spark):
    @F.pandas_udf("string")
    def batch(ids: pd.Series) -> pd.Series:
        return ids.map(lambda _: f"{TaskContext.get().partitionId()} {ids.iloc[0]} {len(ids)}")

    def query():
        return spark.table("t").where("i > -30").groupBy(batch("id")).agg(F.sum("g"))

    report = compare(spark, query, "mixed", settings=SMALL_BATCHES)
    assert (report.spark_operators[-1], report.causes) == ("Scan parquet", [causes.BATCHES_SHOW])


@pytest.mark.long
def test_udf_sees_the_partitions_that_were_asked_for(spark):
    where = F.udf(lambda _: TaskContext.get().partitionId(), "int")

    def query():
        return joined(spark).select("id", "k").repartition(3, "k").groupBy(where("id")).agg(F.sum("id"))

    got = answer(spark, query)
    assert sorted(got.rows) == sorted(answer(spark, query, STOCK).rows)
    assert {"BroadcastHashJoin", "HashAggregate"} <= set(got.report.native_operators)


@pytest.mark.long
def test_functions_of_partitions(spark):
    def sizes(batches):
        yield pd.DataFrame({"size": [sum(map(len, batches))]})

    def evens(batches):
        for batch in batches:
            yield batch.filter(pa.array([id_ % 2 == 0 for id_ in batch["id"].to_pylist()], pa.bool_()))

    for rows in (spark.table("t").where("i > 0"), spark.table("t").where("i > 0").repartition(3)):
        compare(spark, lambda r=rows: r.select("id").mapInPandas(sizes, "size long").groupBy("size").count(), "mixed")
    dealt = joined(spark).select("id", "k").repartition(3, "k").mapInPandas(sizes, "size long")
    assert sorted(answer(spark, dealt.distinct).rows) == sorted(answer(spark, dealt.distinct, STOCK).rows)
    kept = joined(spark).select("id", "s").mapInArrow(evens, "id long, s string")
    compare(spark, lambda: kept.where("id > 9").groupBy("s").count(), variants=({}, FORCE_RERUN))


def test_groups_are_made_natively_and_keep_the_order_of_their_rows(spark):
    def listed(key, rows):
        return pd.DataFrame({"key": [repr(key)], "ids": [repr(rows["id"].tolist())]})

    def query():
        return spark.table("t").select("id", "g", "s").groupBy("g", "s").applyInPandas(listed, "key string, ids string")

    report = compare(spark, query, variants=({}, DISTRIBUTED))
    assert "FlatMapGroupsInPandas" in report.native_operators


@pytest.mark.long
@pytest.mark.parametrize("keys", [("g", "b"), ("n",), ("d", "s")])
def test_cogroups(spark, keys):
    def both(key, left, right):
        return pd.DataFrame({"both": [repr((key, sorted(left["id"]), sorted(right["id"])))]})

    def query():
        left, right = (
            spark.table(name).where(f"id < {end}").select("id", *keys) for name, end in (("t", 150), ("u", 60))
        )
        return left.groupBy(*keys).cogroup(right.groupBy(*keys)).applyInPandas(both, "both string").distinct()

    compare(spark, query, variants=({}, DISTRIBUTED | NOT_ADAPTIVE, FORCE_RERUN))


@pytest.mark.long
def test_other_functions_of_groups(spark):
    @F.pandas_udf("double")
    def middle(values: pd.Series) -> float:
        return values.median()

    def query(*keys):
        return joined(spark).groupBy(*keys).agg(middle("i").alias("middle"))

    compare(spark, lambda: query("g").join(spark.table("v").select("g", "id"), "g"), variants=EVERY_WAY)
    compare(spark, lambda: query(F.col("k") % 5, "b"))
    assert compare(spark, lambda: query(F.abs("x")), "mixed").causes == [
        "a Python function of groups with a key of the type double"
    ]
    compare(spark, query, "mixed")
    if SPARK >= (4, 0):
        groups = joined(spark).select("g", "id").groupBy("g")
        compare(spark, lambda: groups.applyInArrow(lambda rows: rows.sort_by("id")[:2], "g long, id long"))


@pytest.mark.long
def test_write_of_a_udfs_values(spark, tmp_path):
    def written(name, settings):
        with configured(spark, settings):
            frame = joined(spark).select("s", (doubled("series")("id") + 1).alias("z"))
            frame.write.parquet(str(tmp_path / name))
        return sorted(spark.read.parquet(str(tmp_path / name)).collect(), key=repr), place(stoker.report(frame))

    assert written("native", {}) == (written("stock", STOCK)[0], "native")


def counted(spark, arrow):
    calls, factor = spark.sparkContext.accumulator(0), spark.sparkContext.broadcast(3)

    def triple(value):
        calls.add(1)
        return value * factor.value

    return F.udf(triple, "long", useArrow=arrow), calls


@pytest.mark.parametrize("arrow", [pytest.param(False, marks=pytest.mark.long), True])
def test_rerun_counts_no_call_twice(spark, arrow):
    def calls(settings):
        triple, count = counted(spark, arrow)
        with configured(spark, settings):
            frame = joined(spark).where("i > 0").select(triple("id").alias("z"), "g").join(spark.table("v"), "g")
            frame = frame.agg(F.sum("z"))
            return frame.collect(), count.value, place(stoker.report(frame))

    wanted = calls(STOCK)[:2]
    assert (calls({}), calls(FORCE_RERUN)) == ((*wanted, "native"), (*wanted, "rerun"))


@pytest.mark.long
def test_limit_spares_the_calls_that_spark_spares(spark):
    def query():
        rows = joined(spark).select("id").mapInPandas(lambda batches: batches, "id long")
        return rows.where("id > 0").limit(3).groupBy().count()

    assert "LocalLimit" in compare(spark, query, "mixed").spark_operators


def failure(spark, body, settings):
    """The error of a job whose UDF lies beneath a join."""
    rows = spark.table("t").groupBy("id").agg(F.max("i").alias("i"))
    rows = rows.select("i", F.udf(body, "long", useArrow=True)("id").alias("z"))
    frame = rows.join(spark.table("v").select("i"), "i", "left").agg(F.sum("z"))
    with configured(spark, settings), pytest.raises(Exception) as caught:  # noqa: PT011
        frame.collect()
    assert place(stoker.report(frame)) == ("spark" if settings else "native")
    return caught.value


def test_error_is_the_udfs_own_and_is_met_once(spark, tmp_path):
    log = tmp_path / "calls"

    def refuse(value):
        if value == 700:
            with log.open("a") as file:
                file.write("x")
            raise KeyError("no such order")
        return value

    wanted, got = failure(spark, refuse, STOCK), failure(spark, refuse, {})
    assert type(got) is type(wanted)
    assert isinstance(got, PythonException)
    assert all(text in str(got) for text in ("KeyError: 'no such order'", "in refuse"))
    assert log.read_text() == "xx"


@pytest.mark.long
def test_killed_udf_ends_the_job_as_on_spark(spark):
    def die(value):
        return os.kill(os.getpid(), signal.SIGKILL) if value == 700 else value

    wanted, got = failure(spark, die, STOCK), failure(spark, die, {})
    assert type(got) is type(wanted)
    assert all("Python worker exited unexpectedly" in str(error) for error in (wanted, got))
    compare(spark, lambda: joined(spark).select(F.sum(doubled("rows")("id"))))


@pytest.mark.long
def test_udf_that_never_returns_can_be_cancelled(spark, tmp_path):
    def cancelled(name, settings):
        mark = tmp_path / name

        def hang(value):
            mark.touch()
            time.sleep(3600)

        def cancel():
            while not mark.exists():
                time.sleep(0.1)
            spark.sparkContext.cancelAllJobs()

        threading.Thread(target=cancel, daemon=True).start()
        return failure(spark, hang, settings)

    wanted, got = cancelled("stock", STOCK), cancelled("native", {})
    assert type(got) is type(wanted)
    assert all("cancelled" in str(error) for error in (wanted, got))
    compare(spark, lambda: joined(spark).select(F.sum(doubled("rows")("id"))))


@pytest.mark.long
@pytest.mark.parametrize(
    "condition", ["z > 0 AND 6 div (id % 3) + z > 0", "nvl(z, 0) > 0 AND z + 6 div (id % 3) NOT IN (0, 6 div (id % 3))"]
)
def test_filter_between_udfs_stops_at_the_first_term_that_fails(spark, condition):
    rest = F.udf(lambda value: value % 3 or None, "long", useArrow=False)
    rows = spark.table("t").groupBy("k").agg(F.max("id").alias("id")).withColumn("z", rest("id")).where(condition)
    report = compare(spark, lambda: rows.select(F.sum(doubled("rows")("z"))))
    assert "Filter" in report.native_operators


@pytest.mark.long
def test_answers_that_spark_cuts_up(spark):
    settings = {"spark.sql.execution.arrow.maxBytesPerOutputBatch": "100"}
    compare(spark, lambda: joined(spark).select(F.sum(doubled("series")("id"))), settings=settings)


@pytest.mark.long
def test_wide_columns_wait_for_a_slow_function(spark):
    @F.pandas_udf("long")
    def slow(ids: pd.Series) -> pd.Series:
        time.sleep(0.1)
        return ids

    def query():
        rows = spark.range(0, 160_000, 1, 1).selectExpr("id", "rpad(string(id), 1000, 'x') AS text")
        rows = rows.repartition(1).withColumn("z", slow("id"))
        return rows.groupBy(F.expr("text = rpad(string(z), 1000, 'x')")).count()

    got = answer(spark, query)
    assert [tuple(row) for row in got.rows] == [(True, 160_000)]
    assert "ArrowEvalPython" in got.report.native_operators
    assert not got.report.reruns


@pytest.mark.long
def test_error_beneath_a_join_is_raised_only_if_spark_meets_it(spark):
    def query(condition):
        rows = spark.table("t").select(F.udf(lambda _: 1 // 0, "long")("id").alias("z"), "g")
        return rows.join(F.broadcast(spark.table("v").where(condition).select("g")), "g").agg(F.sum("z"))

    compare(spark, lambda: query("id % 2 = 5"), "rerun")
    with pytest.raises(PythonException, match="ZeroDivisionError"):
        query("id % 2 = 1").collect()


@pytest.mark.long
def test_join_spares_the_calls_that_spark_spares(spark, tmp_path):
    spark.range(60).selectExpr("id", "int(id % 3) AS p").write.partitionBy("p").parquet(str(tmp_path / "facts"))
    spark.range(3).selectExpr("int(id) AS p", "id AS c").write.parquet(str(tmp_path / "kinds"))
    facts, kinds = (spark.read.parquet(str(tmp_path / name)) for name in ("facts", "kinds"))

    def calls(settings):
        triple, count = counted(spark, False)
        rows = facts.withColumn("z", triple("id")).join(F.broadcast(kinds.where("c = 1")), "p")
        return answer(spark, lambda: rows.agg(F.sum("z")), settings).rows, count.value

    assert calls({}) == calls(STOCK)
    rows = facts.mapInPandas(lambda batches: batches, facts.schema).join(F.broadcast(kinds), "p")
    assert "BroadcastHashJoin" in answer(spark, lambda: rows.limit(3)).report.spark_operators


def test_shelf_leaves_room_on_the_disk(spark, tmp_path):
    jvm = spark._jvm
    bridge = jvm.org.apache.spark.sql.execution.stoker
    for least_free_bytes, files in ((1 << 62, 0), (0, 1)):
        bridge.Shelf(jvm.java.io.File(str(tmp_path)), least_free_bytes).put(bridge.Block(0, 0, 0, 0, bytes(1 << 16)))
        assert len(list(tmp_path.iterdir())) == files


@pytest.mark.parametrize("name", ["BatchEvalPython", "ArrowEvalPython", "MapInPandas", "FlatMapGroupsInPandas"])
def test_receipt_takes_no_python_function_for_an_obstacle(name):
    plan = {"nodeName": name, "children": [{"nodeName": "Scan parquet t"}]}
    assert eligibility.operators(plan) == ({name, "Scan parquet"}, set())


def calls_in_plan(frame):
    frame.collect()
    return frame._jdf.queryExecution().executedPlan().toString().split("== Initial Plan")[0].count("EvalPython [")


def kept_and_filtered(rows, call):
    rows = rows.withColumn("z", call).withColumn("w", F.col("z") + F.col("id"))
    return rows.where("z % 3 > 0").groupBy("z", "w", "s").count()


def test_a_result_that_is_filtered_on_is_computed_once(spark):
    call = doubled("rows")(F.coalesce("both", F.lit(0)))
    compare(spark, lambda: kept_and_filtered(joined(spark), call), variants=(FORCE_RERUN, NOT_ADAPTIVE | DISTRIBUTED))
    assert calls_in_plan(kept_and_filtered(joined(spark), call)) == 1


@pytest.mark.long
def test_both_calls_stay_where_a_function_could_tell(spark):
    counter = spark.sparkContext.accumulator(0)
    shared = spark.sparkContext.broadcast(2)
    whole = F.coalesce("id", F.lit(0))
    for function in [
        F.udf(lambda value: counter.add(1) or value, "long"),
        F.udf(lambda value: value * shared.value, "long"),
        doubled("iterator"),
        doubled("series"),
    ]:
        assert calls_in_plan(kept_and_filtered(joined(spark), function(whole))) == 2
