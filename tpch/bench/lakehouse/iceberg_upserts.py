"""Load a merge-on-read Iceberg table, apply changes and erasures, and summarise it."""

import zlib

from pyspark.sql import DataFrame, SparkSession

from stoker.tpch.bench.lakehouse._shop import (
    all_customers,
    order_changes,
    order_history,
    summary,
    upsert,
)


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    order_history(spark, rows).write.mode("overwrite").parquet(f"{data_dir}/order_history")
    order_changes(spark, rows).write.mode("overwrite").parquet(f"{data_dir}/order_revisions")
    all_customers(spark, rows).write.mode("overwrite").parquet(f"{data_dir}/customers")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    catalog = f"lake_{zlib.crc32(out_dir.encode())}"  # Spark keeps a catalog, and its warehouse, by name.
    spark.conf.set(f"spark.sql.catalog.{catalog}", "org.apache.iceberg.spark.SparkCatalog")
    spark.conf.set(f"spark.sql.catalog.{catalog}.type", "hadoop")
    spark.conf.set(f"spark.sql.catalog.{catalog}.warehouse", f"{out_dir}/warehouse")
    spark.conf.set(f"spark.sql.catalog.{catalog}.cache-enabled", "false")
    table = f"{catalog}.shop.orders"
    writer = spark.read.parquet(f"{data_dir}/order_history").writeTo(table).using("iceberg").partitionedBy("month")
    for kind in ("delete", "update", "merge"):
        writer = writer.tableProperty(f"write.{kind}.mode", "merge-on-read")
    writer.tableProperty("format-version", "2").createOrReplace()
    upsert(spark.read.parquet(f"{data_dir}/order_revisions"), table)
    spark.sql(f"DELETE FROM {table} WHERE customer_id % 97 = 0")
    customers = spark.read.parquet(f"{data_dir}/customers")
    return summary(spark.table(table).join(customers, "customer_id", "left"), "month", "segment")
