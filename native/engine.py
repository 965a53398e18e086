"""What the worker asks of an engine."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Protocol

import pyarrow as pa

from stoker.native.failures import Rerun
from stoker.native.io.scratch import Place
from stoker.native.io.sources import Sources
from stoker.native.messages import Container
from stoker.rewrite.ir.fragments import Split
from stoker.rewrite.ir.plans import Plan


@dataclass(frozen=True)
class Limits:
    """What an engine may use. `memory` is its own share of the worker's budget, and `gpu` Spark's address for one.

    `budget` is for the whole process, which is watched only if it has one. The worker's files may take `disk_share`
    of what would be free without them. In a `container`, the budget gives way to the other processes.
    A worker whose `folder` is its memory only measures Spark's `disk`. Its further processes have numbers as
    a `member`, from 1.
    """

    threads: int
    memory: int
    folder: Place
    gpu: str | None = None
    budget: int | None = None
    disk_share: float = 0.5
    container: Container | None = None
    disk: Path = Path()
    member: int = 0

    @property
    def watched_disk(self) -> Path:
        return self.folder if isinstance(self.folder, Path) else self.disk

    @property
    def spill_folder(self) -> Path | None:
        return self.folder / f"spill{self.member or ''}" if isinstance(self.folder, Path) else None


class Cancellation:
    """Lets another thread cancel a task, or stop the present try at it for a `reason`."""

    def __init__(self) -> None:
        self.requested = False
        self.reason: Rerun | None = None
        self._lock = Lock()
        self._stop: Callable[[], None] | None = None

    def on_request(self, stop: Callable[[], None] | None) -> None:
        with self._lock:
            self._stop = stop

    def request(self) -> None:
        with self._lock:
            self.requested = True
            if self._stop:
                self._stop()

    def stop(self, reason: Rerun) -> None:
        with self._lock:
            self.reason = self.reason or reason
            if self._stop:
                self._stop()

    def check(self) -> None:
        if self.requested:
            raise Rerun("the task was cancelled")
        if self.reason:
            raise self.reason


@dataclass
class Usage:
    """Where to look for what a task holds: DuckDB's number for its connection, and its own files and folders."""

    connection: int = -1
    paths: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class Bindings:
    """A task's data, by `Scan.source` and by `Input.source`.

    `broadcast_keys` names the inputs that other tasks get too. Equal keys mean equal data.
    Whoever reads, computes or writes for the task adds to its metrics in `work`. `evaluated` names the
    functions that Spark's code has computed. Spark has `readers` for some scans, and `notes` tell of their use.
    """

    files: Mapping[int, Sequence[Split]] = field(default_factory=dict)
    inputs: Mapping[int, pa.Table] = field(default_factory=dict)
    broadcast_keys: Mapping[int, str] = field(default_factory=dict)
    sources: Sources = field(default_factory=Sources)
    work: Counter[str] = field(default_factory=Counter)
    evaluated: set[str] = field(default_factory=set)
    usage: Usage = field(default_factory=Usage)
    readers: Sequence[int] = ()
    notes: set[str] = field(default_factory=set)


class Engine(Protocol):
    def run(self, plan: Plan, bindings: Bindings, cancellation: Cancellation) -> Iterator[pa.RecordBatch]:
        """The plan's rows, in batches with the layout of `arrow_schema(plan.types)`. Raises `Rerun` to give up."""
