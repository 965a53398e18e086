"""Measure a time-bounded view, cart, checkout and purchase funnel by channel and device, in Spark SQL."""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw, pick

EPOCH = 1_714_521_600  # 2024-05-01 UTC

FUNNEL = """
WITH recent AS (
    SELECT * FROM {events} WHERE event_date BETWEEN DATE '2024-05-02' AND DATE '2024-05-09'
), viewed AS (
    SELECT user_id, min(ts) AS ts,
           min_by(campaign_id, struct(ts, event_id)) AS campaign_id,
           min_by(device, struct(ts, event_id)) AS device
    FROM recent WHERE event IN ('view', 'search') AND user_id IS NOT NULL GROUP BY user_id
), carted AS (
    SELECT v.user_id, min(e.ts) AS ts
    FROM viewed v JOIN recent e
      ON e.user_id = v.user_id AND e.ts > v.ts AND e.ts <= v.ts + INTERVAL 3 DAYS
    WHERE e.event = 'cart' GROUP BY v.user_id
), checked_out AS (
    SELECT c.user_id, min(e.ts) AS ts
    FROM carted c JOIN recent e
      ON e.user_id = c.user_id AND e.ts > c.ts AND e.ts <= c.ts + INTERVAL 2 DAYS
    WHERE e.event LIKE 'checkout%' GROUP BY c.user_id
), bought AS (
    SELECT k.user_id, min(e.ts) AS ts, sum(e.amount) AS amount
    FROM checked_out k JOIN recent e
      ON e.user_id = k.user_id AND e.ts > k.ts AND e.ts <= k.ts + INTERVAL 36 HOURS
    WHERE e.event = 'purchase' GROUP BY k.user_id
)
SELECT m.channel, v.device, grouping_id() AS level,
       count(*) AS viewed, count(c.ts) AS carted, count(k.ts) AS checked_out, count(b.ts) AS bought,
       count(b.ts) / nullif(count(c.ts), 0) AS cart_conversion,
       sum(b.amount) AS revenue,
       avg(timestampdiff(MINUTE, v.ts, b.ts)) AS minutes_to_buy
FROM viewed v
LEFT JOIN carted c ON c.user_id = v.user_id
LEFT JOIN checked_out k ON k.user_id = v.user_id
LEFT JOIN bought b ON b.user_id = v.user_id
LEFT JOIN {campaigns} m ON m.campaign_id = v.campaign_id
WHERE v.user_id NOT IN (SELECT user_id FROM {staff})
GROUP BY ROLLUP (m.channel, v.device)
"""


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    users = max(rows // 20, 1)
    kinds = (
        ["view"] * 8 + ["search"] * 3 + ["cart"] * 4 + ["checkout_web", "checkout_app", "purchase", "purchase", None]
    )
    user = F.when(draw("hot", 100) < 6, 7).otherwise(draw("user", users))
    (
        spark.range(rows)
        .select(
            F.col("id").alias("event_id"),
            F.when(draw("guest", 25) > 0, user).alias("user_id"),
            pick("kind", kinds).alias("event"),
            F.timestamp_seconds(EPOCH + draw("time", 10 * 86400)).alias("ts"),
            F.when(draw("organic", 3) > 0, draw("campaign", 220).cast("int")).alias("campaign_id"),
            pick("device", ["iOS", "Android", "Android", "web", "鸿蒙", None]).alias("device"),
            (draw("cents", 30_000) / 100).cast("decimal(10,2)").alias("amount"),
        )
        .withColumn("amount", F.when(F.col("event") == "purchase", F.col("amount")))
        .withColumn("event_date", F.to_date("ts"))
        .write.mode("overwrite")
        .partitionBy("event_date")
        .parquet(f"{data_dir}/events")
    )
    spark.range(200).select(
        F.col("id").cast("int").alias("campaign_id"),
        pick("channel", ["email", "search", "search", "réseaux", "微信", "affiliate"]).alias("channel"),
    ).write.mode("overwrite").parquet(f"{data_dir}/campaigns")
    spark.range(0, users, 97).toDF("user_id").write.mode("overwrite").parquet(f"{data_dir}/staff")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    tables = {name: spark.read.parquet(f"{data_dir}/{name}") for name in ("events", "campaigns", "staff")}
    return spark.sql(FUNNEL, None, **tables)
