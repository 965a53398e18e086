"""What is stored once, and how joins are steered, where one task runs a region."""

import pytest

from tests.oracle import compare

SMALL = {"spark.stoker.semiJoinReduction.minRows": "0"}


def test_aggregates_of_the_same_stored_rows_are_one(spark):
    """Some keys have no row that passes the filter, and some only rows whose value is NULL."""
    query = """SELECT t.id FROM t JOIN u ON t.k = u.k
               WHERE u.s = 'a' AND EXISTS (SELECT 1 FROM t a WHERE a.k = u.k AND a.i <> u.i)
                 AND NOT EXISTS (SELECT 1 FROM t b WHERE b.k = u.k AND b.i <> u.i AND b.g > 4)"""
    assert str(compare(spark, query, settings=SMALL)).count("Aggregate") == 1


@pytest.mark.long
def test_an_anti_join_after_a_comparison_with_a_subquery(spark):
    compare(spark, "SELECT id FROM t WHERE i > (SELECT avg(i) FROM v) AND NOT EXISTS (SELECT 1 FROM u WHERE u.k = t.k)")


@pytest.mark.long
def test_dimensions_that_share_a_key(spark):
    query = """SELECT t.id, u.id, w.id FROM t JOIN u ON t.k = u.id JOIN u w ON t.i = w.id AND w.g = u.g
               JOIN v ON w.g = v.id WHERE v.b"""
    compare(spark, query, settings=SMALL)


@pytest.mark.long
def test_like_that_seeks_a_rare_part_first(spark, tmp_path):
    texts = ["sea quiz", "quiz sea", "seaquiz", "sea qui", "quiz", "", None, "é sea\nquiz'é", "SEA QUIZ"]
    spark.createDataFrame([(text,) for text in texts], "s string").write.mode("overwrite").parquet(str(tmp_path))
    patterns = ["%sea%quiz%", "%sea%quiz", "%sea%quiz\\'é%", "%ea%%qui%z%", "%s_a%quiz%", "sea%quiz%"]
    tests = [f"s LIKE '{pattern}'" for pattern in patterns]
    compare(spark, lambda: spark.read.parquet(str(tmp_path)).selectExpr("s", *tests))
    compare(spark, lambda: spark.read.parquet(str(tmp_path)).where(f"NOT {tests[0]}"))
