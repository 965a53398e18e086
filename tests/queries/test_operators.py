"""Each operator against stock Spark: in one task, distributed, and rerun."""

import pytest

from tests.oracle import DISTRIBUTED, FORCE_RERUN, compare

SHUFFLED = DISTRIBUTED | {"spark.stoker.broadcast.enabled": "false"}
NOT_ADAPTIVE = {"spark.sql.adaptive.enabled": "false"}
NO_BROADCASTS = {"spark.sql.autoBroadcastJoinThreshold": "-1"}

UNORDERED = {
    "every type": "SELECT * FROM t WHERE i > 40 OR s IS NULL",
    "no columns": "SELECT count(*) FROM (SELECT 1 FROM t, v)",
    "no rows": "SELECT g, sum(n) FROM t WHERE i > 1000 GROUP BY g",
    "aggregate of nothing": "SELECT count(*), count(DISTINCT s), sum(i), avg(m), max(s) FROM t WHERE i > 1000",
    "aggregate": "SELECT g, b, count(*), sum(n), avg(n), avg(m), avg(i), min(s), max(ts) FROM t GROUP BY g, b",
    "computed keys": "SELECT i % 3 + 1, x, sum(i) + count(*) FROM t GROUP BY i % 3, x HAVING count(*) > 1",
    "distinct": "SELECT DISTINCT s, b, r FROM t",
    "one distinct call": "SELECT g, count(DISTINCT s), sum(i) FILTER (WHERE b) FROM t GROUP BY g",
    "distinct over all": "SELECT count(DISTINCT k), max(i) FROM t",
    "several distinct calls": "SELECT g, count(DISTINCT s), sum(DISTINCT i), avg(n) FROM t GROUP BY g",
    "distinct calls that tell zeros apart": "SELECT count(DISTINCT string(x)), count(DISTINCT string(x), g) "
    "FROM VALUES (0D, 1), (-0D, 1), (1D, 2) z(x, g)",
    "distinct calls on a map": "SELECT count(DISTINCT size(mp)), count(DISTINCT size(mp), g) FROM t",
    "rollup": "SELECT g, b, grouping(b), sum(n), count(*) FROM t GROUP BY ROLLUP (g, b)",
    "cube": "SELECT g, s, grouping_id(), count(DISTINCT i) FROM u GROUP BY CUBE (g, s)",
    "grouping sets": "SELECT g, s, max(g) FROM u GROUP BY GROUPING SETS ((g), (s), ())",
    "inner join": "SELECT t.id, u.id, u.a, t.mp FROM t JOIN u ON t.k = u.k AND t.i < u.i",
    "left join": "SELECT t.id, u.id FROM t LEFT JOIN u ON t.k = u.k AND t.b AND u.i > 0",
    "right join": "SELECT t.id, u.id FROM u RIGHT JOIN t ON t.k + 1 = u.k AND t.s = u.s",
    "full join": "SELECT t.id, u.id FROM t FULL JOIN u ON t.k = u.k AND t.i > u.i",
    "null-safe keys": "SELECT u.id, v.id FROM u JOIN v ON u.s <=> v.s",
    "float keys": "SELECT u.id, v.id FROM u JOIN v ON u.x = v.x",
    "semi join": "SELECT id FROM u WHERE EXISTS (SELECT 1 FROM t WHERE t.k = u.k AND t.g <> u.g)",
    "anti join": "SELECT id FROM u WHERE NOT EXISTS (SELECT 1 FROM t WHERE t.k = u.k AND t.i > 40)",
    "existence join": "SELECT id FROM t WHERE i > 45 OR k IN (SELECT k FROM v)",
    "not in": "SELECT id FROM t WHERE k NOT IN (SELECT k FROM u WHERE k IS NOT NULL)",
    "not in with a null": "SELECT id FROM t WHERE k NOT IN (SELECT k FROM u)",
    "not in nothing": "SELECT id FROM u WHERE k NOT IN (SELECT k FROM t WHERE i > 1000)",
    "not in on two columns": "SELECT id FROM u WHERE (g, i) NOT IN (SELECT g, i FROM v WHERE g + i > 0)",
    "nested loops": "SELECT u.id, v.id FROM u FULL JOIN v ON u.i > v.i + 70",
    "cross join": "SELECT a.id, b.s FROM v a CROSS JOIN v b",
    "intersect and except": "SELECT k FROM t INTERSECT SELECT k FROM u EXCEPT SELECT k FROM v",
    "union": "SELECT k, s FROM u UNION ALL SELECT i, 'x' FROM v UNION SELECT 1, s FROM t",
    "scalar subqueries": "SELECT id, (SELECT max(n) FROM u), (SELECT min(s) FROM u) FROM t "
    "WHERE m > (SELECT avg(m) FROM u)",
    "one row or none": "SELECT (SELECT s FROM u WHERE id = 7), (SELECT s FROM u WHERE id < 0), count(*) FROM v",
    "correlated subquery": "SELECT id, (SELECT count(*) FROM t WHERE t.k = u.k) FROM u",
    "repeated float sum": "WITH s AS (SELECT k, sum(x / 3) total FROM t WHERE k > 0 GROUP BY k) "
    "SELECT k FROM s WHERE total = (SELECT max(total) FROM s)",
    "windows": "SELECT id, rank() OVER (PARTITION BY g ORDER BY i), avg(n) OVER (PARTITION BY s), "
    "sum(i) OVER (ORDER BY id ROWS 2 PRECEDING) FROM u",
    "window group limit": "SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY g ORDER BY n, id) r FROM t) "
    "WHERE r < 3",
    "explode": "SELECT id, explode(a) FROM u",
    "posexplode outer": "SELECT id, posexplode_outer(a) FROM u",
    "explode a map": "SELECT id, explode_outer(mp) FROM u",
    "inline": "SELECT id, inline(array(r, r)) FROM v",
    "stack": "SELECT id, stack(3, i, s, a, NULL, r.q, array(k), 7) FROM u",
    "json_tuple": "SELECT id, json_tuple(if(b, to_json(r), s), 'q', s, 'p', 'none') FROM u",
    "except all": "SELECT g, x, r FROM t EXCEPT ALL SELECT g, x, r FROM u",
    "intersect all": "SELECT b, s FROM t INTERSECT ALL SELECT b, s FROM u",
    "many copies": "SELECT id % 3 FROM range(771) EXCEPT ALL SELECT * FROM VALUES (0), (1), (1)",
    "single join": "SELECT id, (SELECT named_struct('s', s, 'm', mp) FROM u WHERE u.id = t.k * 2) FROM t",
    "single join with a condition": "SELECT g, (SELECT s FROM u WHERE u.id DIV 2 = t.k AND u.id % 2 = t.g "
    "AND u.i < t.i) FROM t",
    "single join after short keys": "SELECT g, (SELECT s FROM v WHERE v.id > w.g + 10) "
    "FROM (SELECT DISTINCT int(g) AS g FROM u) w",
    "single join without keys": "SELECT k, (SELECT s FROM v WHERE v.id > u.k + 10) FROM u",
    "second match for no row": "SELECT id, (SELECT i FROM u WHERE u.k = v.k + 1000) FROM v",
    "one row": "SELECT k, s FROM v UNION ALL SELECT 1, 'x' UNION ALL SELECT (SELECT max(k) FROM u), NULL",
    "map keys": "SELECT mp, size(mp), count(*), count(DISTINCT map(coalesce(s, ''), b)) FROM t GROUP BY mp",
    "frames that end too early": "SELECT id, sum(i) OVER (ORDER BY id ROWS BETWEEN 1 FOLLOWING AND CURRENT ROW), "
    "count(*) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND 2 PRECEDING), "
    "count(*) OVER (ORDER BY i DESC RANGE BETWEEN 1 FOLLOWING AND CURRENT ROW), "
    "max(s) OVER (ORDER BY n RANGE BETWEEN CURRENT ROW AND 1 PRECEDING), "
    "collect_list(i) OVER (ORDER BY ts RANGE BETWEEN INTERVAL 1 HOUR FOLLOWING AND CURRENT ROW) FROM u",
    "range": "SELECT id % 7, sum(id) FROM range(5, 20000, 3) GROUP BY 1",
    "local table": "SELECT id, name FROM u JOIN VALUES (1L, 'one'), (2L, NULL) AS names(g, name) USING (g)",
}
ORDERED = {
    "sort": "SELECT id, s, x FROM t ORDER BY s DESC, x NULLS LAST, d DESC NULLS FIRST, id",
    "sort by an expression": "SELECT id FROM t ORDER BY n * -1, id",
    "sort by an array": "SELECT id FROM u ORDER BY a, r DESC, id",
    "top": "SELECT id, n + 1 FROM t ORDER BY n DESC, id LIMIT 10",
    "limit and offset": "SELECT id FROM t ORDER BY ts, id LIMIT 7 OFFSET 20",
    "stack after a top": "SELECT stack(2, i, k) FROM (SELECT i, k FROM u ORDER BY m, id LIMIT 9)",
    "single join under a limit": "SELECT id, (SELECT s FROM u WHERE u.id = t.k AND u.i < t.i) FROM t LIMIT 40",
    "single join after a top": "SELECT id, (SELECT s FROM u WHERE u.id = w.k AND u.i < w.i) "
    "FROM (SELECT id, k, i FROM t ORDER BY n DESC, id LIMIT 30) w LIMIT 20",
    "offset": "SELECT id FROM u ORDER BY m, id OFFSET 280",
    "filter after a top": "SELECT id FROM (SELECT id, b FROM t ORDER BY i, id LIMIT 50) WHERE b",
}


