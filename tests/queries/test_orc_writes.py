"""Native writes of ORC: Spark reads from them what it reads from its own files, also where statistics let it skip."""

import itertools
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

import stoker
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, answer, assert_same_rows, configured, place

pytestmark = pytest.mark.long
_numbers = itertools.count()


@pytest.fixture
def written(spark, tmp_path):
    """Writes on both engines, compares what Spark reads back, and gives the two last folders and the report."""

    def check(query, where="native", variants=({},), one_file=False, **options):
        def run(variant):
            folder = tmp_path / str(next(_numbers))
            with configured(spark, variant):
                frame = spark.sql(query).coalesce(1) if one_file else spark.sql(query)
                frame.write.save(str(folder), "orc", **options)
                report = stoker.report(frame)
            as_json = (
                f"SELECT to_json(struct(*), map('timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')) FROM orc.`{folder}`"
            )
            return folder, report, spark.read.orc(str(folder)).schema, answer(spark, as_json, STOCK).rows

        stock, _, schema, rows = run(STOCK)
        for variant in variants:
            folder, report, own_schema, own_rows = run(variant)
            assert place(report) == ("rerun" if variant == FORCE_RERUN else where), report
            assert own_schema == schema
            assert_same_rows(rows, own_rows)
        return stock, folder, report

    return check


@pytest.fixture
def in_utc(spark):
    """ORC holds the wall-clock times of the JVM's zone."""
    zones = spark._jvm.java.util.TimeZone
    before = zones.getDefault()
    zones.setDefault(zones.getTimeZone("UTC"))
    yield zones
    zones.setDefault(before)


@pytest.mark.usefixtures("in_utc")
def test_every_type(written):
    columns = "id AS `i d.é`, x, n, m, s, d, ts, r, binary(s) raw, tinyint(i) tiny, smallint(k) small, float(x) real"
    written(f"SELECT {columns}, if(b, struct(r, ts, b), NULL) deep, g FROM u", partitionBy="g")


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_the_footer_names_sparks_version(spark, written, codec):
    _, folder, _ = written("SELECT id, s FROM v", one_file=True, compression=codec)
    (file,) = folder.glob("*.orc")
    assert orc.ORCFile(file).metadata[b"org.apache.spark.version"].decode() == spark.version.partition("-")[0]


def statistics(spark, folder):
    """Of the one file, as ORC's own reader prints them, without the sums and the sizes."""
    jvm, (file,) = spark._jvm, folder.glob("*.orc")
    files = jvm.org.apache.orc.OrcFile
    options = files.readerOptions(spark._jsc.hadoopConfiguration())
    reader = files.createReader(jvm.org.apache.hadoop.fs.Path(str(file)), options)
    try:
        printed = [column.toString().partition(" sum: ")[0] for column in reader.getStatistics()]
    finally:
        reader.close()
    return [
        " ".join(
            word for before, word in itertools.pairwise(["", *text.split()]) if "bytesOnDisk:" not in (before, word)
        )
        for text in printed
    ]


