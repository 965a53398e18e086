"""Which tasks may run side by side."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition

from stoker.native.engine import Cancellation
from stoker.native.failures import Rerun

ALONE = math.inf
_POLL_SECONDS, _STALL_SECONDS = 0.1, 20.0


class Turns:
    """Tasks begin in the order in which they came, once their weights fit the capacity together."""

    def __init__(self, capacity: float) -> None:
        self._capacity = capacity
        self._changed = Condition()
        self._running: list[float] = []
        self._waiting: list[Cancellation] = []
        self._last_end = 0.0

    def _admits(self, weight: float, task: Cancellation) -> bool:
        return self._waiting[0] is task and (not self._running or sum(self._running) + weight <= self._capacity)

    @contextmanager
    def take(self, weight: float, cancellation: Cancellation, fills_cache: bool = False) -> Iterator[None]:
        """A task that `fills_cache` leaves its partition to Spark if no other ends for a while.

        They may be waiting for it, since its task in Spark locks the cache's block, and may have paused other fills.
        """
        came = time.monotonic()
        with self._changed:
            self._waiting.append(cancellation)
            try:
                while not self._changed.wait_for(lambda: self._admits(weight, cancellation), _POLL_SECONDS):
                    cancellation.check()
                    if fills_cache and time.monotonic() > max(came, self._last_end) + _STALL_SECONDS:
                        raise Rerun("the worker is taken up by other tasks")
            finally:
                self._waiting.remove(cancellation)
                self._changed.notify_all()
            self._running.append(weight)
        try:
            yield
        finally:
            with self._changed:
                self._running.remove(weight)
                self._last_end = time.monotonic()
                self._changed.notify_all()
