"""Pick a few thousand rows with a join, then spend a millisecond on each, as a call to a service would."""

import time
from collections.abc import Iterable, Iterator

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    parcels = spark.range(rows * 2, numPartitions=8).select("id", draw("depot", 1000).alias("depot"))
    parcels.write.mode("overwrite").parquet(f"{data_dir}/parcels")
    depots = spark.range(1000).select(F.col("id").alias("depot"), (F.col("id") < 2).alias("flooded"))
    depots.write.mode("overwrite").parquet(f"{data_dir}/depots")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    def look_up(rows: Iterable[Row]) -> Iterator[tuple[int, int]]:
        for row in rows:
            time.sleep(0.001)
            yield row.depot, row.id % 7

    stuck = spark.read.parquet(f"{data_dir}/parcels").join(
        spark.read.parquet(f"{data_dir}/depots").where("flooded"), "depot"
    )
    return (
        spark.createDataFrame(stuck.rdd.mapPartitions(look_up), "depot long, route long")
        .groupBy("depot", "route")
        .count()
    )
