"""Splits that Spark's own readers read inside native tasks, and the columns that describe a row's file."""

import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, answer, compare, configured, place

EVERY_WAY = ({}, DISTRIBUTED, FORCE_RERUN)
V2 = {"spark.sql.sources.useV1SourceList": ""}
SMALL_PIECES = {"spark.sql.files.maxPartitionBytes": "8k", "spark.sql.files.openCostInBytes": "1k"}
LEGACY = {f"spark.sql.parquet.{kind}RebaseModeInWrite": "LEGACY" for kind in ("datetime", "int96")}


def saved(spark, query, path, kind="parquet", settings=None, **options):
    with configured(spark, STOCK | (settings or {})):
        spark.sql(query).write.save(str(path), kind, "append", **options)


def took_files(report):
    return any("Spark's reader took some files" in note for note in report.decisions)


@pytest.fixture
def orc(spark, tmp_path_factory):
    if not (folder := tmp_path_factory.getbasetemp() / "orc").exists():
        saved(spark, "SELECT id, k, g, i, n, s, d, a, r, b FROM t", folder, "orc", partitionBy="b")
    return folder


@pytest.mark.parametrize("settings", [{}, V2], ids=["v1", "v2"])
def test_batches_enter_the_task_that_consumes_them(spark, orc, settings):
    def query():
        rows = spark.read.orc(str(orc)).where("i > 0").selectExpr("k", "g + 1 AS h", "n", "s", "b", "a", "r")
        joined = rows.join(spark.table("v").select("k"), "k")
        return joined.groupBy("h", "b").agg(F.sum("n"), F.max("s"), F.count("a"), F.count("r"))

    compare(spark, query, "mixed", settings=settings, variants=(DISTRIBUTED, FORCE_RERUN))
    report = compare(spark, query, "mixed", settings=settings)
    assert report.spark_operators == ["BatchScan" if settings else "Scan orc"]
    assert report.reasons
    assert "input 0: Spark's reader fed batches straight to the tasks" in report.decisions


def test_picks_follow_sparks_order_of_the_pieces(spark, orc):
    wanted = {row.g: row.id for row in answer(spark, f"SELECT g, id FROM orc.`{orc}`", STOCK | SMALL_PIECES).rows}
    for settings in ({}, DISTRIBUTED):
        got = answer(spark, f"SELECT g, last(id) FROM orc.`{orc}` GROUP BY g", SMALL_PIECES | settings)
        assert (dict(got.rows), place(got.report)) == (wanted, "mixed")


@pytest.mark.parametrize(
    ("adaptive", "key"),
    [
        ("true", "2"),
        pytest.param("false", "2", marks=pytest.mark.long),
        pytest.param("true", "(SELECT max(id) FROM v WHERE id < 3)", marks=pytest.mark.long),
    ],
)
def test_partitions_are_pruned_by_a_native_joins_keys(spark, orc, adaptive, key):
    query = f"SELECT x.g, count(*) FROM orc.`{orc}` x JOIN v ON x.b = v.b WHERE v.id = {key} GROUP BY 1"
    settings = {"spark.sql.adaptive.enabled": adaptive}
    compare(spark, query, "mixed", settings=settings, variants=(DISTRIBUTED, FORCE_RERUN))
    report = compare(spark, query, "mixed", settings=settings)
    assert "BroadcastHashJoin" in report.native_operators
    matching = sum(row[1] for row in answer(spark, query, STOCK).rows)
    assert 0 < matching <= report.metrics["rowsRead"] < matching + 100


