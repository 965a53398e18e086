"""`toPandas` and `toArrow` get a region's own batches."""

import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import DataFrame

import stoker
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, configured, place

ARROW = "spark.sql.execution.arrow."
ON = {f"{ARROW}pyspark.enabled": "true", f"{ARROW}pyspark.fallback.enabled": "false"}
ALL_TYPES = """
    SELECT *, CAST(i AS TINYINT) tiny, CAST(i AS SHORT) short, CAST(x AS FLOAT) f, CAST(s AS BINARY) bytes,
        CAST(ts AS TIMESTAMP_NTZ) ntz, array(r) records, slice(array(s), 1, 0) empty, array(a) nested,
        named_struct('at', ts, 'all', mp) held, map(id, array(s)) lists, 1 one
    FROM u ORDER BY id
"""
SMALL_BATCHES = {f"{ARROW}maxRecordsPerBatch": "37", "spark.sql.session.timeZone": "America/New_York"}


def batches(frame):
    """What both methods are made of. Spark 3.5 has no `toArrow`."""
    return pa.Table.from_batches(frame._collect_as_arrow())


def is_taken_as_it_is(spark):
    """Whether the last job made no rows."""
    context = spark.sparkContext
    context._jsc.sc().listenerBus().waitUntilEmpty()
    store = context._jsc.sc().statusStore()
    (stage, *_) = sorted(context.statusTracker().getJobInfo(store.jobsList(None).head().jobId()).stageIds, reverse=True)
    graph = context._jvm.org.apache.spark.ui.scope.RDDOperationGraph.makeDotFile(store.operationGraphForStage(stage))
    return "Arrow of a region" in graph


@pytest.mark.parametrize(
    ("settings", "as_it_is"),
    [
        (SMALL_BATCHES, True),
        pytest.param({}, True, marks=pytest.mark.long),
        pytest.param({f"{ARROW}maxRecordsPerBatch": "0"}, True, marks=pytest.mark.long),
        pytest.param(SMALL_BATCHES | DISTRIBUTED, True, marks=pytest.mark.long),
        pytest.param({f"{ARROW}useLargeVarTypes": "true"}, False, marks=pytest.mark.long),
        pytest.param(FORCE_RERUN, False, marks=pytest.mark.long),
    ],
)
def test_every_type(spark, settings, as_it_is):
    with configured(spark, ON | settings | STOCK):
        wanted, wanted_frame = batches(spark.sql(ALL_TYPES)), spark.sql(ALL_TYPES).toPandas()
    with configured(spark, ON | settings):
        frame = spark.sql(ALL_TYPES)
        got = batches(frame)
        assert is_taken_as_it_is(spark) == as_it_is
        pd.testing.assert_frame_equal(frame.toPandas(), wanted_frame, check_exact=True)
        assert len(frame.rdd.collect()) == len(wanted)
    got.validate(full=True)
    assert got.equals(wanted, check_metadata=True)
    assert max(map(len, got.to_batches())) <= (int(settings.get(f"{ARROW}maxRecordsPerBatch", 0)) or 10_000)
    assert place(stoker.report(frame)) == ("rerun" if settings is FORCE_RERUN else "native")


@pytest.mark.long
@pytest.mark.parametrize(
    ("query", "where"),
    [
        ("SELECT id, make_dt_interval(i) days, NULL nothing FROM u ORDER BY id", "native"),
        ("SELECT /*+ COALESCE(1) */ id FROM (SELECT DISTINCT id FROM u WHERE id = 7)", None),
        ("SELECT id, s FROM u WHERE length(s) > 99", "native"),
    ],
    ids=["types that are stored as others", "an operator above", "no rows"],
)
@pytest.mark.parametrize("arrow", ["true", "false"])
def test_other_results(spark, query, where, arrow):
    with configured(spark, ON | {f"{ARROW}pyspark.enabled": arrow}):
        with configured(spark, STOCK):
            wanted = spark.sql(query).toPandas()
        frame = spark.sql(query)
        pd.testing.assert_frame_equal(frame.toPandas(), wanted, check_exact=True)
    assert stoker.report(frame).native_operators
    assert place(stoker.report(frame)) == where or not where


@pytest.mark.long
@pytest.mark.skipif(not hasattr(DataFrame, "toArrow"), reason="Spark 3.5 has no toArrow")
def test_errors_are_sparks(spark):
    with pytest.raises(Exception, match="DIVIDE_BY_ZERO"):
        spark.sql("SELECT 1 / g FROM u").toArrow()
    with pytest.raises(Exception, match="DUPLICATED_FIELD_NAME_IN_ARROW_STRUCT"):
        spark.sql("SELECT struct(g, g) FROM u").toArrow()
