"""How far an executor's container grows, with no Spark."""

import random
from dataclasses import replace

import pytest

from stoker.native.container import size
from stoker.native.messages import Container, Executor
from stoker.native.worker import resources
from stoker.planner.containers import choose
from stoker.planner.messages.calls import ContainerRequest, YarnCluster
from stoker.rewrite.ir.fragments import WorkerOptions
from stoker.rewrite.policy import MIB

SMALL = Container("YARN", 1024, 384, runs_python=True)
LARGE = Container("YARN", 20480, 2048, runs_python=True)


def cluster(nodes=(65536,) * 4, largest=65536, step=1024, **others):
    made = YarnCluster(step, step, [largest], list(nodes), list(nodes), sum(nodes), 896, False, 2)
    return replace(made, **others)


def chosen(container, where, sets_executors=True, **settings):
    settings = {f"spark.stoker.worker.{key}": value for key, value in settings.items()}
    return choose(ContainerRequest(container, 1, False, sets_executors, where, settings))


@pytest.mark.parametrize(
    ("container", "where", "whole", "room"),
    [
        (SMALL, cluster(), 3072, 1024),
        (replace(SMALL, runs_python=False), cluster(step=128), 2176, 768),
        (LARGE, cluster(), 32768, 10240),
        (LARGE, cluster(largest=24576), 24576, 2048),
        # Only the rounding is to be had.
        (SMALL, cluster(largest=2048), 2048, 640),
        (SMALL, cluster(nodes=[5120]), 2048, 640),
        (SMALL, cluster(queue=5120), 2048, 640),
        (SMALL, cluster(free=[2048, 0, 0, 0], master_runs=True), 2048, 640),
        (SMALL, replace(cluster(), largest=[65536, 1024, 2048]), 2048, 640),
        # The earlier release's factor of 0.5 is enough for a job in Scala. Python keeps it unless it has its own.
        (replace(LARGE, overhead=10240, runs_python=False), cluster(largest=30720), 30720, 8192),
        (replace(LARGE, overhead=10240), cluster(largest=30720), 30720, 4096),
        (replace(LARGE, overhead=10240, pyspark=1024), cluster(largest=31744), 31744, 8192),
    ],
)
def test_on_yarn(container, where, whole, room):
    choice = chosen(container, where)
    executor = Executor(1, container=choice.container)
    assert (choice.refusal, size(choice.container), resources.room(WorkerOptions(), executor)) == (
        None,
        whole,
        room * MIB,
    )


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        (cluster(largest=22528), "largest container is 22528 MiB"),
        (cluster(nodes=[46080]), "fewer executors would fit"),
        (cluster(nodes=[]), "no node has room"),
        (None, "does not say what would fit"),
    ],
)
def test_a_container_that_cannot_grow_is_asked_for_as_it_is(where, cause):
    choice = chosen(LARGE, where)
    assert size(choice.container) == size(LARGE)
    assert cause in choice.refusal


def test_executors_are_given_up_only_if_nobody_named_their_number_or_a_budget_is_set():
    full = cluster(nodes=[3840], largest=3840, step=128)
    assert chosen(SMALL, full).refusal
    assert chosen(SMALL, full, sets_executors=False).container.added == 768
    assert chosen(SMALL, full, memory="1g").container.added == 1152


def test_a_budget_alone_does_not_grow_a_container_that_yarn_might_refuse():
    assert size(chosen(LARGE, None, memory="8g").container) == size(LARGE)


def test_growing_can_be_turned_off():
    assert size(chosen(SMALL, cluster(), growContainers="false").container) == size(SMALL)


def started(where, each, place):
    """As YARN would place the application master on one node, and then executors."""
    master, each = (-(-own // where.step) * where.step for own in (where.master, each))
    left = [node - master * (number == place) for number, node in enumerate(where.nodes)]
    return min(where.executors, sum(node // each for node in left), (where.queue - master) // each)


def test_whatever_would_start_without_stoker_starts_with_it():
    pick, grown = random.Random(0), 0
    for _ in range(3000):
        step, heap = pick.choice([128, 512, 1024]), pick.randrange(512, 9000)
        nodes = [pick.randrange(2, 24) * 1024 for _ in range(pick.randint(1, 3))]
        where = cluster(nodes, pick.randrange(2, max(nodes) // 1024 + 1) * 1024, step, executors=pick.randint(1, 4))
        stock = Container("YARN", heap, pick.choice([max(384, heap // 10), heap // 2]), runs_python=pick.random() < 0.5)
        got = chosen(stock, where).container
        if size(stock) <= where.largest[0]:
            places = range(len(nodes))
            assert size(got) <= where.largest[0]
            assert min(started(where, size(got), own) for own in places) == min(
                started(where, size(stock), own) for own in places
            )
            assert replace(got, rounding=0, added=0, note="") == stock
            grown += got.added > 0
    assert grown > 500