def _query(spark, name):
    if spark.version < "4" and name.startswith(("single join", "second match", "map keys")):
        pytest.skip("newer than this Spark")
    return (UNORDERED | ORDERED)[name]


@pytest.mark.parametrize("name", UNORDERED | ORDERED)
def test_operator(spark, name):
    query = _query(spark, name)
    spread = SHUFFLED if "join" in name else DISTRIBUTED
    compare(spark, query, ordered=name in ORDERED, variants=({}, spread, FORCE_RERUN))


@pytest.mark.long
@pytest.mark.parametrize("name", UNORDERED | ORDERED)
def test_operator_under_other_settings(spark, name):
    settings = NOT_ADAPTIVE | NO_BROADCASTS | {"spark.sql.ansi.enabled": "false"}
    query = _query(spark, name)
    compare(spark, query, ordered=name in ORDERED, settings=settings, variants=({}, DISTRIBUTED, SHUFFLED, FORCE_RERUN))


@pytest.mark.runs("SingleRow")
def test_subquery_of_several_rows_raises_sparks_error(spark):
    compare(spark, "SELECT id, (SELECT k FROM u) FROM v", "rerun", raises="SCALAR_SUBQUERY_TOO_MANY_ROWS")


@pytest.mark.parametrize("matches", ["u.k = t.k", "u.k = t.k AND u.i < t.i"])
def test_second_match_of_a_single_join_raises_sparks_error(spark, matches):
    if spark.version < "4":
        pytest.skip("newer than this Spark")
    query = f"SELECT if(id < 0, (SELECT s FROM u WHERE {matches}), 'unused') FROM t"
    compare(spark, query, "rerun", raises="SCALAR_SUBQUERY_TOO_MANY_ROWS", variants=({}, DISTRIBUTED))


@pytest.mark.parametrize("settings", [{}, NOT_ADAPTIVE, DISTRIBUTED], ids=["adaptive", "static", "distributed"])
def test_overflow_raises_sparks_error(spark, settings):
    query = "SELECT g, max(i * 2147483647) FROM t GROUP BY g"
    report = compare(spark, query, "rerun", settings=settings, raises="ARITHMETIC_OVERFLOW")
    assert report.reruns == ["a value is out of range"]


@pytest.mark.parametrize("test", ["=", "<"])
def test_copies_of_a_float_sum_that_cannot_be_shared_stay_on_spark(spark, test):
    query = f"""WITH s AS (SELECT k, sum(x / 3) total, max(i) top FROM t GROUP BY k)
               SELECT k, top FROM s WHERE total {test} (SELECT max(total) FROM s)"""
    assert "floating-point sums" in compare(spark, query, "spark").reasons[0]
