"""Joins in ranges of a key give the rows that one task gives."""

import random
from dataclasses import replace

import pyarrow as pa
import pytest

from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import predicate
from stoker.rewrite.ir.types import LONG
from stoker.rewrite.policy import Policy
from stoker.rewrite.rules import rewrite
from tests.rewrite.local_cluster import LocalCluster, write
from tests.rewrite.random_plans import SIZES, RandomPlans, call, number
from tests.rewrite.test_properties import rows

POLICY = Policy(2, 2, local=False, single_task_bytes=0, task_bytes=256 << 10, reduction_min_rows=0, range_rows=4000)
KEYS = {
    "orders": list(range(0, 8000, 2)),
    "items": [row // 2 + 100 for row in range(20_000)],
    "scattered": [row * 1237 % 8000 for row in range(20_000)],
    "a NULL": [row // 2 if row != 9000 else None for row in range(20_000)],
    "one hot key": sorted(row if row % 10 == 0 else 4000 for row in range(20_000)),
}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    made = (pa.table({"k": keys, "v": [row * 13 % 101 for row in range(len(keys))]}) for keys in KEYS.values())
    halves = ((table[len(table) // 2 :], table[: len(table) // 2]) for table in made)
    return {
        source: [write(half, folder / f"{source}-{index}", row_group_size=111) for index, half in enumerate(pair)]
        for source, pair in enumerate(halves)
    }


def scan(name):
    columns = (p.ScanColumn("k", LONG), p.ScanColumn("v", LONG))
    return p.Scan(list(KEYS).index(name), columns, label=name, rows=len(KEYS[name]))


def join(left, right, kind="inner", **options):
    return p.Join(left, right, kind, left.columns[:1], right.columns[:1], **options)


def below(plan, index, bound):
    return p.Filter(plan, predicate("LessThan", plan.columns[index], number(bound)))


def totals(plan, index=0):
    return p.Aggregate(plan, (plan.columns[index],), (call("Sum", plan.columns[1]),))


def run(plan, tables, policy=POLICY):
    cluster = LocalCluster()
    assert rows(rewrite(plan, policy), tables, policy, cluster) == rows(plan, tables, Policy(range_rows=10**9))
    return cluster


def in_ranges(cluster):
    return any("joined in" in note for note in cluster.notes)


@pytest.mark.parametrize("kind", ["inner", "left", "right", "full", "semi", "anti", "existence"])
def test_tables_in_the_order_of_their_key_are_joined_in_one_stage(tables, kind):
    cluster = run(join(scan("orders"), scan("items"), kind), tables)
    assert in_ranges(cluster)
    assert len(cluster.stages) == 1 < len(cluster.stages[0].tasks)


def test_ranges_are_cut_smaller_after_a_task_has_outgrown_its_worker(tables):
    plan = join(scan("orders"), scan("items"))
    first, second = run(plan, tables), run(plan, tables, replace(POLICY, outgrown=(2,)))
    assert in_ranges(second)
    assert len(second.stages[0].tasks) > len(first.stages[0].tasks)


def test_further_joins_and_aggregates_by_the_key_stay_in_the_stage(tables):
    plan = totals(join(join(below(scan("orders"), 1, 30), scan("items")), totals(scan("items")), "semi"))
    cluster = run(plan, tables)
    assert len(cluster.stages) == 1


def test_aggregate_above_a_broadcast_join_needs_no_shuffle(tables):
    items, few = scan("items"), p.Range(0, 50, 1)
    cluster = run(totals(p.Join(items, few, "inner", items.columns[1:], few.columns)), tables)
    assert len(cluster.stages) == 2 == len(cluster.stages[1].tasks)
    assert "aggregated in 2 ranges" in cluster.notes[-1]


def test_padded_keys_meet_in_one_group(tables):
    assert len(run(totals(join(scan("orders"), scan("items"), "left"), 2), tables).stages) == 2


def test_ranges_cover_only_the_row_groups_that_are_not_skipped(tables):
    cluster = run(join(below(scan("orders"), 0, 3000), below(scan("items"), 0, 3000)), tables)
    assert in_ranges(cluster)
    assert sum(": skipped 1 of 2 files" in note for note in cluster.notes) == 2
    assert {task for task, *_ in cluster.blocks[cluster.stages[0].id]} == {0, 1}


def test_filter_by_position_skips_nothing(tables):
    assert in_ranges(run(join(below(replace(scan("orders"), numbered=True), 2, 1 << 62), scan("items")), tables))


def test_ranges_are_not_taken_for_partitions_of_a_hash(tables):
    plan = join(join(scan("orders"), scan("items")), totals(scan("scattered")))
    assert in_ranges(run(plan, tables, replace(POLICY, broadcast=False)))


@pytest.mark.parametrize(
    "plan",
    [
        *(join(scan("orders"), scan(name), "right") for name in ("scattered", "a NULL", "one hot key")),
        join(scan("orders"), scan("items"), "null_aware_anti"),
        join(scan("orders"), scan("items"), hint="left"),
    ],
    ids=["scattered", "a NULL", "one hot key", "NOT IN", "a hint"],
)
def test_other_joins_are_not_cut_into_ranges(tables, plan):
    assert not in_ranges(run(plan, tables))


class SortedKeys(RandomPlans):
    def scan(self, source=None):
        scan = p.Scan(source or self.random.choice([3, 4, 5]), tuple(p.ScanColumn(name, LONG) for name in "abc"))
        scan = replace(scan, rows=SIZES[scan.source] * 100, spans=(2,) * 3)
        return p.filtered(scan, [self.condition(scan) for _ in range(self.random.choice([0, 0, 1]))])

    def column(self, plan):
        first = plan.columns[0]
        return first if first.type == LONG and self.random.random() < 0.6 else super().column(plan)


@pytest.mark.parametrize(
    "seeds", [range(20), pytest.param(range(20, 300), marks=pytest.mark.long)], ids=["few", "many"]
)
def test_random_plans_keep_their_rows(tmp_path, seeds):
    generator, tables = random.Random(0), {}
    for source in (3, 4, 5):
        keys = sorted(generator.randrange(40) for _ in range(60))
        others = {name: [generator.choice([None, *range(40)]) for _ in keys] for name in "bc"}
        tables[source] = [write(pa.table({"a": keys} | others), tmp_path / str(source), row_group_size=5)]
    policy = replace(POLICY, task_bytes=8 << 10, broadcast_bytes=300, range_rows=500)
    clusters = [run(SortedKeys(seed).plan(1 + seed % 3), tables, policy) for seed in seeds]
    assert sum(map(in_ranges, clusters)) >= len(seeds) / 8
