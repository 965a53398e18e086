"""A pandas frame or an Arrow table enters a region as batches."""

import numpy as np
import pandas as pd
import pyspark
import pytest

from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, compare, configured

ARROW = "spark.sql.execution.arrow."
ON = {
    f"{ARROW}pyspark.enabled": "true",
    f"{ARROW}pyspark.fallback.enabled": "false",
    f"{ARROW}maxRecordsPerBatch": "70",
}
AS_ARROW = {f"{ARROW}localRelationThreshold": "0"}
FED = "input 0: Spark's reader fed batches straight to the tasks"
JOINED = "SELECT own.*, v.id FROM own JOIN v ON own.n % 50 = v.k"
ROWS = 600


def register(spark, settings):
    numbers = np.arange(ROWS)
    columns = {
        "n": numbers,
        "x": np.where(numbers % 7, numbers / 8, np.nan),
        "word": [["é", "", None][n % 3] for n in numbers],
        "at": pd.date_range("2024-03-09", periods=ROWS, freq="h", tz="Europe/Paris"),
        "odd": numbers % 2 == 1,
    }
    with configured(spark, ON | settings):
        spark.createDataFrame(pd.DataFrame(columns)).createOrReplaceTempView("own")


@pytest.mark.parametrize("settings", [AS_ARROW, {}], ids=["kept as Arrow", "made rows by Spark"])
def test_pandas_frame(spark, settings):
    register(spark, settings)
    assert FED in compare(spark, JOINED, "mixed").decisions


@pytest.mark.long
@pytest.mark.parametrize("settings", [AS_ARROW, {}], ids=["kept as Arrow", "made rows by Spark"])
def test_every_way_of_running(spark, settings):
    register(spark, settings)
    compare(spark, JOINED, "mixed", variants=(DISTRIBUTED, FORCE_RERUN))
    compare(spark, "SELECT n % 5, first(x), last(word), first(at), max(odd) FROM own GROUP BY 1", "mixed")


@pytest.mark.long
def test_size_of_a_frame_that_is_kept_as_arrow_is_known(spark):
    register(spark, AS_ARROW)
    query = "SELECT n, rank() OVER (PARTITION BY word ORDER BY n) FROM own"
    compare(spark, query, "spark", settings={"spark.stoker.minInputBytes": "1m"})
    compare(spark, query, "mixed", settings={"spark.stoker.minInputBytes": "1k"})


@pytest.mark.long
@pytest.mark.skipif(pyspark.__version__ < "4", reason="Spark 3.5 takes no Arrow table")
@pytest.mark.parametrize("wide", ["false", "true"])
def test_arrow_table_of_every_type(spark, wide):
    with configured(spark, STOCK):
        table = spark.table("u").toArrow()
    with configured(spark, ON | AS_ARROW | {f"{ARROW}useLargeVarTypes": wide}):
        spark.createDataFrame(table).createOrReplaceTempView("own")
    report = compare(spark, "SELECT own.*, v.id FROM own JOIN v USING (g)", "mixed")
    assert (FED in report.decisions) == (wide == "false")
