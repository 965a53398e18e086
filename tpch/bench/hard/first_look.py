"""Look at a big CSV file as a person does before the real work: a few rows, is it empty, can it be partitioned."""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    columns = [draw(name, 10**6).alias(name) for name in ("account", "cents", "till", "clerk")]
    lines = spark.range(rows * 8, numPartitions=8).select("id", draw("shop", 500).alias("shop"), *columns)
    lines.write.mode("overwrite").csv(f"{data_dir}/lines", header=True)
    spark.range(500).select(F.col("id").alias("shop"), draw("town", 40).alias("town")).write.mode("overwrite").parquet(
        f"{data_dir}/shops"
    )


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    schema = "id long, shop long, account long, cents long, till long, clerk long"
    lines = spark.read.csv(f"{data_dir}/lines", schema, header=True).where("cents > 10")
    joined = lines.join(spark.read.parquet(f"{data_dir}/shops"), "shop")
    seen = (len(joined.take(20)), joined.isEmpty(), lines.rdd.getNumPartitions() > 1, len(lines.rdd.take(5)))
    return spark.createDataFrame([seen], "shown long, empty boolean, parallel boolean, taken long")
