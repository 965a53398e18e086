"""TPC-H: exact and wholly native, with golden plans."""

from pathlib import Path

import pytest

from stoker.rewrite.ir import printer
from stoker.tpch import ensure_data, queries
from tests import sessions
from tests.oracle import DISTRIBUTED, FORCE_RERUN, compare, configured, region_of
from tests.queries.golden_plans import assert_golden, skip_other_sparks

SCALE = 0.01
QUERIES = queries(SCALE)
# With this, the tiny tables are reduced as those of scale 10 are.
SCALED = {"spark.stoker.semiJoinReduction.minRows": "100"}
SPREAD = DISTRIBUTED | {"spark.stoker.task.bytes": "1m"}


@pytest.fixture
def tpch(spark):
    if not hasattr(spark, "tpch_tables"):
        spark.tpch_tables = ensure_data(SCALE, Path(sessions.SCRATCH) / "tpch")
        for name, path in spark.tpch_tables.items():
            spark.read.parquet(str(path)).createOrReplaceTempView(name)
    return spark


@pytest.mark.parametrize("name", QUERIES)
def test_answer(tpch, name):
    compare(tpch, QUERIES[name], ordered=True, settings=SCALED, variants=({}, SPREAD, FORCE_RERUN))


@pytest.mark.parametrize("name", QUERIES)
def test_plan(tpch, name):
    skip_other_sparks(tpch)
    with configured(tpch, SCALED):
        assert_golden(name, printer.lines(region_of(tpch.sql(QUERIES[name]))))
