import datetime
import random
from decimal import Decimal

import pyarrow as pa

from tests.functions.harness import Group, check, each_group, guarded
from tests.functions.test_json import TEXTS
from tests.oracle import compare


def values():
    generator = random.Random(8)
    texts = [*TEXTS, "".join(map(chr, range(160))), "\u2028\uffff"]

    def some(*choices, type=None):
        return pa.array(generator.choices([*choices, None], k=120), type)

    days = [datetime.date(year, 3, 9) for year in (7, 1500, 1969, 2024, 9999)]
    moments = [datetime.datetime(year, 12, 31, 23, 5, 9, micros) for year in (1200, 1969, 2024) for micros in (0, 7999)]
    doubles = [0.0, -0.0, 1.0, 0.1, -2.5, 1234.5678, 1e7, 1e-4, float("nan"), *(generator.random() for _ in range(20))]
    return pa.table(
        {
            "s": some(*texts),
            "n": some(0, -1, 2**63 - 1, -(2**63)),
            "b": some(True, False),
            "d": some(*doubles),
            "m": some(*map(Decimal, ("0.00", "-0.05", "1.50", "12345.67")), type=pa.decimal128(7, 2)),
            "day": some(*days),
            "at": some(*moments, type=pa.timestamp("us", "UTC")),
            "l": some([], texts, [None, "x"]),
        }
    )


UTC = {"spark.sql.session.timeZone": "UTC"}
NESTED = [
    "to_json(struct(s, n, b, m, l))",
    "to_json(named_struct('a\"\\n é', if(b, struct(s), NULL), 'a', array(struct(n, l), NULL), 'a', 1Y))",
]
OTHERS = [
    "to_json(l)",
    "get_json_object(to_json(l), '$[1]')",
    "to_json(transform(l, x -> struct(x, n)))",
    "to_json(array(array(n), NULL))",
    "to_json(if(b, map(coalesce(s, 'k'), struct(m), 'other', NULL), map()))",
    "to_json(struct(at))",
    *(guarded(f"to_json({value})") for value in ("struct(d, s)", "array(float(d))", "struct(day, n)")),
]
GROUPS = [
    Group("usual", values, NESTED + OTHERS, UTC, modes=(True,)),
    Group("with nulls", values, NESTED, {"spark.sql.jsonGenerator.ignoreNullFields": "false"}, modes=(True,)),
]


@each_group(GROUPS)
def test_agrees_with_spark(spark, group, ansi):
    check(spark, group, ansi)


def test_spark_writes_a_column_with_a_default_value(spark):
    def query():
        column = spark.range(4).selectExpr("nullif(id, 1) AS n")
        return column.withMetadata("n", {"EXISTS_DEFAULT": "1"}).selectExpr("to_json(struct(n))")

    keeps_metadata = spark.version >= "4"  # Before that, the optimizer drops it from the struct.
    assert compare(spark, query).spark_expressions == ["to_json"] * keeps_metadata
