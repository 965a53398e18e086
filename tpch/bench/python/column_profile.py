"""Profile a table of loans on first sight: describe, summary, quantiles, a crosstab and outliers."""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw, pick


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    # Values come in coarse steps, as they do on a form, so approximate quantiles do not depend on the order of rows.
    spark.range(rows).select(
        F.col("id").alias("loan_id"),
        pick("grade", list("AABBBCCDE")).alias("grade"),
        pick("purpose", ["car", "home", "card", "card", "study", None]).alias("purpose"),
        pick("term", [12, 24, 36, 36, 36, 48, 60]).alias("term"),
        (1000.0 * (1 + draw("amount", 21))).alias("amount"),
        F.when(draw("no_rate", 12) > 0, 3 + draw("rate", 13) * 0.75).alias("rate"),
    ).write.mode("overwrite").parquet(f"{data_dir}/loans")


def _number(text: str | None) -> float | None:
    try:
        return None if text is None else round(float(text), 4)
    except ValueError:
        return None


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    loans = spark.read.parquet(f"{data_dir}/loans")
    found = []
    for name, table in (("describe", loans.describe()), ("summary", loans.select("term", "amount", "rate").summary())):
        found += [
            (name, row[0], column, _number(row[column])) for row in table.collect() for column in table.columns[1:]
        ]
    counts = loans.crosstab("grade", "purpose")
    found += [
        ("crosstab", row[0], column, float(row[column])) for row in counts.collect() for column in counts.columns[1:]
    ]
    low, high = loans.approxQuantile("amount", [0.1, 0.9], 0.001)
    found.append(("outliers", "count", "amount", float(loans.where(~F.col("amount").between(low, high)).count())))
    by_grade = loans.groupBy("grade").agg(F.percentile_approx("amount", 0.5), F.percentile_approx("rate", 0.95))
    for grade, amount, rate in by_grade.collect():
        found += [("median", grade, "amount", amount), ("p95", grade, "rate", rate)]
    return spark.createDataFrame(found, "step string, statistic string, column string, value double")
