import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import oracle
from tests.functions import values
from tests.functions.columns import wrapped
from tests.functions.harness import Group, check, each_group, guarded, rerun

INTEGERS = ["TINYINT", "SMALLINT", "INT", "BIGINT"]
NUMBERS = [*INTEGERS, "FLOAT", "DOUBLE", "DECIMAL(7,2)", "DECIMAL(18,0)", "DECIMAL(38,10)", "BOOLEAN"]
SOURCES = ["b2", "t2", "l2", "n2", "w2", "x2", "f2", "d2"]

NUMBER_TEXTS = [
    *("0", "-0", "+7", "007", " 12 ", "\t12\n", "\x0012\x7f", "\xa012", "127", "128", "-129", "32768", "2147483648"),
    *(
        "9223372036854775807",
        "-9223372036854775808",
        "9223372036854775808",
        "1.9",
        "-1.9",
        "1.",
        ".5",
        "-.5",
        ".",
        "+.",
    ),
    *("", " ", "-", "+-1", "1 2", "1e2", "1.5E-3", "-12.345e+1", "5e-3", "4.9e-3", "1e", "e1", "1e40", "0x1F", "1_000"),
    *("2d", "2.5F", "2L", "1,5", "NaN", "nan", "-NaN", "-nan", "inf", " -INF ", "+Infinity", "infinit", "Infinityd"),
    *("99999.995", "99999.994", "0.005", "-0.004", "0." + "0" * 50 + "1", "0" * 50 + "1", "1" * 39, "1.9x", "1.2.3"),
    *("16777217.0000000001", "t", "TRUE", " yes ", "N", "no", "on", "tru", "1", None),
]
UNUSUAL_NUMBER_TEXTS = ["0x1p3", "\u0661\u0662", "0e50", "0.1e1", "1e400", "1e-400"]
TIME_TEXTS = [
    *("2021", "2021-3", "2021-3-4", "2021-03-04", " 2021-03-04\n", "2021-03-04 noon", "2021-03-04T", "2021-03-04x"),
    *("2021-03 x", "2021/03/04", "21-03-04", "20210304", "2021-02-29", "2020-02-29", "2021-13-01", "2021-00-01"),
    *("0000-01-01", "-0001-12-31", "+12021-03-04", "2021-003-04", "2021-", "infinity", "epoch", "", "1582-10-10"),
    *("2021-03-04 5", "2021-03-04 5:6", "2021-03-04T5:6:7", "2021-03-04 05:06:07.", "2021-03-04 05:06:07.123456789"),
    *("2021-03-04 24:00:00", "2021-03-04 23:60:00", "2021-03-04 23:59:60", "2021-03-04  05:06:07", "2021-03-04 05:"),
    *("2021-03-04 05:06Z", "2021-03-04T05:06:07Z", "2021-03-04T05:06:07.5+05:30", "2021-03-04 05:06:07 -0800"),
    *("2021-03-04 05:06:07+01", "2021-03-04 05:06:07 UTC", "2021-03-04 05:06:07+18:01", "2021-03-04 05:06:07-18:00"),
    *("2021-03-04 05:06:07+01:60", "2021-02-30 05:06:07Z", "2021-03-04t05:06:07", "2021-03-04 05:06:07,5", None),
    *("2023-03-12 02:30:00", "2023-11-05 01:30:00", "2023-11-05 1:30", "0000-02-29 00:00:00", "2021-03-04 05:06:07 1"),
]
UNUSUAL_TIME_TEXTS = ["2021-03-04 05:06:07 Europe/Paris", "2021-03-04 05:06:07+1:00", "2021-03-04 05:06:07 x", "5:6:"]


def _mutations(texts, letters, count):
    r, texts = random.Random(letters), [text for text in texts if text]
    for text in r.choices(texts, k=count):
        at = r.randrange(len(text) + 1)
        yield text[:at] + r.choice(["", *letters]) + text[at + r.randrange(2) :]


def _texts(texts):
    return pa.table({"s": pa.array(texts, pa.string())})


