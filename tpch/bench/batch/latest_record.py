"""Compact a change log to the latest live record per account and profile the snapshot."""

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw, pick

EPOCH = 1_704_067_200  # 2024-01-01 UTC


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    names = ["Ana", "Zoë", "İpek", "Straße", "ΟΔΥΣΣΕΑΣ", "李雷", "Björn", "o'neil", None]
    domains = ["Mail.Example", "post.example", "bücher.example", "corp.example "]
    account = F.when(draw("hot", 100) < 10, draw("few", 3)).otherwise(draw("account", max(rows // 4, 1)))
    (
        # Every twentieth message repeats the one before it, as at-least-once delivery does.
        spark.range(rows)
        .select(F.when(F.col("id") % 20 == 19, F.col("id") - 1).otherwise(F.col("id")).alias("id"))
        .select(
            F.col("id").alias("lsn"),
            account.alias("account_id"),
            pick("op", ["U"] * 7 + ["I", "I", "D"]).alias("op"),
            F.when(draw("no_time", 50) > 0, F.timestamp_seconds(EPOCH + draw("hour", 720) * 3600)).alias("updated_at"),
            F.concat(F.lit(" "), pick("name", names), draw("n", 999), F.lit("@"), pick("domain", domains)).alias(
                "email"
            ),
            pick("name", names).alias("name"),
            pick("country", ["us", "US", "US", "de", "TR", "jp", "", None]).alias("country"),
            pick("plan", ["free", "free", "free", "pro", "équipe", None]).alias("plan"),
            F.when(draw("no_balance", 9) > 0, (draw("cents", 900_000) - 50_000) / 100)
            .cast("decimal(12,2)")
            .alias("balance"),
        )
        .write.mode("overwrite")
        .parquet(f"{data_dir}/account_changes")
    )


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    newest_first = Window.partitionBy("account_id").orderBy(F.desc_nulls_last("updated_at"), F.desc("lsn"))
    (
        spark.read.parquet(f"{data_dir}/account_changes")
        .dropDuplicates()
        .withColumn("rn", F.row_number().over(newest_first))
        .where("rn = 1 AND op <> 'D'")
        .drop("rn", "op")
        .withColumn("email", F.lower(F.trim("email")))
        .withColumn("name", F.upper("name"))
        .withColumn("country", F.expr("nullif(upper(country), '')"))
        .fillna({"plan": "unknown"})
        .write.mode("overwrite")
        .parquet(f"{out_dir}/accounts")
    )
    return (
        spark.read.parquet(f"{out_dir}/accounts")
        .groupBy("country", "plan", "name", F.substring_index("email", "@", -1).alias("domain"))
        .agg(
            F.count("*").alias("accounts"),
            F.sum("balance").alias("balance"),
            F.avg("balance").alias("mean_balance"),
            F.min("email").alias("first_email"),
            F.max("lsn").alias("high_watermark"),
            F.max("updated_at").alias("last_update"),
        )
    )
