"""Expressions that Spark's own code evaluates inside a region."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import pytest

import stoker
from stoker.launch import jar
from stoker.launch.installation import find_java, find_spark
from tests import sessions
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, answer, compare, configured, place
from tests.queries import tables
from tests.system.processes import wait_until


@cache
def _jar():
    source = Path(__file__).parents[1] / "system" / "user_code" / "Functions.scala"
    built = Path(sessions.SCRATCH, "functions.jar")
    jar._build({source.name: source.read_bytes()}, find_spark(), find_java(), built)
    return built


def with_functions(spark):
    if not hasattr(spark, "test_functions"):
        spark.sql(f"ADD JAR '{_jar()}'")
        loader = spark._jvm.Thread.currentThread().getContextClassLoader()
        spark.test_functions = loader.loadClass("org.apache.spark.testing.Functions").newInstance()
        spark.test_counter = spark.test_functions.register(spark._jsparkSession)
        spark.udf.registerJavaFunction("shout", "org.apache.spark.testing.Shout")
    return spark


@pytest.fixture
def spark(spark):
    return with_functions(spark)


@pytest.mark.parametrize(
    ("query", "functions"),
    [
        ("SELECT id, to_json(r, map('pretty', 'true')), soundex(s) FROM t", ["soundex", "to_json"]),
        ("SELECT t.id, v.id FROM t JOIN v ON t.s RLIKE concat('^', v.s, '$')", ["rlike"]),
        ("SELECT g, sum(to_number(CAST(abs(i) AS STRING), '99')) FROM t GROUP BY g", ["to_number"]),
        ("SELECT soundex(s), soundex(CAST(sum(i) AS STRING)), count(*) FROM t GROUP BY soundex(s)", ["soundex"]),
        ("SELECT id, soundex(concat(s, (SELECT max(s) FROM v))) FROM t", ["soundex"]),
        ("SELECT id, plus_one(i + (SELECT max(i) FROM v)) x FROM t", ["plus_one"]),
        ("SELECT plus_one(CAST(round(sum(x), 0) AS INT)) FROM t GROUP BY 'all'", None),
        ("SELECT id, transform(a, n -> plus_one(n + i)) x, exists(a, n -> plus_two(n) > g) y FROM t", None),
        ("SELECT plus_one(i), plus_two(i), count(*) FROM t GROUP BY 1, 2", ["plus_one", "plus_two"]),
        ("SELECT id, parts(s), described(r, a, mp), shout(s) FROM t", ["described", "parts", "shout"]),
        ("SELECT t.g, avg(plus_one(u.i)) FROM t JOIN u ON plus_one(t.k) = plus_two(u.k) GROUP BY 1", None),
        ("SELECT id, sum(plus_one(i)) OVER (PARTITION BY soundex(s) ORDER BY plus_two(i), id) FROM t", None),
        ("SELECT id, letter FROM t LATERAL VIEW explode(parts(s).letters) AS letter", ["parts"]),
        ("SELECT id FROM t ORDER BY shout(s), id", ["shout"]),
    ],
)
def test_rows_stay_in_the_region(spark, query, functions):
    report = compare(spark, query, ordered="t ORDER BY" in query, variants=({}, DISTRIBUTED))
    assert report.metrics["valuesBySpark"] > 0
    assert functions is None or sorted(report.spark_expressions) == functions


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM t WHERE i <> 0 AND share(i) > 3",
        "SELECT id FROM t WHERE size_of(s) > 1 AND s > 'a'",
        "SELECT id FROM t WHERE s IS NULL OR size_of(s) > 1",
        "SELECT id, if(i = 0, 0, share(i)), coalesce(if(g = 0, 1, NULL), share(CAST(g AS INT))) FROM t",
        "SELECT id, length(s) + size_of(s) FROM t",
        "SELECT id, size_of(s) / length(nullif(s, '')) FROM t",
        "SELECT g, sum(share(i)) FILTER (WHERE i <> 0) FROM t GROUP BY g",
        "SELECT t.id FROM t JOIN (SELECT DISTINCT s FROM u) u ON t.s = u.s AND size_of(t.s) + t.g > length(u.s)",
        (
            "SELECT t.id FROM t JOIN (SELECT id FROM u WHERE i <> 0) w USING (id) JOIN u USING (id) WHERE t.g >= 0"
            " AND share(nullif(u.i, 0)) < t.i"
        ),
        "SELECT a.id, a.n FROM (SELECT id, s, size_of(s) n FROM t) a JOIN v USING (s)",
        (
            "SELECT id, try_add(CAST(soundex(s) AS INT), 1), exists(array(1, 0), n -> share(n * (g + 1)) > 0) x FROM t"
            " WHERE s IS NULL"
        ),
    ],
)
def test_a_row_that_spark_spares_raises_nothing(spark, query):
    compare(spark, query, variants=({}, DISTRIBUTED))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum(seen(i)) FROM t WHERE b",
        "SELECT count(*) FROM t WHERE g > 2 AND seen(i) > 0",
        "SELECT g, avg(seen(i)), stddev(seen(i)) FROM t GROUP BY g",
        "SELECT seen(i) + 1, seen(i) + 2 FROM t",
        "SELECT max(CASE WHEN b THEN seen(i) END) FROM t",
        "SELECT count(DISTINCT ticket()) FROM t",
    ],
)
def test_a_function_is_called_for_sparks_rows(spark, query):
    spark.test_functions.calls()
    wanted, calls = answer(spark, query, STOCK), spark.test_functions.calls()
    got = answer(spark, query)
    assert (place(got.report), len(got.rows)) == ("native", len(wanted.rows))
    assert spark.test_functions.calls() == calls


def test_a_slow_function_gets_every_core_where_the_engine_has_one_thread(spark):
    assert spark.sql("SELECT count(DISTINCT thread(id)) FROM range(200)").first()[0] == 2


def test_large_values_cross_in_pieces_and_each_is_computed_once(spark):
    text = "repeat(CAST(id AS STRING), 8000)"
    compare(spark, f"SELECT id, hash(shout(s)) FROM (SELECT id, max({text}) s FROM range(1000, 2200) GROUP BY id)")
    spark.test_functions.calls()
    compare(spark, "SELECT id, crc32(filled(id, 40000)) FROM range(0, 1200, 1, 1)")
    assert spark.test_functions.calls() == 2 * 1200


@pytest.mark.long
def test_values_that_would_fill_the_heap_together_are_left_to_spark(spark):
    report = compare(spark, "SELECT sum(length(filled(id, 2000000))) FROM range(0, 2048, 1, 1)", "rerun")
    assert report.reruns == ["filled: its values are too large to hold for many rows at once"]


def test_an_error_is_sparks_own(spark):
    report = compare(spark, "SELECT sum(share(i)) FROM t", "rerun", raises="FAILED_EXECUTE_UDF")
    assert report.reruns == ["share: Spark's code raised an error (SparkException)"]
    compare(spark, "SELECT max(to_number(s, '99')) FROM t", "rerun", raises="INVALID_FORMAT.MISMATCH_INPUT")


def test_a_part_that_two_calls_share_fails_even_after_a_null(spark):
    query = "SELECT conv(string(k), 10, int(s)), conv(string(k), 2, int(s)) FROM t WHERE k IS NULL"
    compare(spark, query, "rerun", raises="CAST_INVALID_INPUT")
    compare(spark, query.replace("int(s)", "length(soundex(s))"))


def test_it_has_the_task_and_the_session(spark):
    with configured(spark, {"spark.colour": "green"}):
        frame = spark.sql("SELECT DISTINCT setting('spark.colour') FROM t")
        assert frame.collect()[0][0] == "green green"
        assert place(stoker.report(frame)) == "native"
        assert spark.sql("SELECT DISTINCT setting('spark.colour') FROM t").rdd.collect()[0][0].startswith("green")


def test_two_regions_that_differ_only_in_a_function_are_not_reused(spark):
    side = "SELECT /*+ REPARTITION(2) */ max({}(i)) n FROM t"
    sides = (f"SELECT n, spark_partition_id() < 0 FROM ({side.format(name)})" for name in ("plus_one", "plus_two"))
    assert len(compare(spark, " UNION ALL ".join(sides), "mixed").spark_expressions) == 2


def test_avro_without_a_schema_follows_what_spark_knows_of_nulls(spark):
    report = compare(spark, "SELECT as_avro(i) FROM t WHERE i > 0", "mixed")
    assert report.causes == ["the function to_avro, which is given no schema"]
    compare(spark, "SELECT as_avro(i, 'int') FROM t WHERE i > 0")


def test_an_accumulator_counts_each_row_once(spark):
    spark.test_counter.reset()
    got = answer(spark, "SELECT g, count(*) FROM t WHERE counted(id) > 9 GROUP BY g", FORCE_RERUN)
    assert "the function counted, which holds an accumulator" in got.report.reasons
    assert spark.test_counter.value() == tables.SIZES["t"]


def test_a_function_that_never_returns_can_be_cancelled(spark):
    spark.test_functions.calls()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(spark.sql("SELECT max(forever(id)) FROM t").collect)
        wait_until(spark.test_functions.calls)
        spark.sparkContext.cancelAllJobs()
        assert "cancelled" in str(running.exception(60))
    compare(spark, "SELECT max(plus_one(i)) FROM t")


@pytest.mark.long
def test_a_hive_function():
    metastore = f"jdbc:derby:;databaseName={sessions.SCRATCH}/metastore;create=true"
    settings = {"spark.sql.catalogImplementation": "hive", "spark.hadoop.javax.jdo.option.ConnectionURL": metastore}
    sessions.session()._jvm.System.setProperty("derby.stream.error.file", f"{sessions.SCRATCH}/derby.log")
    spark = with_functions(tables.register(sessions.session(**settings)))
    spark.sql("CREATE TEMPORARY FUNCTION twice AS 'org.apache.spark.testing.HiveTwice'")
    spark.sql("CREATE TEMPORARY FUNCTION hive_up AS 'org.apache.hadoop.hive.ql.udf.generic.GenericUDFUpper'")
    spark.sql("CREATE TEMPORARY FUNCTION listed AS 'org.apache.hadoop.hive.ql.udf.generic.GenericUDAFCollectList'")
    query = "SELECT twice(s), max(hive_up(s)), listed(id) FROM t GROUP BY 1"
    assert len(compare(spark, query, variants=({}, DISTRIBUTED)).spark_expressions) == 3
