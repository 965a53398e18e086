"""Plans the independent branches of a region side by side, so that their stages run at the same time.

A branch gets a thread of its own once another has to wait. Only one thread plans at a time, so nothing needs a lock.
"""

from collections.abc import Callable, Sequence
from functools import partial
from threading import Event, Thread
from typing import TypeVar

from stoker.rewrite.stages.cluster import Cluster, Stage, Written

T = TypeVar("T")

_MOST_THREADS = 64


class Branches:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._unsent: list[Stage] = []
        self._written: dict[int, Written] = {}
        self._unbegun: dict[object, Callable[[], None]] = {}
        self._waiting: dict[Event, Callable[[], bool]] = {}
        self._threads = 0
        self._failure: Exception | None = None

    def run(self, stages: Sequence[Stage]) -> list[Written]:
        self._unsent += stages
        self.wait(lambda: all(stage.id in self._written for stage in stages))
        return [self._written.pop(stage.id) for stage in stages]

    def each(self, branches: Sequence[Callable[[], T]]) -> list[T]:
        """Their results. A failure in one ends all the region's branches."""
        results: dict[int, T] = {}

        def plan(index: int) -> None:
            results[index] = branches[index]()

        keys = [object() for _ in branches]
        self._unbegun |= {key: partial(plan, index) for index, key in enumerate(keys)}
        try:
            for key in keys:
                if branch := self._unbegun.pop(key, None):
                    branch()
        except Exception as error:
            self._fail(error)
            raise
        self.wait(lambda: len(results) == len(branches))
        return [results[index] for index in range(len(branches))]

    def wait(self, until: Callable[[], bool]) -> None:
        """Lets other branches plan meanwhile."""
        if not until():
            self._waiting[turn := Event()] = until
            self._hand_on()
            turn.wait()
        if self._failure:
            raise self._failure

    def _hand_on(self) -> None:
        """The cluster is asked only when no branch can go on, and so gets all the stages that are ready."""
        try:
            while not (turn := next((turn for turn, until in self._waiting.items() if until()), None)):
                if self._unbegun and self._threads < _MOST_THREADS:
                    self._threads += 1
                    branch = self._unbegun.pop(next(iter(self._unbegun)))
                    Thread(target=self._begin, args=(branch,), daemon=True).start()
                    return
                stages, self._unsent = self._unsent, []
                self._written |= {written.stage: written for written in self._cluster.run(stages)}
        except Exception as error:
            self._fail(error)
        else:
            del self._waiting[turn]
            turn.set()

    def _begin(self, branch: Callable[[], None]) -> None:
        try:
            branch()
        except Exception as error:
            self._fail(error)
        else:
            self._threads -= 1
            self._hand_on()

    def _fail(self, error: Exception) -> None:
        if not self._failure:
            self._failure = error
            for turn in self._waiting:
                turn.set()
