"""Native Parquet writes: stock Spark reads back what it would have written itself."""

import itertools
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import stoker
from tests import sessions
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, answer, assert_same_rows, configured, place

_numbers = itertools.count()


def files_in(folder):
    return sorted(Path(folder).rglob("*.parquet"))


def folders_in(folder):
    return {file.parent.relative_to(folder) for file in files_in(folder)}


def read_back(spark, folder):
    return answer(spark, lambda: spark.read.parquet(str(folder)), STOCK)


@pytest.fixture
def written(spark, tmp_path):
    """Writes a query's rows on both engines, compares the results, and gives Stoker's last folder."""

    def check(query, writer=lambda write: write, where="native", settings=None, variants=({},)):
        def run(variant):
            folder = tmp_path / str(next(_numbers))
            with configured(spark, (settings or {}) | variant):
                frame = spark.sql(query) if isinstance(query, str) else query()
                writer(frame.write).parquet(str(folder))
                return folder, stoker.report(frame)

        stock, _ = run(STOCK)
        wanted = read_back(spark, stock)
        for variant in variants:
            folder, report = run(variant)
            assert place(report) == ("rerun" if variant == FORCE_RERUN else where), report
            got = read_back(spark, folder)
            assert got.schema == wanted.schema
            assert_same_rows(wanted.rows, got.rows)
            assert folders_in(folder) == folders_in(stock)
            assert {path.name for path in folder.glob("_*")} == {"_SUCCESS"}
            for key, value in pq.read_metadata(files_in(stock)[0]).metadata.items():
                assert pq.read_metadata(files_in(folder)[0]).metadata[key] == value
        return folder

    return check


def test_every_type(written):
    query = "SELECT *, binary(s) raw, tinyint(i) tiny, float(x) real, array(r) rs, map(id, ts) times, n * m wide FROM u"
    written(query, variants=({}, DISTRIBUTED, FORCE_RERUN))


def test_names_and_metadata_are_kept(spark, written):
    def query():
        frame = spark.sql("SELECT id AS `a b.c`, named_struct('é x', k) AS S, 1 AS one FROM v")
        return frame.withMetadata("one", {"comment": 'it\'s "one"'})

    assert pq.read_schema(files_in(written(query))[0]).names == ["a b.c", "S", "one"]


@pytest.mark.parametrize("unit", ["INT96", "TIMESTAMP_MICROS"])
def test_times_before_1970(written, unit):
    query = "SELECT timestamp_micros(-123456789012345 * id - 1) ts, date_add(d, -int(id) * 30000) d FROM v"
    settings = {f"spark.sql.parquet.{kind}RebaseModeInWrite": "CORRECTED" for kind in ("datetime", "int96")}
    written(query, settings=settings | {"spark.sql.parquet.outputTimestampType": unit})


def test_old_date_is_refused_where_spark_refuses_it(spark, tmp_path):
    with configured(spark, {"spark.sql.parquet.datetimeRebaseModeInWrite": "EXCEPTION"}):
        frame = spark.sql("SELECT array(date_add(d, -300000)) FROM v")
        with pytest.raises(Exception, match="WRITE_ANCIENT_DATETIME"):
            frame.write.parquet(str(tmp_path / "out"))
    assert not files_in(tmp_path)


def test_nan_is_found_by_a_filter(spark, written):
    folder = written("SELECT IF(id = 3, double('NaN'), id) AS x FROM v")
    assert len(answer(spark, f"SELECT * FROM parquet.`{folder}` WHERE x > 100", STOCK).rows) == 1


def test_floats_keep_their_bounds_until_a_nan_comes(spark, written):
    query = "SELECT named_struct('x', IF(id = 4000, double('NaN'), id)) s, double(id) y FROM range(5000) ORDER BY id"
    folder = written(query, lambda write: write.option("parquet.block.size", 8000))
    groups = [pq.read_metadata(file).row_group(0) for file in files_in(folder)]
    assert [[group.column(leaf).is_stats_set for leaf in (0, 1)] for group in groups] == [[True, True], [False, True]]


def test_int96_is_not_taken_for_impalas(spark, written):
    impala = {"spark.sql.parquet.int96TimestampConversion": "true", "spark.sql.session.timeZone": "Asia/Tokyo"}
    folder = written("SELECT ts FROM v")
    shifted = answer(spark, f"SELECT unix_micros(ts) FROM parquet.`{folder}`", STOCK | impala)
    assert_same_rows(answer(spark, "SELECT unix_micros(ts) FROM v").rows, shifted.rows)