@pytest.mark.parametrize(
    "rows",
    [
        "{0} x WHERE x.id = {2}",
        "{0} x WHERE (x.p = {2} AND x.id >= 0) OR (x.p = 9 AND x.id = 1)",
        "{0} x JOIN {1} y ON x.p = y.p WHERE y.id = {2}",
    ],
    ids=["data", "partitions", "keys"],
)
def test_a_scan_is_pruned_by_the_value_that_filters_its_rows(spark, tmp_path, rows):
    """Any group may come first, and each has one row. Two runs of the subquery need not agree."""
    numbers = "SELECT id, int(id) p FROM range(0, 6, 1, 1)"
    saved(spark, numbers, tmp_path / "orc", "orc", partitionBy="p")
    saved(spark, numbers, tmp_path / "keys")
    keys = f"parquet.`{tmp_path}/keys`"
    pick = f"(SELECT first(id) FROM (SELECT id, count(*) c FROM {keys} GROUP BY id) WHERE c > 0)"
    query = "SELECT count(*) FROM " + rows.format(f"orc.`{tmp_path}/orc`", keys, pick)
    report = compare(spark, query, "mixed")
    assert "JOIN" in rows or "Filter" in report.spark_operators


@pytest.mark.long
@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM {0}",
        "SELECT count(*), max(s) FROM {0} WHERE b AND length(string(b)) = 9",
        "SELECT x.k, count(*) FROM {0} x JOIN {0} y ON x.id = y.k GROUP BY 1",
        "SELECT id FROM v WHERE k NOT IN (SELECT id FROM {0} WHERE id > 3)",
        "SELECT g, count(*) FROM {0} WHERE b = (SELECT max(b) FROM v) GROUP BY g",
        "SELECT id, s FROM {0} ORDER BY id DESC LIMIT 5",
    ],
)
@pytest.mark.parametrize("reader", [{}, V2, {"spark.sql.orc.enableVectorizedReader": "false"}])
def test_shapes_of_query(spark, orc, query, reader):
    def frame():
        spark.read.orc(str(orc)).createOrReplaceTempView("orcs")
        return spark.sql(query.format("orcs"))

    variants = ({}, DISTRIBUTED, {"spark.sql.adaptive.enabled": "false"})
    compare(spark, frame, "mixed", settings=reader, variants=variants)


def test_sparks_reader_tells_how_it_cuts_the_files(spark):
    query = "SELECT _metadata.file_block_start, _metadata.file_block_length, count(*) FROM parquet.`{}` GROUP BY 1, 2"
    compare(spark, query.format(spark.table("t").inputFiles()[0]), "mixed", settings=SMALL_PIECES)


def test_sparks_own_query_for_pruning_keys(spark, orc):
    query = f"SELECT x.id FROM orc.`{orc}` x JOIN v ON x.b = v.b WHERE v.id = 2"
    settings = {
        "spark.sql.optimizer.dynamicPartitionPruning.reuseBroadcastOnly": "false",
        "spark.sql.optimizer.dynamicPartitionPruning.fallbackFilterRatio": "100",
        "spark.sql.autoBroadcastJoinThreshold": "-1",
    }
    compare(spark, query, "mixed", settings=settings)


def test_damaged_file_of_another_format(spark, tmp_path):
    saved(spark, "SELECT id FROM v", tmp_path, "orc")
    (tmp_path / "broken.orc").write_bytes(b"x" * 100)

    def query():
        return spark.read.schema("id long").orc(str(tmp_path)).groupBy().sum()

    compare(spark, query, "rerun", raises=answer(spark, query, STOCK).error or "an error")
    compare(spark, query, "mixed", settings={"spark.sql.files.ignoreCorruptFiles": "true"})


