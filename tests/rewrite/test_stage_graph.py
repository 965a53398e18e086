"""Branches side by side, skewed joins, and the number of a shuffle's partitions."""

import random
import threading
from dataclasses import replace
from itertools import product

import pyarrow as pa
import pytest

from stoker.native.failures import Rerun
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Call, predicate
from stoker.rewrite.ir.types import LONG
from stoker.rewrite.policy import Policy
from stoker.rewrite.stages import run_region
from tests.rewrite.local_cluster import LocalCluster, write
from tests.rewrite.random_plans import SIZES, RandomPlans, call, number
from tests.rewrite.test_properties import rows

POLICY = Policy(8, 2, local=False, single_task_bytes=0, task_bytes=64 << 10, broadcast=False)
KEYS = {
    "even": [row * 7 % 1000 for row in range(8000)],
    "skewed": [row * 7 % 1000 if row % 10 == 0 else 3 for row in range(16_000)],
    "sorted": sorted(row * 7 % 1000 if row % 10 == 0 else 500 for row in range(16_000)),
    "nulls": [row * 7 % 1000 if row % 10 == 0 else None for row in range(16_000)],
    "names": list(range(900, -100, -1)),
}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    made = (pa.table({"k": keys, "id": range(len(keys))}) for keys in KEYS.values())
    return {source: [write(table, folder / str(source), row_group_size=500)] for source, table in enumerate(made)}


def scan(name):
    columns = (p.ScanColumn("k", LONG), p.ScanColumn("id", LONG))
    return p.Scan(list(KEYS).index(name), columns, label=name, rows=len(KEYS[name]))


def counted(plan):
    return p.Aggregate(plan, plan.columns[:1], (call("Count", number(1)),))


def join(left, right, kind="inner"):
    return p.Join(left, right, kind, left.columns[:1], right.columns[:1])


def run(plan, tables, policy=POLICY):
    """The cluster afterwards. The rows are those that one task gives."""
    cluster = LocalCluster()
    assert rows(plan, tables, policy, cluster) == rows(plan, tables)
    return cluster


def largest_share(cluster):
    """Of the rows that the last stage's tasks read."""
    blocks = [
        [block for reads in task.reads.values() for block in cluster.read(reads)] for task in cluster.stages[-1].tasks
    ]
    counts = [sum(len(pa.ipc.open_stream(block).read_all()) for block in own) for own in blocks]
    return max(counts) / sum(counts)


def test_branches_run_at_the_same_time(tables):
    plan = p.Union(tuple(counted(scan(name)) for name in ("even", "skewed", "names")))
    assert run(plan, tables, replace(POLICY, cores=2)).most_running == 3


def test_small_dimensions_are_measured_at_the_same_time(tables):
    plan = join(join(join(scan("even"), scan("names")), scan("names"), "semi"), scan("names"), "left")
    assert run(plan, tables, replace(POLICY, cores=2, broadcast=True)).most_running == 3


def test_branches_wait_for_a_shared_subplan_and_do_not_repeat_it(tables):
    shared = p.Shared(counted(scan("even")))
    cluster = run(p.Union((counted(shared), counted(shared), shared)), tables, replace(POLICY, cores=2))
    assert sum(any(task.files.by_source for task in stage.tasks) for stage in cluster.stages) == 1


def test_many_branches_share_a_bounded_number_of_threads(tables):
    plan = p.Union(tuple(p.Shared(p.Range(0, end, 1)) for end in range(1, 80)))
    assert 60 < run(plan, tables).most_running < 70


def test_failed_stage_ends_every_branch(tables):
    class Failing(LocalCluster):
        def run(self, stages):
            self.threads = set(threading.enumerate()) - before
            raise Rerun("planted")

    cluster, before = Failing(), set(threading.enumerate())
    with pytest.raises(Rerun, match="planted"):
        cluster.table(p.Union(tuple(counted(scan(name)) for name in KEYS)), tables, POLICY)
    for thread in cluster.threads:
        thread.join(60)
    assert len(cluster.threads) == len(KEYS) - 1
    assert not any(thread.is_alive() for thread in cluster.threads)


@pytest.mark.parametrize(
    "plan",
    [
        join(scan("skewed"), scan("names")),
        join(scan("names"), scan("sorted"), "right"),
        join(scan("nulls"), scan("names"), "left"),
        join(scan("skewed"), counted(scan("even")), "existence"),
    ],
    ids=["inner", "the key's rows lie together", "NULL keys", "with an aggregate"],
)
def test_no_task_gets_a_third_of_a_skewed_join(tables, plan):
    cluster = run(plan, tables)
    assert largest_share(cluster) < 1 / 3
    assert any("skewed, so" in note for note in cluster.notes)