def test_values_that_share_a_folder(spark, tmp_path):
    frame = spark.sql("SELECT id, array(NULL, '', '__HIVE_DEFAULT_PARTITION__')[id % 3] s FROM v")
    frame.write.partitionBy("s").parquet(str(tmp_path / "out"))
    assert place(stoker.report(frame)) == "native"
    assert [pq.read_metadata(file).num_rows for file in files_in(tmp_path)] == [12]


def test_timestamp_partitions_in_a_regional_zone_are_left_to_spark(written):
    written("SELECT id, ts FROM v", lambda write: write.partitionBy("ts").option("timeZone", "Europe/Rome"), "mixed")


@pytest.mark.parametrize("columns", [["s"], ["b", "g"], ["d", "n"], ["ts"]], ids=str)
def test_partition_by(written, columns):
    query = "SELECT id, IF(id = 1, 'a/b=c%', s) s, b, g, d, n, ts FROM v"
    written(query, lambda write: write.partitionBy(columns), variants=({}, DISTRIBUTED))


def test_partitioned_rerun_is_sorted_for_sparks_writer(written):
    written("SELECT k, s, count(*) FROM u GROUP BY ALL", lambda write: write.partitionBy("s"), variants=(FORCE_RERUN,))


def test_no_rows_leave_a_file_with_the_schema(written):
    assert len(files_in(written("SELECT * FROM v WHERE i * id > 100000", variants=({}, DISTRIBUTED)))) == 1


def test_max_records_per_file(written):
    folder = written("SELECT id, b FROM t", lambda write: write.partitionBy("b").option("maxRecordsPerFile", 100))
    assert max(pq.read_metadata(file).num_rows for file in files_in(folder)) == 100


def test_repartition_by_the_partition_column_gives_one_file_each(spark, written):
    def query():
        return spark.table("t").repartition("s").sortWithinPartitions("s", "id")

    folder = written(
        query, lambda write: write.partitionBy("s").option("parquet.block.size", 2000), variants=({}, DISTRIBUTED)
    )
    assert len(files_in(folder)) == len(folders_in(folder))
    assert all((ids := pq.ParquetFile(file).read()["id"].to_pylist()) == sorted(ids) for file in files_in(folder))


def test_one_sorted_file(spark, written):
    (file,) = files_in(written(lambda: spark.table("t").orderBy("i", "id").coalesce(1), variants=({}, DISTRIBUTED)))
    rows = [(row["i"] is not None, row["i"], row["id"]) for row in pq.read_table(file).to_pylist()]
    assert rows == sorted(rows)


@pytest.mark.parametrize("codec", ["none", "gzip", "zstd", "lz4_raw"])
def test_encoding_options(spark, written, codec):
    if codec == "lz4_raw" and spark.version < "4":
        pytest.skip("this Spark spells it otherwise")
    options = {"compression": codec, "parquet.block.size": "4096", "parquet.enable.dictionary": "false"}
    folder = written("SELECT id, s FROM t", lambda write: write.options(**options))
    groups = [meta.row_group(n) for meta in map(pq.read_metadata, files_in(folder)) for n in range(meta.num_row_groups)]
    assert len(groups) > 3
    assert groups[0].column(1).compression == {"none": "UNCOMPRESSED", "lz4_raw": "LZ4"}.get(codec, codec.upper())
    assert not groups[0].column(1).has_dictionary_page


def test_compression_level(written):
    def size(level):
        options = {"compression": "zstd", "parquet.compression.codec.zstd.level": level}
        folder = written("SELECT string(id * id) FROM range(5000)", lambda write: write.options(**options))
        return sum(file.stat().st_size for file in files_in(folder))

    assert size(19) != size(1)


@pytest.mark.parametrize("option", ["parquet.bloom.filter.enabled", "spark.sql.parquet.writeLegacyFormat"])
def test_other_options_are_left_to_spark(written, option):
    written("SELECT id FROM v", lambda write: write.option(option, "true"), "mixed")


def test_save_modes(spark, tmp_path):
    out, frame = str(tmp_path / "out"), spark.table("v")
    for mode, rows in (("error", 12), ("append", 24), ("ignore", 24), ("overwrite", 12)):
        frame.write.mode(mode).parquet(out)
        assert place(stoker.report(frame)) == "native"
        assert len(read_back(spark, out).rows) == rows
    with pytest.raises(Exception, match="PATH_ALREADY_EXISTS"):
        frame.write.parquet(out)


