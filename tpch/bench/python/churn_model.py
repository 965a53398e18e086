"""Build features for each subscriber, fit an MLlib pipeline, and tabulate its predictions."""

from typing import Any

from pyspark.ml import Estimator, Pipeline, Transformer
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import Imputer, OneHotEncoder, StringIndexer, VectorAssembler
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw, pick


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    people = max(rows // 15, 50)
    spark.range(rows).select(
        F.least(draw("user", people), draw("keen", people)).alias("user_id"),
        draw("day", 90).alias("day"),
        draw("title", 3000).alias("title"),
        (1 + draw("minutes", 120)).alias("minutes"),
    ).write.mode("overwrite").parquet(f"{data_dir}/viewings")
    spark.range(people).select(
        F.col("id").alias("user_id"),
        pick("plan", ["basic"] * 4 + ["family"] * 2 + ["student"]).alias("plan"),
        F.when(draw("no_age", 20) > 0, 18.0 + draw("age", 60)).alias("age"),
        (draw("churn", people) < F.col("id") * 0.8).cast("int").alias("label"),
    ).write.mode("overwrite").parquet(f"{data_dir}/subscribers")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    features = (
        spark.read.parquet(f"{data_dir}/viewings")
        .groupBy("user_id")
        .agg(
            F.sum("minutes").alias("minutes"), F.countDistinct("title").alias("titles"), F.max("day").alias("last_day")
        )
        .join(spark.read.parquet(f"{data_dir}/subscribers"), "user_id")
    )
    # A split by key, unlike randomSplit, does not depend on how the rows are partitioned.
    held_out = F.pmod(F.hash("user_id"), F.lit(5)) == 0
    stages: list[Estimator[Any] | Transformer] = [
        StringIndexer(inputCol="plan", outputCol="plan_index"),
        OneHotEncoder(inputCol="plan_index", outputCol="plan_vector"),
        Imputer(inputCol="age", outputCol="known_age"),
        VectorAssembler(inputCols=["minutes", "titles", "last_day", "known_age", "plan_vector"], outputCol="features"),
        LogisticRegression(maxIter=10),
    ]
    model = Pipeline(stages=stages).fit(features.where(~held_out))
    return model.transform(features.where(held_out)).groupBy("plan", "label", "prediction").count()
