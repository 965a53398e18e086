"""Decimals that the engine computes in 64 bits, on both sides of that limit."""

from decimal import Decimal

import pyarrow as pa
import pytest

from tests.oracle import DISTRIBUTED, compare
from tests.rewrite.local_cluster import misstated

ARITHMETIC = [
    "a * b",
    "a * (1 - b) * (1 + b)",
    "a * i - b * a",
    "a * n",
    "a * b + a",
    "a * b * b * b * b * b * b * b",
    "f * f",
    "f + a",
    "a * b / 3",
    "CAST(a * b AS decimal(20, 1)) * 2",
    "CAST(a AS decimal(30, 6)) + b",
    "try_cast(a AS decimal(5, 2)) * a",
    "CASE WHEN i > 0 THEN a * b ELSE 0 END",
    "try_multiply(a, b)",
]


def check(spark, folder, largest, ansi):
    spark.sql(f"""
        SELECT CAST(a AS decimal(15, 2)) a, CAST(b AS decimal(15, 2)) b, CAST(f AS decimal(18, 9)) f, i, bigint(i) n
        FROM VALUES ({largest}, -9.99, 0.999999999, 1), (-{largest}, 9.99, -0.999999999, -1), (0.05, 0.05, 0, 7),
                    (NULL, 1, NULL, 2), (1.05, NULL, 0.000000001, NULL) AS v(a, b, f, i)
    """).coalesce(1).write.mode("overwrite").parquet(str(folder))
    spark.read.parquet(str(folder)).createOrReplaceTempView("prices")
    sums = ", ".join(f"{name}({value})" for value in ARITHMETIC[:5] for name in ("sum", "avg", "max"))
    for query in (
        f"SELECT {', '.join(ARITHMETIC)} FROM prices",
        f"SELECT i > 0, {sums}, sum(DISTINCT a * b) FROM prices GROUP BY 1",
        "SELECT l.a * r.a, r.b * l.b FROM prices l LEFT JOIN prices r ON l.i = r.i + 1 WHERE l.a * l.b < 1",
    ):
        compare(spark, query, settings={"spark.sql.ansi.enabled": ansi}, variants=({}, DISTRIBUTED))


def test_small_values(spark, tmp_path):
    check(spark, tmp_path, "104949.50", "true")


@pytest.mark.long
@pytest.mark.parametrize("ansi", ["true", "false"])
@pytest.mark.parametrize("largest", ["9999999.99", "10000000.00", "9999999999999.99"])
def test_values_at_the_limit(spark, tmp_path, largest, ansi):
    check(spark, tmp_path, largest, ansi)


@pytest.mark.long
@pytest.mark.parametrize("ansi", ["true", "false"])
def test_spark_takes_over_from_false_statistics(spark, tmp_path, ansi):
    most, path = 10**15 - 1, tmp_path / "0.parquet"
    misstated(pa.table({"a": pa.array([Decimal(1), Decimal(most).scaleb(-2)], pa.decimal128(15, 2))}), path, most, 500)
    settings = {"spark.sql.ansi.enabled": ansi}
    compare(spark, lambda: spark.read.parquet(str(path)).selectExpr("sum(a * a)"), "rerun", settings=settings)