def test_one_odd_file_among_plain_ones(spark, tmp_path):
    rows = "SELECT id, id % 2 p, date_add(DATE '{0}-01-01', int(id)) d, TIMESTAMP '{0}-01-01' ts, r FROM t"
    saved(spark, rows.format(2000), tmp_path, partitionBy="p")
    saved(spark, rows.format(1200), tmp_path, settings=LEGACY | {"parquet.block.size": "2048"}, partitionBy="p")
    table = f"parquet.`{tmp_path}`"
    totals = f"SELECT p, year(d), count(*), string(min(ts)), max(r.q) FROM {table} WHERE id > 5 GROUP BY 1, 2"
    compare(spark, totals, variants=EVERY_WAY[1:])
    assert took_files(compare(spark, totals))
    picks = f"SELECT id % 5, string(first(d)), string(last(d)) FROM {table} GROUP BY 1"
    compare(spark, picks, settings=SMALL_PIECES, variants=({}, DISTRIBUTED))
    assert not took_files(compare(spark, f"SELECT sum(id) FROM {table}"))


def test_recent_dates_in_a_legacy_calendar_need_no_reader(spark, tmp_path):
    saved(spark, "SELECT DATE '2000-01-01' d, TIMESTAMP '2000-01-01' ts", tmp_path, settings=LEGACY)
    assert not took_files(compare(spark, f"SELECT * FROM parquet.`{tmp_path}`"))


def test_odd_file_with_the_last_date_is_rerun(spark, tmp_path):
    days = pa.array([2**31 - 1], pa.int32()).view(pa.date32())
    pq.write_table(pa.table({"a": [1], "A": [2], "d": days}), tmp_path / "data.parquet")

    def query():
        return spark.read.schema("a long, d date").parquet(str(tmp_path)).selectExpr("a", "year(d)")

    compare(spark, query, "rerun", settings={"spark.sql.caseSensitive": "true"})


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_files_that_are_gone_or_corrupt_are_ignored_as_asked(spark, tmp_path, kind):
    for number in range(3):
        saved(spark, f"SELECT {number}L id", tmp_path / f"p={number}", kind)
    if kind == "parquet":
        (tmp_path / "p=0" / "broken.parquet").write_bytes(b"x" * 100)
    table = spark.read.load(str(tmp_path), kind, "id long", ignoreMissingFiles=True, ignoreCorruptFiles=True)
    next((tmp_path / "p=1").glob("part-*")).unlink()
    compare(spark, lambda: table.where("id >= 0"), variants=({}, DISTRIBUTED))


@pytest.mark.parametrize("kind", ["parquet", "json"])
def test_metadata_and_file_names(spark, tmp_path, kind):
    folder = tmp_path / "a b%é"
    saved(spark, "SELECT id, g FROM u", folder, kind, {"parquet.block.size": "1024"}, partitionBy="g")
    fields = ["file_path", "file_name", "file_size", "file_modification_time", *["row_index"] * (kind == "parquet")]

    def described():
        rows = spark.read.load(str(folder), kind, "id long, g long").where("id % 7 = 1")
        return rows.select("*", *(f"_metadata.{name}" for name in fields), F.input_file_name())

    def chosen():
        rows = spark.read.load(str(folder), kind, "id long, g long")
        some = rows.where("_metadata.file_path LIKE '%g=1%'").select("id")
        others = rows.where("input_file_name() LIKE '%g=2%'").select("id")
        return some.union(others).union(rows.select("id")).groupBy().sum()

    compare(spark, described, variants=EVERY_WAY)
    compare(spark, chosen)


def test_file_name_above_other_operators_is_sparks(spark, orc):
    compare(spark, f"SELECT id, input_file_name() FROM orc.`{orc}` WHERE id < 9", "spark")
    compare(spark, "SELECT explode(a), input_file_name() FROM (SELECT * FROM v LIMIT 100)", "spark")


def test_odd_file_in_a_folder_with_an_odd_name(spark, tmp_path):
    (folder := tmp_path / "a b%20é#?").mkdir()
    table = pa.table({"file_row_number": range(100), "d": [datetime.date(2000, 1, 1)] * 100})
    pq.write_table(table, folder / "data.parquet", row_group_size=30)

    def query():
        return spark.read.parquet(str(tmp_path), recursiveFileLookup=True).select("*", "_metadata.row_index")

    assert took_files(compare(spark, query, ordered=True))