@pytest.mark.parametrize("width", [1, 2], ids=["equal rows", "rows that differ"])
@pytest.mark.parametrize("name", ["skewed", "nulls"])
def test_rows_that_one_task_wrote_are_dealt_once_more(tmp_path, tables, name, width):
    side = scan(name)
    whole = write(pa.table({"k": KEYS[name], "id": range(side.rows)}), tmp_path / "one row group")
    plan = join(replace(side, fields=side.fields[:width]), scan("names"), "left")
    cluster = run(plan, tables | {side.source: [whole]})
    assert largest_share(cluster) < 1 / 3
    assert [stage.repeatable for stage in cluster.stages] == [True] * 4


def test_small_files_with_many_rows_get_several_tasks(tables):
    plan = counted(replace(scan("skewed"), rows=8_000_000))
    assert len(run(plan, tables, Policy(8, single_task_bytes=0)).stages[0].tasks) > 4


@pytest.mark.parametrize("kind", ["left", "full", "semi", "anti"])
def test_side_is_not_cut_if_the_other_would_then_repeat_rows(tables, kind):
    assert largest_share(run(join(scan("names"), scan("skewed"), kind), tables)) > 0.8


def test_rows_of_a_cut_key_meet_again_for_an_aggregate(tables):
    assert any("skewed, so" in note for note in run(counted(join(scan("skewed"), scan("names"))), tables).notes)


def test_even_join_is_not_cut(tables):
    assert not any("skewed, so" in note for note in run(join(scan("even"), scan("names")), tables).notes)


def test_each_shuffle_has_partitions_for_its_own_rows(tables):
    totals = counted(scan("even"))
    plan = p.Union(
        (p.Aggregate(totals, totals.columns[1:], ()), p.Project(join(scan("even"), scan("even")), totals.columns[1:]))
    )
    assert len({stage.partitions for stage in run(plan, tables).stages if stage.partitions > 1}) > 1


@pytest.mark.parametrize("joins", [False, True])
def test_shuffle_that_is_far_larger_than_its_estimate_gets_more_partitions(tables, joins):
    large = replace(scan("even"), rows=1)
    plan = join(large, replace(scan("names"), rows=1)) if joins else p.Aggregate(large, large.columns[1:], ())
    cluster = run(plan, tables, replace(POLICY, cores=1, task_bytes=4096))
    assert cluster.stages[0].partitions == 4
    assert len(cluster.stages[-1].tasks) > 8


@pytest.mark.long
def test_random_plans_over_skewed_tables_keep_their_rows(tmp_path):
    generator, tables = random.Random(0), {}
    for source, size in enumerate(SIZES):
        hot = generator.choice([3, 3, None])
        values = {name: [hot if generator.random() < 0.7 else n % 30 for n in range(size)] for name in "abc"}
        table = pa.table(values, pa.schema((name, pa.int64()) for name in "abc"))
        tables[source] = [write(table, tmp_path / str(source), row_group_size=20 if source % 2 else 100)]
    clusters = [run(RandomPlans(seed).plan(1), tables, replace(POLICY, task_bytes=4096)) for seed in range(80)]
    assert sum(any("skewed, so" in note for note in cluster.notes) for cluster in clusters) > 10


@pytest.mark.parametrize("grouped", [False, True], ids=["empty tasks", "empty partitions"])
def test_result_reads_what_was_empty_since_a_task_that_runs_again_may_fill_it(tables, grouped):
    table = scan("even")
    few = p.Filter(table, predicate("EqualTo", Call("Abs", table.columns[1:], LONG), number(4000)))
    cluster, policy = LocalCluster(), replace(POLICY, task_bytes=4 << 10, spreads=True)
    if grouped:
        few, policy = counted(few), replace(policy, single_task_bytes=1 << 30)
    reads = [read for own in run_region(few, tables, cluster, policy).partitions for read in own]
    last = cluster.stages[-1]
    places = list(product(range(len(last.tasks)), range(last.partitions)))
    assert len(cluster.blocks[last.id]) == 1 < (last.partitions if grouped else len(last.tasks))
    assert sorted(place for read in reads for place in product(read.tasks, read.partitions)) == places
