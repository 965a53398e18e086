"""Caches on a cluster, under a strict Kryo, and with a serializer of the user's."""

import pyspark
import pytest
from pyspark import StorageLevel
from pyspark.sql import functions as F

from tests import sessions
from tests.oracle import DISTRIBUTED, STOCK, answer, assert_same, compare
from tests.queries import tables
from tests.queries.test_cache import cached, fill, relation
from tests.system.environment import STRICT_KRYO
from tests.system.processes import EXECUTOR, is_gone, started, wait_until
from tests.system.test_clusters import LOCAL_CLUSTER

pytestmark = pytest.mark.long
SPARKS = "org.apache.spark.sql.execution.columnar.DefaultCachedBatchSerializer"


def test_cache_outlives_its_executors(tmp_path):
    for part in range(3):
        (tmp_path / f"{part}.csv").write_text(
            "".join(f"{n},{n % 7},s{n % 3}\n" for n in range(500 * part, 500 * part + 500))
        )
    # Before 4.1, a strict Kryo refuses the batches of Spark's own cache too.
    kryo = STRICT_KRYO if pyspark.__version__ >= "4.1" else {}
    spark = sessions.session(**LOCAL_CLUSTER | kryo | {"spark.locality.wait": "3s"})
    wait_until(lambda: spark.sparkContext.defaultParallelism == 2 and len(started(EXECUTOR)) == 2)
    totals = "SELECT s, g, sum(id) AS total FROM kept GROUP BY s, g"
    with cached(
        spark, lambda: spark.read.csv(str(tmp_path), "id long, g int, s string"), level=StorageLevel.DISK_ONLY
    ) as first:
        first.createOrReplaceTempView("kept")
        wanted = answer(spark, lambda: spark.sql(totals).groupBy("s").agg(F.max("total")), STOCK)
        assert (first.count(), fill(first)) == (1500, (1500, 0))
        with cached(spark, totals, DISTRIBUTED) as second:

            def query():
                return second.groupBy("s").agg(F.max("total"))

            assert_same(wanted, answer(spark, query))
            for executor in started(EXECUTOR):
                executor.kill()
                wait_until(lambda executor=executor: is_gone(executor))
            assert sorted(map(repr, query().collect())) == sorted(map(repr, wanted.rows))
            assert_same(wanted, answer(spark, query))


def test_users_own_serializer_stays():
    spark = tables.register(sessions.session(**{"spark.sql.cache.serializer": SPARKS}))
    # Spark keeps the first serializer for the life of the JVM.
    relations = getattr(getattr(spark._jvm.org.apache.spark.sql.execution.columnar, "InMemoryRelation$"), "MODULE$")
    relations.clearSerializer()
    try:
        with cached(spark, "SELECT g, s, n FROM t WHERE i > 0") as frame:
            assert relation(frame).cacheBuilder().serializer().getClass().getName() == SPARKS
            report = compare(spark, lambda: frame.groupBy("s").agg(F.sum("n")), "mixed")
            assert report.spark_operators == ["InMemoryTableScan"]
    finally:
        relations.clearSerializer()
