"""Land gzipped JSON and CSV in bronze Delta tables, merge changes into silver, and publish gold."""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from stoker.tpch.bench.lakehouse._shop import (
    all_customers,
    latest,
    order_changes,
    orders_for,
    summary,
    upsert,
)

ORDER = (
    "order_id long, seq long, customer_id long, order_ts timestamp, month string, status string, channel string, "
    "amount decimal(12,2), ship struct<country: string, city: string>, note string"
)


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    resent = F.when(F.col("id") % 33 == 32, F.col("id") - 7).otherwise(F.col("id"))
    orders = orders_for(spark.range(rows, numPartitions=4).withColumn("order_id", resent), rows)
    orders.write.mode("overwrite").json(f"{data_dir}/order_feed", compression="gzip")
    order_changes(spark, rows).write.mode("overwrite").json(f"{data_dir}/order_changes")
    all_customers(spark, rows).write.mode("overwrite").csv(
        f"{data_dir}/crm", header=True, escape='"', compression="gzip"
    )


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    def publish(frame: DataFrame, name: str, *partitions: str) -> DataFrame:
        frame.write.format("delta").mode("overwrite").partitionBy(*partitions).save(f"{out_dir}/{name}")
        return spark.read.format("delta").load(f"{out_dir}/{name}")

    feed = spark.read.schema(ORDER).json(f"{data_dir}/order_feed")
    bronze = publish(feed.withColumn("source_file", F.col("_metadata.file_name")), "bronze_orders")
    crm = spark.read.csv(f"{data_dir}/crm", header=True, escape='"', multiLine=True, inferSchema=True)
    customers = publish(crm, "bronze_customers")
    publish(latest(bronze.drop("source_file")), "silver_orders", "month")
    silver = f"delta.`{out_dir}/silver_orders`"
    upsert(spark.read.schema(f"{ORDER}, op string").json(f"{data_dir}/order_changes"), silver)
    sales = spark.table(silver).where("status <> 'cancelled'").join(customers, "customer_id", "left")
    return publish(summary(sales, "month", "segment"), "gold_sales")