def number_texts():
    return _texts(NUMBER_TEXTS)


def mangled_number_texts():
    return _texts([*UNUSUAL_NUMBER_TEXTS, *_mutations(NUMBER_TEXTS, "0159.-+e ", 200)])


def time_texts():
    return _texts(TIME_TEXTS)


def usual_time_texts():
    clocks = ["", " 02:30:00", "T23:59:59.123456", "T05:06:07Z", " 05:06:07.5+05:30", "T05:06:07-17:59"]
    return _texts([*(day + clock for day in ("2023-03-12", "2024-02-29") for clock in clocks), "", "N/A", None])


def few_texts():
    return _texts(["2021", "1", "2021-03-04 05:06:07", "x", None])


def mangled_time_texts():
    return _texts([*UNUSUAL_TIME_TEXTS, *_mutations(TIME_TEXTS, "0129.-+:TZ ", 200)])


def nested():
    record = pa.struct([("a", pa.string()), ("b", pa.list_(pa.float64()))])
    return pa.table(
        {
            "a": pa.array([["1", None, "2.5"], [], None, ["q,r"], [None], ["300"]]),
            "aa": pa.array([[[1, None], [], None], [], None, [[2**40]], [None], [[3]]]),
            "r": pa.array([("1", [1e10, None]), (None, None), None, ("x", []), ("", [0.5]), ("7", [-0.0])], record),
            "m": pa.array(
                [[(1, "2"), (3, None)], [], None, [(4, "x")], [(5, "")], [(-1, "1")]], pa.map_(pa.int32(), pa.string())
            ),
            "bytes": pa.array([b"abc", b"", None, "é".encode(), b"\x00", b"\xff"]),
        }
    )


def casts(columns, targets, function="CAST"):
    return [f"{function}({column} AS {target})" for column in columns for target in targets]


def _guarded(texts, share):
    return [guarded(text, share) for text in texts]


def _numbers(function):
    wide = casts(["f2", "d2"], ["DECIMAL(18,0)", "DECIMAL(38,10)"], function)
    return [guarded(text, 0.1) if text in wide else text for text in casts(SOURCES, NUMBERS, function)]


def _parsed_numbers(function):
    return casts("s", [*INTEGERS, "BOOLEAN"], function) + _guarded(casts("s", NUMBERS[4:-1], function), 0.5)


def _nested(function):
    return [
        *casts(["a"], ["ARRAY<INT>"], function),
        *casts(["aa"], ["ARRAY<ARRAY<INT>>", "ARRAY<ARRAY<STRING>>"], function),
        *casts(["r"], ["STRUCT<x: INT, y: ARRAY<FLOAT>>"], function),
        *casts(["m"], ["MAP<BIGINT, INT>"], function),
        *_guarded(casts(["r", "m"], ["STRING"], function) + casts(["a"], ["ARRAY<DOUBLE>"], function), 1),
        f"{function}(r.a AS BINARY)",
        rerun(f"{function}(bytes AS STRING)", 0.2),
    ]


