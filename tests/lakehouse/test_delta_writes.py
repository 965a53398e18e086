"""Natively encoded Delta writes, against the same writes by Delta's own writer."""

import json

import pytest

import stoker
from tests.lakehouse.delta_commits import last_commit
from tests.lakehouse.formats import ids_by_other_reader
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, answer, assert_same_rows, configured
from tests.queries import tables

AWKWARD = """
    SELECT id, s, b, i, n, m, d, ts, a, r, mp, CAST(i AS TINYINT) tiny, CAST(s AS BINARY) bytes,
      IF(g = 1, DOUBLE('NaN'), x + 1) some_nan, FLOAT(IF(g = 2, 'NaN', NULL)) only_nan,
      IF(b, x + 9, DOUBLE('-Infinity')) far, ts + INTERVAL 999 MICROSECONDS fine,
      concat(repeat(IF(b, '𝄞', 'é'), 31), s, k) long_text, INT(NULL) nothing,
      IF(b, named_struct('r', r, 'list', a, 'with space', x + 100), NULL) `deep.name`
    FROM u"""
EXTREMES = {
    "BIGINT": ["-9223372036854775808", "9223372036854775807"],
    "DECIMAL(38, 38)": ["-0." + "9" * 38, "0." + "0" * 37 + "1"],
    "DECIMAL(9, 2)": ["-9999999.99", "0"],
    "FLOAT": ["1.4e-45", "3.4028235e38"],
    "DOUBLE": ["-0.0", "Infinity"],
    "DATE": ["0001-01-01", "9999-12-31"],
    "TIMESTAMP": ["0001-01-02 00:00:00.000001", "9999-12-31 23:59:59.999999"],
    "TIMESTAMP_NTZ": ["1582-10-10 00:00:00", "1969-12-31 23:59:59.9999"],
    "STRING": ["\0 " * 20, "\uffff" * 40, "\U0010ffff" * 40, "\U00010000", '"' * 5000],
}
ONE_FILE = {"spark.sql.files.minPartitionNum": "1", "spark.sql.files.openCostInBytes": "1"}


@pytest.fixture(autouse=True)
def _views(spark):
    tables.register(spark)


def stock_rows(spark, query):
    return answer(spark, query, STOCK).rows


def append_both(spark, table, query, partitions=(), settings=None, **options):
    """Appends the rows without Stoker and with it, each time as one file for each folder."""
    commits = []
    for own in (STOCK, {}):
        with configured(spark, ONE_FILE | (settings or {}) | own):
            spark.sql(query).write.format("delta").options(**options).partitionBy(*partitions).mode("append").save(
                str(table)
            )
        commits.append(last_commit(table))
    wanted, got = commits
    assert (wanted.writers, got.writers) == ({"spark"}, {"native"})
    assert got.metrics == wanted.metrics
    assert got.schemas == wanted.schemas
    return wanted, got


def test_statistics_are_deltas_own(spark, tmp_path):
    mapped = {"delta.columnMapping.mode": "id", "delta.enableDeletionVectors": "true"}
    wanted, got = append_both(spark, tmp_path, AWKWARD, ["b"], **mapped)
    assert got.statistics == wanted.statistics
    assert all("tightBounds" in text for _, text in got.statistics)


@pytest.mark.long
def test_statistics_of_extreme_values(spark, tmp_path):
    """Each folder has one or two of a type's values, so that each value is a bound at either end."""
    columns = [
        f"CAST(array({', '.join(f'STRING(X{value.encode().hex()!r})' for value in values)})[INT(id % {len(values)})]"
        f" AS {type_}) c{number}"
        for number, (type_, values) in enumerate(EXTREMES.items())
    ]
    query = f"SELECT id, IF(id < 5, id, id DIV 2 + 5) p, {', '.join(columns)} FROM u WHERE id < 16"
    settings = {
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
        "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
        "spark.sql.session.timeZone": "Asia/Kolkata",
    }
    wanted, got = append_both(spark, tmp_path, query, ["p"], settings)
    assert got.statistics == wanted.statistics


@pytest.mark.long
def test_verified_files_are_the_ones_committed(spark, tmp_path):
    frame = spark.sql(f"SELECT * FROM ({AWKWARD}) WHERE id < 40")
    with configured(spark, {"spark.stoker.verify.fraction": "1"}):
        frame.write.format("delta").option("delta.columnMapping.mode", "name").partitionBy("s").save(str(tmp_path))
    assert last_commit(tmp_path).writers == {"native"}
    report = stoker.report(frame)
    assert (report.metrics["verified"], report.metrics["differences"]) == (1, 0)


