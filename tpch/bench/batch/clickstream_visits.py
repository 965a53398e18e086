"""Split a clickstream into visits at 30 idle minutes and report daily traffic by landing section."""

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw, pick

EPOCH = 1_709_251_200  # 2024-03-01 UTC
IDLE_SECONDS = 30 * 60


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    sections = ["home", "home", "home", "search", "cart", "café", "セール", "новости"]
    agents = ["Mozilla/5.0 (iPhone)", "Mozilla/5.0 (Windows NT 10.0)", "Mozilla/5.0 (Android 14)"]
    referrers = [None, None, "https://search.example/?q=schuhe+größe", "https://social.example/p/1"]
    user = F.when(draw("kiosk", 100, "burst") < 8, 1).otherwise(draw("user", max(rows // 30, 1), "burst"))
    second = EPOCH + draw("start", 14 * 86400, "burst") + draw("offset", 4000)
    (
        spark.range(rows)
        .withColumn("burst", F.expr("id div 6"))
        .select(
            F.col("id").alias("event_id"),
            F.when(draw("guest", 10, "burst") > 1, user).alias("user_id"),
            F.concat(F.lit("c-"), F.hex(draw("cookie", max(rows // 10, 1), "burst"))).alias("cookie"),
            F.when(draw("lost", 500) > 0, F.timestamp_seconds(second)).alias("ts"),
            F.format_string("https://shop.example/%s/%d", pick("section", sections), draw("page", 900)).alias("url"),
            pick("referrer", referrers).alias("referrer"),
            pick("agent", agents * 6 + ["ExampleBot/2.1", None], "burst").alias("user_agent"),
        )
        .write.mode("overwrite")
        .parquet(f"{data_dir}/clicks")
    )


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    clicks = (
        spark.read.parquet(f"{data_dir}/clicks")
        .where(F.col("ts").isNotNull())
        .where(~F.coalesce("user_agent", F.lit("")).rlike("(?i)bot|crawler|spider"))
        .withColumn("visitor", F.coalesce(F.col("user_id").cast("string"), "cookie"))
        .withColumn("section", F.regexp_extract("url", r"^https?://[^/]+/([^/?]+)", 1))
    )
    in_order = Window.partitionBy("visitor").orderBy("ts", "event_id")
    so_far = in_order.rowsBetween(Window.unboundedPreceding, Window.currentRow)
    gap = F.unix_timestamp("ts") - F.unix_timestamp(F.lag("ts").over(in_order))
    arrival = F.struct("ts", "event_id")
    visits = (
        clicks.withColumn("is_first", F.when(gap.isNull() | (gap > IDLE_SECONDS), 1).otherwise(0))
        .withColumn("visit_no", F.sum("is_first").over(so_far))
        .groupBy("visitor", "visit_no")
        .agg(
            F.min("ts").alias("started"),
            F.max("ts").alias("ended"),
            F.count("*").alias("pages"),
            F.min_by("section", arrival).alias("landing"),
            F.min_by("referrer", arrival).alias("referrer"),
        )
        .withColumn("seconds", F.col("ended").cast("long") - F.col("started").cast("long"))
    )
    return visits.groupBy(F.to_date("started").alias("day"), "landing").agg(
        F.count("*").alias("visits"),
        F.countDistinct("visitor").alias("visitors"),
        F.count("referrer").alias("referred"),
        F.avg((F.col("pages") == 1).cast("int")).alias("bounce_rate"),
        F.avg("pages").alias("mean_pages"),
        F.median("seconds").alias("median_seconds"),
    )
