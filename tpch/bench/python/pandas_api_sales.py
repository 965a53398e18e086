"""Summarise sales with the pandas API on Spark: merge, groupby, value_counts and a rolling mean."""

import pyspark.pandas as ps
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw, pick


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    accounts = max(rows // 15, 1)
    spark.range(rows).select(
        draw("account", accounts).alias("account"),
        draw("day", 120).alias("day"),
        pick("channel", ["search", "search", "email", "social", "direct"]).alias("channel"),
        (99 + draw("cents", 20_000)).alias("cents"),
    ).write.mode("overwrite").parquet(f"{data_dir}/ledger_sales")
    spark.range(accounts).select(
        F.col("id").alias("account"), pick("segment", ["consumer", "smb", "enterprise"]).alias("segment")
    ).write.mode("overwrite").parquet(f"{data_dir}/ledger_accounts")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    sales = ps.read_parquet(f"{data_dir}/ledger_sales")
    merged = sales.merge(ps.read_parquet(f"{data_dir}/ledger_accounts"), on="account")
    answers = {
        "revenue": merged.groupby(["segment", "channel"])["cents"].sum(),
        "buyers": merged.groupby("segment")["account"].nunique(),
        "channels": sales["channel"].value_counts(),
        "weekly mean": sales.groupby("day")["cents"].sum().sort_index().rolling(7).mean().dropna(),
    }
    found = [
        (name, str(key), round(float(value), 4))
        for name, answer in answers.items()
        for key, value in answer.to_pandas().items()
    ]
    return spark.createDataFrame(found, "measure string, key string, value double")
