"""Parse JSON request logs held in a string column, quarantine broken ones and report hourly service health."""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw, pick

EPOCH = 1_719_792_000  # 2024-07-01 UTC
SCHEMA = (
    "time string, service string, latency_ms double, "
    "http struct<method: string, path: string, status: int>, flags array<string>"
)


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    paths = ["/v1/users/%d"] * 4 + ["/v1/orders/%d/items?page=2", "/v2/recherche/thé/%d", "/v2/商品/%d"]
    errors = ['upstream said "no"', "délai dépassé", "接続エラー\n再試行", "C:\\spool full 💥"]
    status = pick("status", [200] * 14 + [201, 404, 429, 500, 503, None])
    moment = F.timestamp_millis(EPOCH * 1000 + draw("time", 86_400_000))
    document = F.to_json(
        F.struct(
            F.date_format(moment, "yyyy-MM-dd'T'HH:mm:ss.SSSXXX").alias("time"),
            pick("service", ["gateway"] * 6 + ["search", "facturación", None]).alias("service"),
            F.when(draw("untimed", 30) > 0, draw("a", 300) * draw("b", 300) / 50).alias("latency_ms"),
            F.struct(
                pick("method", ["GET", "GET", "get", "POST"]).alias("method"),
                F.replace(pick("path", paths), F.lit("%d"), draw("entity", 99_999).cast("string")).alias("path"),
                status.alias("status"),
            ).alias("http"),
            F.slice(F.array(F.lit("retry"), F.lit("cached"), F.lit("β")), 1, draw("flags", 4).cast("int")).alias(
                "flags"
            ),
            F.when(status >= 500, F.struct(pick("error", errors).alias("message"))).alias("error"),
            F.struct(draw("tenant", 400).alias("id")).alias("tenant"),
        )
    )
    damage = draw("damage", 200)
    value = (
        F.when(damage == 0, F.lit(None))
        .when(damage == 1, F.substring(document, 1, 25))
        .when(damage == 2, F.lit("<html>502 Bad Gateway</html>"))
        .when(damage == 3, F.lit('{"time":"yesterday","service":"gateway"}'))
        .otherwise(document)
    )
    spark.range(rows).select(
        (F.col("id") % 12).cast("int").alias("partition"),
        F.expr("id div 12").alias("offset"),
        value.cast("binary").alias("value"),
    ).write.mode("overwrite").parquet(f"{data_dir}/raw_logs")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    parsed = (
        spark.read.parquet(f"{data_dir}/raw_logs")
        .withColumn("body", F.col("value").cast("string"))
        .withColumn("log", F.from_json("body", SCHEMA))
        .withColumn("ts", F.try_to_timestamp("log.time"))
    )
    parsed.where("ts IS NULL").select("partition", "offset", "body").write.mode("overwrite").json(
        f"{out_dir}/quarantine"
    )
    requests = parsed.where("ts IS NOT NULL").select(
        F.window("ts", "1 hour").alias("hour"),
        "log.service",
        "log.latency_ms",
        "log.http.status",
        F.upper("log.http.method").alias("method"),
        F.regexp_replace(F.substring_index("log.http.path", "?", 1), r"/\d+(?=/|$)", "/:id").alias("route"),
        F.array_contains("log.flags", "retry").alias("retried"),
        F.get_json_object("body", "$.error.message").alias("error"),
        F.get_json_object("body", "$.tenant.id").cast("int").alias("tenant"),
    )
    return requests.groupBy(F.col("hour.start").alias("hour"), "service", "method", "route").agg(
        F.count("*").alias("requests"),
        F.sum(F.when(F.col("status") >= 500, 1).otherwise(0)).alias("failures"),
        F.sum(F.col("retried").cast("int")).alias("retries"),
        F.percentile("latency_ms", 0.95).alias("p95_ms"),
        F.approx_count_distinct("tenant").alias("tenants"),
        F.max("error").alias("sample_error"),
    )
