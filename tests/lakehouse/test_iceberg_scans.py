"""Iceberg's tables, read by the engine and by Iceberg's own reader."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stoker
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, answer, compare, configured

BOTH = ({}, DISTRIBUTED)
MERGE_ON_READ = ", ".join(f"'write.{kind}.mode' = 'merge-on-read'" for kind in ("delete", "update", "merge"))
SMALL_PARTS = "'write.parquet.row-group-size-bytes' = '4096', 'read.split.target-size' = '8192'"
ROWS = """SELECT CAST(id AS INT) id, 'p' || id % 3 part, CAST(id / 8 AS DECIMAL(9, 2)) price,
    CAST(id / 4 AS FLOAT) f, timestamp_seconds(id * 7777777L - 30000000000) ts, date_from_unix_date(id * 99 - 200000) d,
    IF(id % 7 = 0, NULL, named_struct('x', CAST(id AS INT), 'y', 'y' || id)) point,
    array(named_struct('a', id, 'b', 'b')) items, map('k', id) tags
    FROM (SELECT CAST(id AS INT) id FROM range({}, {}, 1, 1))"""


def on_spark(spark, *statements):
    with configured(spark, STOCK):
        for statement in statements:
            spark.sql(statement)


def java_table(spark, name):
    return spark._jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, name)


def by_icebergs_reader(report):
    return "Spark's reader took some files" in str(report)


def test_deleted_positions_and_metadata_columns(spark):
    on_spark(
        spark,
        f"CREATE TABLE ice.scans.v2 USING iceberg PARTITIONED BY (part) TBLPROPERTIES ({MERGE_ON_READ}, {SMALL_PARTS})"
        f" AS {ROWS.format(0, 3000)}",
        "DELETE FROM ice.scans.v2 WHERE id % 5 = 0",
    )
    report = compare(spark, "SELECT *, _file, _pos, _spec_id, _partition FROM ice.scans.v2 WHERE id > 900 ORDER BY id")
    assert not by_icebergs_reader(report)


@pytest.mark.long
def test_positions_are_decoded_once_and_are_never_stale(spark):
    name = "ice.scans.kept"
    on_spark(spark, f"CREATE TABLE {name} USING iceberg TBLPROPERTIES ({MERGE_ON_READ}) AS {ROWS.format(0, 300)}")
    query = f"SELECT count(price), sum(id) FROM {name}"
    for step in (5, 7):
        on_spark(spark, f"DELETE FROM {name} WHERE id % {step} = 0")
        compare(spark, query, variants=BOTH)
    for (snapshot,) in spark.table(f"{name}.snapshots").select("snapshot_id").collect():
        compare(spark, f"{query} VERSION AS OF {snapshot}")

    wanted = spark.sql(query).collect()
    files = [Path(row.file_path.removeprefix("file:")) for row in spark.table(f"{name}.delete_files").collect()]
    with configured(spark, {"spark.sql.iceberg.executor-cache.delete-files.enabled": "false"}):
        for file in files:
            file.write_bytes(bytes(file.stat().st_size))
        assert spark.sql(query).collect() == wanted
        for file in files:
            file.unlink()
        with pytest.raises(Exception, match="does not exist"):
            spark.sql(query).collect()


@pytest.mark.long
def test_a_table_that_has_evolved(spark):
    name = "ice.scans.evolved"
    alter = f"ALTER TABLE {name}"
    on_spark(
        spark,
        f"CREATE TABLE {name} USING iceberg TBLPROPERTIES ('format-version' = '1') AS {ROWS.format(0, 500)}",
        f"{alter} CREATE TAG first",
        f"{alter} CREATE BRANCH side",
        f"INSERT INTO {name}.branch_side {ROWS.format(900, 950)}",
        f"{alter} ADD PARTITION FIELD part",
        f"{alter} ADD PARTITION FIELD bucket(2, id)",
        f"INSERT INTO {name} {ROWS.format(500, 600)}",
        f"{alter} ALTER COLUMN id TYPE BIGINT",
        f"{alter} ALTER COLUMN f TYPE DOUBLE",
        f"{alter} ALTER COLUMN price TYPE DECIMAL(20, 2)",
        f"{alter} RENAME COLUMN d TO `the day`",
        f"{alter} DROP COLUMN ts",
        f"{alter} ADD COLUMN ts STRING FIRST",
        f"{alter} RENAME COLUMN point.x TO z",
        f"{alter} DROP COLUMN point.y",
        f"{alter} ADD COLUMNS (point.y INT, point.x STRING, items.element.c DATE)",
        f"INSERT INTO {name} VALUES ('t', 700, 'p9', 1, 2, NULL, struct(1, 2, 'x'), array(struct(1, 'b', NULL)), NULL)",
    )
    everything = f"SELECT *, _spec_id, _partition, input_file_name() FROM {name} ORDER BY id"
    assert not by_icebergs_reader(compare(spark, everything, variants=BOTH))
    # The older files have no field of this struct that the query wants.
    assert by_icebergs_reader(compare(spark, f"SELECT id, part, point.y, _pos FROM {name} ORDER BY id", variants=BOTH))
    for version in ("first", "side"):
        compare(spark, f"SELECT * FROM {name} VERSION AS OF '{version}' ORDER BY id")
    compare(spark, f"SELECT count(a.ts), count(b.ts) FROM {name} a JOIN {name} VERSION AS OF 'first' b USING (id)")
    compare(spark, f"SELECT part, sum(id) FROM {name} WHERE id = -1 GROUP BY part")
    compare(spark, f"SELECT part, first(id), last(f) FROM {name} WHERE id < 500 GROUP BY part")
    compare(spark, f"SELECT count(*), max(id) FROM {name}")
    assert "Iceberg's metadata" in str(compare(spark, f"SELECT sum(record_count) FROM {name}.files", "mixed"))
    assert "_deleted" in str(compare(spark, f"SELECT _deleted, sum(id) FROM {name} GROUP BY 1", "mixed"))
    on_spark(spark, f"{alter} SET TBLPROPERTIES ('write.format.default' = 'orc')", f"INSERT INTO {name} TABLE {name}")
    assert "format ORC" in str(compare(spark, f"SELECT part, sum(id) FROM {name} GROUP BY part", "mixed"))


@pytest.mark.long
def test_deletion_vectors_defaults_and_lineage(spark):
    name, iceberg = "ice.scans.v3", spark._jvm.org.apache.iceberg
    on_spark(
        spark,
        f"CREATE TABLE {name} USING iceberg TBLPROPERTIES ('format-version' = '3', {MERGE_ON_READ}, {SMALL_PARTS})"
        f" AS {ROWS.format(0, 3000)}",
        f"DELETE FROM {name} WHERE id % 5 = 0",
        f"UPDATE {name} SET f = 0 WHERE id % 11 = 0",
    )
    text, default = getattr(iceberg.types, "Types$StringType").get(), iceberg.expressions.Expressions.lit("old")
    changes = java_table(spark, name).updateSchema().addColumn("note", text, default)
    changes.addColumn("point", "note", text, None, default).commit()
    on_spark(
        spark,
        f"REFRESH TABLE {name}",
        f"INSERT INTO {name} SELECT id + 5000, part, price, f, ts, d, NULL, items, tags, NULL FROM {name} WHERE id < 9",
    )
    query = f"SELECT *, _row_id, _last_updated_sequence_number FROM {name} ORDER BY id"
    assert not by_icebergs_reader(compare(spark, query, variants=BOTH))
    compare(spark, f"SELECT note, count(*), sum(_pos) FROM {name} WHERE id > 2000 GROUP BY note", variants=BOTH)


def delete_by_equality(spark, name, path, field, values, key):
    """`key` is the id of the `field`, or of a field within it."""
    pq.write_table(pa.table([values], schema=pa.schema([field])), path, store_schema=False)
    table, ids = java_table(spark, name), spark.sparkContext._gateway.new_array(spark._jvm.int, 1)
    ids[0] = key
    file = spark._jvm.org.apache.iceberg.FileMetadata.deleteFileBuilder(table.spec()).ofEqualityDeletes(ids)
    file = file.withPath(str(path)).withFileSizeInBytes(path.stat().st_size).withRecordCount(len(values))
    table.newRowDelta().addDeletes(file.build()).commit()
    on_spark(spark, f"REFRESH TABLE {name}")


def with_id(name, type_, number):
    return pa.field(name, type_, metadata={"PARQUET:field_id": str(number)})


@pytest.mark.long
def test_deletes_by_equality(spark, tmp_path):
    name = "ice.scans.keyed"
    on_spark(
        spark,
        f"CREATE TABLE {name} USING iceberg TBLPROPERTIES ({MERGE_ON_READ}, {SMALL_PARTS}) AS {ROWS.format(0, 3000)}",
    )
    spark.sql(f"DELETE FROM {name} WHERE id % 5 = 0")
    delete_by_equality(spark, name, tmp_path / "a.parquet", with_id("id", pa.int32(), 1), range(0, 3000, 7), 1)
    on_spark(spark, f"INSERT INTO {name} {ROWS.format(7, 8)}")
    kept = [id_ for id_ in range(3000) if (id_ % 5 and id_ % 7) or id_ == 7]
    assert [row.id for row in answer(spark, f"SELECT id FROM {name} ORDER BY id").rows] == kept
    compare(spark, f"SELECT part, count(*), sum(f), max(_partition) FROM {name} GROUP BY part", variants=BOTH)
    halves = (f"SELECT part, id FROM {name} WHERE {half}" for half in ("id BETWEEN 5 AND 99", "id > 2000 OR id = 7"))
    compare(spark, " UNION ".join(halves))

    delete_by_equality(spark, name, tmp_path / "b.parquet", with_id("part", pa.string(), 2), ["p1", None], 2)
    if spark.version >= "4":  # Before that, Iceberg's own reader can't find a key that was dropped.
        on_spark(spark, f"ALTER TABLE {name} DROP COLUMN part")
    compare(spark, f"SELECT count(*), sum(id) FROM {name}")
    point, x = (java_table(spark, name).schema().findField(path).fieldId() for path in ("point", "point.x"))
    field = with_id("point", pa.struct([with_id("x", pa.int32(), x)]), point)
    delete_by_equality(spark, name, tmp_path / "c.parquet", field, [{"x": 2}], x)
    assert "nested field" in str(compare(spark, f"SELECT sum(point.x) FROM {name}", "mixed"))


@pytest.mark.long
def test_each_type_as_a_partition_and_as_a_default(spark):
    name, iceberg = "ice.scans.typed", spark._jvm.org.apache.iceberg
    values = {
        "BooleanType": "true",
        "IntegerType": "-7",
        "LongType": "9000000000",
        "FloatType": "1.5F",
        "DoubleType": "-0.25D",
        "StringType": "'it\\'s 100% ü/*'",
        "DateType": "DATE '1500-02-03'",
        "BinaryType": "X'00ff'",
        "zoned": "TIMESTAMP '1850-01-02 03:04:05.000006'",
        "local": "TIMESTAMP_NTZ '2030-01-02 03:04:05'",
        "exact": "-12345678901234567890.12",
    }
    row = ", ".join(f"IF(id = 0, NULL, {value}) {column}" for column, value in values.items())
    on_spark(
        spark,
        f"CREATE TABLE {name} USING iceberg PARTITIONED BY ({', '.join(values)}) TBLPROPERTIES ('format-version' = '3')"
        f" AS SELECT id, {row} FROM range(0, 3, 1, 1)",
    )
    table = java_table(spark, name)
    changes, parser = table.updateSchema(), iceberg.SingleValueParser
    defaults = (
        "true", "1", "2", "0.1", "0.1", '"a"', '"1400-01-01"', '"0A"',
        '"1800-01-01T00:00:00+00:00"', '"1800-01-01T00:00:00"', '"1.50"',
    )  # fmt: skip
    for column, text in zip(values, defaults, strict=True):
        type_ = table.schema().findType(column)
        changes.addColumn(f"new_{column}", type_, iceberg.expressions.Expressions.lit(parser.fromJson(type_, text)))
    changes.commit()
    on_spark(spark, f"REFRESH TABLE {name}")
    as_text = spark.sql(f"SELECT *, _partition p FROM {name}").selectExpr("id", "struct(*) s")
    assert not by_icebergs_reader(compare(spark, lambda: as_text.selectExpr("id", "to_json(s)").orderBy("id")))
    table.updateSchema().addColumn("u", getattr(iceberg.types, "Types$UUIDType").get()).commit()
    on_spark(spark, f"REFRESH TABLE {name}")
    assert "type uuid" in str(compare(spark, f"SELECT u, sum(id) FROM {name} GROUP BY u", "mixed"))


@pytest.mark.long
def test_appends_between_two_snapshots(spark):
    name = "ice.scans.appended"
    on_spark(spark, f"CREATE TABLE {name} (id BIGINT) USING iceberg")
    compare(spark, f"SELECT sum(id) FROM {name}")
    on_spark(spark, *(f"INSERT INTO {name} SELECT id FROM range({first}, {first + 9})" for first in (0, 100, 200)))
    first, second, _ = answer(spark, f"SELECT snapshot_id FROM {name}.history ORDER BY made_current_at", STOCK).rows
    between = {"start-snapshot-id": first[0], "end-snapshot-id": second[0]}
    compare(spark, lambda: spark.read.options(**between).format("iceberg").load(name).orderBy("id"))
    assert "Changelog" in str(compare(spark, f"SELECT sum(id) FROM {name}.changes", "mixed"))


@pytest.mark.long
def test_imported_files_are_found_by_the_name_mapping(spark, tmp_path):
    name = "ice.scans.imported"
    with configured(spark, STOCK | {"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"}):
        spark.sql(ROWS.format(2000, 2100)).drop("d", "ts").write.partitionBy("part").parquet(f"{tmp_path}/old files")
    on_spark(
        spark,
        f"CREATE TABLE {name} USING iceberg PARTITIONED BY (part) AS {ROWS.format(0, 50)}",
        f"CALL ice.system.add_files('scans.imported', '`parquet`.`{tmp_path}/old files`')",
        f"ALTER TABLE {name} RENAME COLUMN price TO cost",
        f"ALTER TABLE {name} RENAME COLUMN point.x TO z",
        f"ALTER TABLE {name} DROP COLUMN f",
        f"ALTER TABLE {name} ADD COLUMN f FLOAT",
    )
    assert not by_icebergs_reader(compare(spark, f"SELECT * FROM {name} ORDER BY id"))
    on_spark(spark, f"ALTER TABLE {name} DROP PARTITION FIELD part", f"INSERT INTO {name} TABLE {name}")
    assert by_icebergs_reader(compare(spark, f"SELECT part, sum(cost) FROM {name} GROUP BY part"))


@pytest.mark.long
def test_files_come_through_the_tables_own_file_io(spark, tmp_path):
    """The file system is mounted only in this catalog's settings."""
    catalog = {
        "": "org.apache.iceberg.spark.SparkCatalog",
        ".type": "hadoop",
        ".warehouse": "viewfs://lake/tables",
        ".hadoop.fs.viewfs.mounttable.lake.link./tables": tmp_path.as_uri(),
        ".hadoop.fs.viewfs.impl.disable.cache": "true",
    }
    with configured(spark, {f"spark.sql.catalog.mounted{key}": value for key, value in catalog.items()}):
        on_spark(
            spark,
            f"CREATE TABLE mounted.db.t USING iceberg PARTITIONED BY (part) TBLPROPERTIES ({MERGE_ON_READ})"
            f" AS {ROWS.format(0, 300)}",
            "DELETE FROM mounted.db.t WHERE id % 5 = 0",
            "ALTER TABLE mounted.db.t ADD COLUMN point.z INT",
        )
        assert not by_icebergs_reader(compare(spark, "SELECT *, _file FROM mounted.db.t ORDER BY id", variants=BOTH))
        assert by_icebergs_reader(compare(spark, "SELECT id, point.z FROM mounted.db.t ORDER BY id"))


