"""Clean a 100-column CSV export, dictionary-encode three of its columns and write Parquet partitioned by day."""

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw, pick

EPOCH = 1_725_148_800  # 2024-09-01 UTC
ENCODED = ["advertiser", "city", "browser"]
COUNTERS = [f"n{i:02d}" for i in range(64)]
TOKENS = [f"t{i:02d}" for i in range(30)]
MIN_COUNT = 3


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    cities = ["New York"] * 4 + ["Washington, D.C.", " München ", "münchen", "北京", "Łódź", 'The "Loop"', None]
    moment = F.date_format(F.timestamp_seconds(EPOCH + draw("time", 7 * 86400)), "dd/MM/yyyy HH:mm:ss")
    cost = F.concat(F.lit("$"), F.format_number(draw("cents", 250_000) / 100, 2))
    long_tail = (F.pow(draw("advertiser", 10**9) / 10**9, 5) * max(rows // 10, 1)).cast("long")
    bits = F.col("bits")
    (
        spark.range(rows)
        .withColumn("bits", draw("bits", 2**62))
        .select(
            F.col("id").alias("impression_id"),
            F.when(draw("bad_time", 400) == 0, "31/09/2024 25:00:00").otherwise(moment).alias("served_at"),
            F.when(draw("house_ad", 20) > 0, F.concat(F.lit("adv-"), long_tail)).alias("advertiser"),
            pick("city", cities).alias("city"),
            pick("browser", ["Chrome"] * 5 + ["Safari", "Firefox", "Яндекс", None]).alias("browser"),
            F.when(draw("bad_cost", 50) == 0, "n/a").otherwise(cost).alias("cost"),
            *[F.nullif(bits % (101 + 2 * i), F.lit(0)).alias(name) for i, name in enumerate(COUNTERS)],
            *[F.hex(bits % (4001 + 2 * i)).alias(name) for i, name in enumerate(TOKENS)],
        )
        .write.mode("overwrite")
        .csv(
            f"{data_dir}/impressions",
            header=True,
            escape='"',
            ignoreLeadingWhiteSpace=False,
            ignoreTrailingWhiteSpace=False,
        )
    )


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    schema = ", ".join(
        ["impression_id long"]
        + [f"{name} string" for name in ["served_at", *ENCODED, "cost"]]
        + [f"{name} int" for name in COUNTERS]
        + [f"{name} string" for name in TOKENS]
    )
    clean = (
        spark.read.csv(f"{data_dir}/impressions", schema=schema, header=True, escape='"')
        .withColumns({name: F.lower(F.trim(name)) for name in ENCODED})
        .withColumn("served_at", F.try_to_timestamp("served_at", F.lit("dd/MM/yyyy HH:mm:ss")))
        .withColumn("cost", F.expr("try_cast(translate(cost, '$,', '') AS decimal(10,2))"))
        .withColumn("day", F.to_date("served_at"))
    )
    commonest_first = Window.partitionBy("field").orderBy(F.desc("count"), "value")
    (
        clean.unpivot([], [*ENCODED], "field", "value")
        .dropna()
        .groupBy("field", "value")
        .count()
        .where(F.col("count") >= MIN_COUNT)
        .withColumn("code", F.row_number().over(commonest_first))
        .write.mode("overwrite")
        .parquet(f"{out_dir}/dictionary")
    )
    dictionary = spark.read.parquet(f"{out_dir}/dictionary")
    encoded = clean
    for name in ENCODED:
        codes = dictionary.where(F.col("field") == name).select(
            F.col("value").alias(name), F.col("code").alias(f"{name}_code")
        )
        encoded = encoded.join(F.broadcast(codes), name, "left").drop(name)
    (
        encoded.fillna(0, [f"{name}_code" for name in ENCODED])
        .repartition("day")
        .write.mode("overwrite")
        .partitionBy("day")
        .parquet(f"{out_dir}/impressions")
    )
    return (
        spark.read.parquet(f"{out_dir}/impressions")
        .groupBy("day", "city_code", "browser_code")
        .agg(
            F.count("*").alias("impressions"),
            F.sum("cost").alias("cost"),
            F.sum("advertiser_code").alias("advertiser_code_sum"),
            F.count(COUNTERS[0]).alias("with_first_counter"),
            F.sum(COUNTERS[-1]).alias("last_counter"),
            F.max(TOKENS[-1]).alias("last_token"),
        )
    )
