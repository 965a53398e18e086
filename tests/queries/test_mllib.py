"""Queries beneath MLlib's stages."""

import pytest
from pyspark.ml.classification import LogisticRegression, RandomForestClassifier
from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import StringIndexerModel, VectorAssembler
from pyspark.sql import functions as F

import stoker
from tests.oracle import STOCK, compare, configured

TOTALS = (
    "SELECT k, count(*) c, coalesce(sum(i), 0) i, coalesce(max(s), '') s, k % 2 label FROM t WHERE k > 0 GROUP BY k"
)


def assembled(spark, seen=()):
    indexer = StringIndexerModel.from_labels(["北京", "é"], "s", "word", handleInvalid="keep")
    rows = indexer.transform(spark.sql(TOTALS)).withColumns(dict(seen))
    return VectorAssembler(inputCols=["c", "i", "word", *dict(seen)], outputCol="features").transform(rows)


def test_functions_that_mllib_only_marks_as_varying(spark):
    compare(spark, lambda: assembled(spark))
    compare(spark, lambda: assembled(spark, {"noise": F.rand(1)}), "spark")


def test_functions_that_feed_spark_are_left_to_it(spark):
    with configured(spark, {"spark.stoker.minInputBytes": "1"}):
        report = stoker.report(assembled(spark).observe("rows", F.count("*")))
    assert any(name.endswith("Aggregate") for name in report.native_operators)
    assert "Project" in report.spark_operators
    assert not report.spark_expressions


@pytest.mark.long
@pytest.mark.parametrize(
    "fitted",
    [
        lambda rows: RandomForestClassifier(numTrees=2, maxDepth=3, seed=1).fit(rows).toDebugString.split("\n")[1:],
        lambda rows: [list(centre) for centre in KMeans(k=5, maxIter=1, seed=1).fit(rows).clusterCenters()],
    ],
    ids=["forest", "k-means"],
)
@pytest.mark.parametrize("cached", [False, True])
def test_seeded_algorithm_draws_sparks_rows(spark, fitted, cached):
    def model():
        try:
            return fitted(assembled(spark).cache() if cached else assembled(spark))
        finally:
            spark.catalog.clearCache()

    with configured(spark, STOCK):
        wanted = model()
    assert model() == wanted


@pytest.mark.long
def test_model_predicts_inside_a_region(spark):
    model = LogisticRegression(maxIter=1).fit(assembled(spark))
    compare(spark, lambda: model.transform(assembled(spark)).groupBy("label", "prediction").count())
