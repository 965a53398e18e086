"""Parquet as it is really written."""

import datetime
import os
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.oracle import DISTRIBUTED, STOCK, answer, compare, configured

MOMENT = datetime.datetime(2024, 5, 6, 7, 8, 9, 123000)
TABLE = pa.table(
    {
        "tiny": pa.array([1, None, -128], pa.int8()),
        "unsigned8": pa.array([255, 0, None], pa.uint8()),
        "unsigned32": pa.array([2**32 - 1, 0, None], pa.uint32()),
        "unsigned64": pa.array([2**64 - 1, 0, None], pa.uint64()),
        "real": pa.array([0.1, float("nan"), None], pa.float32()),
        "money": pa.array([Decimal("1.25"), None, Decimal("-999.99")], pa.decimal128(5, 2)),
        "label": pa.array(["a", None, "a\0é"]).dictionary_encode(),
        "large": pa.array(["x", "", None], pa.large_string()),
        "fixed": pa.array([b"ab", None, b"\0\xff"], pa.binary(2)),
        "day": pa.array([datetime.date(1, 1, 1), None, datetime.date(9999, 12, 31)]),
        "millis": pa.array([MOMENT, None, MOMENT], pa.timestamp("ms", "Europe/Paris")),
        "local": pa.array([MOMENT, MOMENT, None], pa.timestamp("us")),
        "nested": pa.array([[{"v": [1, None]}, None], [], None]),
        "lookup": pa.array([[("k", {"z": 1.5})], None, []], pa.map_(pa.string(), pa.struct([("z", pa.float64())]))),
    }
)
WRITERS = {
    "pyarrow": lambda path: pq.write_table(TABLE, path),
    "version 2 pages": lambda path: pq.write_table(TABLE, path, data_page_version="2.0", compression="zstd"),
    "int96": lambda path: pq.write_table(TABLE, path, use_deprecated_int96_timestamps=True, compression="gzip"),
    "integer decimals": lambda path: pq.write_table(TABLE, path, store_decimal_as_integer=True, write_statistics=False),
    "no rows": lambda path: pq.write_table(TABLE[:0], path),
    "pandas": lambda path: TABLE.select(["real", "label", "money"]).to_pandas().set_index("label").to_parquet(path),
    "duckdb": lambda path: duckdb.from_arrow(TABLE).write_parquet(str(path)),
}


def read(spark, path, schema=None):
    return lambda: (spark.read.schema(schema) if schema else spark.read).parquet(str(path))


@pytest.mark.parametrize("writer", WRITERS)
def test_writer(spark, tmp_path, writer):
    if writer == "duckdb" and spark.version < "4":
        pytest.skip("this Spark cannot read the file itself")
    WRITERS[writer](tmp_path / "data.parquet")
    compare(spark, read(spark, tmp_path), ordered=True)


def test_nan_is_not_lost_to_statistics(spark, tmp_path):
    pq.write_table(pa.table({"x": [1.0, float("nan"), 2.0]}), tmp_path / "data.parquet")
    compare(spark, lambda: read(spark, tmp_path)().selectExpr("x > 100").where("x <= 2 OR isnan(x)"))


@pytest.mark.parametrize("statistics", [True, False])
def test_last_possible_date_is_not_infinity(spark, tmp_path, statistics):
    table = pa.table({"d": pa.array([0, 2**31 - 1], pa.int32()).view(pa.date32())})
    pq.write_table(table, tmp_path / "data.parquet", write_statistics=statistics)
    compare(spark, lambda: read(spark, tmp_path)().selectExpr("year(d)"), "rerun")


def test_columns_missing_reordered_and_in_another_case(spark, tmp_path):
    pq.write_table(pa.table({"A": [1], "s": [{"x": 1}]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"s": [{"Y": "y", "x": 2}], "été": ["e"], "a": [2]}), tmp_path / "2.parquet")
    compare(spark, read(spark, tmp_path, "a long, `ÉTÉ` string, s struct<x: long, y: string>, gone date"))


def test_partition_values_of_each_type(spark, tmp_path):
    with configured(spark, STOCK):
        source = spark.sql("SELECT id, s, d, n, b FROM v")
        source.write.partitionBy("s", "d", "n", "b").parquet(str(tmp_path / "out"))
    compare(spark, read(spark, tmp_path / "out", source.schema), variants=({}, DISTRIBUTED))


def test_partitions_are_skipped_by_a_joins_keys(spark, tmp_path):
    with configured(spark, STOCK):
        spark.sql("SELECT id, g FROM t").coalesce(1).write.partitionBy("g").parquet(str(tmp_path / "facts"))
        spark.sql("SELECT id AS g, id % 3 AS kind FROM v").write.parquet(str(tmp_path / "kinds"))

    def query():
        facts, kinds = read(spark, tmp_path / "facts", "id long, g long")(), read(spark, tmp_path / "kinds")()
        return facts.join(kinds.where("kind = 1"), "g").groupBy("g").count()

    for settings in ({}, DISTRIBUTED):
        assert any(
            note.startswith("facts: skipped 4 of 6 files")
            for note in compare(spark, query, settings=settings).decisions
        )


def test_partition_filter_with_a_subquery(spark, tmp_path):
    with configured(spark, STOCK):
        spark.sql("SELECT id, g FROM u").write.partitionBy("g").parquet(str(tmp_path / "out"))
    compare(spark, f"SELECT id FROM parquet.`{tmp_path}/out` WHERE g = (SELECT max(g) FROM v)")


def test_lookup_launches_a_task_for_matching_files_only(spark):
    report = compare(spark, "SELECT s FROM t WHERE id IN (700, 701)", settings=DISTRIBUTED)
    assert report.decisions[0].startswith("t: skipped 2 of 3 files")


