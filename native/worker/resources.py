"""A worker's share of its container or its machine."""

import os
from pathlib import Path

from stoker.native.engine import Limits
from stoker.native.failures import Unusable
from stoker.native.messages import Container, Executor
from stoker.rewrite.ir.fragments import WorkerOptions
from stoker.rewrite.policy import MIB

# Python, its libraries, and the Arrow buffers of tasks in flight are outside the engine's accounts.
_OUTSIDE_ENGINE = 192 * MIB
_ENGINE_SHARE = 0.85
# Of the engine's memory. With less, a worker has fewer threads than cores, and runs fewer tasks at once.
LEAST_THREAD_MEMORY = 80 * MIB
LEAST_BUDGET = 268 * MIB
# The watchdog ends a worker at this share of its budget, so a container must have room for that much.
MOST_OF_BUDGET = 1.08
# By Spark's default overhead, a JVM needs the larger of these beside its heap.
JVM_BEYOND_HEAP, _JVM_SHARE_OF_HEAP = 384 * MIB, 0.1
# A worker does well with the larger of half the heap, and this much with some more for each core.
_FOR_ANY_WORKER, _FOR_A_CORE = 640 * MIB, 128 * MIB
_CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def machine_memory() -> int:
    limits = [text for path in _CGROUP_LIMITS if path.exists() and (text := path.read_text().strip()).isdigit()]
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *map(int, limits)])


def share(executor: Executor) -> int:
    """Without a container, executors are taken to share the machine by their cores."""
    return int(machine_memory() * min(1.0, executor.cores / (os.cpu_count() or 1)))


def beyond_heap(container: Container) -> int:
    return max(JVM_BEYOND_HEAP, int(container.heap * _JVM_SHARE_OF_HEAP) * MIB)


def spare(container: Container) -> int:
    """What the JVM would leave of the container without Stoker. A small overhead makes it negative."""
    return (container.overhead + container.rounding) * MIB - beyond_heap(container)


def is_spare_pythons(container: Container) -> bool:
    """Whether the job's Python processes have no other memory."""
    return container.runs_python and not container.pyspark


def wanted(options: WorkerOptions, container: Container, cores: int) -> int:
    """The room to find for a worker."""
    if options.memory is not None:
        return round(options.memory * MOST_OF_BUDGET)
    return max(container.heap * MIB // 2, _FOR_ANY_WORKER + _FOR_A_CORE * (options.cores or cores))


def room(options: WorkerOptions, executor: Executor) -> int:
    """The most that the worker can hold. It borrows from Python's part only if too little was added for itself."""
    if not (container := executor.container):
        return share(executor) - executor.jvm_memory - executor.python_memory - JVM_BEYOND_HEAP
    added, free = container.added * MIB, spare(container)
    if is_spare_pythons(container):
        if added >= wanted(options, container, executor.cores):
            free = min(free, 0)
        elif options.memory is None:
            free = min(free, max(free // 2, _FOR_ANY_WORKER - added))
    return added + free


def budget(options: WorkerOptions, executor: Executor) -> int:
    """Outside a container, a quarter of the room is left free."""
    most = room(options, executor)
    if executor.container:
        fitting = round(most / MOST_OF_BUDGET)
        whole = fitting if options.memory is None else min(options.memory, fitting)
    else:
        whole = max(most * 3 // 4, share(executor) // 10) if options.memory is None else options.memory
    return max(0, int(whole * options.memory_overcommit))


def remedy(options: WorkerOptions, container: Container | None) -> str:
    """For a budget that is too small."""
    if not container or (options.memory is not None and options.memory < LEAST_BUDGET):
        return "raise spark.stoker.worker.memory, and leave that much of the machine free"
    if container.manager == "YARN":
        return "move some of spark.executor.memory to spark.executor.memoryOverhead, or ask for fewer executors"
    if options.memory is None:
        return "make the pod larger by spark.stoker.worker.memory, or by spark.executor.memoryOverhead if you set that"
    return "raise spark.executor.memoryOverhead"


def usable_budget(options: WorkerOptions, executor: Executor) -> int:
    if (whole := budget(options, executor)) < LEAST_BUDGET:
        raise Unusable(f"the worker has {whole // MIB} MiB, which is too little: {remedy(options, executor.container)}")
    return whole


def engine_memory(budget: int) -> int:
    return int((budget - _OUTSIDE_ENGINE) * _ENGINE_SHARE)


def limits(options: WorkerOptions, executor: Executor, folder: Path) -> Limits:
    whole = usable_budget(options, executor)
    memory = engine_memory(whole)
    threads = max(1, round((options.cores or executor.cores) * options.cpu_overcommit))
    threads = min(threads, max(2, memory // LEAST_THREAD_MEMORY))
    return Limits(threads, memory, folder, next(iter(executor.gpus), None), whole, container=executor.container)
