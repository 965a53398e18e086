"""A pipeline whose stages each run the query for its features again. `test_launch.py` runs this."""

import pytest
from pyspark.ml import Pipeline
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import Imputer, OneHotEncoder, StandardScaler, StringIndexer, VectorAssembler
from pyspark.sql import functions as F

from tests.integration.client_runs import on_both, write_shop


def test_pipeline(tmp_path):
    def work(spark):
        orders, customers = (spark.read.parquet(f"{tmp_path}/{name}.parquet") for name in ("orders", "customers"))
        habits = orders.groupBy("customer_id").agg(
            F.avg("cents").alias("mean"), F.countDistinct("product").alias("kinds")
        )
        rows = habits.join(customers, "customer_id")
        stages = [
            StringIndexer(inputCol="region", outputCol="place"),
            OneHotEncoder(inputCol="place", outputCol="places"),
            Imputer(inputCol="age", outputCol="years"),
            VectorAssembler(inputCols=["mean", "kinds", "years", "places"], outputCol="measures"),
            StandardScaler(inputCol="measures", outputCol="features"),
            LogisticRegression(labelCol="left", maxIter=5),
        ]
        model = Pipeline(stages=stages).fit(rows.where("customer_id % 4 > 0"))
        table = model.transform(rows.where("customer_id % 4 = 0")).groupBy("region", "left", "prediction").count()
        return list(model.stages[-1].coefficients), sorted(table.collect())

    write_shop(tmp_path)
    (wanted_weights, wanted), (weights, got), share = on_both(work, tmp_path)
    assert weights == pytest.approx(wanted_weights, rel=1e-7)
    assert got == wanted
    assert {row.prediction for row in got} == {0, 1}
    assert share >= 0.85  # All but the query for the ROC curve of the summary.
