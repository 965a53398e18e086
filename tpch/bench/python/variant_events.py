"""Parse app events as variants, collect each user's screens, and export the profiles as JSON."""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw, pick


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    payload = F.struct(
        pick("device", ["ios", "android", "web"]).alias("device"),
        pick("screen", ["home", "home", "search", "item", "cart", "pay", "help"]).alias("screen"),
        F.struct(F.when(draw("timed", 8) > 0, draw("ms", 4000)).alias("ms")).alias("load"),
        F.array(pick("flag", ["control", "beta"])).alias("flags"),
    )
    spark.range(rows).select(
        draw("user", max(rows // 12, 1)).alias("user_id"), F.to_json(payload).alias("payload")
    ).write.mode("overwrite").parquet(f"{data_dir}/app_events")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    event = F.parse_json("payload")
    profiles = (
        spark.read.parquet(f"{data_dir}/app_events")
        .select("user_id", event.alias("event"))
        .groupBy("user_id", F.variant_get("event", "$.device", "string").alias("device"))
        .agg(
            F.collect_set(F.variant_get("event", "$.screen", "string")).alias("screens"),
            F.sum(F.variant_get("event", "$.load.ms", "long")).alias("ms"),
        )
    )
    document = F.to_json(F.struct("user_id", F.array_sort("screens").alias("screens"), "ms"))
    return profiles.groupBy(
        "device", F.array_contains("screens", "pay").alias("paid"), F.size("screens").alias("breadth")
    ).agg(
        F.count("*").alias("users"),
        F.sum("ms").alias("ms"),
        F.sum(F.length(document)).alias("bytes"),
        F.min(document).alias("example"),
    )