@pytest.mark.long
def test_partitions_and_readers(spark, tmp_path):
    query = "SELECT id, s, DATE(ts) day, date_trunc('MONTH', d) month, n, r, concat(repeat('z', 40), id) text FROM u"
    options = {"delta.dataSkippingStatsColumns": "id,r.q,text", "compression": "zstd"}
    wanted, got = append_both(spark, tmp_path, f"{query} WHERE id < 40", ["s", "day", "month"], **options)
    assert got.statistics == wanted.statistics
    for condition in ("id = 17", "r.q = '北京'", "s IS NULL", f"text >= '{'z' * 40}38'"):
        source = f"SELECT * FROM ({query} WHERE id < 40) WHERE {condition.replace('s IS', 'nullif(s, space(0)) IS')}"
        ids = [row.id for row in stock_rows(spark, source)]
        found = stock_rows(spark, f"SELECT id FROM delta.`{tmp_path}` WHERE {condition}")
        assert ids
        assert sorted(row.id for row in found) == sorted(2 * ids)

    assert ids_by_other_reader("delta", tmp_path, ["id >= 38"]) == [[38, 38, 39, 39]]


@pytest.mark.long
def test_options_and_layouts(spark, tmp_path):
    query = "SELECT id, g, s FROM t"
    _, got = append_both(spark, tmp_path, query, maxRecordsPerFile="400")
    assert sorted(json.loads(text)["numRecords"] for _, text in got.statistics) == [300, 400, 400, 400]

    def write(query, settings, **options):
        with configured(spark, settings):
            spark.sql(query).write.format("delta").options(**options).mode("append").save(str(tmp_path))
        return last_commit(tmp_path)

    spread = write(query, DISTRIBUTED)
    assert spread.writers == {"native"}
    assert len(spread.statistics) > 1
    optimised = write(query, DISTRIBUTED, optimizeWrite="true")
    assert (optimised.writers, len(optimised.statistics)) == ({"native"}, 1)
    assert write(query, FORCE_RERUN).writers == {"spark"}
    assert write(query, {"parquet.bloom.filter.enabled": "true"}).writers == {"spark"}
    unmeasured = write(query, {"spark.databricks.delta.stats.collect": "false"})
    assert (unmeasured.writers, unmeasured.statistics) == ({"native"}, [("{}", None)])
    # Adaptive execution plans this again once the shuffle beneath Spark's operator has run.
    mixed = "SELECT id, max(g) g, max(s) s FROM (SELECT id, g, s, rand(1) r FROM t DISTRIBUTE BY g) WHERE r < 2 + id"
    before = write(f"{mixed} GROUP BY id", {})
    assert before.writers == {"native"}
    assert write(f"{query} WHERE id * id = 2", {}) == before  # Delta commits no empty append.

    spark.sql(f"OPTIMIZE delta.`{tmp_path}`")
    compacted = last_commit(tmp_path)
    assert (compacted.writers, len(compacted.statistics)) == ({"native"}, 1)
    totals = "SELECT id, g, s, {} copies FROM {} GROUP BY ALL"
    got = stock_rows(spark, totals.format("count(*)", f"delta.`{tmp_path}`"))
    assert_same_rows(stock_rows(spark, totals.format("8 * count(*)", "t")), got)


@pytest.mark.long
def test_constraints_raise_deltas_errors(spark, tmp_path):
    columns = "id LONG NOT NULL, p STRING, r STRUCT<q: INT NOT NULL>, v VARCHAR(3)"
    spark.sql(f"CREATE TABLE delta.`{tmp_path}` ({columns}) USING delta PARTITIONED BY (p)")
    spark.sql(f"ALTER TABLE delta.`{tmp_path}` ADD CONSTRAINT sane CHECK (id < 1000 AND p IS NOT NULL)")
    good = {"id": "id", "p": "STRING(id % 2)", "r": "named_struct('q', INT(id))", "v": "STRING(id)"}

    def error_of(changes, settings, **options):
        frame = spark.sql(f"SELECT {', '.join(f'{text} {name}' for name, text in (good | changes).items())} FROM u")
        try:
            with configured(spark, settings):
                frame.write.format("delta").options(**options).mode("overwrite" if options else "append").save(
                    str(tmp_path)
                )
        except Exception as error:
            source = getattr(error, "java_exception", None)
            return source.toString() if source else str(error).splitlines()[0]

    assert error_of({}, {}) is None
    before = last_commit(tmp_path)
    assert before.writers == {"native"}
    for changes in (
        {"id": "nullif(id, 7)"},
        {"id": "IF(id = 7, 1000, id)"},
        {"p": "IF(id = 7, '', 'a')"},
        {"r": "named_struct('q', INT(nullif(id, 7)))"},
        {"v": "IF(id = 7, 'long', 'a')"},
    ):
        wanted = error_of(changes, STOCK)
        assert "DELTA_" in wanted
        assert error_of(changes, {}) == wanted
    assert "DELTA_REPLACE_WHERE_MISMATCH" in error_of({}, {}, replaceWhere="id <> 7")
    assert last_commit(tmp_path) == before

    count = f"SELECT p, count(*) FROM delta.`{tmp_path}` GROUP BY p ORDER BY p"
    assert error_of({"p": "'1'"}, {}, replaceWhere="p = '1'") is None
    assert last_commit(tmp_path).writers == {"native"}
    assert error_of({"p": "'2'"}, {}, partitionOverwriteMode="dynamic") is None
    assert last_commit(tmp_path).writers == {"native"}
    assert list(map(tuple, stock_rows(spark, count))) == [("0", 150), ("1", 300), ("2", 300)]


