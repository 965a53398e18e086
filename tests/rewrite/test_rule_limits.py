"""What the rules conclude from conditions, and how far they follow an expression down a plan."""

import random
from itertools import combinations

import pytest

from stoker.native.duckdb.inlining import swells
from stoker.rewrite.analysis.filters import exclude_each_other, rank_limit
from stoker.rewrite.carrying import source_of
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import BY_SPARK, RANK, Call, Column, Literal, SortKey, predicate, walk
from stoker.rewrite.ir.types import LONG, STRING

TABLE = p.Scan(0, (p.ScanColumn("a", LONG), p.ScanColumn("b", LONG)))
A, B = TABLE.columns
RANKED = p.Window(TABLE, (A,), (SortKey(B),), (RANK,))
HOLDS = {"EqualTo": int.__eq__, "LessThan": int.__lt__, "GreaterThan": int.__gt__, "GreaterThanOrEqual": int.__ge__}


def condition(*terms):
    return predicate("And", *(predicate(name, column, Literal(value, column.type)) for name, column, value in terms))


def test_no_row_passes_two_conditions_that_exclude_each_other():
    r, rows, found = random.Random(1), [(a, b) for a in range(-1, 6) for b in range(-1, 6)], 0
    for _ in range(2000):
        cases = [[(r.choice(list(HOLDS)), r.choice((A, B)), r.randrange(5)) for _ in range(3)] for _ in range(3)]
        kept = [{row for row in rows if all(HOLDS[n](row[c.index], v) for n, c, v in terms)} for terms in cases]
        if exclude_each_other([condition(*terms) for terms in cases]):
            found += 1
            assert not any(one & other for one, other in combinations(kept, 2))
    assert found > 100


@pytest.mark.parametrize(
    ("column", "values"), [(A, list(range(5000))), (Column(0, STRING), ["", "\0", "a\0", "a", *map(str, range(5000))])]
)
def test_thousands_of_cases_of_one_column(column, values):
    conditions = [condition(("EqualTo", column, value)) for value in values]
    assert exclude_each_other(conditions)
    assert not exclude_each_other([*conditions, conditions[2]])


def doubled(plan, times):
    """As Spark leaves a chain of `withColumn` calls that each use the last one's value twice."""
    for _ in range(times):
        first, *others = plan.columns
        plan = p.Project(plan, (Call("Greatest", (first, first), LONG), *others))
    return plan


def test_a_value_is_not_followed_through_projections_that_double_it():
    joined = p.Join(TABLE, TABLE, "inner", (A,), (A,))
    assert source_of(doubled(joined, 3), [A]).plan == TABLE
    assert len(list(walk(*source_of(doubled(joined, 16), [A]).exprs))) < 200
    assert source_of(doubled(joined, 60), [B]).plan == TABLE


def test_only_projections_that_swell_above_a_join_are_kept_from_the_engines_optimiser():
    joined = p.Join(TABLE, TABLE, "inner", (A,), (A,))
    assert [swells(plan) for plan in (doubled(joined, 60), doubled(joined, 4), doubled(TABLE, 60))] == [
        True,
        False,
        False,
    ]


def test_a_rank_is_bounded_through_projections_unless_they_run_the_users_code():
    first = condition(("LessThan", RANKED.columns[-1], 3), ("LessThan", A, 9))
    assert rank_limit(p.Filter(doubled(RANKED, 60), first)) == (RANK, Literal(3, LONG))
    counted = p.Project(RANKED, (*RANKED.columns, Call(BY_SPARK, (A,), LONG)))
    assert rank_limit(p.Filter(counted, first)) is None
