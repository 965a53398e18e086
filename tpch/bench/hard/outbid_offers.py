"""Flag each offer that a higher one for the same lot exists for. Lots have many offers, and one has far more."""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    lot = F.when(draw("famous", 100) == 0, -1).otherwise(draw("lot", max(rows // 200, 1)))
    spark.range(rows).select("id", lot.alias("lot"), draw("cents", 10**6).alias("cents")).write.mode(
        "overwrite"
    ).parquet(f"{data_dir}/offers")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    spark.read.parquet(f"{data_dir}/offers").createOrReplaceTempView("offers")
    return spark.sql("""
        SELECT EXISTS (SELECT 1 FROM offers other WHERE other.lot = own.lot AND other.cents > own.cents) AS outbid,
               count(*) AS offers, sum(id) AS ids
        FROM offers own GROUP BY 1""")
