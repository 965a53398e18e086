"""CSV with `multiLine`, as people and programs save it, and seeded noise."""

import gzip
import random

import pytest

from tests.oracle import DISTRIBUTED, STOCK, answer, compare

SCHEMA = "id int, address string, price decimal(7,2)"
PLAIN = 'id,"full\naddress",price\n1,"Elm Rd\nApt ""4"", rear",1.50\n\n2,Zoë,\n3,"\n",4\n \n4,a,5,extra\n5,""\n'
SAVED = {
    "plain": PLAIN,
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "spreadsheet": PLAIN.replace("\n", "\r\n").replace("Rd\r\n", "Rd\n"),
    "returns within fields": PLAIN.replace("Rd\n", "Rd\r\n\r"),
    "no last line end": PLAIN.rstrip(),
}
ODD = {
    "old mac": PLAIN.replace("\n", "\r"),
    "mixed line ends": PLAIN + "6,b,1\r\n7,c,2\n",
    "stray quote": PLAIN + '6,5" disk,1\n7,"a\nb",2\n8,3" disk,3\n',
    "open quote": PLAIN + '6,"never closed,1\n7,c,2\n',
    "stray quote in the header": 'a"b,c"\n' + PLAIN,
    "tiny": "a\r\n1",
}


def reader(spark, path, schema=SCHEMA, **options):
    options = {"header": True, "multiLine": True, "escape": '"'} | options
    return lambda: spark.read.options(**options).csv(str(path), schema)


def took_files(report):
    return any("Spark's reader took some files" in note for note in report.decisions)


def saved(folder, texts):
    for number, text in enumerate(texts):
        (folder / f"{number}.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def test_common_forms_are_native(spark, tmp_path):
    saved(tmp_path, SAVED.values())
    (tmp_path / "packed.csv.gz").write_bytes(gzip.compress(PLAIN.encode()))
    report = compare(spark, reader(spark, tmp_path))
    assert not took_files(report)
    assert report.metrics["linesBySpark"] == len(SAVED) + 1  # A blank is no number.


@pytest.mark.long
def test_odd_files_go_to_sparks_reader(spark, tmp_path):
    saved(tmp_path, [PLAIN, *ODD.values(), PLAIN.encode("utf-16"), PLAIN.encode("latin-1"), "\ufeff", ""])
    assert took_files(compare(spark, reader(spark, tmp_path)))


@pytest.mark.long
@pytest.mark.parametrize("mode", ["PERMISSIVE", "DROPMALFORMED"])
def test_modes_with_some_columns(spark, tmp_path, mode):
    saved(tmp_path, [text + '\nx,"y\nz",1\n9,b,n/a\n' for text in (PLAIN, ODD["stray quote"])])
    table = reader(spark, tmp_path, mode=mode)
    compare(spark, lambda: table().where("id > 1").select("address"), variants=({}, DISTRIBUTED))
    compare(spark, lambda: table().groupBy().count())
    compare(spark, lambda: table().selectExpr("price", "_metadata.file_name"))
    compare(spark, reader(spark, tmp_path, f"{SCHEMA}, _corrupt_record string", mode=mode))


@pytest.mark.long
def test_failfast_counts_the_fields_that_are_not_read(spark, tmp_path):
    table = reader(spark, saved(tmp_path, ["id,address,price\n1,a,2\n2,b\n"]), mode="FAILFAST")
    error = answer(spark, lambda: table().select("id"), STOCK).error
    compare(spark, lambda: table().select("id"), "rerun", raises=error or "an error")


@pytest.mark.long
def test_sparks_reader_takes_over_in_mid_file(spark, tmp_path):
    records = "".join(f'{n if n % 9999 else "x"},"{"street " * 9}\r\n""{n}""",1.5\r\n' for n in range(160_000))
    saved(tmp_path, [records + '7,5" disk,1\r\n' + records[:20_000]])
    table = reader(spark, tmp_path, mode="DROPMALFORMED")

    def query():
        return table().where("id > 5").selectExpr("count(*)", "sum(id)", "sum(crc32(address))", "last(id)")

    report = compare(spark, query, variants=(DISTRIBUTED, {}))
    assert took_files(report)
    assert report.metrics["linesBySpark"] < 100_000


@pytest.mark.long
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"escape": "\\", "nullValue": "a"},
        {"nullValue": "a", "sep": ";", "mode": "DROPMALFORMED"},
        {"ignoreLeadingWhiteSpace": True, "ignoreTrailingWhiteSpace": True, "sep": "\t"},
    ],
    ids=str,
)
def test_noise_in_the_syntax(spark, tmp_path, options):
    r, separator, escaped = random.Random(5), options.get("sep", ","), options.get("escape", '"') + '"'

    def field():
        marks = ["a", "é", " ", "#", separator, escaped, "\n", "\r\n", "\r", "\\", '"']
        quoted = "".join(r.choices(marks, [6, 1, 1, 1, 2, 4, 3, 1, 0.3, 0.1, 0.05], k=r.randrange(4)))
        bare = "".join(r.choices(["a", "é", " b", "c ", "#", '"'], [6, 1, 1, 1, 1, 0.03], k=r.randrange(3)))
        return r.choice([f'"{quoted}"', bare])

    def text():
        end = r.choice(["\n", "\r\n"])
        records = (separator.join(field() for _ in range(r.randrange(1, 5))) for _ in range(r.randrange(1, 12)))
        return end.join(["a header that is long", *records]) + r.choice(["", end, 2 * end])

    table = reader(spark, saved(tmp_path, [text() for _ in range(250)]), "a string, b string, c string", **options)
    report = compare(spark, lambda: table().select("*", "_metadata.file_name"))
    assert report.metrics["linesBySpark"] < 0.7 * report.metrics["rowsRead"] or "mode" in options
    compare(spark, lambda: table().select("b"))
