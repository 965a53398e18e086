"""Which tasks Spark redoes after a failure, and which ranges of files it reads for them."""

from dataclasses import replace

from stoker.planner import redos
from stoker.planner.messages.calls import Redo, Refusal
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.formats import JsonLines
from stoker.rewrite.ir.fragments import Files, Fragment, Sink, Split
from stoker.rewrite.ir.types import LONG
from stoker.rewrite.stages.cluster import Stage, Task

SCAN, SIZE = p.Scan(0, (p.ScanColumn("id", LONG),)), 90_000
CUT = [[("/a", 0, 50_000)], [("/a", 60_000, SIZE), ("/b", 0, 9000)], [("/b", 9000, SIZE), ("/c", 0, SIZE)]]


def order(tasks, failed, scan=SCAN, forgiving=(), in_ranges=False, with_vector=None):
    def split(path, *edges):
        return Split(path, SIZE, *edges, deletes="vector" * (path == with_vector))

    files = (Files(((0, tuple(split(*own) for own in task)),)) for task in tasks)
    fragments = [Fragment(scan, Sink(final=True))] * (len(tasks) if in_ranges else 1)
    stage = Stage(0, 1, fragments, [Task(number * in_ranges, own, {}, {}) for number, own in enumerate(files)])
    return redos.order(stage, Redo("", 0, failed, "", [0], list(forgiving)), plain=not with_vector)


def ranges(answer):
    return {task.task: [(r.path, r.start, r.end, r.snaps) for r in task.reads[0].ranges] for task in answer.tasks}


def test_only_the_failed_task_is_redone():
    assert ranges(order(CUT, [2])) == {2: [("/b", 9000, SIZE, False), ("/c", 0, SIZE, True)]}


def test_a_file_that_may_be_ignored_in_part_is_read_in_sparks_pieces_by_all_its_tasks():
    assert ranges(order(CUT, [0], forgiving=[0])) == {
        0: [("/a", 0, 60_000, True)],
        1: [("/a", 60_000, SIZE, True), ("/b", 0, 9000, False)],
    }


def test_each_range_of_keys_gets_all_of_sparks_pieces():
    whole = [("/a", 0, SIZE, True)]
    tasks = [[("/a", 0, 50_000)], [("/a", 40_000, SIZE)]]
    assert ranges(order(tasks, [0], forgiving=[0], in_ranges=True)) == {0: whole, 1: whole}


def test_sparks_pieces_of_a_file_that_is_listed_twice_are_not_shared_out():
    tasks = [[("/a", 0, 50_000)], [("/a", 50_000, SIZE), ("/a", 0, 9000)], [("/a", 9000, SIZE)]]
    assert isinstance(order(tasks, [0], forgiving=[0]), Refusal)


def test_a_file_is_not_read_in_sparks_pieces_if_one_of_its_tasks_cannot_be_redone():
    assert isinstance(order(CUT, [0], forgiving=[0], with_vector="/b"), Refusal)
    assert list(ranges(order(CUT, [0], forgiving=[0], with_vector="/c"))) == [0, 1]


def test_ranges_of_text_hold_the_same_lines():
    tasks = [[("/a", 0, 10), ("/a", 10, 5000), ("/a", 5000, SIZE), ("/b.gz", 0, 9000), ("/b.gz", 9000, SIZE)]]
    edges = [own[1:3] for own in ranges(order(tasks, [0], replace(SCAN, text=JsonLines())))[0]]
    assert edges == [(0, 0), (0, 4999), (4999, SIZE), (0, SIZE), (SIZE, SIZE)]


def test_numbered_rows_are_not_redone():
    assert isinstance(order(CUT, [0], replace(SCAN, numbered=True)), Refusal)
