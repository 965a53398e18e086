"""The places where DuckDB is known to differ from Spark. `where` and `raises` are for Spark 4.3."""

import tomllib
from pathlib import Path

import pytest
from pyspark.errors import AnalysisException

from tests import sessions
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, answer, compare, configured, place
from tests.queries import tables

CASES = tomllib.loads((Path(__file__).parent / "cases.toml").read_text("utf-8"))["case"]
QUICK = ("decimal", "integer", "scan", "text")


def marked(case):
    return pytest.param(case, id=case["name"], marks=[] if case["kind"] in QUICK else [pytest.mark.long])


@pytest.mark.parametrize("case", list(map(marked, CASES)))
def test_case(spark, tmp_path, case):
    with configured(spark, case.get("conf", {})):
        try:
            with configured(spark, STOCK):
                for statement in ("CREATE DATABASE cases", "USE cases", *case["setup"]):
                    spark.sql(statement.replace("{dir}", str(tmp_path)))
            query, where = case["query"].replace("{dir}", str(tmp_path)), case.get("where", "native")
            raises = case.get("raises")
            if not spark.version.startswith("4.3"):  # Its own semantics count, and may fail another set of cases.
                raises = answer(spark, query, STOCK).error
                where = where if bool(raises) == ("raises" in case) else place(answer(spark, query).report)
            variants = ({}, DISTRIBUTED, FORCE_RERUN)
            compare(spark, query, where, case.get("ordered", False), raises=raises, variants=variants)
        except AnalysisException:
            if spark.version.startswith("4.3"):
                raise
            pytest.skip("newer than this Spark")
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
