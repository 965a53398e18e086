"""Keep one row for each customer, and use that frame in several actions. They must all see the same rows."""

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    columns = [
        draw("customer", max(rows // 10, 1)).alias("customer"),
        draw("day", 3).alias("day"),
        (draw("ok", 2) == 0).alias("valid"),
    ]
    spark.range(rows * 2, numPartitions=8).select("id", *columns).write.mode("overwrite").parquet(f"{data_dir}/signups")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    signups = spark.read.parquet(f"{data_dir}/signups")
    tied = F.row_number().over(Window.partitionBy("customer").orderBy("day"))
    ways = {
        "dropDuplicates": signups.dropDuplicates(["customer"]),
        "row_number": signups.withColumn("n", tied).where("n = 1"),
    }
    found = []
    for name, kept in ways.items():
        lost = [kept.count() - kept.where("valid").count() - kept.where("NOT valid").count() for _ in range(2)]
        picks = {kept.agg(F.sum("id")).take(1)[0][0] for _ in range(3)}
        found.append((name, not any(lost), len(picks) == 1))
    return spark.createDataFrame(found, "way string, halves_add_up boolean, repeatable boolean")
