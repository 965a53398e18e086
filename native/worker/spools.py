"""A task's inputs. The executor has put them in the worker's folder or, if there is none, sends them when asked."""

from collections.abc import Callable, Iterator
from pathlib import Path
from threading import Lock
from weakref import WeakValueDictionary

from stoker.native.failures import OutOfMemory
from stoker.native.io.scratch import DiskFile, File, Memory, MemoryFile, Place
from stoker.native.messages import Spool


class _Received(MemoryFile):
    def __init__(self, place: Memory) -> None:
        super().__init__(place)
        self._is_whole, self._filling = False, Lock()

    def fill(self, pieces: Iterator[bytes]) -> None:
        with self._filling:
            if self._is_whole:
                return
            self.discard()
            try:
                for piece in pieces:
                    self._append(piece)
            except OutOfMemory:
                self.discard()
                for _ in pieces:  # The executor listens only once it has sent all.
                    pass
                raise
            self._is_whole = True

    def _append(self, piece: bytes) -> None:
        with self.open("ab") as out:
            out.write(piece)
        self.check()


class Spools:
    """Tasks that run at the same time share one copy of a broadcast."""

    def __init__(self) -> None:
        self._shared: WeakValueDictionary[str, _Received] = WeakValueDictionary()
        self._lock = Lock()

    def file(self, spool: Spool, place: Place, fetch: Callable[[int], Iterator[bytes]]) -> File:
        """`fetch` is a generator, which asks the executor for a slot only once it is read."""
        if spool.path:
            return DiskFile(Path(spool.path))
        assert isinstance(place, Memory)
        file = _Received(place)
        if spool.broadcast:
            with self._lock:
                file = self._shared.setdefault(spool.broadcast, file)
        file.fill(fetch(spool.slot))
        return file
