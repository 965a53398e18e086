"""Keep the latest event of each device, where nine events in ten come from one."""

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    device = F.when(draw("noisy", 10) > 0, 0).otherwise(draw("device", max(rows // 4, 1)))
    message = F.concat(F.lit("state "), draw("state", 10**6))
    events = spark.range(rows * 8, numPartitions=8).select(
        "id", device.alias("device"), draw("at", 10**9).alias("at"), message.alias("message")
    )
    events.write.mode("overwrite").parquet(f"{data_dir}/events")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    place = F.row_number().over(Window.partitionBy("device").orderBy(F.desc("at"), "id"))
    latest = spark.read.parquet(f"{data_dir}/events").withColumn("place", place).where("place = 1")
    return latest.agg(F.count("*").alias("devices"), F.sum("id").alias("ids"), F.max("message").alias("message"))
