"""Random whole queries against stock Spark. For other seeds: SEEDS=1000:2000 make test-long ARGS='-k random_q'."""

import os
from collections import Counter

import pytest
from py4j.protocol import Py4JJavaError
from pyspark.errors import ArithmeticException

from tests.oracle import DISTRIBUTED, STOCK, answer, assert_same_rows, place
from tests.queries.random_queries import RandomQuery

REDUCED = {"spark.stoker.semiJoinReduction.minRows": "0"}


def check(spark, seeds):
    places = Counter()
    for seed in seeds:
        query, settings = RandomQuery(seed).query(), {"spark.sql.ansi.enabled": str(seed % 3 == 0).lower()}
        try:
            wanted = answer(spark, query, settings | STOCK)
        except (ArithmeticException, Py4JJavaError):  # Spark's own optimizer failed, so there is no plan.
            continue
        got = answer(spark, query, settings | REDUCED | (DISTRIBUTED if seed % 2 else {}))
        where = place(got.report)
        try:
            if wanted.error is None:
                assert (got.error, got.schema) == (None, wanted.schema)
                assert_same_rows(wanted.rows, got.rows)
                places[where] += 1
            else:  # Stoker may discard a row before it computes what fails in it.
                assert got.error in (None, wanted.error)
        except AssertionError as error:
            error.add_note(f"seed {seed}: {query}\n{got.report}")
            raise
    assert places["native"] >= 0.7 * places.total(), places


def test_a_few(spark):
    check(spark, range(16))


@pytest.mark.long
def test_many(spark):
    check(spark, range(*map(int, os.environ.get("SEEDS", "16:200").split(":"))))