@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: b"x" * len(data)], ids=["cut", "overwritten"])
def test_damaged_file_gives_sparks_error(spark, tmp_path, damage):
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table({"a": range(100)}), path)
    path.write_bytes(damage(path.read_bytes()))
    wanted = answer(spark, read(spark, tmp_path, "a long"), STOCK).error
    assert wanted
    compare(spark, read(spark, tmp_path, "a long"), "rerun", raises=wanted)


@pytest.mark.parametrize("name", ["data.parquet", "data[1].parquet"])
def test_file_replaced_by_one_of_equal_size_and_time_is_read_afresh(spark, tmp_path, name):
    for value in (1, 2):
        pq.write_table(pa.table({"a": [value]}), tmp_path / name)
        os.utime(tmp_path / name, (1e9, 1e9))
        compare(spark, lambda value=value: read(spark, tmp_path)().where(f"a = {value}"))


def test_scans_of_one_table_with_different_partition_filters(spark, tmp_path):
    with configured(spark, STOCK):
        source = spark.sql("SELECT id % 4 AS a, id AS b, id % 2 AS month, id % 3 AS day FROM v")
        source.write.partitionBy("month", "day").parquet(str(tmp_path / "out"))

    def query():
        table = read(spark, tmp_path / "out")()
        return table.where("day = 1").select("a").join(table.where("month = 1").select("a", "b"), "a")

    compare(spark, query)


def test_files_widened_from_different_scales(spark, tmp_path):
    if spark.version < "4":
        pytest.skip("this Spark does not widen decimals")
    for name, value, type_ in (("a" * 200, "1.5", pa.decimal128(5, 1)), ("b", "1.234", pa.decimal128(7, 3))):
        pq.write_table(pa.table({"d": pa.array([Decimal(value)], type_), name: [0]}), tmp_path / f"{name[0]}.parquet")
    compare(spark, read(spark, tmp_path, "d decimal(12, 4)"))


def test_file_listed_twice_is_read_twice(spark, tmp_path):
    path = str(tmp_path / "data.parquet")
    pq.write_table(pa.table({"x": range(200)}), path, row_group_size=50)
    compare(spark, lambda: spark.read.parquet(path, path).where("x < 50"), variants=({}, DISTRIBUTED))


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_flipped_bit_is_found_by_hadoops_checksums(spark, tmp_path, kind):
    with configured(spark, STOCK):
        spark.range(0, 30_000, 1, 1).write.save(str(tmp_path / "out"), kind, compression="none")

    def query():
        return spark.read.load(str(tmp_path / "out"), kind, "id long").groupBy().sum()

    compare(spark, query)
    (path,) = (tmp_path / "out").glob("part-*")
    data = bytearray(path.read_bytes())
    data[100_000] ^= 1
    path.write_bytes(data)
    compare(spark, query, "rerun", raises=answer(spark, query, STOCK).error or "an error")


def test_sparks_legacy_layout_and_nested_pruning(spark, tmp_path):
    with configured(spark, STOCK | {"spark.sql.parquet.writeLegacyFormat": "true"}):
        spark.sql("SELECT id, n, m, a, mp, ts, r, array(r) rs, array(struct(id, s)) full FROM v").write.parquet(
            str(tmp_path / "out")
        )
    compare(spark, read(spark, tmp_path / "out"))
    compare(spark, lambda: read(spark, tmp_path / "out")().selectExpr("r.q", "rs.p", "full.s"))


def test_hives_two_level_lists(spark, tmp_path):
    pq.write_table(TABLE.select(["nested", "lookup"]), tmp_path / "data.parquet", use_compliant_nested_type=False)
    compare(spark, read(spark, tmp_path))


def test_nanoseconds_as_longs(spark, tmp_path):
    pq.write_table(pa.table({"ns": pa.array([1, None, -(10**18) - 1], pa.timestamp("ns"))}), tmp_path / "data.parquet")
    compare(spark, read(spark, tmp_path, "ns long"), settings={"spark.sql.legacy.parquet.nanosAsLong": "true"})


def test_bucketed_and_partitioned_catalog_table(spark):
    with configured(spark, STOCK):
        spark.sql("SELECT id, k, b FROM u").write.partitionBy("b").bucketBy(3, "k").sortBy("k").saveAsTable("buckets")
    query = "SELECT a.k, count(*) FROM buckets a JOIN buckets b ON a.k = b.k WHERE a.b AND b.k IN (3, 4, 50) GROUP BY 1"
    compare(spark, query, variants=({}, DISTRIBUTED))
    spark.sql("DROP TABLE buckets")


@pytest.mark.long
def test_ten_thousand_small_files(spark, tmp_path):
    for number in range(10_000):
        pq.write_table(pa.table({"a": [number, None]}), tmp_path / f"{number}.parquet")
    table = read(spark, tmp_path, "a long")()
    compare(spark, lambda: table.groupBy().sum(), variants=({}, {"spark.stoker.singleTask.maxBytes": "0"}))


@pytest.mark.long
@pytest.mark.parametrize(
    ("keys", "where"), [("ab", "native"), ("aba", "rerun"), ([*map(str, range(70)), "9"], "rerun")]
)
def test_a_map_with_a_repeated_key_is_left_to_spark(spark, tmp_path, keys, where):
    maps = [[(key, [place, None]) for place, key in enumerate(keys)], [], None, [("a", None)]]
    column = pa.array(maps, pa.map_(pa.string(), pa.list_(pa.int32())))
    pq.write_table(pa.table({"m": column}), path := tmp_path / "maps.parquet")
    compare(spark, f"SELECT m['a'], map_values(m), size(m) FROM parquet.`{path}`", where)
