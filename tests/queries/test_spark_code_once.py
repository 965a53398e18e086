"""Whatever rules and stages make of a plan, Spark's code sees only Spark's rows, and each of them once."""

import pytest

from tests.oracle import DISTRIBUTED, STOCK, answer, assert_same, compare, place
from tests.queries.tables import SIZES
from tests.queries.test_spark_code import with_functions

T, U = SIZES["t"], SIZES["u"]
SHUFFLED = DISTRIBUTED | {"spark.stoker.broadcast.enabled": "false"}
REDUCED = {"spark.stoker.semiJoinReduction.minRows": "0"}
VARIANTS = (REDUCED, DISTRIBUTED | REDUCED, SHUFFLED)

# Each query with the number of rows that it gives the function. Spark itself calls it more often for some keys.
CALLS = {
    "sort": ("SELECT id FROM t ORDER BY seen(i), id", T),
    "sort by an array": ("SELECT id FROM t ORDER BY array(seen(i)), id", T),
    "top": ("SELECT id, s FROM t ORDER BY seen(i), id LIMIT 5", T),
    "pick after a sort": ("SELECT first(id) FROM (SELECT id FROM t ORDER BY seen(i), id LIMIT 900)", T),
    "join key": ("SELECT t.id, u.id FROM t JOIN u ON seen(t.k) = u.k", T),
    "key of a later join": (
        "SELECT count(*) FROM t JOIN (SELECT id FROM v) w USING (id) JOIN u ON seen(t.k) = u.k",
        SIZES["v"],
    ),
    "condition of a later join": (
        "SELECT count(*) FROM t JOIN u ON t.id = u.id + 1450 JOIN v ON v.id = u.id % 12 AND seen(u.i + v.i) > 0",
        50,
    ),
    "limit over a join": ("SELECT t.id, w.n FROM t JOIN (SELECT k, seen(i) n FROM u) w ON t.k <=> w.k LIMIT 5", U),
    "limit over an explode": ("SELECT id, explode(array(seen(i), 1)) FROM t LIMIT 3000", T),
    "window": ("SELECT id, row_number() OVER (PARTITION BY seen(k) ORDER BY i) FROM t", T),
    "group key": ("SELECT percentile(i, 0.5) FROM t GROUP BY if(id < 100, seen(k), 0)", 100),
    "conditional argument": ("SELECT g, avg(CASE WHEN id < 100 THEN seen(i) END) FROM t GROUP BY g", 100),
    "filtered argument": ("SELECT g, avg(seen(i)) FILTER (WHERE id < 100) FROM t GROUP BY g", 100),
    "last value": ("SELECT g, last(if(id < 100, seen(i), NULL), true) FROM t GROUP BY g", 100),
    "distinct arguments": ("SELECT g, count(DISTINCT seen(i)), count(DISTINCT s) FROM t GROUP BY g", T),
    "rollup": ("SELECT g, b, avg(seen(i)) FROM t GROUP BY ROLLUP (g, b)", 3 * T),
    "dimension": (
        "SELECT * FROM (SELECT id FROM u WHERE seen(i) <=> 3) JOIN (SELECT id, max(s) n FROM t GROUP BY 1) USING (id)",
        U,
    ),
    "repeated subplan": (
        "WITH c AS (SELECT id, seen(i) n FROM u) SELECT a.n, b.n FROM c a FULL JOIN c b ON a.id = b.id",
        U,
    ),
    "existence": ("SELECT id, EXISTS (SELECT 1 FROM u WHERE u.id = t.id AND seen(u.i + t.i) > 0) FROM t", U),
    "one side of a condition": ("SELECT t.id, u.id FROM t LEFT JOIN u ON t.id = u.id AND seen(t.i) > 0", U),
    "after a subquery": ("SELECT id FROM t WHERE id <= (SELECT max(id) FROM u) AND seen(i) > 0", U),
}
QUICK = ("top", "key of a later join", "conditional argument", "existence", "after a subquery")


@pytest.fixture
def spark(spark):
    return with_functions(spark)


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.long) for name in CALLS]
)
def test_a_function_is_called_once_for_a_row(spark, name):
    query, rows = CALLS[name]
    wanted = answer(spark, query, STOCK)
    counts = []
    for settings in VARIANTS:
        spark.test_functions.calls()
        assert_same(wanted, answer(spark, query, settings))
        counts.append(spark.test_functions.calls())
    assert counts == [rows] * len(VARIANTS)


def test_each_row_of_an_existence_join_comes_once_whatever_the_function_returns(spark):
    got = answer(
        spark, "SELECT id, EXISTS (SELECT 1 FROM u WHERE u.id = t.id AND (ticket() + u.id + t.id) % 7 < 3) FROM t"
    )
    assert place(got.report) == "native"
    assert sorted(row.id for row in got.rows) == list(range(T))


def test_a_pick_of_a_users_function_calls_it_for_only_sparks_rows(spark):
    report = compare(spark, "SELECT first(share(CAST(id AS INT) - 5)) FROM t WHERE id < 400")
    assert "first" in report.spark_expressions
