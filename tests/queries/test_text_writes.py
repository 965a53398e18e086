"""Native writes of CSV and JSON hold the very bytes that Spark writes."""

import gzip
import itertools
import random
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stoker
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, configured, place

_numbers = itertools.count()
MARKS = ["a", "é", "😀", " ", "\t", ",", ";", "|", '"', "'", "\\", "#", "\n", "\r", "\x01", "\x1f", "\u2028", "\0"]


def contents(folder):
    """For each folder, the ending and the bytes of each file."""
    found = defaultdict(list)
    for file in sorted(Path(folder).rglob("part-*")):
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        found[file.parent.relative_to(folder)].append((file.name.rpartition("c00")[2][1:], data))
    return found


def lines(files, header):
    """In any order, and in any number of files."""
    parts = [(ending, data.splitlines(keepends=True)) for ending, data in files]
    return {(ending, *own[:header]) for ending, own in parts}, sorted(line for _, own in parts for line in own[header:])


@pytest.fixture
def written(spark, tmp_path):
    """Writes on both engines, compares the files, and gives Stoker's last report."""

    def check(query, kind, where="native", settings=None, variants=({},), one_file=True, **options):
        def run(variant):
            folder = tmp_path / str(next(_numbers))
            with configured(spark, (settings or {}) | variant):
                frame = spark.sql(query).coalesce(1) if one_file else spark.sql(query)
                frame.write.save(str(folder), kind, **options)
                found = contents(folder)
                if not one_file:
                    found = {name: lines(files, options.get("header", 0)) for name, files in found.items()}
                return found, stoker.report(frame)

        wanted, _ = run(STOCK)
        for variant in variants:
            got, report = run(variant)
            assert place(report) == ("rerun" if variant == FORCE_RERUN else where), report
            if one_file:  # This shows the first line that differs.
                for pair in zip(*(found[Path()][0][1].split(b"\n") for found in (got, wanted)), strict=False):
                    assert pair[0] == pair[1]
            assert got == wanted
        return report

    return check


@pytest.fixture
def values(tmp_path_factory):
    if not (folder := tmp_path_factory.getbasetemp() / "written values").exists():
        r, rows = random.Random(3), 1200

        def some(draw, type_=None):
            return pa.array([None if r.random() < 0.1 else draw() for _ in range(rows)], type_)

        def rarely(usual, *odd):
            return lambda: r.choice(odd) if r.random() < 0.02 else usual()

        def text():
            return "".join(r.choices(MARKS, [8, 1, 1, 3, *[1] * 13, 0.1], k=r.randrange(5)))

        def double():
            return r.choice([0.0, -0.0, 1.0, 1e7, 1e-3, 1e-4, -r.random(), r.random()]) * r.choice([1, 1e-3, 0.1, 1e8])

        moment = rarely(lambda: r.randrange(-(10**15), 2 * 10**15), -(10**17), -4 * 10**15, 3 * 10**17)
        fine = rarely(lambda: r.choice([0, 10**6, r.randrange(-(10**14), 10**14)]), 1, -999_999)
        columns = {
            "s": some(text),
            "t": some(text),
            "n": some(lambda: r.choice([0, -1, 2**63 - 1, -(2**63)])),
            "b": some(lambda: r.random() < 0.5),
            "x": some(rarely(double, float("nan"), float("-inf"), 2e23, 5e-324)),
            "f": some(rarely(lambda: r.uniform(1, 9999), 1e10), pa.float32()),
            "m": some(lambda: Decimal(r.randint(-99, 99)).scaleb(-2), pa.decimal128(2, 2)),
            "fine": some(lambda: Decimal(fine()).scaleb(-12), pa.decimal128(38, 12)),
            "d": some(rarely(lambda: r.randint(-200_000, 50_000), -700_000, 3_000_000), pa.date32()),
            "ts": some(moment, pa.timestamp("us", "UTC")),
            "ntz": some(moment, pa.timestamp("us")),
        }
        folder.mkdir()
        for number, piece in enumerate((slice(0, 300), slice(300, rows))):  # Spark reads the longer file first.
            pq.write_table(pa.table(columns)[piece], folder / f"{number}.parquet", row_group_size=200)
    return f"parquet.`{folder}`"


