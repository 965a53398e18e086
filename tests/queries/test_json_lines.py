"""JSON Lines as programs write it, and damaged."""

import json
import random

import pytest

from tests.oracle import DISTRIBUTED, STOCK, answer, compare

SCHEMA = """id long, name string, x double, f float, n decimal(6,2), ok boolean, day date, ts timestamp,
    r struct<a: array<int>, s: string>"""
RECORD = {
    "id": 1,
    "name": 'é "q" \\ \n 💥',
    "x": 1.5,
    "f": 0.1,
    "n": 12.5,
    "ok": True,
    "day": "2024-02-29",
    "ts": "2024-03-10T02:30:00.123+01:00",
    "r": {"a": [1, None], "s": None, "other": [{}]},
    "unread": {"deep": [1, "2"]},
}
ODD = [
    *("[]", '[{"id": 1}, {"id": 2}]', "null", "7", "  ", "{}", '{"id": 1} ', '{"id": 1}{"id": 2}', '{"id": 1,}'),
    *("{'id': 1}", '{"id": 1, "id": 2}', '{"id": "1"}', '{"id": 1.0}', '{"id": 01}', '{"id": 99999999999999999999}'),
    *('{"name": 1.50}', '{"name": {"a": [1]}}', '{"name": "\\ud800"}', '{"name": "\\udc00"}', '{"name": "\t"}'),
    *('{"x": NaN}', '{"x": "NaN"}', '{"x": -0}', '{"x": -0.0}', '{"x": 1e999}', '{"id": 1, "z": Inf}', '{"x": 3}'),
    *(
        '{"f": 16777217}',
        '{"f": 1.00000005960464477539063}',
        '{"f": 1e39}',
        '{"n": 1.005}',
        '{"n": "1.5"}',
        '{"n": 1e2}',
    ),
    *(
        '{"n": 10000}',
        '{"n": "1e+-2"}',
        '{"n": ""}',
        '{"ok": 1}',
        '{"day": ""}',
        '{"day": "2020-1-1"}',
        '{"ts": 1700000000}',
        '{"ID": 1}',
    ),
    *(
        '{"r": []}',
        '{"r": {"a": [1.5]}}',
        '{"r": {"a": 1}}',
        '{"r": {}}',
        '{"id": 1, "name":',
        "<html>",
        '{"\\u0069d": 5}',
    ),
    *('{"id": 1, "z": {"\\d": 1}}', '{"id": 1, "z": [1}}', '{"id": 1, "z": [1,]}', '{"id": 1, "z": tru}'),
    *("\0", '{"name": "a\0"}', '{"id": 1}\0', '{"id": 1}\0}', '\0\0\0{"id": 1}', "\0".join('{"id": 1} ')[:-1]),
    '{"id": 1, "z": ' + "[" * 1200 + "]" * 1200 + "}",
]


def reader(spark, path, schema=SCHEMA, **options):
    return lambda: spark.read.options(**options).json(str(path), schema)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\n\n"])
def test_plain_lines_need_no_help_from_spark(spark, tmp_path, line_end):
    lines = [json.dumps(RECORD | {"id": n}, ensure_ascii=n % 2 == 0) for n in range(300)]
    (tmp_path / "data.json").write_bytes(("\ufeff" + line_end.join([*lines, '{"id":null}'])).encode())
    assert (
        compare(spark, reader(spark, tmp_path), ordered=True, variants=({}, DISTRIBUTED)).metrics["linesBySpark"] == 0
    )
    compare(spark, lambda: reader(spark, tmp_path, None)().selectExpr("r.a", "unread"), ordered=True)


@pytest.mark.parametrize("mode", ["PERMISSIVE", "DROPMALFORMED"])
def test_odd_lines(spark, tmp_path, mode):
    for number, line in enumerate(ODD):
        (tmp_path / f"{number}.json").write_text(f'{{"id": {-number}}}\n{line}\n')
    (tmp_path / "bytes.json").write_bytes(b'{"id": 1, "z": "\xe9"}\n')
    table = reader(spark, tmp_path, SCHEMA, mode=mode)
    compare(spark, table)
    compare(spark, lambda: table().groupBy().count())
    compare(spark, lambda: table().where("id IS NULL").select("id", "name"))
    (tmp_path / "bytes.json").unlink()
    compare(spark, reader(spark, tmp_path, f"{SCHEMA}, _corrupt_record string", mode=mode))


@pytest.mark.parametrize("lines", [600, pytest.param(30_000, marks=pytest.mark.long)])
def test_damaged_lines_among_whole_ones(spark, tmp_path, lines):
    r, whole = random.Random(lines), json.dumps(RECORD)

    def line():
        at = r.randrange(len(whole))
        return (
            whole if r.random() < 0.9 else whole[:at] + r.choice(["", *'"{}[],:0-e. \\']) + whole[at + r.randrange(2) :]
        )

    for number in range(lines // 60):
        (tmp_path / f"{number}.json").write_text("\n".join(line() for _ in range(60)))
    table = reader(spark, tmp_path, f"{SCHEMA}, _corrupt_record string")
    report = compare(spark, lambda: table().selectExpr("*", "string(day)", "hex(name)").drop("day", "ts", "name"))
    assert 0 < report.metrics["linesBySpark"] < lines / 4


def test_failfast_gives_sparks_error(spark, tmp_path):
    (tmp_path / "data.json").write_text('{"id": 1}\n{"id": \n')
    query = reader(spark, tmp_path, mode="FAILFAST")
    compare(spark, query, "rerun", raises=answer(spark, query, STOCK).error or "an error")


@pytest.mark.long
def test_values_at_the_edges_of_their_types(spark, tmp_path):
    schema = "b byte, i int, l long, x double, n decimal(20,2), s string, a array<int>, ts timestamp"
    spellings = {
        "b": "99 127 128 -128 1.0",
        "i": "1999999999 2147483647 2147483648 -0",
        "l": "8999999999999999999 9223372036854775808 -9223372036854775808",
        "x": "9007199254740993 0.1e-99 1.7976931348623157e99 -0.0 0.30000000000000004440892098500626",
        "n": "9999999999999.99 12345678901234567.89 -0.00 0.29 1.005",
        "s": r'"\u0000\ud83d\ude00\/" "\ud83d" 5',
        "a": "[1,null] [99999999999] [] [[1]]",
        "ts": '"2024-02-30T00:00:00Z" "2024-01-01T00:00:00.000001-17:59" "2024-01-01T24:00:00Z" "2024-01-01"',
        "I": "5",
    }
    for number, (key, text) in enumerate((key, text) for key, own in spellings.items() for text in own.split()):
        lines = [f'{{"id":{number},"{key}":{text}}}', '{"b":1,"l":2}', '{"l":3,"b":4}', '{"b":5,"l":6}']
        (tmp_path / f"{number}.json").write_text("\n".join(lines))
    table = reader(spark, tmp_path, f"id int, {schema}")
    compare(spark, table, ordered=True, settings={"spark.sql.legacy.timeParserPolicy": "CORRECTED"})