@pytest.mark.long
def test_generated_and_identity_columns(spark, tmp_path):
    jvm = spark._jvm
    tables_of = jvm.io.delta.tables.DeltaTable
    twice = tables_of.columnBuilder(spark._jsparkSession, "twice").dataType("LONG").generatedAlwaysAs("id * 2")
    key = tables_of.columnBuilder(spark._jsparkSession, "key").dataType("LONG").generatedByDefaultAsIdentity(1, 1)
    builder = tables_of.create(spark._jsparkSession).location(str(tmp_path)).addColumn("id", "LONG")
    builder.addColumn(twice.build()).addColumn(key.build()).execute()

    def append(columns):
        spark.sql(f"SELECT {columns} FROM u").write.format("delta").mode("append").save(str(tmp_path))
        return last_commit(tmp_path)

    assert append("id, -id - 1 key").writers == {"native"}
    assert append("id, id * 2 twice, -id - 1000 key").writers == {"native"}
    with pytest.raises(Exception, match="DELTA_VIOLATE_CONSTRAINT_WITH_VALUES"):
        append("id, id twice, id key")
    assert append("id").writers == {"spark"}  # New ids depend on Spark's partitions.
    query = f"SELECT count(DISTINCT key), count_if(twice = id * 2) FROM delta.`{tmp_path}`"
    assert tuple(stock_rows(spark, query)[0]) == (900, 900)


@pytest.mark.long
def test_rewrites_keep_change_feed_and_row_ids(spark, tmp_path):
    properties = "'delta.enableChangeDataFeed' = 'true', 'delta.enableRowTracking' = 'true'"
    seen = []
    for name, settings in (("stock", STOCK), ("native", {})):
        table, commits = f"delta.`{tmp_path / name}`", []
        for statement in (
            f"""CREATE TABLE {table} USING delta PARTITIONED BY (b) TBLPROPERTIES ({properties})
                AS SELECT id, b, s FROM u""",
            f"UPDATE {table} SET s = 'new' WHERE id % 7 = 0",
            f"DELETE FROM {table} WHERE id % 5 = 0",
            f"""MERGE INTO {table} t USING (SELECT id * 2 id, b, s FROM u) s ON t.id = s.id
                WHEN MATCHED THEN UPDATE SET s = s.s WHEN NOT MATCHED THEN INSERT *""",
        ):
            with configured(spark, ONE_FILE | settings):
                spark.sql(statement)
            commits.append(last_commit(tmp_path / name))
        ids = "SELECT id, _metadata.row_id FROM {} WHERE id % 5 > 0 AND id < 300"
        assert_same_rows(*(stock_rows(spark, ids.format(table + version)) for version in ("", " VERSION AS OF 0")))
        changes = f"SELECT id, b, s, _change_type, _commit_version FROM table_changes('{table}', 0)"
        rows = stock_rows(spark, f"SELECT *, _metadata.row_commit_version FROM {table}")
        seen.append((commits, rows, stock_rows(spark, changes)))
    (wanted, *wanted_rows), (got, *got_rows) = seen
    for pair in zip(wanted_rows, got_rows, strict=True):
        assert_same_rows(*pair)
    counts = [[{k: v for k, v in c.metrics.items() if "Rows" in k} for c in commits] for commits in (wanted, got)]
    assert counts[0] == counts[1]
    assert [commit.writers for commit in got] == [{"native"}] * len(got)


@pytest.mark.long
def test_a_written_frame_still_gives_its_rows(spark, tmp_path):
    """Scala can hand Delta a frame of its own, whose one plan then serves every action."""
    frame = spark.sql("SELECT id, s FROM u")
    spark.sql(f"CREATE TABLE delta.`{tmp_path}` (id LONG, s STRING) USING delta")
    log = spark._jvm.org.apache.spark.sql.delta.DeltaLog.forTable(spark._jsparkSession, str(tmp_path))
    for _ in range(2):
        files = log.startTransaction().writeFiles(frame._jdf)
        assert sum(files.apply(n).numLogicalRecords().get() for n in range(files.size())) == 300
        assert "Write Parquet" in frame._jdf.queryExecution().executedPlan().toString()
        assert_same_rows(stock_rows(spark, "SELECT id, s FROM u"), frame.collect())
        assert frame._jdf.queryExecution().toRdd().count() == 300
