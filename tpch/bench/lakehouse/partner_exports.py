"""Hand one enriched table to five consumers, each in its own format and file layout."""

import functools

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from stoker.tpch.bench.lakehouse._shop import (
    all_customers,
    order_history,
)


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    order_history(spark, rows).write.mode("overwrite").parquet(f"{data_dir}/order_history")
    all_customers(spark, rows).write.mode("overwrite").parquet(f"{data_dir}/customers")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    customers = spark.read.parquet(f"{data_dir}/customers").select(
        "customer_id", "segment", F.lower("email").alias("email")
    )
    sales = spark.read.parquet(f"{data_dir}/order_history").join(customers, "customer_id", "left")
    sales.repartition(4).write.mode("overwrite").parquet(f"{out_dir}/analysts")
    sales.write.mode("overwrite").partitionBy("month").orc(f"{out_dir}/hive")
    sales.drop("ship").coalesce(1).write.mode("overwrite").csv(f"{out_dir}/finance", header=True)
    sales.where("month >= '2025-04'").write.mode("overwrite").json(f"{out_dir}/search")
    bucketed = sales.write.mode("overwrite").bucketBy(4, "customer_id").sortBy("customer_id")
    bucketed.option("path", f"{out_dir}/features").saveAsTable("sales_by_customer", format="parquet")
    copies = {
        "analysts": spark.read.parquet(f"{out_dir}/analysts"),
        "hive": spark.read.orc(f"{out_dir}/hive"),
        "finance": spark.read.csv(f"{out_dir}/finance", sales.drop("ship").schema, header=True),
        "search": spark.read.json(f"{out_dir}/search", sales.schema),
        "features": spark.table("sales_by_customer"),
    }
    totals = [
        copy.groupBy(F.lit(name).alias("copy"), "segment").agg(
            F.count("*").alias("orders"), F.sum("amount").alias("revenue")
        )
        for name, copy in copies.items()
    ]
    return functools.reduce(DataFrame.union, totals)
