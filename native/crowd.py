"""One task may use all of a worker's threads, and so may each of many at once. What they hold must not multiply."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock


class Crowd:
    """Counts the tasks that are doing one kind of work."""

    def __init__(self) -> None:
        self._size, self._lock = 0, Lock()

    @contextmanager
    def joined(self) -> Iterator[None]:
        with self._lock:
            self._size += 1
        try:
            yield
        finally:
            with self._lock:
                self._size -= 1

    def share(self, total: int, least: int = 1) -> int:
        """What each may take just now."""
        return max(min(least, total), total // max(1, self._size), 1)
