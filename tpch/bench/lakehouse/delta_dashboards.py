"""Refresh dashboards from a Delta table that has deletion vectors and a renamed column."""

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from stoker.tpch.bench.lakehouse._shop import (
    all_customers,
    order_history,
    summary,
)


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    table = f"delta.`{data_dir}/mapped_orders`"
    order_history(spark, rows).withColumnRenamed("amount", "total").createOrReplaceTempView("order_history")
    spark.sql(f"""
        CREATE OR REPLACE TABLE {table} USING delta PARTITIONED BY (month)
        TBLPROPERTIES (delta.enableDeletionVectors = true, delta.columnMapping.mode = 'name')
        AS SELECT * FROM order_history""")
    spark.sql(f"ALTER TABLE {table} RENAME COLUMN total TO amount")
    spark.sql(f"DELETE FROM {table} WHERE customer_id % 97 = 0")
    spark.sql(f"UPDATE {table} SET status = 'unknown' WHERE status IS NULL AND channel = 'store'")
    all_customers(spark, rows).write.format("delta").mode("overwrite").save(f"{data_dir}/delta_customers")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    orders = spark.read.format("delta").load(f"{data_dir}/mapped_orders")
    customers = spark.read.format("delta").load(f"{data_dir}/delta_customers")
    visit = F.row_number().over(Window.partitionBy("customer_id").orderBy("order_ts", "order_id"))
    visits = orders.where("customer_id IS NOT NULL").withColumn("visit", F.least(visit, F.lit(5)).cast("string"))
    tiles = {"status": orders, "segment": orders.join(customers, "customer_id"), "visit": visits}
    first, *rest = (
        summary(f.withColumn("value", F.col(k)), "value").withColumn("tile", F.lit(k)) for k, f in tiles.items()
    )
    return first.union(rest[0]).union(rest[1])
