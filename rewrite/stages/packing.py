"""Dividing files and shuffled data among tasks: few large ones, but enough to keep every core busy."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from stoker.rewrite.ir.fragments import Split
from stoker.rewrite.policy import Policy
from stoker.rewrite.stages.cluster import Read, Written

# Opening a file costs about as much as reading this many bytes.
_OPENING_BYTES = 64 << 10
# A column that takes next to no room in a file still has a value for each row.
LEAST_READ = 0.25


def task_count(size: float, policy: Policy) -> int:
    """Whole rounds of tasks, once there is enough data for all cores."""
    if size <= policy.task_bytes * policy.cores:
        return max(1, min(policy.cores, int(size // policy.small_bytes)))
    return policy.cores * math.ceil(size / (max(1, policy.task_bytes) * policy.cores))


def runs(sizes: Sequence[float], count: int) -> list[range]:
    """At most `count` consecutive runs that cover all the items and weigh about the same."""
    share = sum(sizes) / count
    starts, before = [0], 0.0
    for index, size in enumerate(sizes):
        if index > starts[-1] and len(starts) < count and size and before + size / 2 > share * len(starts):
            starts.append(index)
        before += size
    return [range(start, end) for start, end in zip(starts, [*starts[1:], len(sizes)], strict=True)]


def filled(sizes: Sequence[float]) -> list[range]:
    """A run for each item that is not empty. Those that are go along: a task that is run again may fill them."""
    starts = [index for index, size in enumerate(sizes) if size]
    return [range(start, end) for start, end in pairwise([0, *starts[1:], len(sizes)])] if starts else []


def shares(written: Written, count: int, share_bytes: int) -> list[Read]:
    """Runs of partitions. One that holds several shares is cut between the tasks that wrote it."""
    sizes, by_task = written.partition_bytes, [outcome.bytes for outcome in written.outcomes]
    unpacked = written.bytes / max(1, sum(sizes))
    return [
        written.read(tasks, run)
        for run in runs(sizes, count)
        for tasks in runs(by_task, max(1, math.ceil(max(sizes[run.start : run.stop]) * unpacked / share_bytes)))
    ]


def pack_files(files: Sequence[Split], policy: Policy, read: float = 1.0, unpacked: float = 0) -> list[list[Split]]:
    """Keeps the files' order, and cuts a large file by bytes. Tasks take more where only a part of each is `read`.

    Small files get more of the cores if their rows take many bytes once they are `unpacked`.
    """
    if len(homes := sorted({file.home for file in files})) > 1:  # A task reads only what its own executor holds.
        each = replace(policy, cores=max(1, policy.cores // len(homes)))
        return [task for home in homes for task in pack_files([own for own in files if own.home == home], each, read)]
    opening = min(_OPENING_BYTES, policy.small_bytes)
    total = sum(file.end - file.start + opening for file in files)
    count = task_count(total, replace(policy, task_bytes=int(policy.task_bytes / max(read, LEAST_READ))))
    count = max(count, min(policy.cores, task_count(unpacked, policy)))
    share = total / count
    tasks: list[list[Split]] = [[] for _ in range(count)]
    before = 0.0
    for file in files:
        length = file.end - file.start
        first, last = (min(count - 1, int(offset / share)) for offset in (before, before + length))
        if length <= share / 2 or file.piece is not None:
            first = last = min(count - 1, int((before + length / 2) / share))
        cuts = [file.start + min(length, max(0, round(task * share - before))) for task in range(first + 1, last + 1)]
        for task, start, end in zip(range(first, last + 1), [file.start, *cuts], [*cuts, file.end], strict=True):
            if start < end or not length:
                tasks[task].append(replace(file, start=start, end=end))
        before += length + opening
    return [task for task in tasks if task] or [[]]
