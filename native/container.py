"""What is left of a container that Stoker shares with Spark's JVM and the job's own Python processes."""

import mmap
import os
import shutil
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stoker.native.messages import Container

_PROCESSES = Path("/proc")
# What the others may take between two looks.
_MARGIN = 64 << 20
_FRESH_SECONDS = 0.05


class _Use(NamedTuple):
    virtual: int
    resident: int


def size(container: Container) -> int:
    """In MiB."""
    parts = container.heap, container.off_heap, container.overhead, container.pyspark
    return sum(parts) + container.rounding + container.added


def offer_to_the_kernel() -> None:
    """If memory runs out all the same, this is the process that Spark can do without."""
    with suppress(OSError):
        (_PROCESSES / "self/oom_score_adj").write_text("1000")


def _parent(pid: int) -> int:
    try:
        return int((_PROCESSES / f"{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return 0


def _use(pid: int) -> _Use:
    try:
        virtual, resident, *_ = (_PROCESSES / f"{pid}/statm").read_bytes().split()
    except (OSError, ValueError):
        return _Use(0, 0)
    return _Use(int(virtual) * mmap.PAGESIZE, int(resident) * mmap.PAGESIZE)


class ContainerGauge:
    """Adds up the JVM and its descendants, as YARN does. `folder` is one of Spark's local folders."""

    def __init__(self, container: Container, folder: Path | None = None) -> None:
        self._container, self._limit = container, size(container) << 20
        self._folder = folder if container.files_in_memory else None
        self._parents: dict[int, int] = {}
        self._others, self._time = 0, -_FRESH_SECONDS
        self._list()

    def headroom(self) -> int:
        """The bytes that can still be taken safely. Below zero, this process has to shrink or end."""
        own = _use(os.getpid()).resident
        if time.monotonic() >= self._time + _FRESH_SECONDS:
            self._others, self._time = self._used() - own, time.monotonic()
        return self._limit - _MARGIN - self._others - own

    def _list(self) -> dict[int, int]:
        """The parent of each process that was there last time too."""
        known, pids = self._parents, [int(name) for name in os.listdir(_PROCESSES) if name.isdigit()]  # noqa: PTH208
        self._parents = {pid: known[pid] if pid in known else _parent(pid) for pid in pids}
        return {pid: known[pid] for pid in pids if pid in known}

    def _used(self) -> int:
        children = defaultdict(list)
        for pid, parent in self._list().items():
            children[parent].append(pid)
        family = children.pop(self._container.jvm, [])
        for pid in family:
            family += children.pop(pid, [])
        jvm = _use(self._container.jvm)
        # Until a new child of the JVM has loaded its program, it shows the JVM's memory as its own.
        uses = [jvm, *(use for use in map(_use, family) if use.virtual != jvm.virtual)]
        # A JVM that is over the virtual limit by itself, and lives, shows that nobody enforces it.
        most = self._limit * (self._container.virtual_percent or 0) // 100 - _MARGIN
        if jvm.virtual < most < sum(use.virtual for use in uses):
            return 2 * self._limit
        files = shutil.disk_usage(self._folder).used if self._folder else 0
        return files + sum(use.resident for use in uses)