@pytest.mark.long
@pytest.mark.parametrize(("file_format", "where"), [("parquet", "native"), ("orc", "mixed")])
def test_join_keys_prune_files(spark, file_format, where):
    """A file that the keys rule out is not opened, so it may be gone."""
    name, keys = f"ice.scans.facts_{file_format}", f"ice.scans.keys_{file_format}"
    on_spark(
        spark,
        f"CREATE TABLE {name} USING iceberg PARTITIONED BY (bucket(4, id))"
        f" TBLPROPERTIES ('write.format.default' = '{file_format}') AS SELECT id, id * 2 n FROM range(4000)",
        f"CREATE TABLE {keys} USING iceberg AS SELECT id, 'k' || id name FROM range(0, 20, 1, 1)",
    )
    query = f"SELECT /*+ BROADCAST(k) */ sum(n) FROM {name} f JOIN {keys} k ON f.id = k.id WHERE k.name = 'k7'"
    grouped = {
        "spark.sql.sources.v2.bucketing.enabled": "true",
        "spark.sql.iceberg.planning.preserve-data-grouping": "true",
    }
    compare(
        spark,
        f"SELECT /*+ MERGE(a) */ sum(a.n + b.n) FROM {name} a JOIN {name} b USING (id)",
        "mixed",
        settings=grouped,
    )
    unneeded = answer(spark, f"SELECT _file FROM {name} GROUP BY 1 HAVING NOT bool_or(id = 7)", STOCK).rows
    assert len(unneeded) == 3
    for (path,) in unneeded:
        java_table(spark, name).io().deleteFile(path)
    compare(spark, query, where, variants=BOTH)


