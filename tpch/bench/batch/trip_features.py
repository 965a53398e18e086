"""Join trips to zones, measure their distance with a pandas UDF and aggregate pricing features by local hour."""

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw, pick

EPOCH = 1_711_324_800  # 2024-03-25 UTC; Madrid changes its clocks on the 31st
ZONES = 250


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    start = EPOCH + draw("start", 10 * 86400)
    fare = F.when(draw("meter_fault", 700) == 0, float("nan")).otherwise(3 + draw("fare", 6000) / 100)
    spark.range(rows).select(
        F.col("id").alias("trip_id"),
        F.when(draw("airport", 10) < 3, 0).otherwise(draw("zone", ZONES + 5)).cast("int").alias("zone_id"),
        F.timestamp_seconds(start).alias("started_at"),
        F.timestamp_seconds(start + draw("seconds", 3600) - 30).alias("ended_at"),
        F.when(draw("no_gps", 40) > 0, 40.3 + draw("lat", 250_000) / 1e6).alias("drop_lat"),
        F.when(draw("no_gps", 40) > 0, -3.85 + draw("lon", 300_000) / 1e6).alias("drop_lon"),
        fare.alias("fare"),
        F.when(draw("no_tip", 3) > 0, draw("tip", 800) / 100).cast("float").alias("tip"),
        pick("status", ["completed"] * 8 + ["cancelled", None]).alias("status"),
    ).write.mode("overwrite").parquet(f"{data_dir}/trips")
    spark.range(ZONES).select(
        F.col("id").cast("int").alias("zone_id"),
        pick("district", ["chamberí", "TETUÁN", "vicálvaro", "ciudad lineal", "centro", None]).alias("district"),
        (40.3 + draw("lat", 250_000) / 1e6).alias("lat"),
        (-3.85 + draw("lon", 300_000) / 1e6).alias("lon"),
    ).write.mode("overwrite").parquet(f"{data_dir}/zones")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    @F.pandas_udf("double")  # type: ignore[attr-defined, untyped-decorator]
    def distance_km(lat1: pd.Series, lon1: pd.Series, lat2: pd.Series, lon2: pd.Series) -> pd.Series:
        north, east = np.radians(lat2 - lat1), np.radians(lon2 - lon1)
        chord = np.sin(north / 2) ** 2 + np.cos(np.radians(lat1)) * np.cos(np.radians(lat2)) * np.sin(east / 2) ** 2
        return 2 * 6371.0 * np.arcsin(np.sqrt(chord))

    local_start = F.from_utc_timestamp("started_at", "Europe/Madrid")
    return (
        spark.read.parquet(f"{data_dir}/trips")
        .where((F.col("status") == "completed") & (F.col("ended_at") > F.col("started_at")) & ~F.isnan("fare"))
        .join(spark.read.parquet(f"{data_dir}/zones"), "zone_id")
        .withColumn("km", distance_km("lat", "lon", "drop_lat", "drop_lon"))
        .withColumn("hours", (F.unix_timestamp("ended_at") - F.unix_timestamp("started_at")) / 3600)
        .withColumn("kmh", F.try_divide("km", "hours"))
        .where(F.col("kmh").between(1, 130))
        .groupBy(
            F.initcap("district").alias("district"),
            F.dayofweek(local_start).isin(1, 7).alias("weekend"),
            F.hour(local_start).alias("hour"),
        )
        .agg(
            F.count("*").alias("trips"),
            F.sum("km").alias("km"),
            F.avg("kmh").alias("mean_kmh"),
            F.stddev("kmh").alias("sd_kmh"),
            F.avg(F.log1p("fare")).alias("mean_log_fare"),
            F.avg(F.least(F.coalesce("tip", F.lit(0)) / F.col("fare"), F.lit(1))).alias("tip_rate"),
            F.covar_pop("km", "fare").alias("km_fare_covariance"),
        )
    )
