"""Cache a cleaned table of orders, then ask it a notebook's worth of small questions."""

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw, pick

EPOCH = 1_704_067_200  # 2024-01-01 UTC


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    spark.range(rows).select(
        F.col("id").alias("order_id"),
        draw("customer", max(rows // 15, 1)).alias("customer_id"),
        draw("product", 5000).alias("product_id"),
        F.timestamp_seconds(EPOCH + draw("time", 366 * 86400)).alias("ts"),
        pick("country", ["US", "US", "us", "DE", "GB", "FR", "JP", None]).alias("country"),
        pick("channel", ["search", "email", "social", "direct"]).alias("channel"),
        pick("status", ["paid"] * 8 + ["returned", "test"]).alias("status"),
        (draw("cents", 200) * draw("more", 200) + 99).alias("cents"),
    ).write.mode("overwrite").parquet(f"{data_dir}/shop_orders")
    spark.range(5000).select(
        F.col("id").alias("product_id"), F.concat(F.lit("category "), draw("category", 25)).alias("category")
    ).write.mode("overwrite").parquet(f"{data_dir}/shop_products")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    products = spark.read.parquet(f"{data_dir}/shop_products")
    orders = spark.read.parquet(f"{data_dir}/shop_orders").where("status <> 'test'")
    orders = orders.withColumn("country", F.upper("country")).cache()
    try:
        answers = [("rows", "", orders.count()), ("customers", "", orders.select("customer_id").distinct().count())]
        spend = orders.groupBy("customer_id").agg(F.sum("cents").alias("cents"))
        gap = F.datediff("ts", F.lag("ts").over(Window.partitionBy("customer_id").orderBy("ts", "order_id")))
        questions = {
            "revenue by country": orders.groupBy("country").agg(F.sum("cents")),
            "returns by channel": orders.where("status = 'returned'").groupBy("channel").count(),
            "buyers by month": orders.groupBy(F.month("ts")).agg(F.countDistinct("customer_id")),
            "revenue by category": orders.join(products, "product_id").groupBy("category").agg(F.sum("cents")),
            "largest orders": orders.orderBy(F.desc("cents"), "order_id").select("order_id", "cents").limit(10),
            "best customers": spend.orderBy(F.desc("cents"), "customer_id").limit(10),
            "days between orders": orders.withColumn("gap", gap).groupBy("channel").agg(F.sum("gap")),
        }
        for question, answer in questions.items():
            answers += [(question, str(key), value) for key, value in answer.collect()]
    finally:
        orders.unpersist(blocking=True)
    return spark.createDataFrame(answers, "question string, key string, value long")
