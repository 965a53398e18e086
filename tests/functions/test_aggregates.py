import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from tests.functions.harness import Approximate, Group, check, each_group
from tests.functions.nested_values import ORDERED, grouped, over, sample
from tests.oracle import DISTRIBUTED, compare

SPREADS = ["stddev(#)", "stddev_pop(#)", "variance(#)", "var_pop(#)", "skewness(#)", "kurtosis(#)"]
PAIRED = ["covar_pop", "covar_samp", "regr_count", "regr_avgx", "regr_avgy", "regr_sxx", "regr_syy", "regr_sxy"]
PAIRED += ["regr_slope", "regr_intercept"]
PERCENTILES = [
    "median(#)",
    "percentile(#, 0.37)",
    "percentile(#, array(0, 0.1, 0.5, 0.95, 1))",
    "percentile_cont(0.3) WITHIN GROUP (ORDER BY # DESC)",
    "percentile_disc(0.5) WITHIN GROUP (ORDER BY #)",
    "percentile_disc(0) WITHIN GROUP (ORDER BY # DESC)",
]


def group(name, expressions, modes=(True,), **more):
    return Group(name, grouped, expressions, by="g", modes=modes, **more)


def approximate(texts):
    return list(map(Approximate, texts))


GROUPS = [
    group("extremes", over(["min(#)", "max(#)"], ORDERED + "z")),
    group(
        "picks",
        over(["first(#)", "last(#, true)"], "bizwsycaruk") + over(["first(#, true)", "last(#)", "count(#)"], "isr"),
    ),
    group("by a key", [*over(["min_by(o, #)", "max_by(#, j)"], ORDERED + "z"), "max_by(k, struct(j, s))"]),
    group(
        "sums",
        over(["sum(#)", "try_sum(#)"], "thilnmw")
        + over(["avg(#)", "try_avg(#)"], "tinmw")
        + approximate([*over(["sum(#)", "avg(#)", "try_sum(#)"], "fdz"), "avg(l)", "avg(huge)"])
        + ["try_sum(huge)"],
        modes=(True, False),
    ),
    group("wrapped sums", ["sum(huge)"], modes=(False,)),
    group(
        "bits and booleans",
        [
            *over(["bit_and(#)", "bit_or(#)", "bit_xor(#)"], "thil"),
            "bool_and(b)",
            "bool_or(b)",
            "every(b)",
            "some(b)",
            "count_if(b)",
            "any_value(s)",
            "any_value(s, true)",
        ],
    ),
    group(
        "filters",
        [
            f"{call} FILTER (WHERE j > 0)"
            for call in (
                *("count(*)", "count(i, s)", "sum(12 DIV j)", "avg(n)", "min(d)", "max(r)", "first(s)", "last(i)"),
                *("max_by(s, i)", "collect_list(s)", "median(l)", "percentile(n, 0.2)", "bit_or(i)"),
            )
        ]
        + approximate(over(["#(x1) FILTER (WHERE j > 0)"], ["stddev", "var_pop", "kurtosis"])),
    ),
    group(
        "distinct",
        over(["count(DISTINCT #)"], "idzwsar")
        + over(["sum(DISTINCT #)", "avg(DISTINCT #)"], "inm")
        + ["count(DISTINCT i, s)", "count(DISTINCT s) FILTER (WHERE b)", "bit_xor(DISTINCT i)", "median(DISTINCT j)"]
        + ["sort_array(collect_list(DISTINCT s))", "max(DISTINCT r)"]
        + approximate(["avg(DISTINCT l)", "sum(DISTINCT d)", "stddev(DISTINCT j)", "covar_pop(DISTINCT j, t)"]),
    ),
    group("spreads", approximate(over(SPREADS, ["x1", "far", "j", "d"]))),
    group(
        "regressions",
        approximate([*over(["#(x1, x2)", "#(j, t)", "#(x1, z)"], PAIRED), "corr(x1, x2)", "regr_r2(x1, x2)"]),
    ),
    group("correlation with a constant", approximate(["corr(j, t)", "corr(x1, d)", "corr(n, z)"]), modes=(False,)),
    group("correlation in ANSI mode", approximate(["corr(j, t)", "corr(x1, o - o)"]), since=(4, 3)),
    group("percentiles", over(PERCENTILES, ["l", "d", "w", "x1"])),
    group("percentiles of other types", over(PERCENTILES[:2], "tifnm")),
    group(
        "modes",
        [
            *over(["mode(#, true)", "mode() WITHIN GROUP (ORDER BY # DESC)"], "btlnwscp"),
            "listagg(s)",
            "listagg(s, ', ')",
        ],
        since=(4, 0),
    ),
    group(
        "collections",
        over(["collect_list(#)"], "bizwsyparuvk")
        + over(["sort_array(collect_set(#))"], "blnwsycar")
        + ["size(collect_set(x1))", "array_sort(collect_set(s))", "array_max(collect_set(j))"],
    ),
    group(
        "sets of floats and NULLs",
        [
            *over(["sort_array(collect_set(#))"], "fdz"),
            "collect_list(i) RESPECT NULLS",
            "size(collect_set(i) RESPECT NULLS)",
        ],
        since=(4, 3),
    ),
]


