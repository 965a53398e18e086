"""The places where DuckDB is known to differ from Spark. `where` and `raises` are for Spark 4.3."""

import tomllib
from contextlib import contextmanager
from pathlib import Path

import pytest
from pyspark.errors import AnalysisException

from tests import sessions
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, answer, compare, configured
from tests.queries import tables

CASES = tomllib.loads((Path(__file__).parent / "cases.toml").read_text("utf-8"))["case"]
FILES = Path(__file__).parent / "files"
# Each case has a quick run. For these kinds, that also covers its stages and its rerun.
THOROUGH = ("decimal", "integer", "scan", "text")
OTHER_WAYS = (DISTRIBUTED, FORCE_RERUN)


def runs(case):
    if case["kind"] in THOROUGH:
        yield pytest.param(case, ({}, *OTHER_WAYS), id=case["name"])
    else:
        yield pytest.param(case, ({},), id=case["name"])
        yield pytest.param(case, OTHER_WAYS, id=f"{case['name']}-other_ways", marks=pytest.mark.long)


@contextmanager
def may_be_newer(is_older_spark):
    try:
        yield
    except AnalysisException:
        if not is_older_spark:
            raise
        pytest.skip("newer than this Spark")


@pytest.mark.parametrize(("case", "variants"), [run for case in CASES for run in runs(case)])
def test_case(spark, tmp_path, case, variants):
    older = not spark.version.startswith("4.3")
    with configured(spark, case.get("conf", {})):
        try:
            with configured(spark, STOCK), may_be_newer(older):
                for statement in ("CREATE DATABASE cases", "USE cases", *case["setup"]):
                    spark.sql(statement.replace("{dir}", str(tmp_path)))
            query = case["query"].replace("{dir}", str(tmp_path)).replace("{files}", str(FILES))
            where, raises = case.get("where", "native"), case.get("raises")
            if older:  # Its own semantics count, and it may fail another set of cases. Only Spark raises errors.
                with may_be_newer(older):
                    raises = answer(spark, query, STOCK).error
                if bool(raises) != ("raises" in case):
                    where = "rerun" if raises else case.get("where_if_answered", "native")
            compare(spark, query, where, case.get("ordered", False), raises=raises, variants=variants)
        finally:
            spark.sql("USE default")
            spark.sql("DROP DATABASE IF EXISTS cases CASCADE")


@pytest.fixture
def spark():
    """Without the views of the other tests, whose names the cases' tables share."""
    shared = sessions.session()
    for name in tables.SIZES:
        shared.catalog.dropTempView(name)
    vars(shared).pop("test_tables", None)
    return shared