def test_tables_with_static_and_dynamic_overwrites(spark):
    statements = [
        "CREATE TABLE {} USING parquet PARTITIONED BY (g) AS SELECT id, s, g FROM u",
        "INSERT INTO {} SELECT id, s, 7 FROM v",
        "INSERT OVERWRITE {} PARTITION (g = 1) SELECT id, 'static' FROM v",
        "INSERT OVERWRITE {0} SELECT id, 'dynamic', g FROM {0} WHERE g > 4",
    ]
    for name, engine in (("stock", STOCK), ("native", {})):
        with configured(spark, engine | {"spark.sql.sources.partitionOverwriteMode": "dynamic"}):
            places = [place(stoker.report(spark.sql(statement.format(name)))) for statement in statements]
    assert places == ["native"] * 4
    for query in ("SELECT * FROM {}", "SHOW PARTITIONS {}"):
        assert_same_rows(*(answer(spark, query.format(name), STOCK).rows for name in ("stock", "native")))
    for name in ("stock", "native"):
        spark.sql(f"DROP TABLE {name}")


def test_a_report_names_what_was_written(spark, tmp_path):
    frame = spark.table("v").select("id")
    frame.write.json(f"{tmp_path}/out?signature=secret")
    assert str(stoker.report(frame)).startswith(f"Write on file:{tmp_path}/out (json)\n")
    with configured(spark, {"spark.sql.redaction.string.regex": "hidden"}):
        frame.write.saveAsTable("named_hidden")
    report = stoker.report(frame)
    assert (report.table, report.format) == ("spark_catalog.default.named_*********(redacted)", "parquet")
    assert place(report) == "native"
    (narrow := frame.selectExpr("int(id)")).write.insertInto("named_hidden")
    assert stoker.report(narrow).table == "spark_catalog.default.named_hidden"
    spark.sql("DROP TABLE named_hidden")
    frame.write.mode("append").save(format="noop", password="secret")
    assert (stoker.report(frame).table, stoker.report(frame).format) == (None, "noop")
    frame.collect()
    assert stoker.report(frame).format is None


def test_write_metrics(spark, tmp_path):
    spark.sql(f"CREATE TABLE counted (id long, b boolean) USING parquet PARTITIONED BY (b) LOCATION '{tmp_path}/out'")
    frame = spark.sql("INSERT INTO counted SELECT id, b FROM u")
    assert place(stoker.report(frame)) == "native"
    metrics = frame._jdf.queryExecution().executedPlan().commandPhysicalPlan().child().metrics()
    files = files_in(tmp_path / "out")
    wanted = {
        "numOutputRows": 300,
        "numParts": 3,
        "numFiles": len(files),
        "numOutputBytes": sum(f.stat().st_size for f in files),
    }
    assert {key: metrics.apply(key).value() for key in wanted} == wanted
    spark.sql("DROP TABLE counted")


@pytest.mark.parametrize("kind", ["parquet", "json"])
def test_query_that_fails_in_a_shuffle_leaves_the_old_files(spark, tmp_path, kind):
    out = str(tmp_path / "out")
    spark.table("v").select("id").write.parquet(out)
    for engine in (STOCK, {}):
        with configured(spark, engine), pytest.raises(Exception, match="DIVIDE_BY_ZERO"):
            spark.sql("SELECT g, sum(1 / (id - 5)) FROM u GROUP BY g").write.save(out, kind, "overwrite")
        assert len(read_back(spark, out).rows) == 12


def test_files_that_wait_for_their_commit_are_removed(spark, written):
    written("SELECT id, b FROM u", lambda write: write.partitionBy("b"), variants=({}, DISTRIBUTED, FORCE_RERUN))
    assert list(Path(sessions.SCRATCH).glob("blockmgr-*"))
    assert not list(Path(sessions.SCRATCH).glob("blockmgr-*/stoker-*"))


def test_overwriting_the_input_is_left_to_spark(spark, tmp_path):
    out = str(tmp_path / "out")
    spark.table("u").write.parquet(out)
    frame = spark.read.parquet(out).groupBy("g").count()
    frame.write.mode("overwrite").parquet(out)
    assert stoker.report(frame).reasons == ["the query overwrites its own input"]
    assert len(read_back(spark, out).rows) == 7