@pytest.mark.long
def test_a_copy_on_write_scan_reads_the_files_that_are_replaced(spark):
    def history(name, settings):
        on_spark(spark, f"CREATE TABLE {name} USING iceberg PARTITIONED BY (part) AS {ROWS.format(0, 300)}")
        with configured(spark, settings):
            for statement in (
                f"DELETE FROM {name} WHERE id IN (SELECT id * 3 FROM range(20))",
                f"UPDATE {name} SET f = 0 WHERE id IN (SELECT id * 3 + 1 FROM range(20))",
                f"""MERGE INTO {name} t USING (SELECT id * 3 + 2 id FROM range(20) GROUP BY 1) s ON t.id = s.id
                    WHEN MATCHED THEN UPDATE SET price = 0""",
            ):
                report = stoker.report(spark.sql(statement))
                assert ("BatchScan" in report.native_operators) == (settings != STOCK), report
            spark.sql(f"CALL ice.system.rewrite_data_files(table => '{name}', options => map('rewrite-all', 'true'))")
        counts = "summary['deleted-data-files'], summary['deleted-records'], summary['added-records']"
        queries = f"SELECT * FROM {name} ORDER BY id", f"SELECT {counts} FROM {name}.snapshots ORDER BY committed_at"
        return [answer(spark, query, STOCK).rows for query in queries]

    wanted = history("ice.scans.stock", STOCK)
    assert [row[0] for row in wanted[1][1:4]] == ["1", "1", "1"]
    for number, settings in enumerate(({}, FORCE_RERUN)):
        assert history(f"ice.scans.copied{number}", settings) == wanted


