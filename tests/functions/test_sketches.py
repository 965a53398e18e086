import pytest

from tests.oracle import DISTRIBUTED, compare

VALUES = [
    *(f"CAST(n AS {name})" for name in ("TINYINT", "SMALLINT", "INT", "FLOAT", "DECIMAL(7, 2)", "DECIMAL(18, 4)")),
    *("n > 0", "n / 7", "concat('é', n)", "binary(string(n))", "date_from_unix_date(int(n))", "timestamp_micros(n)"),
    "array(0D, -0D, double('NaN'), double(n))[int(id % 4)]",
]


def test_each_type_is_hashed_as_on_spark(spark):
    calls = ", ".join(f"approx_count_distinct({value}, 0.39)" for value in VALUES)
    compare(spark, f"SELECT {calls} FROM (SELECT id, nullif(id - 120, 7) n FROM range(240)) GROUP BY id % 9")


def test_each_way_of_estimating(spark):
    """Group n has 2n + 1 values, so the sizes cross the linear, the corrected and the raw estimate."""
    calls = ", ".join(f"approx_count_distinct(id, {error})" for error in (0.39, 0.2, 0.14, 0.1))
    compare(spark, f"SELECT {calls} FROM range(160000) GROUP BY floor(sqrt(id))", variants=({}, DISTRIBUTED))


@pytest.mark.long
@pytest.mark.parametrize("error", [0.07, 0.05, 0.02, 0.01])
def test_large_sketches(spark, error):
    step = int(0.4 / error**2)
    rows = f"FROM range({step * 30}) JOIN range(30) sizes(n) ON id < (n + 1) * {step}"
    compare(spark, f"SELECT approx_count_distinct(id, {error}) {rows} GROUP BY n", variants=({}, DISTRIBUTED))


@pytest.mark.parametrize("rest", ["", "WHERE id % 7 > 7", "GROUP BY ROLLUP (id % 2, id % 3)"])
def test_sketches_merge(spark, rest):
    calls = "approx_count_distinct(string(id % 4000)), approx_count_distinct(id) FILTER (WHERE id % 6 = 1), count(*)"
    compare(spark, f"SELECT {calls} FROM range(50000) {rest}", variants=({}, DISTRIBUTED))


@pytest.mark.parametrize(("more", "rest"), [("", ""), (", sum(DISTINCT id % 7)", "GROUP BY id % 3")])
@pytest.mark.runs("HyperLogLogPlusPlus", "SketchUnion", "SketchEstimate")
def test_beside_distinct_aggregates(spark, more, rest):
    calls = f"approx_count_distinct(DISTINCT id % 5), approx_count_distinct(id), count(DISTINCT id % 5){more}"
    compare(spark, f"SELECT {calls} FROM range(9000) {rest}", variants=({}, DISTRIBUTED))


def test_rollup_keeps_one_sketch_for_each_group(spark):
    report = compare(spark, "SELECT approx_count_distinct(id) FROM range(900) GROUP BY ROLLUP (id % 30)")
    assert "SketchUnion" not in str(report)


def test_very_long_value_is_rerun(spark):
    compare(spark, "SELECT approx_count_distinct(repeat('x', int(id) * 9000)) FROM range(3)", where="rerun")


def test_nested_values_go_to_sparks_code(spark):
    report = compare(spark, "SELECT approx_count_distinct(array(id)) FROM range(50) WHERE id % 2 = 0")
    assert report.spark_expressions == ["approx_count_distinct"]


def test_a_running_count_stays_on_spark(spark):
    query = "SELECT approx_count_distinct(id) OVER (ORDER BY id) FROM range(50) WHERE id % 2 = 0"
    assert "Window" in compare(spark, query, where="mixed").spark_operators
