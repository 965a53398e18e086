from dataclasses import replace
from itertools import cycle, islice

import pyarrow.parquet as pq
import pytest

from tests.functions.harness import Approximate, Group, check, each_group, file_of, run, whole_file
from tests.functions.nested_values import grouped, over
from tests.oracle import DISTRIBUTED, STOCK, answer, compare, region_of

IN_ORDER = "PARTITION BY g ORDER BY o"
DIRECTIONS = ["", "DESC", "NULLS LAST", "DESC NULLS FIRST"]
ROWS = [
    "UNBOUNDED PRECEDING AND CURRENT ROW",
    "UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
    "2 PRECEDING AND 1 FOLLOWING",
    "3 PRECEDING AND 1 PRECEDING",
    "1 FOLLOWING AND UNBOUNDED FOLLOWING",
]
RANGES = [
    "# PRECEDING AND CURRENT ROW",
    "# PRECEDING AND # FOLLOWING",
    "UNBOUNDED PRECEDING AND # PRECEDING",
    "# FOLLOWING AND UNBOUNDED FOLLOWING",
]
EXACT = [
    *("count(*)", "count(s)", "sum(i)", "try_sum(huge)", "sum(n)", "sum(w)", "avg(j)", "avg(n)", "avg(m)", "min(s)"),
    *("max(d)", "min(r)", "max(a)", "bit_xor(l)", "bool_and(b)", "count_if(b)", "collect_list(s)"),
    *("first(s)", "last(v)", "first(r, true)", "last(i, true)", "max_by(o, j)", "min_by(s, r)"),
]
INEXACT = ["sum(x1)", "avg(d)", "stddev(x1)", "var_pop(d)", "covar_samp(x1, x2)", "corr(x1, x2)", "regr_slope(x1, x2)"]
OFFSETS = [
    *over(["#(s)", "#(i, 2, -1)", "#(r, -1)", "#(v, 0)", "#(j, 3, t)", "#(k, 1)", "#(z, 100, 1.5)"], ["lag", "lead"]),
    *over(["#(s) IGNORE NULLS", "#(j, 2, 99) IGNORE NULLS", "#(j, 0) IGNORE NULLS"], ["lag", "lead"]),
]
NTH = ["nth_value(s, 2)", "nth_value(j, 2) IGNORE NULLS"]
RANKS = ["rank()", "dense_rank()", "percent_rank()", "cume_dist()"]


def group(name, expressions):
    return Group(name, grouped, expressions, modes=(True,))


def ranges(key, offset, directions=("",)):
    frames = over(RANGES, [offset])
    return [f"sum(o) OVER (ORDER BY {key} {way} RANGE BETWEEN {frame})" for way in directions for frame in frames]


def framed(calls, first):
    """The calls take the frames in turn."""
    frames = islice(cycle(ROWS), first, None)
    return [type(call)(f"{call} OVER ({IN_ORDER} ROWS BETWEEN {next(frames)})") for call in calls]


GROUPS = [
    group(
        "ranks",
        [f"{rank} OVER (PARTITION BY g ORDER BY j {way})" for way in DIRECTIONS for rank in RANKS]
        + over([f"# OVER ({IN_ORDER})"], ["row_number()", "ntile(1)", "ntile(3)", "ntile(50)"]),
    ),
    group(
        "orders",
        over(["rank() OVER (ORDER BY #)"], "zsyaruv") + over(["rank() OVER (ORDER BY # DESC)"], "au"),
    ),
    group(
        "partitions",
        over(["count(*) OVER (PARTITION BY #)"], "zsar") + over(["median(#) OVER (PARTITION BY g)"], "jdn"),
    ),
    group("sets", over(["sort_array(collect_set(#) OVER (PARTITION BY g))"], "btlnwsycpr")),
    group("offsets", over([f"# OVER ({IN_ORDER})"], OFFSETS)),
    *(group(f"rows {first}", framed([*EXACT, *NTH, *map(Approximate, INEXACT)], first)) for first in (0, 2, 3)),
    group(
        "peers",
        over(["# OVER (PARTITION BY g ORDER BY j DESC)"], ["sum(o)", "count(s)", "max(r)", "avg(n)"])
        + over(["# OVER (ORDER BY o)"], ["collect_list(j)", "max_by(o, j)", "min_by(o, j)"]),
    ),
    group(
        "ranges",
        ranges("j", "2", DIRECTIONS)
        + ranges("c", "1")
        + ranges("n", "1.49")
        + ranges("p", "INTERVAL 1 HOUR")
        + ranges("q", "INTERVAL 1 DAY"),
    ),
    replace(
        group(
            "ranges of days and floats",
            ranges("c", "INTERVAL 2 DAYS", ["DESC"]) + ranges("d", "0.6", ["DESC"]) + ranges("f", "1.6"),
        ),
        since=(4, 0),
    ),
]


@each_group(GROUPS)
def test_agrees_with_spark(spark, group, ansi):
    check(spark, group, ansi)


@pytest.fixture(autouse=True)
def _view(spark, tmp_path):
    pq.write_table(grouped(), tmp_path / "rows.parquet", row_group_size=40, store_schema=False)
    spark.read.parquet(str(tmp_path)).createOrReplaceTempView("grouped")


def test_in_several_tasks(spark):
    calls = ", ".join(over([f"# OVER ({IN_ORDER})"], ["max_by(s, j)", "lag(r)", "avg(n)"]))
    compare(spark, f"SELECT o, {calls} FROM grouped", variants=({}, DISTRIBUTED))


@pytest.mark.parametrize(("order", "variant"), [("a, r DESC, o", {}), ("u DESC NULLS FIRST, o LIMIT 150", DISTRIBUTED)])
def test_sorts_by_nested_values(spark, order, variant):
    compare(spark, f"SELECT o FROM grouped ORDER BY {order}", ordered=True, settings=variant)


@pytest.mark.parametrize(
    "call",
    [
        "sum(o) OVER (ORDER BY p RANGE INTERVAL 1 MONTH PRECEDING)",
        "percentile(j, 0.9) OVER (PARTITION BY g ORDER BY o)",
        "collect_set(b) OVER (PARTITION BY b)",
        "last(s) OVER (ORDER BY o RANGE BETWEEN UNBOUNDED PRECEDING AND 3 PRECEDING)",
    ],
)
def test_stays_on_spark(spark, call):
    assert "Window" in compare(spark, f"SELECT {call} FROM grouped WHERE o % 2 = 0", where="mixed").spark_operators


def test_range_of_floats_is_left_to_spark_3(spark):
    query = "SELECT o, sum(o) OVER (ORDER BY d DESC RANGE BETWEEN UNBOUNDED PRECEDING AND 0.6 PRECEDING) FROM grouped"
    compare(spark, query, "mixed" if spark.version < "4" else "native")


@pytest.mark.long
def test_range_up_to_an_offset_is_right_in_every_run(spark):
    """DuckDB's own frame of this kind is wrong in about one run of a hundred."""
    if spark.version < "4":
        pytest.skip("left to Spark 3")
    query = "SELECT o, sum(o) OVER (ORDER BY d DESC RANGE BETWEEN UNBOUNDED PRECEDING AND 0.6 PRECEDING) FROM grouped"
    wanted = sorted(map(tuple, answer(spark, query, STOCK).rows))
    plan = region_of(spark.sql(query))
    for _ in range(500):
        got = run(plan, whole_file(file_of(grouped)))
        assert sorted(zip(*got.to_pydict().values(), strict=True)) == wanted
