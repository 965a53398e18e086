import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from tests import oracle
from tests.functions import values
from tests.functions.columns import wrapped
from tests.functions.harness import Group, check, each_group
from tests.functions.values import over

COMPARISONS = ["{0} = {1}", "{0} <=> {1}", "{0} < {1}", "{0} >= {1}", "{0} IN ({1}, NULL)", "greatest({0}, {1})"]
CONDITIONALS = [
    *("{0} <= {1}", "{0} > {1}", "{0} <> {1}", "least({0}, {1})", "nullif({0}, {1})", "nvl({0}, {1})"),
    *("nvl2({0}, {1}, {0})", "if({0} IS NULL, {1}, {0})", "CASE WHEN {0} < {1} THEN {0} WHEN {0} > {1} THEN {1} END"),
]
LONG_LIST = ", ".join(f"{n}D" for n in range(1, 12))
SPECIAL = [
    *(
        "b1 AND b2",
        "b1 OR b2",
        "NOT b1",
        "isnan(d1)",
        "least(d1, d2, f1)",
        "isnan(f1)",
        "nanvl(d1, d2)",
        "i1 NOT IN (1, -7)",
    ),
    *("d1 IN (0D, 2.5D, double('NaN'))", f"d1 IN ({LONG_LIST}, double('NaN'))", "f1 = 0.1", "n1 < l2"),
]

MANY_NUMBERS = ", ".join(map(str, range(-120, 120, 2)))
MANY_TEXTS = ", ".join(["''", "'a\\0'", "'\\''", "'\"é'", "'\\\\'", *(f"'{'ab' * n}'" for n in range(1, 120))])
LOOKUPS = [
    *(f"{name}1 IN ({MANY_NUMBERS})" for name in "thi"),
    f"l1 NOT IN ({MANY_NUMBERS}, -9223372036854775808, 9223372036854775807, NULL)",
    f"filter(array(i1, i2), v -> v IN ({MANY_NUMBERS}))",
]


def others():
    texts = ["", "a", "A", "a ", "ab", "é", "\uffff", "\U0001f600", "a\0"]
    columns = values.pairs("s", pa.string(), texts, lambda r: "".join(r.choices("abé", k=r.randrange(16))), 300)
    columns |= values.pairs(
        "y", pa.binary(), [b"", b"\0", b"\x7f", b"\x80"], lambda r: r.randbytes(r.randrange(3)), 300
    )
    return pa.table(columns | {name: values.times()[name] for name in ("dt1", "dt2", "ts1", "ts2", "nt1", "nt2")})


def nested():
    arrays = [[], [None], [None, 1.0], [None, 2.0], [0.0], [-0.0], [float("nan")], [1.0], [1.0, None], [1.0, -2.0]]
    records = [(None, None), (None, []), (1, None), (1, ["a"]), (1, [None]), (1, ["a", ""]), (2, [])]
    record = pa.struct([("n", pa.int32()), ("texts", pa.list_(pa.string()))])
    columns = values.pairs("a", pa.list_(pa.float64()), arrays, lambda r: r.choices([None, 0.5, 2.0], k=r.randrange(4)))
    return pa.table(columns | values.pairs("r", record, records, lambda r: (r.randrange(2), r.choices("ab", k=2))))


GROUPS = [
    Group("nested", nested, over([*COMPARISONS[:4], *CONDITIONALS], "a", "r"), modes=(True,)),
    Group(
        "numbers", values.numbers, [*over(COMPARISONS, *"btlnxfd"), *over(CONDITIONALS, "d"), *SPECIAL], modes=(True,)
    ),
    Group("others", others, [*over(COMPARISONS, "s", "y", "dt", "ts", "nt"), *over(CONDITIONALS, "s")], modes=(True,)),
    Group("long lists of numbers", values.numbers, LOOKUPS, modes=(True,)),
    Group("long lists of texts", others, [f"s1 IN ({MANY_TEXTS})", f"s2 IN ({MANY_TEXTS}, 'é', NULL)"], modes=(True,)),
]


@each_group(GROUPS)
def test_agrees_with_spark(spark, group, ansi):
    check(spark, group, ansi)


@pytest.fixture
def numbers(spark, tmp_path):
    pq.write_table(values.numbers().select(["n1", "f1", "d2", "i2"]), tmp_path / "numbers.parquet")
    return lambda: spark.read.parquet(str(tmp_path / "numbers.parquet"))


@pytest.mark.runs("AtLeastNNonNulls")
def test_dropping_rows_with_few_values(spark, numbers):
    oracle.compare(spark, lambda: numbers().dropna(thresh=3))


@pytest.mark.runs("AssertNotNull")
def test_asserting_that_values_are_present(spark, numbers):
    objects, path = spark._jvm.org.apache.spark.sql.catalyst.expressions.objects, spark._jvm.PythonUtils.toSeq([])
    present = wrapped(spark, lambda value: objects.AssertNotNull(value, path), "i2").alias("present")
    oracle.compare(spark, lambda: numbers().where("i2 + 0L = 1 OR i2 > 5").select(present))


@pytest.mark.runs("MakeDecimal", "UnscaledValue", "NormalizeNaNAndZero")
def test_short_decimals_are_summed_as_integers(spark, numbers):
    oracle.compare(spark, lambda: numbers().groupBy("f1").agg(F.sum("n1"), F.avg("n1")))
