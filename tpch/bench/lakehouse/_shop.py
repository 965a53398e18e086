"""The shop whose orders all of these jobs handle."""

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw, pick

EPOCH = 1_735_689_600  # 2025-01-01 UTC


def orders_for(keys: DataFrame, rows: int) -> DataFrame:
    """One order for each `order_id`; `id` numbers the message that carries it."""
    placed = F.timestamp_seconds(EPOCH + (F.col("order_id") * 15_552_000 / rows).cast("long"))
    city = F.concat_ws(" ", pick("city", ["München", "São Paulo", "東京", "Austin"]), draw("district", 90))
    ship = F.struct(pick("country", ["US", "us", "DE", "JP", " GB", None]).alias("country"), city.alias("city"))
    return keys.select(
        "order_id",
        F.col("id").alias("seq"),
        F.when(draw("guest", 40, "order_id") > 0, draw("buyer", max(rows // 6, 1), "order_id")).alias("customer_id"),
        placed.alias("order_ts"),
        F.date_format(placed, "yyyy-MM").alias("month"),
        pick("status", ["placed", "paid", "shipped", "delivered", "delivered", "cancelled", None]).alias("status"),
        pick("channel", ["web", "web", "ios", "android", "store", None]).alias("channel"),
        F.when(draw("free", 50) > 0, draw("cents", 90_000) / 100).cast("decimal(12,2)").alias("amount"),
        F.when(draw("pickup", 25) > 0, ship).alias("ship"),
        F.when(draw("noted", 4) == 0, F.concat(F.lit('call "first", #'), draw("note", 99_999))).alias("note"),
    )


def order_history(spark: SparkSession, rows: int) -> DataFrame:
    return orders_for(spark.range(rows).withColumn("order_id", F.col("id")), rows)


def all_customers(spark: SparkSession, rows: int) -> DataFrame:
    return spark.range(max(rows // 6, 1)).select(
        F.col("id").alias("customer_id"),
        F.concat(F.lit("User"), "id", pick("domain", ["@Mail.example", "@corp.example"])).alias("email"),
        F.concat(draw("number", 900), pick("street", [" Main St", ' Elm Rd\nApt "4", rear'])).alias("address"),
        pick("segment", ["consumer", "consumer", "smb", "enterprise", None]).alias("segment"),
    )


def order_changes(spark: SparkSession, rows: int) -> DataFrame:
    """A quarter are new orders. The rest revise recent ones, some more than once."""
    key = F.when(F.col("id") % 4 == 0, F.col("id")).otherwise(rows - 1 - draw("revised", max(rows // 2, 1)))
    changes = orders_for(spark.range(rows, rows + rows // 8).withColumn("order_id", key), rows)
    return changes.withColumn("op", F.when(F.col("seq") % 23 == 1, "D").otherwise("U"))


def latest(messages: DataFrame) -> DataFrame:
    newest_first = Window.partitionBy("order_id").orderBy(F.desc("seq"))
    return messages.withColumn("rn", F.row_number().over(newest_first)).where("rn = 1").drop("rn")


def upsert(changes: DataFrame, table: str) -> None:
    latest(changes).createOrReplaceTempView("order_changes")
    changes.sparkSession.sql(f"""
        MERGE INTO {table} t USING order_changes s ON t.order_id = s.order_id
        WHEN MATCHED AND s.op = 'D' THEN DELETE
        WHEN MATCHED AND s.seq > t.seq THEN UPDATE SET *
        WHEN NOT MATCHED AND s.op <> 'D' THEN INSERT *""")


def summary(orders: DataFrame, *keys: str) -> DataFrame:
    return orders.groupBy(*keys, F.upper(F.trim("ship.country")).alias("country")).agg(
        F.count("*").alias("orders"),
        F.count_distinct("customer_id").alias("buyers"),
        F.sum("amount").alias("revenue"),
        F.max("seq").alias("high_watermark"),
    )
