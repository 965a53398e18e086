"""Natively encoded Iceberg files are those that Iceberg's own writers would make, and are described alike."""

import pyarrow.parquet as pq
import pytest

import stoker
from tests.lakehouse.formats import ids_by_other_reader
from tests.lakehouse.iceberg_twins import Twins, folder_of
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, configured, place
from tests.queries import tables

AWKWARD = """
    SELECT t.*, float(CASE WHEN id % 7 = 0 THEN 'NaN' WHEN id % 7 < 6 THEN string(-x) END) `f-1`,
        IF(g = 1, double('NaN'), IF(g = 2, -0.0d, NULL)) y, repeat(s, IF(id = 5, 3000, 9)) text, binary(s) bytes,
        IF(b, named_struct('z', x, 'deep', named_struct('w', s, 'e', id)), NULL) nest,
        timestamp_ntz '1970-01-01 00:00:00' + make_dt_interval(i * 20, 0, 0, 0.999999) clock,
        array(named_struct('x', x)) xs, decimal(i) whole FROM t"""
PLAIN = "SELECT id, k, g, x, n, s, ts, r FROM t"
MERGE = """
    MERGE INTO {} a USING (SELECT id * 7 id, k, g, x, n, s, ts, r FROM u) b ON a.id = b.id
    WHEN MATCHED AND b.k % 3 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""


@pytest.fixture
def twins(spark):
    tables.register(spark)
    if not spark.catalog.tableExists("awkward"):
        folder = f"{spark.conf.get('spark.local.dir')}/awkward"
        with configured(spark, STOCK | {"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"}):
            spark.sql(AWKWARD).write.parquet(folder, mode="overwrite")
        spark.read.parquet(folder).createOrReplaceTempView("awkward")
    return Twins(spark)


def create(layout="", query=PLAIN, verb="CREATE", **properties):
    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in {"made": "here", **properties}.items())
    return f"{verb} TABLE {{}} USING iceberg {layout} TBLPROPERTIES ({pairs}) AS {query}"


def test_every_type_has_icebergs_metrics(twins):
    twins.run(create("PARTITIONED BY (g)", "SELECT * FROM awkward"))


@pytest.mark.long
def test_metrics_modes_and_readers_that_use_them(twins):
    modes = {"default": "truncate(2)", "column.f-1": "counts", "column.text": "full", "column.nest.z": "none"}
    properties = {f"write.metadata.metrics.{key}": mode for key, mode in modes.items()}
    properties |= {"write.parquet.compression-codec": "gzip", "write.parquet.row-group-size-bytes": 20_000}
    twins.run(create("PARTITIONED BY (g)", "SELECT * FROM awkward", **properties))
    assert max(len(file.split_offsets) for file in twins.files) > 1
    conditions = ["s = 'straße'", "s > 'x'", "x <= -2.25", "n > 900.00", "y IS NULL", "id = 1499", "r.q = '北京'"]
    wanted = [sorted(row.id for row in twins.rows(f"SELECT id FROM awkward WHERE {own}")) for own in conditions]
    assert all(wanted)
    assert ids_by_other_reader("iceberg", folder_of(twins.own), conditions) == wanted
    for condition in (*conditions, "`f-1` = float('NaN')", "y = double('NaN')", "text > '北'", "m < 0"):
        assert twins.agree(f"SELECT id FROM {{}} WHERE {condition}")


@pytest.mark.long
@pytest.mark.parametrize(
    "layout",
    [
        "bucket(3, id), bucket(2, s), months(clock), truncate(100, k)",
        "bucket(2, m), bucket(2, d), bucket(2, ts), truncate(1, s), years(d), hours(clock)",
        "days(ts), truncate(5000, n), bucket(2, i), truncate(1, bytes), r.p, days(clock), months(d)",
        "s, b, d, n, ts, clock, bytes",
    ],
)
def test_partition_transforms(twins, layout):
    twins.run(create(f"PARTITIONED BY ({layout})", "SELECT * FROM awkward WHERE id < 24"))


@pytest.mark.long
def test_appends_overwrites_and_branches(twins):
    twins.run(create("PARTITIONED BY (b)", "SELECT id, s, b FROM t", **{"format-version": 1}))
    twins.run("INSERT INTO {} SELECT id, s, b FROM u", DISTRIBUTED, where="native")
    twins.run("INSERT OVERWRITE {} PARTITION (b = true) SELECT id, s FROM u", where="native")
    dynamic = {"spark.sql.sources.partitionOverwriteMode": "dynamic"}
    with configured(twins.spark, dynamic):
        twins.run("INSERT OVERWRITE {} SELECT id, s, b FROM u WHERE NOT b", where="native")
    twins.run("INSERT INTO {} SELECT id, s, b FROM u", FORCE_RERUN, writer="iceberg", where="rerun")
    twins.on_spark("ALTER TABLE {} CREATE BRANCH audit", "ALTER TABLE {} DROP PARTITION FIELD b")
    branch = "SELECT * FROM {}.branch_audit"
    twins.run("INSERT INTO {}.branch_audit SELECT /*+ COALESCE(1) */ id, s, b FROM u", where="native", read=branch)
    twins.run("INSERT INTO {} SELECT id, s, b FROM u WHERE id % 1000 = 999", where="native")
    twins.run(create("", "SELECT /*+ REPARTITION(1) */ id, r FROM v", "REPLACE", **{"format-version": 3}))


@pytest.mark.long
def test_required_fields_sort_order_and_file_sizes(twins):
    twins.on_spark(
        "CREATE TABLE {} (id LONG NOT NULL, r STRUCT<e: LONG NOT NULL>, s STRING, ts TIMESTAMP) USING iceberg"
        " PARTITIONED BY (days(ts))",
        "ALTER TABLE {} WRITE ORDERED BY s DESC NULLS LAST, id",
    )
    insert = "INSERT INTO {} SELECT id, IF(b, named_struct('e', id), NULL), s, ts FROM t"
    for settings in ({}, DISTRIBUTED):
        twins.run(insert, settings, where="native", same_files=not settings)
        for file in twins.files:
            rows = pq.read_table(file.file_path, partitioning=None).select(["s", "id"])
            assert rows == rows.sort_by([("s", "descending"), ("id", "ascending")])
    with pytest.raises(Exception, match=r"NOT_NULL_ASSERT_VIOLATION|Null value appeared"):
        twins.spark.sql(f"INSERT INTO {twins.own} SELECT k, NULL, s, ts FROM t")
    twins.agree("SELECT * FROM {}")

    numbers = "SELECT xxhash64(id) id FROM range(0, 100000, 1, 1)"
    twins.run(create("", numbers, "REPLACE", **{"write.target-file-size-bytes": 200_000}), same_files=False)
    sizes = sorted(file.file_size_in_bytes for file in twins.files)
    assert 3 <= len(sizes) <= 5
    assert sizes[-1] < 440_000  # The row group that passes so small a target may be as large again.


@pytest.mark.long
@pytest.mark.parametrize(
    ("version", "mode", "layout", "settings"),
    [
        (2, "merge-on-read", "PARTITIONED BY (truncate(1000, id))", {}),
        (3, "merge-on-read", "", DISTRIBUTED),
        (2, "copy-on-write", "", {}),
        (3, "copy-on-write", "PARTITIONED BY (g)", DISTRIBUTED),
    ],
)
def test_changes_of_rows_and_compaction(twins, version, mode, layout, settings):
    properties = {f"write.{kind}.mode": mode for kind in ("merge", "update", "delete")} | {"format-version": version}
    twins.on_spark(create(layout, PLAIN.replace("SELECT", "SELECT /*+ COALESCE(1) */"), **properties))
    # Ids are given out by the order of files, so only the rows that have kept their first one can be compared.
    read = "SELECT * FROM {}"
    if version == 3:
        twins.on_spark("CREATE TABLE {0}_first USING iceberg AS SELECT id key, _row_id first FROM {0}")
        read = "SELECT a.*, a._row_id = first, a._last_updated_sequence_number FROM {0} a"
        read += " LEFT JOIN {0}_first ON id = key"
    for statement in (MERGE, "UPDATE {} SET s = 'new', g = 9 WHERE k % 5 = 0", "DELETE FROM {} WHERE k % 7 = 1"):
        twins.run(statement, settings, where="native", same_files=version == 2, read=read)
    compact = "CALL ice.system.rewrite_data_files(table => '{}', options => map('rewrite-all', 'true')"
    twins.run(compact + ")", settings, same_files=version == 2, read=read)
    twins.run(compact + ", strategy => 'sort', sort_order => 'id DESC')", settings, same_files=version == 2, read=read)
    for file in twins.files:
        ids = pq.read_table(file.file_path, partitioning=None)["id"].to_pylist()
        assert ids == sorted(ids, reverse=True)
    if not layout and not settings:
        twins.run(compact + ", strategy => 'sort', sort_order => 'zorder(k, s)')", read=read)


@pytest.mark.long
def test_deletes_in_several_specs_for_writers_that_need_them_sorted(twins):
    properties = {f"write.{kind}.mode": "merge-on-read" for kind in ("merge", "delete")}
    properties |= {"write.delete.granularity": "partition", "write.spark.fanout.enabled": "false"}
    twins.on_spark(
        create("PARTITIONED BY (g)", PLAIN + " WHERE id % 3 = 0", **properties),
        "INSERT INTO {} " + PLAIN + " WHERE id % 3 = 1",
        "ALTER TABLE {} REPLACE PARTITION FIELD g WITH bucket(2, id)",
        "INSERT INTO {} " + PLAIN + " WHERE id % 3 = 2",
    )
    twins.run(MERGE, where="native")
    twins.run("DELETE FROM {} WHERE k % 2 = 0", DISTRIBUTED, where="native")
    assert ids_by_other_reader("iceberg", folder_of(twins.own), ["id >= 0"]) == [
        sorted(row.id for row in twins.rows(f"SELECT id FROM {twins.stock}"))
    ]


@pytest.mark.long
def test_the_number_of_files(twins):
    def written(statement, settings):
        twins.run(statement, settings, same_files=False)
        return sorted(file.record_count for file in twins.files if file.content == 0)

    properties = {"format-version": 3, "write.merge.mode": "merge-on-read"}
    assert len(written(create("", PLAIN.replace("SELECT", "SELECT /*+ REPARTITION(6, id) */"), **properties), {})) == 6
    # A compaction's files are as large as those of Spark's tasks.
    options = "'rewrite-all', 'true', 'target-file-size-bytes', '20000'"
    for settings in ({}, DISTRIBUTED):
        rows = written(f"CALL ice.system.rewrite_data_files(table => '{{}}', options => map({options}))", settings)
        assert 1 < len(rows) <= 2 * twins.rows(f"SELECT count(*) FROM {twins.stock}.files")[0][0]
    # As on Spark, several tasks share the rows of a large partition.
    assert len(written(MERGE, DISTRIBUTED)) == 1
    small = DISTRIBUTED | {"spark.sql.iceberg.advisory-partition-size": "1000"}
    assert len(written(MERGE.replace("id * 7", "id * 5").replace("FROM u", "FROM t"), small)) > 1


@pytest.mark.long
def test_files_go_through_the_tables_own_file_io(twins):
    spark, catalog = twins.spark, "spark.sql.catalog.memory"
    spark.conf.set(catalog, "org.apache.iceberg.spark.SparkCatalog")
    spark.conf.set(catalog + ".catalog-impl", "org.apache.iceberg.inmemory.InMemoryCatalog")
    spark.conf.set(catalog + ".warehouse", "nowhere://warehouse")
    spark.sql("CREATE NAMESPACE memory.db")
    empty = create("PARTITIONED BY (g)", PLAIN + " LIMIT 0", **{"write.object-storage.enabled": "true"})
    twins.rows(empty.format("memory.db.t"))
    assert place(stoker.report(spark.sql("INSERT INTO memory.db.t " + PLAIN))) == "native"
    assert sorted(map(repr, twins.rows("SELECT * FROM memory.db.t"))) == sorted(map(repr, twins.rows(PLAIN)))


@pytest.mark.long
def test_rows_that_python_and_sparks_operators_have_made(twins):
    twins.spark.udf.register("twice", lambda value: 2 * value, "long")
    twins.run(create("PARTITIONED BY (g)", "SELECT twice(id) id, g FROM t"))
    seeded = (
        "SELECT max(id), g FROM (SELECT /*+ REPARTITION(1) */ * FROM t) WHERE rand(1) < 2 - 1.5 * sign(id) GROUP BY g"
    )
    twins.run("INSERT INTO {} " + seeded, writer=None)


@pytest.mark.long
def test_what_stays_with_icebergs_writers(twins):
    insert = "INSERT INTO {} SELECT g, max(x) FROM u GROUP BY g"
    twins.on_spark("CREATE TABLE {} (id LONG, x DOUBLE) USING iceberg")
    for change, undo, reason in (
        ("ADD PARTITION FIELD x", "DROP PARTITION FIELD x", "a partition column of type double"),
        (
            "SET TBLPROPERTIES ('write.parquet.bloom-filter-enabled.column.id' = 'true')",
            "UNSET TBLPROPERTIES ('write.parquet.bloom-filter-enabled.column.id')",
            "the table property write.parquet.bloom-filter-enabled",
        ),
        ("SET TBLPROPERTIES ('write.format.default' = 'avro')", "DROP COLUMN x", "an Iceberg write in the format AVRO"),
    ):
        twins.on_spark("ALTER TABLE {} " + change)
        report = twins.run(insert, writer=None if "avro" in change else "iceberg", where="mixed", same_files=False)
        assert reason in report.reasons
        twins.on_spark("ALTER TABLE {} " + undo)
