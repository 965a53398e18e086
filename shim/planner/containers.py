"""Decides how much to add to an executor's container for the worker, without keeping any executor from starting."""

from bisect import bisect_left
from dataclasses import replace

from stoker import settings
from stoker.native.container import size
from stoker.native.failures import Unusable
from stoker.native.messages import Container, Executor
from stoker.native.worker import resources
from stoker.planner.context import worker_options
from stoker.planner.messages.calls import ContainerChoice, ContainerRequest, YarnCluster
from stoker.rewrite.ir.fragments import WorkerOptions
from stoker.rewrite.policy import MIB


def choose(request: ContainerRequest) -> ContainerChoice:
    values, stock = settings.Settings(request.settings), request.container
    options = worker_options(values)
    if not values[settings.GROW_CONTAINERS]:
        chosen = replace(stock, note=f"{settings.GROW_CONTAINERS.key} is false")
    elif request.cluster:
        chosen = _on_yarn(request, request.cluster, options)
        if not request.sets_executors and _refusal(chosen, request.cores, options):
            chosen = _on_yarn(request, replace(request.cluster, executors=1), options)
    else:
        chosen = _unseen(request, options)
    if refusal := _refusal(chosen, request.cores, options):
        return ContainerChoice(replace(stock, note=chosen.note), refusal)
    return ContainerChoice(chosen)


def _refusal(container: Container, cores: int, options: WorkerOptions) -> str | None:
    try:
        resources.usable_budget(options, Executor(cores, container=container))
    except Unusable as reason:
        return f"{reason} (its container can't grow, since {container.note})" if container.note else str(reason)
    return None


def _lacking(container: Container, cores: int, options: WorkerOptions) -> int:
    """In MiB."""
    spare = resources.spare(container)
    at_hand = min(spare, 0) if resources.is_spare_pythons(container) else spare
    return max(0, -((at_hand - resources.wanted(options, container, cores)) // MIB))


def _unseen(request: ContainerRequest, options: WorkerOptions) -> Container:
    """YARN refuses a container that is too large. A pod would wait for ever, so it grows by what the user has named."""
    stock = request.container
    if stock.manager == "YARN":
        return replace(stock, note="YARN's resource manager does not say what would fit")
    if request.sets_overhead:
        return replace(stock, note="you have set its overhead")
    if options.memory is None:
        return replace(stock, note=f"{stock.manager} does not say what would fit")
    return replace(stock, added=_lacking(stock, request.cores, options))


def _count(nodes: list[int], master: int, each: int) -> int:
    """The executors that fit, wherever the application master is put."""
    displaced = (node // each - (node - master) // each for node in nodes if node >= master)
    return sum(node // each for node in nodes) - max(displaced, default=0)


def _on_yarn(request: ContainerRequest, cluster: YarnCluster, options: WorkerOptions) -> Container:
    """The rounding is asked for too, so that the container has it even if the client's settings are not YARN's."""

    def rounded(memory: int) -> int:
        return max(cluster.least, -(-memory // cluster.step) * cluster.step)

    master, asked = rounded(cluster.master), size(request.container)

    def ever(each: int) -> int:
        return min(_count(cluster.nodes, master, each), (cluster.queue - master) // each)

    def now(each: int) -> int:
        return _count(cluster.free, 0 if cluster.master_runs else master, each)

    # A limit that the job's own size breaks is another queue's.
    largest = min((limit for limit in cluster.largest if limit >= asked), default=asked)
    granted = min(rounded(asked), largest)
    if ever(granted) < 1 or now(granted) < min(1, now(asked)):
        return replace(request.container, note="no node has room for a larger one")
    stock = replace(request.container, rounding=granted - asked)
    needed = min(ever(granted), cluster.executors if options.memory is None else 1)

    def obstacle(each: int) -> str:
        if each > largest:
            return f"YARN's largest container is {largest} MiB"
        if ever(each) < needed:
            return "fewer executors would fit the nodes or the queue"
        return "no node has room for a larger one now" if now(each) < min(1, now(granted)) else ""

    lacking = _lacking(stock, request.cores, options)
    larger = range(rounded(granted + 1), rounded(granted + lacking) + 1 if lacking else 0, cluster.step)
    fitting = bisect_left(larger, True, key=lambda each: bool(obstacle(each)))
    note = obstacle(larger[fitting]) if fitting < len(larger) else ""
    return replace(stock, added=larger[fitting - 1] - granted if fitting else 0, note=note)
