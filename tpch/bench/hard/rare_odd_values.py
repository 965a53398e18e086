"""Summarise readings, of which about one in 200,000 has a rare but legal spelling."""

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    odd = F.col("id") % 200_000 == 199_999
    level = F.when(odd, "-0").otherwise(draw("level", 900).cast("string"))
    clock = F.format_string("2025-03-%02d %02d:15:00", 1 + draw("day", 28), draw("hour", 24))
    spark.range(rows * 2).select(
        draw("sensor", max(rows // 10, 1)).alias("sensor"),
        F.concat(F.lit('{"level":'), level, F.lit("}")).alias("payload"),
        F.when(odd, F.concat(clock, F.lit(" Europe/Oslo"))).otherwise(clock).alias("taken"),
    ).write.mode("overwrite").parquet(f"{data_dir}/readings")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    readings = spark.read.parquet(f"{data_dir}/readings").select(
        "sensor",
        F.from_json("payload", "level double")["level"].alias("level"),
        F.col("taken").cast("timestamp").alias("taken"),
    )
    rise = F.col("level") - F.lag("level").over(Window.partitionBy("sensor").orderBy("taken", "level"))
    return (
        readings.withColumn("rise", rise)
        .groupBy(F.hour("taken").alias("hour"))
        .agg(
            F.count_distinct("sensor").alias("sensors"), F.max("rise").alias("steepest"), F.sum("level").alias("level")
        )
    )