@pytest.mark.long
@pytest.mark.parametrize("version", [2, 3])
def test_two_versions_of_a_file_keep_their_own_deletes(spark, version):
    name = f"ice.scans.twice{version}"
    on_spark(
        spark,
        f"CREATE TABLE {name} USING iceberg TBLPROPERTIES ('format-version' = '{version}', {MERGE_ON_READ})"
        " AS SELECT id FROM range(0, 100, 1, 1)",
        f"DELETE FROM {name} WHERE id % 5 = 0",
        f"ALTER TABLE {name} CREATE TAG earlier",
        f"DELETE FROM {name} WHERE id % 7 = 0",
    )
    compare(spark, f"SELECT id FROM {name} VERSION AS OF 'earlier' EXCEPT SELECT id FROM {name}", variants=BOTH)


@pytest.mark.long
def test_a_file_has_the_lineage_that_each_branch_gave_it(spark):
    name = "ice.scans.picked"
    on_spark(
        spark,
        f"CREATE TABLE {name} (id BIGINT) USING iceberg TBLPROPERTIES ('format-version' = '3')",
        f"INSERT INTO {name} VALUES (-1)",
        f"ALTER TABLE {name} CREATE BRANCH side",
        f"INSERT INTO {name}.branch_side SELECT id FROM range(0, 9, 1, 1)",
        f"INSERT INTO {name} VALUES (-2)",
    )
    table = java_table(spark, name)
    table.manageSnapshots().cherrypick(table.snapshot("side").snapshotId()).commit()
    on_spark(spark, f"REFRESH TABLE {name}")
    rows = "SELECT id, _row_id, _last_updated_sequence_number FROM {} WHERE id >= 0"
    query = " UNION ".join(map(rows.format, (name, f"{name} VERSION AS OF 'side'")))
    assert len(answer(spark, query, STOCK).rows) == 18
    compare(spark, query)
