"""A tally anywhere in a random plan counts each row of its input once, however the plan is rewritten and cut."""

import json
import random
from collections import Counter

import pytest

from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import TRUE, predicate
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.rules import rewrite
from stoker.rewrite.stages import run_region
from tests.rewrite.local_cluster import LocalCluster
from tests.rewrite.random_plans import make_tables
from tests.rewrite.test_properties import ONE_TASK, POLICIES, random_plan, rows


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return make_tables(tmp_path_factory.mktemp("tables"))


def tallied(plan):
    first = plan.columns[0]
    flags = p.Project(plan, (*plan.columns, TRUE, predicate("IsNull", first)))
    every, null = len(plan.types), len(plan.types) + 1
    return p.Project(p.Tally(flags, (p.Counted("null", null), p.Counted("all", every, (null,)))), plan.columns)


def with_tally(plan, choice):
    """The plan with a tally somewhere, and that tally's input."""
    if not plan.children or choice.random() < 0.3:
        return tallied(plan), plan
    children, place = list(plan.children), choice.randrange(len(plan.children))
    children[place], counted = with_tally(children[place], choice)
    return plan.with_children(children), counted


def check(seed, tables):
    plan = random_plan(seed)
    changed, counted = with_tally(plan, random.Random(seed))
    nulls = Counter(row[0] is None for row in Counter(rows(counted, tables)).elements())
    wanted = +Counter({("null",): nulls[True], ("all", True): nulls[True], ("all", False): nulls[False]})
    for policy in (ONE_TASK, list(POLICIES.values())[seed % 3]):
        work = run_region(rewrite(changed, policy), tables, LocalCluster(), policy).work
        assert {tuple(json.loads(key)): count for key, count in work.items() if key.startswith("[")} == wanted, seed
    assert Counter(rows(changed, tables)) == Counter(rows(plan, tables)), seed


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 60), marks=pytest.mark.long)], ids=["few", "many"])
def test_each_row_is_counted_once(tables, seeds):
    for seed in seeds:
        check(seed, tables)


def test_rows_that_two_stages_would_count_are_refused(tables):
    counted = tallied(p.Range(0, 10_000, 1))
    policy = POLICIES["shuffles"]
    with pytest.raises(Unsupported, match="counted twice"):
        run_region(p.Join(counted, counted, "full", counted.columns, counted.columns), tables, LocalCluster(), policy)