TIMES = ["DATE", "TIMESTAMP", "TIMESTAMP_NTZ"]
NEW_YORK = {"spark.sql.session.timeZone": "America/New_York"}
GROUPS = [
    Group("numbers", values.few_numbers, _numbers("CAST"), modes=(False,)),
    Group(
        "numbers strictly",
        values.few_numbers,
        casts(["l2", "x2", "d2"], ["TINYINT", "BIGINT", "FLOAT", "DECIMAL(7,2)"]),
        modes=(True,),
    ),
    Group("numbers tried", values.few_numbers, _numbers("try_cast"), modes=(True,)),
    Group(
        "numbers widely",
        values.numbers,
        [
            *casts(
                ["h1", "i1", "l1", "m1", "v1", "x1", "d1"], ["SMALLINT", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL(9,1)"]
            ),
            *casts(["t1", "h1", "i1", "l1"], ["BINARY"]),
            *casts(["b1", "i1", "n1"], ["TIMESTAMP"]),
            *casts(["l1 % 10000000000", "d1 % 1e10", "x1 % 1000000"], ["TIMESTAMP"]),
        ],
        modes=(False,),
    ),
    Group(
        "numbers to text",
        values.few_numbers,
        [
            *casts(["b1", "t1", "l1", "n1", "w1"], ["STRING"]),
            *_guarded(casts(["x1", "CAST(n1 % 1 AS DECIMAL(9,9))", "x1 / 1000000", "d2", "f2"], ["STRING"]), 0.9),
        ],
    ),
    Group("text to numbers", number_texts, _parsed_numbers("CAST"), modes=(False,)),
    Group("text to numbers strictly", number_texts, ["CAST(s AS INT)", *_parsed_numbers("try_cast")], modes=(True,)),
    Group(
        "mangled numbers",
        mangled_number_texts,
        _guarded(casts("s", NUMBERS[2:]), 0.7),
        modes=(False,),
    ),
    Group("text to times", time_texts, _guarded(casts("s", TIMES), 0.8), modes=(False,)),
    Group(
        "text to times strictly",
        few_texts,
        _guarded([*casts("s", [*TIMES, "DOUBLE", "DECIMAL(7,2)", "BOOLEAN"]), *casts("s", TIMES, "try_cast")], 0.4),
        modes=(True,),
    ),
    Group("text to times in a region", time_texts, [guarded("CAST(s AS TIMESTAMP)", 0.85)], NEW_YORK, modes=(False,)),
    Group("mangled times", mangled_time_texts, _guarded(casts("s", TIMES[:2]), 0.97), modes=(False,)),
    Group("usual times", usual_time_texts, casts("s", TIMES), NEW_YORK, modes=(False,)),
    Group(
        "times",
        values.times,
        [
            *casts(["ts1", "nt1", "dt1"], TIMES),
            *_guarded(casts(["ts1", "nt1", "dt1"], ["STRING"]), 0.4),
            *casts(["ts1"], ["INT", "BIGINT", "FLOAT", "DOUBLE", "BOOLEAN"]),
            "CAST(dt1 AS INT) <=> k1",
        ],
        {"spark.sql.session.timeZone": "+05:30"},
        modes=(False,),
    ),
    Group("nested", nested, _nested("CAST") + _nested("try_cast")),
]


@each_group(GROUPS)
def test_agrees_with_spark(spark, group, ansi):
    check(spark, group, ansi)


@pytest.mark.runs("ToPrettyString")
def test_show_prints_as_spark_does(spark, tmp_path):
    table = values.times().select(["ts1", "nt2", "dt2"])[:200]
    for name in ("b2", "l2", "x2"):
        table = table.append_column(name, values.numbers()[name])
    pq.write_table(table, tmp_path / "scalars.parquet")
    pq.write_table(nested().drop_columns("bytes"), tmp_path / "nested.parquet")

    def pretty(value):
        jvm = spark._jvm
        return jvm.org.apache.spark.sql.catalyst.expressions.ToPrettyString(value, jvm.scala.Option.empty())

    def shown(name):
        frame = spark.read.parquet(str(tmp_path / f"{name}.parquet"))
        return frame.select([wrapped(spark, pretty, column).alias(column) for column in frame.columns])

    oracle.compare(spark, lambda: shown("scalars"))
    oracle.compare(spark, lambda: shown("nested"))


def test_other_casts_go_to_sparks_code(spark, tmp_path):
    pq.write_table(nested(), tmp_path / "nested.parquet")
    for cast in ("CAST(m AS MAP<DOUBLE, STRING>)", "CAST(timestamp_seconds(size(a)) AS DECIMAL(20,6))"):
        assert oracle.compare(spark, f"SELECT {cast} FROM parquet.`{tmp_path}` WHERE r.a <> 'x'").spark_expressions


def test_a_time_that_is_infinite_to_the_engine_is_rerun(spark):
    text = "concat('+294247-01-10 04:00:54.77580', id + 5)"
    oracle.compare(spark, f"SELECT year(CAST({text} AS TIMESTAMP)) FROM range(3)", where="rerun")
