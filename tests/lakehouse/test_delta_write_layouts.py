"""Where a Delta write puts its rows, and in what kind of file, against Delta's own writer."""

import json

import pytest

from tests.lakehouse.delta_commits import last_commit
from tests.lakehouse.test_delta_writes import append_both, stock_rows
from tests.oracle import DISTRIBUTED, STOCK, assert_same_rows, configured
from tests.queries import tables

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def _views(spark):
    tables.register(spark)


def append(spark, table, query, settings, partitions=(), **options):
    with configured(spark, settings):
        spark.sql(query).write.format("delta").options(**options).partitionBy(*partitions).mode("append").save(
            str(table)
        )
    return last_commit(table)


def test_partition_values_that_need_escaping(spark, tmp_path):
    values = ["a/b", "a=b", "50%25", "a:b#?", " ", "+", "..", "\n", "\\'\"", "NULL", "", "__HIVE_DEFAULT_PARTITION__"]
    texts = ", ".join(f"STRING(X{value.encode().hex()!r})" for value in values)
    query = f"""SELECT id, array({texts})[INT(id)] `p:%`, n, m, b, CAST(ts AS TIMESTAMP_NTZ) clock,
        ts + INTERVAL 1 MICROSECOND fine FROM u WHERE id < {len(values)}"""
    settings = {"spark.sql.session.timeZone": "+05:30", "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"}
    wanted, got = append_both(spark, tmp_path, query, ["p:%", "n", "m", "b", "clock", "fine"], settings)
    assert got.statistics == wanted.statistics
    folders = [{commit.file(add).parent for add in commit.of("add")} for commit in (wanted, got)]
    assert folders[0] == folders[1]


def test_random_prefixes_and_missing_columns(spark, tmp_path):
    options = {"delta.randomizeFilePrefixes": "true", "delta.randomPrefixLength": "5"}
    append_both(spark, tmp_path, "SELECT id, s, b, r, n FROM u", ["b"], **options)
    query = "SELECT x + 1 added, named_struct('q', r.q) r, b, id FROM u"
    wanted, got = append_both(spark, tmp_path, query, ["b"], mergeSchema="true")
    assert got.statistics == wanted.statistics
    folders = [{len(commit.file(add).parent.name) for add in commit.of("add")} for commit in (wanted, got)]
    assert folders[0] == folders[1]
    assert folders[1] == {5} or spark.version < "4"  # Delta 3.3 ignores the option.


def test_optimised_writes(spark, tmp_path):
    def files(query, settings, partitions=()):
        commit = append(spark, tmp_path / str(len(partitions)), query, settings, partitions, optimizeWrite="true")
        return commit.writers, commit.statistics

    for query, partitions in (
        ("SELECT /*+ REPARTITION(4) */ id, b FROM t", ()),
        ("SELECT /*+ COALESCE(2) */ id, b FROM t", ()),
        ("SELECT /*+ REPARTITION(4, id) */ id, b FROM t", ("b",)),
    ):
        _, wanted = files(query, STOCK, partitions)
        assert files(query, DISTRIBUTED, partitions) == ({"native"}, wanted)
    small = {"spark.databricks.delta.optimizeWrite.binSize": "1"}
    assert files("SELECT id, id >= 0 b FROM range(200000)", small, ("b",))[0] == {"spark"}


@pytest.mark.parametrize(
    ("layout", "command"), [("", "ZORDER BY (id, k)"), ("CLUSTER BY (id, k)", "")], ids=["z-order", "liquid"]
)
def test_clustering_keeps_near_rows_together(spark, tmp_path, layout, command):
    table, query = f"delta.`{tmp_path}`", "SELECT id, id * 37 % 1500 k, s FROM t"
    with configured(spark, DISTRIBUTED):
        spark.sql(f"CREATE TABLE {table} USING delta {layout} AS {query}")
    created = last_commit(tmp_path)
    assert created.writers == {"native"}
    size = sum(add["size"] for add in created.of("add"))
    with configured(spark, {"spark.databricks.delta.optimize.maxFileSize": str(size // 8)}):
        spark.sql(f"OPTIMIZE {table} {command}")
    clustered = last_commit(tmp_path)
    bounds = [json.loads(text) for _, text in clustered.statistics]
    assert (clustered.writers, len(bounds)) == ({"spark"}, 8)
    for column in ("id", "k"):
        assert sum(own["maxValues"][column] - own["minValues"][column] for own in bounds) < 0.8 * 8 * 1500
    assert_same_rows(stock_rows(spark, query), stock_rows(spark, f"SELECT * FROM {table}"))


@pytest.mark.parametrize(
    ("version", "unit", "writer"),
    [(1, "TIMESTAMP_MICROS", "native"), (1, "INT96", "spark"), (2, "TIMESTAMP_MICROS", "spark")],
)
def test_compatibility_with_iceberg(spark, tmp_path, version, unit, writer):
    options = {f"delta.enableIcebergCompatV{version}": "true", "delta.columnMapping.mode": "name"}
    settings = {"spark.sql.parquet.outputTimestampType": unit}
    query = "SELECT /*+ COALESCE(1) */ id, b, ts, r FROM u"
    wanted, got = (append(spark, tmp_path, query, settings | own, ["b"], **options) for own in (STOCK, {}))
    assert got.writers == {writer}
    assert (got.schemas, got.statistics) == (wanted.schemas, wanted.statistics)


def test_text_of_fixed_length(spark, tmp_path):
    table = f"delta.`{tmp_path}`"
    spark.sql(f"CREATE TABLE {table} (id LONG NOT NULL, c CHAR(7), r STRUCT<v: VARCHAR(7)>) USING delta")
    query = "SELECT /*+ COALESCE(1) */ {} id, {} c, named_struct('v', {}) r FROM u"

    def outcome(text, inserts, settings):
        try:
            if not inserts:
                return append(spark, tmp_path, text, settings)
            with configured(spark, settings):
                spark.sql(f"INSERT INTO {table} {text}")
            return last_commit(tmp_path)
        except Exception as error:
            source = getattr(error, "java_exception", None)
            return source.toString() if source else str(error).splitlines()[0]

    for inserts in (False, True):
        wanted, got = (outcome(query.format("id", "s", "s"), inserts, own) for own in (STOCK, {}))
        assert got.writers == {"native"}
        assert (got.schemas, got.statistics) == (wanted.schemas, wanted.statistics)
        for values in (("id", "s || 'ab'", "s"), ("id", "s", "s || 'ab'"), ("BIGINT(NULL)", "s", "s")):
            wanted, got = (outcome(query.format(*values), inserts, own) for own in (STOCK, {}))
            assert isinstance(wanted, str)
            assert got == wanted
