"""Whole jobs whose workers use a real GPU, against stock Spark."""

import shutil

import pytest

from stoker.tpch import queries
from tests import oracle, sessions
from tests.cudf import save_tpch

SCALE = 0.1
CUDF = {"spark.stoker.engine": "cudf", "spark.stoker.gpu.memoryFraction": "0.2"}
IN_STAGES = {"spark.stoker.singleTask.maxBytes": "0", "spark.stoker.gpu.task.bytes": "2m"}
MASTERS = ["local[4]", "local-cluster[2,2,2048]"]

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java")]


@pytest.fixture(scope="module", params=MASTERS)
def master(request):
    return request.param


@pytest.mark.parametrize("gpu", ["device"], indirect=True)
@pytest.mark.parametrize("name", queries(SCALE))
def test_tpch(gpu, master, name):
    spark = sessions.session(**CUDF, **{"spark.master": master, "spark.executor.memory": "2g"})
    save_tpch.register(spark, SCALE)
    query = queries(SCALE)[name]
    wanted = oracle.answer(spark, query, oracle.STOCK)
    for settings in ({}, IN_STAGES):
        got = oracle.answer(spark, query, settings)
        oracle.assert_same(wanted, got)
        assert {note for note in got.report.decisions if note.startswith("a task ran")} == {"a task ran on cuDF"}
