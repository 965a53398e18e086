"""Tells how a worker's budget comes about, for `stoker doctor`."""

from collections.abc import Iterator

from stoker import settings
from stoker.native.container import size
from stoker.native.messages import Container, Executor
from stoker.native.worker import resources
from stoker.rewrite.ir.fragments import WorkerOptions
from stoker.rewrite.policy import MIB


def mib(amount: int) -> str:
    return f"{max(0, amount) // MIB:,} MiB"


def _listed(parts: dict[str, int]) -> str:
    return ", ".join(f"{mib(amount)} {name}" for name, amount in parts.items() if amount >= MIB)


def _in_container(container: Container, room: int) -> Iterator[str]:
    parts = {
        "of heap": container.heap,
        "off-heap": container.off_heap,
        "of overhead": container.overhead,
        "for PySpark": container.pyspark,
        "from YARN's rounding": container.rounding,
        "added by Stoker": container.added,
    }
    listed = _listed({name: amount * MIB for name, amount in parts.items()})
    yield f"The container on {container.manager} has {mib(size(container) * MIB)}: {listed}."
    if container.note:
        yield f"Stoker adds no more, since {container.note}."
    spare = resources.spare(container)
    borrowed = room - container.added * MIB
    kept = {
        "for the JVM beside its heap": resources.beyond_heap(container),
        "for the job's Python processes": spare - borrowed,
    }
    yield f"Of the overhead, Stoker leaves {_listed(kept)}. That leaves {mib(room)} for the worker."
    if resources.is_spare_pythons(container) and borrowed > 0:
        yield f"The worker gives up to {mib(borrowed)} of that back when Python's processes need it."


def explain(options: WorkerOptions, executor: Executor, share: int, room: int) -> Iterator[str]:
    """`share` and `room` are as the executor's own machine has them."""
    if executor.container:
        yield from _in_container(executor.container, room)
    else:
        kept = {"for the JVM": executor.jvm_memory + resources.JVM_BEYOND_HEAP, "for PySpark": executor.python_memory}
        yield f"By its cores, the executor's share of the machine is {mib(share)}."
        yield f"Stoker leaves {_listed(kept)}. That leaves {mib(room)} for the worker."
    if options.memory is not None:
        yield f"{settings.WORKER_MEMORY.key} asks for {mib(options.memory)}."
    elif executor.container:
        yield f"Its budget is less, since it may exceed that by {resources.MOST_OF_BUDGET - 1:.0%} before it ends."
    else:
        yield "Its budget is three quarters of that, and at least a tenth of the share."
    if options.memory_overcommit != 1:
        yield f"{settings.WORKER_MEMORY_OVERCOMMIT.key} multiplies the budget by {options.memory_overcommit:g}."