@pytest.mark.usefixtures("in_utc")
def test_statistics_and_filters(spark, written, tmp_path):
    """Each row group of 10,000 rows has a range of its own, so a filter skips most of them."""
    r, rows = random.Random(1), 42_000
    bands = {
        "n": (pa.int64(), [[-(2**63), 0], [0], [1, 2**63 - 1], [None], [7, 9]]),
        "s": (pa.string(), [[""], ["a", "é"], ["北", "😀" * 600], [None], ["b" * 2000, "c"]]),
        "x": (pa.float64(), [[float("nan"), 1.0], [2.0, float("nan")], [-1.5, float("inf")], [None], [0.5]]),
        "y": (pa.float32(), [[0.25], [-1.5, 8.0], [9.0], [None], [0.5]]),
        "m": (pa.decimal128(9, 0), [[0], [10, 100], [-1000, 5], [None], [7]]),
        "w": (pa.decimal128(38, 10), [[0], [Decimal("1e-10"), 10], [-(10**27), 10**27], [None], [Decimal("0.5")]]),
        "b": (pa.bool_(), [[True], [False], [True, False], [None], [True]]),
        "d": (pa.date32(), [[-141_000, -1], [0], [19_000, 2_900_000], [None], [5]]),
        "ts": (pa.timestamp("us", "UTC"), [[-(10**15), -(10**6)], [0, 999], [1001, 17 * 10**14 + 1], [None], [10**17]]),
    }
    columns = {"id": pa.array(range(rows))}
    for name, (type_, values) in bands.items():
        drawn = (None if row >= 20_000 and r.random() < 0.1 else r.choice(values[row // 10_000]) for row in range(rows))
        columns[name] = pa.array(list(drawn), type_)
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
    source = f"(SELECT *, struct(n, ts) r FROM parquet.`{tmp_path}/rows.parquet`)"
    stock, native, _ = written(f"SELECT * FROM {source} ORDER BY id", one_file=True)
    pairs = zip(statistics(spark, stock), statistics(spark, native), strict=True)
    assert [pair for pair in pairs if pair[0] != pair[1] and "NaN" not in str(pair) and "😀" not in pair[1]] == []

    literals = {
        "n": ["0", "1", "9", "9223372036854775807"],
        "r.n": ["0", "7"],
        "s": ["''", "'é'", "repeat('😀', 600)", "repeat('b', 2000)"],
        "x": ["double('NaN')", "2D", "double('inf')"],
        "y": ["8F", "0.25F"],
        "m": ["0", "10", "100", "-1000"],
        "w": ["0", "0.0000000001", "10", "1e27BD"],
        "b": ["true", "false"],
        "d": ["date_from_unix_date(-141000)", "DATE '1970-01-01'"],
        "ts": [f"timestamp_micros({value})" for value in (-(10**15), -(10**6), 999, 1001, 17 * 10**14 + 1)],
    }
    for column, values in literals.items():
        tests = ["IS NULL", *(f"{operator} {value}" for value in values for operator in ("=", ">="))]
        queries = (
            [f"SELECT {n}, count(*) FROM orc.`{folder}` WHERE {column} {test}" for n, test in enumerate(tests)]
            for folder in (stock, native)
        )
        wanted, got = (sorted(answer(spark, " UNION ALL ".join(own), STOCK).rows) for own in queries)
        assert got == wanted, column
        # Spark 3.5 misses one of the times, whoever wrote the file.
        assert sum(not count for _, count in wanted) <= (column == "ts"), column


def test_codecs_and_layouts(written):
    written("SELECT id, s, b FROM t", variants=(DISTRIBUTED, FORCE_RERUN), partitionBy="b", compression="zlib")
    written("SELECT id, '' s FROM t", compression="none", maxRecordsPerFile=1000)
    written("SELECT id, r FROM t WHERE id + 1 < 0", **{"orc.compress": "snappy"})


@pytest.mark.usefixtures("in_utc")
@pytest.mark.parametrize("value", ["concat(s, chr(0))", "date_add(d, -200000)", "struct(timestamp_micros(-id))"])
def test_values_that_only_spark_writes(written, value):
    written(f"SELECT {value} AS c FROM v", "rerun")


@pytest.mark.parametrize(
    ("column", "options", "reason"),
    [("a", {}, "as ORC"), ("s", {"orc.bloom.filter.columns": "c"}, "orc.bloom"), ("ts", {}, "time zone")],
)
def test_the_rest_is_left_to_spark(written, in_utc, column, options, reason):
    in_utc.setDefault(in_utc.getTimeZone("Asia/Tokyo"))
    *_, report = written(f"SELECT g, max({column}) AS c FROM u GROUP BY g", "mixed", partitionBy="g", **options)
    assert any(reason in text for text in report.reasons), report
