"""Files that a task keeps for a while: in the worker's folder or, if it has none, in its own memory."""

import gc
import io
import itertools
import math
import mmap
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from threading import RLock
from typing import IO, Any, Literal, TypeAlias, cast

import numpy as np
import pyarrow as pa

from stoker.native import memory
from stoker.native.failures import OutOfMemory

_Mode: TypeAlias = Literal["rb", "ab", "r+b"]
_FIRST_CAPACITY = 64 << 10
_CAN_REMAP = sys.platform == "linux"


class Memory:
    """Takes the place of a folder. Its files count for as long as anything refers to their bytes.

    It is also full once the whole process has `most_resident` bytes.
    """

    def __init__(self, most_bytes: int, most_resident: float = math.inf) -> None:
        self._most_bytes, self._held, self._lock = most_bytes, 0, RLock()
        self._most_resident, self._gauge = most_resident, memory.Gauge()

    def count(self, size: int) -> None:
        with self._lock:
            self._held += size

    def _is_full(self) -> bool:
        return self._held > self._most_bytes or self._gauge.resident() > self._most_resident

    def check(self) -> None:
        if self._is_full():
            gc.collect()  # A failed task's frames may still refer to its files.
            memory.give_back()
            if self._is_full():
                raise OutOfMemory("out of memory")


class _Pages(mmap.mmap):
    """Straight from the kernel, since an allocator would keep them for each thread that has ever had a file."""

    place: Memory
    used = 0

    @classmethod
    def of(cls, place: Memory, capacity: int) -> "_Pages":
        pages = cls(-1, capacity, flags=mmap.MAP_PRIVATE)
        pages.place = place
        return pages

    def put(self, start: int, data: Any) -> int:
        """NumPy copies without Python's lock."""
        given = np.frombuffer(data, np.uint8)
        np.frombuffer(self, np.uint8, len(given), start)[:] = given
        grown = max(0, start + len(given) - self.used)
        self.used += grown
        self.place.count(grown)
        return len(given)

    def enlarged(self, capacity: int) -> "_Pages":
        if _CAN_REMAP:
            self.resize(capacity)
            return self
        (larger := self.of(self.place, capacity)).put(0, memoryview(self)[: self.used])
        return larger

    def __del__(self) -> None:
        if self.used:
            self.place.count(-self.used)


class _Bytes(io.RawIOBase):
    def __init__(self, place: Memory) -> None:
        self.pages, self._position = _Pages.of(place, _FIRST_CAPACITY), 0

    def writable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self.pages.used)[whence]
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        start, used = self._position, self.pages.used
        return self.pages[start : self.seek(used if size < 0 else min(used, start + size))]

    def write(self, data: Any, /) -> int:
        if (end := self._position + memoryview(data).nbytes) > len(self.pages):
            self.pages = self.pages.enlarged(2 * end)
        written = self.pages.put(self._position, data)
        self._position = end
        return written

    def close(self) -> None:
        """It stays open for its readers."""


class MemoryFile:
    """Writing never fails, since Arrow's encoders may not survive that. So a writer has to `check` as it goes."""

    def __init__(self, place: Memory) -> None:
        self._place, self._bytes = place, _Bytes(place)

    @property
    def size(self) -> int:
        return self._bytes.pages.used

    def check(self) -> None:
        self._place.check()

    def open(self, mode: _Mode) -> AbstractContextManager[IO[bytes]]:
        self._bytes.seek(self.size if mode == "ab" else 0)
        return nullcontext(cast(IO[bytes], self._bytes))

    def sink(self) -> pa.NativeFile:
        return pa.PythonFile(self._bytes, "w")

    def source(self) -> pa.NativeFile:
        return pa.BufferReader(self.mapped())

    def mapped(self) -> pa.Buffer:
        return pa.py_buffer(self._bytes.pages)[: self.size]

    def discard(self) -> None:
        self._bytes = _Bytes(self._place)


@dataclass(frozen=True)
class DiskFile:
    path: Path

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def check(self) -> None:
        """The watchdog looks after the disk."""

    def open(self, mode: _Mode) -> AbstractContextManager[IO[bytes]]:
        return self.path.open(mode)

    def sink(self) -> pa.NativeFile:
        """For a file that is still empty."""
        return pa.OSFile(str(self.path), "wb")

    def source(self) -> pa.NativeFile:
        return pa.OSFile(str(self.path))

    def mapped(self) -> mmap.mmap:
        return memory.mapped(self.path)

    def discard(self) -> None:
        self.path.unlink()


File: TypeAlias = DiskFile | MemoryFile
Place: TypeAlias = Path | Memory


@contextmanager
def files(place: Place, prefix: str, paths: list[Path]) -> Iterator[Callable[[], File]]:
    """Gives a function that makes a new file. What is mapped outlasts the block. `paths` gets the files' folder."""
    if isinstance(place, Memory):
        yield lambda: MemoryFile(place)
        return
    with tempfile.TemporaryDirectory(prefix=prefix, dir=place) as folder:
        paths.append(Path(folder))
        numbers = itertools.count()
        yield lambda: DiskFile(Path(folder, str(next(numbers))))
