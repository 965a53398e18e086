"""Queries beneath MLlib's stages."""

import pytest
from pyspark.ml.classification import LogisticRegression, RandomForestClassifier
from pyspark.ml.clustering import KMeans
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import CountVectorizer, Imputer, QuantileDiscretizer, StringIndexerModel, VectorAssembler
from pyspark.sql import functions as F

import stoker
from tests.oracle import DISTRIBUTED, STOCK, compare, configured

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


def scores(spark):
    """A shuffle gives them one partition on Spark, so that its own answers repeat."""
    return spark.sql("""
        SELECT id % 6000 id, double(max(id) * 7919 % 10007) score, double(max(id) % 3 = 0) label
        FROM range(0, 12000, 1, 1) GROUP BY 1
    """)


def features(spark):
    return VectorAssembler(inputCols=["score"], outputCol="features").transform(scores(spark))


def firsts(spark):
    rows = features(spark).selectExpr("id", "features IS NULL")
    return rows.mapInPandas(lambda batches: (batch[["id"]][:1] for batch in batches), "id long").collect()


def median(spark):
    return Imputer(strategy="median", inputCol="score", outputCol="o", relativeError=0.1).fit(scores(spark)).surrogateDF


def commonest(spark):
    words = scores(spark).selectExpr("array(string(id)) words")
    return CountVectorizer(inputCol="words", outputCol="counts", vocabSize=5).fit(words).vocabulary


def splits(spark):
    stage = QuantileDiscretizer(numBuckets=5, inputCol="score", outputCol="bucket", relativeError=0.1)
    return stage.fit(scores(spark)).getSplits()


READERS = {
    "evaluator": lambda spark: BinaryClassificationEvaluator(rawPredictionCol="score").evaluate(scores(spark)),
    "summary": lambda spark: round(LogisticRegression(maxIter=1).fit(features(spark)).summary.areaUnderROC, 10),
    "discretizer": splits,
    "median": lambda spark: median(spark).collect(),
    "vocabulary": commonest,
    "rdd": lambda spark: features(spark).rdd.sample(False, 0.01, 7).collect(),
    "batches": firsts,
}


@pytest.mark.parametrize(
    "reader", [name if name == "evaluator" else pytest.param(name, marks=pytest.mark.long) for name in READERS]
)
def test_reader_that_follows_partitions_gets_sparks(spark, reader):
    with configured(spark, STOCK):
        wanted = READERS[reader](spark)
    with configured(spark, DISTRIBUTED):
        assert READERS[reader](spark) == wanted