NESTED = "struct(s, x, struct(d) e) r, array(ts, NULL) a, array(s, t) l, map(coalesce(t, ''), struct(m)) `é \"p`"
TIMES = {"dateFormat": "d MMM, yy", "timestampFormat": "yyyy-MM-dd HH:mm:ss.SSSSSS", "timestampNTZFormat": "h:mm a"}


def long(*values):
    return [pytest.param(value, marks=pytest.mark.long) for value in values]


@pytest.mark.parametrize(
    "options",
    [
        {"header": True},
        *long(
            {"escape": '"', "sep": "\t", "lineSep": "\r\n", "nullValue": "\\N", "timeZone": "America/St_Johns"},
            {"quoteAll": True, "header": True, "compression": "gzip", "timeZone": "-03:30"},
            {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False, "sep": "\x01", "emptyValue": ""},
            {"ignoreLeadingWhiteSpace": False, "quote": "'", "comment": ";", "nullValue": "n, a"} | TIMES,
            {"ignoreTrailingWhiteSpace": False, "escapeQuotes": False, "sep": "|;", "encoding": "UTF-8"},
        ),
    ],
    ids=str,
)
@pytest.mark.runs("CsvLine")
def test_csv(written, values, options):
    columns = 's AS `#s`, t AS ` t, "x`, n, b, x, f, m, fine, d, ts, ntz'
    report = written(f"SELECT {columns} FROM {values}", "csv", **options)
    assert 0 < report.metrics["valuesBySpark"] < 500


@pytest.mark.parametrize(
    "options",
    [
        {},
        *long(
            {"ignoreNullFields": False, "lineSep": "\r\n", "timeZone": "Asia/Tokyo"}, {"compression": "gzip"} | TIMES
        ),
    ],
    ids=str,
)
@pytest.mark.runs("JsonLine")
def test_json(written, values, options):
    assert 0 < written(f"SELECT *, {NESTED} FROM {values}", "json", **options).metrics["valuesBySpark"] < 500


@pytest.mark.long
@pytest.mark.parametrize("kind", ["csv", "json"])
def test_layouts(written, values, kind):
    header = {"header": True} if kind == "csv" else {}
    joined = "SELECT t.id, t.s, v.s AS other, t.g, t.ts FROM t LEFT JOIN v ON t.k = v.g"
    assert not written(joined, kind, variants=(FORCE_RERUN, DISTRIBUTED, {}), **header).metrics["valuesBySpark"]
    written("SELECT id, s FROM t ORDER BY s DESC, id", kind, maxRecordsPerFile=400, **header)
    written(joined, kind, variants=({}, DISTRIBUTED), one_file=False, partitionBy=["g", "other"], **header)
    written(f"SELECT t FROM {values}", kind, **header)
    written("SELECT id FROM t WHERE id + 1 < 0", kind, **header)


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "column", "options", "reason"),
    [
        ("csv", "s", {"encoding": "UTF-16"}, "the option encoding"),
        ("csv", "s", {"compression": "bzip2"}, "the compression BZip2Codec"),
        ("csv", "s", {"mapreduce.output.fileoutputformat.compress": "true"}, "the compression compress"),
        ("csv", "x", {"sep": "."}, "can be part of a value"),
        ("csv", "s", {"nullValue": "#"}, "begins like a comment"),
        ("csv", "d", {"dateFormat": "yyyy QQ"}, "rare field"),
        ("json", "binary(s)", {}, "of binary"),
        ("json", "s", {"pretty": True}, "the option pretty"),
    ],
)
def test_the_rest_is_left_to_spark(written, kind, column, options, reason):
    report = written(f"SELECT id, {column} AS c FROM v ORDER BY id", kind, "mixed", **options)
    assert any(reason in text for text in report.reasons), report
