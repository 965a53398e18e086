"""Clean coupon codes and score orders with Python UDFs of three kinds, between joins and aggregates."""

import re

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw, pick


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    people = max(rows // 15, 1)
    coupon = F.concat(pick("coupon", [" save", "SAVE", "Welcome-", "vip_", None, None, None]), draw("number", 50))
    spark.range(rows).select(
        draw("customer", people).alias("customer_id"),
        coupon.alias("coupon"),
        (draw("cents", 30_000) / 100).alias("amount"),
        F.when(draw("full_price", 5) > 1, draw("discount", 30) / 100).alias("discount"),
    ).write.mode("overwrite").parquet(f"{data_dir}/coupon_orders")
    spark.range(people).select(
        F.col("id").alias("customer_id"),
        pick("segment", ["consumer", "smb", "enterprise"]).alias("segment"),
        F.concat(F.lit("user"), "id", pick("domain", ["@mail.example", "@Corp.example", "@uni.example"])).alias(
            "email"
        ),
    ).write.mode("overwrite").parquet(f"{data_dir}/coupon_customers")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    domain = F.udf(lambda email: email.split("@")[1].lower(), "string", useArrow=False)
    family = F.udf(lambda code: re.sub("[^a-z]", "", code.lower()) if code else "none", "string", useArrow=True)

    @F.pandas_udf("long")  # type: ignore[attr-defined, untyped-decorator]
    def points(amount: pd.Series, discount: pd.Series) -> pd.Series:
        return (10 * np.sqrt(amount * (1 - discount.fillna(0)))).astype("int64")

    customers = spark.read.parquet(f"{data_dir}/coupon_customers").withColumn("domain", domain("email"))
    return (
        spark.read.parquet(f"{data_dir}/coupon_orders")
        .join(customers, "customer_id")
        .withColumns({"family": family("coupon"), "points": points("amount", "discount")})
        .groupBy("segment", "domain", "family")
        .agg(
            F.count("*").alias("orders"),
            F.countDistinct("customer_id").alias("buyers"),
            F.sum("points").alias("points"),
        )
    )
