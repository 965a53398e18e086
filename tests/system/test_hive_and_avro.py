"""Tables of a Hive metastore, and Avro files."""

import pyspark
import pytest

import stoker
from tests import downloads, sessions
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, answer, assert_same_rows, compare, configured, place
from tests.queries import tables

pytestmark = pytest.mark.long
HIVE = {
    "spark.sql.catalogImplementation": "hive",
    "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
    "spark.hadoop.hive.exec.scratchdir": f"{sessions.SCRATCH}/hive",
    "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
}
COLUMNS = "id BIGINT, s STRING, n DECIMAL(7, 2), d DATE, r STRUCT<p: INT, q: STRING>"
ROWS = "SELECT id, s, n, d, r, nvl(g, 0) % 2 AS g FROM u"
TOTALS = "SELECT g, r.p, count(*), max(s), sum(n), min(d) FROM {} WHERE id > 3 GROUP BY 1, 2"

NAMES = "SELECT name, count(*) FROM (SELECT input_file_name() AS name FROM {}) GROUP BY 1"


@pytest.fixture
def spark():
    session = sessions.session(**HIVE)
    session._jvm.System.setProperty("derby.stream.error.file", f"{sessions.SCRATCH}/derby.log")
    return tables.register(session)


def filled(spark, table, stored, where):
    spark.sql(f"CREATE TABLE {table} ({COLUMNS}) PARTITIONED BY (g BIGINT) STORED AS {stored}")
    report = stoker.report(spark.sql(f"INSERT INTO {table} {ROWS}"))
    assert place(report) == where, report
    assert (f"write {stored.lower()}" in str(report).lower()) == (where == "native")
    assert_same_rows(answer(spark, ROWS, STOCK).rows, answer(spark, f"SELECT * FROM {table}", STOCK).rows)


@pytest.mark.parametrize(("stored", "scan"), [("Parquet", "native"), ("Orc", "mixed")])
def test_converted_tables_are_like_plain_files(spark, stored, scan):
    filled(spark, f"as_{stored}", stored, "native")
    compare(spark, TOTALS.format(f"as_{stored}"), scan)
    compare(spark, NAMES.format(f"as_{stored}"), scan)
    by_hive = STOCK | {f"spark.sql.hive.convertMetastore{stored}": "false"}
    # Hive reads Spark's own decimals of Parquet only in the legacy format.
    query = "SELECT id, s, d, r, g" + ", n" * (stored == "Orc") + f" FROM as_{stored}"
    assert_same_rows(answer(spark, query, STOCK).rows, answer(spark, query, by_hive).rows)


def test_hives_own_reader_feeds_the_tasks(spark):
    filled(spark, "as_text", "TEXTFILE", "mixed")
    report = compare(spark, TOTALS.format("as_text"), "mixed", variants=(FORCE_RERUN, DISTRIBUTED, {}))
    assert "input 0: Spark's reader fed rows straight to the tasks" in report.decisions
    compare(spark, NAMES.format("as_text"), "mixed")
    pruned = "SELECT count(*) FROM as_text x JOIN v ON x.g = v.id WHERE v.id + 1 = 2"
    report = compare(spark, pruned, "mixed")
    assert "BroadcastHashJoin" in report.native_operators
    assert report.metrics["rowsRead"] < tables.SIZES["u"] * 0.7


def test_avro_files(spark, tmp_path):
    scala = "2.12" if pyspark.__version__ < "4" else "2.13"
    spark.sql(f"ADD JAR '{downloads.maven_jar(f'org.apache.spark:spark-avro_{scala}:{pyspark.__version__}')}'")
    query = "SELECT u.id, u.s, u.n, u.d, u.r, v.g FROM u JOIN v ON u.k = v.k"
    with configured(spark, {"spark.sql.autoBroadcastJoinThreshold": "-1"}):
        rows = spark.sql(query)
        rows.write.partitionBy("g").format("avro").save(str(tmp_path / "out"))
    assert "SortMergeJoin" in stoker.report(rows).native_operators
    files = spark.read.schema(rows.schema).format("avro").load(str(tmp_path / "out"))
    files.createOrReplaceTempView("avros")
    assert_same_rows(answer(spark, query, STOCK).rows, answer(spark, "SELECT * FROM avros", STOCK).rows)
    report = compare(spark, TOTALS.format("avros"), "mixed", variants=(DISTRIBUTED, {}))
    assert "input 0: Spark's reader fed rows straight to the tasks" in report.decisions
    compare(spark, NAMES.format("avros"), "mixed")
    compare(spark, lambda: files.select("_metadata.file_name", "_metadata.file_size", "s").distinct(), "mixed")