@each_group(GROUPS)
def test_agrees_with_spark(spark, group, ansi):
    check(spark, sample(group), ansi)


@pytest.mark.long
@each_group(GROUPS)
def test_agrees_with_spark_on_every_type(spark, group, ansi):
    check(spark, group, ansi)


@pytest.fixture
def rows(spark, tmp_path):
    pq.write_table(grouped(), tmp_path / "rows.parquet", row_group_size=40, store_schema=False)
    spark.read.parquet(str(tmp_path)).createOrReplaceTempView("grouped")
    return spark.table("grouped")


MERGED = "count(s), sum(n), avg(m), avg(x1), min(d), max(r), min(a), bit_xor(i), bool_or(b), count(DISTINCT j)"
WHOLE = (
    "try_sum(huge), stddev(x1), skewness(x2), regr_slope(x1, x2), median(l), percentile(x1, array(0.1, 0.9)), "
    "max_by(s, o), min_by(r, struct(j, o)), sort_array(collect_set(s)), sort_array(collect_list(j))"
)


@pytest.mark.parametrize("calls", [MERGED, WHOLE], ids=["merged", "whole"])
@pytest.mark.parametrize("rest", ["GROUP BY g", "WHERE o % 7 > 7"])
def test_in_one_task_and_in_several(spark, rows, calls, rest):
    compare(spark, f"SELECT {calls} FROM grouped {rest}", variants=({}, DISTRIBUTED))


@pytest.mark.parametrize("rest", ["GROUP BY g", "GROUP BY ROLLUP (b, g)", "WHERE o % 7 > 7"])
def test_spreads_merge(spark, rows, rest):
    calls = "stddev(x1), var_pop(far) FILTER (WHERE b), variance(d), stddev_pop(j)"
    compare(spark, f"SELECT {calls} FROM grouped {rest}", variants=({}, DISTRIBUTED))


def test_equal_values_have_no_spread(spark):
    calls = "stddev(c) = 0, var_pop(c) = 0, covar_pop(id, c) = 0, regr_slope(id, c)"
    compare(
        spark,
        f"SELECT {calls} FROM (SELECT id, IF(id < 0, 1D, 0.1D) AS c FROM range(100003))",
        variants=({}, DISTRIBUTED),
    )
    compare(spark, "SELECT stddev(IF(id < 0, 1D, 0.1D)) = 0 FROM range(100003)", settings=DISTRIBUTED)


@pytest.mark.long
def test_extremes_by_a_key_in_a_large_input(spark):
    keys = ["id", "-id / 7", "CAST(id AS DECIMAL(30, 2))", "struct(nullif(id % 3, 0), id)", "nullif(id, id)"]
    calls = ", ".join(over(["min_by(nullif(id % 5, 0), #)", "max_by(array(id), #)"], keys))
    compare(
        spark, f"SELECT {calls} FROM range(600000) WHERE id % 1009 = 0 GROUP BY id % 11", variants=({}, DISTRIBUTED)
    )


def test_pivot(spark, rows):
    def query():
        return rows.groupBy("g").pivot("j", [2, None, -1, 99]).agg(F.sum("n"), F.max("s"), F.count("z"))

    compare(spark, query, variants=({}, DISTRIBUTED))


def test_pivot_by_strings(spark, rows):
    def query():
        named = rows.withColumn("name", F.concat(F.lit("é"), F.col("j").cast("string")))
        return named.groupBy("g").pivot("name", ["é2", "é-1", "none"]).agg(F.sum("n"))

    compare(spark, query)


@pytest.mark.parametrize(
    ("call", "raises"),
    [
        ("sum(huge)", "ARITHMETIC_OVERFLOW"),
        ("first(v, true), max(v)", None),
        ("regr_r2(x1, o - o)", None),
    ],
)
def test_is_rerun(spark, rows, call, raises):
    compare(spark, f"SELECT {call} FROM grouped GROUP BY g", where="rerun", raises=raises)


@pytest.mark.parametrize(
    "call",
    ["collect_set(b)", "collect_list(DISTINCT b)"],
)
def test_stays_on_spark(spark, rows, call):
    report = compare(spark, f"SELECT {call} FROM grouped WHERE o % 2 = 0", where="mixed")
    assert any("Aggregate" in name for name in report.spark_operators)


@pytest.mark.parametrize(
    ("query", "where"),
    [
        ("SELECT count(DISTINCT j), count(DISTINCT s), sort_array(collect_set(b)) FROM grouped GROUP BY g", "native"),
        ("SELECT g FROM (SELECT g, collect_set(j) c FROM grouped GROUP BY g) WHERE size(c) > 2", "native"),
        ("SELECT count(DISTINCT j), count(DISTINCT s), get(collect_set(b), 0) FROM grouped GROUP BY g", "mixed"),
        ("SELECT g FROM (SELECT g, collect_set(b) c FROM grouped GROUP BY g) WHERE get(c, 0)", "mixed"),
    ],
)
def test_set_is_native_only_if_its_order_never_shows(spark, rows, query, where):
    compare(spark, query, where)
