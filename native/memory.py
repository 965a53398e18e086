"""The process's resident memory, and the ways to give back what it does not use."""

import ctypes
import mmap
import os
from pathlib import Path
from threading import Lock
from weakref import WeakSet

import _duckdb
import pyarrow as pa

# DuckDB has no calls for keeping or giving back memory, so its jemalloc is asked. 4096 stands for all arenas.
_JEMALLOC, _PURGE = getattr(ctypes.CDLL(_duckdb.__file__), "duckdb_je_mallctl", None), b"arena.4096.purge"
_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None)
_mappings: WeakSet[mmap.mmap] = WeakSet()
_lock = Lock()


class Gauge:
    """Reads 0 on a system that does not tell."""

    def __init__(self, pid: int | None = None) -> None:
        status = Path(f"/proc/{pid or 'self'}/statm")
        self._file = os.open(status, os.O_RDONLY) if status.exists() else None

    def resident(self) -> int:
        try:
            return 0 if self._file is None else int(os.pread(self._file, 128, 0).split()[1]) * mmap.PAGESIZE
        except ProcessLookupError:
            return 0


def mapped(path: str | Path) -> mmap.mmap:
    """The pages that have been read count as the process's own, until they are given back."""
    with Path(path).open("rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with _lock:
        _mappings.add(mapping)
    return mapping


def keep_freed(seconds: float) -> None:
    """DuckDB's allocator would give it back within a second, and the next query would pay for its page faults."""
    if _JEMALLOC:
        count, delay = ctypes.c_uint(), ctypes.c_ssize_t(int(1000 * seconds))
        _JEMALLOC(b"opt.narenas", ctypes.byref(count), ctypes.byref(_size_of(count)), None, ctypes.c_size_t(0))
        for arenas in ("arenas", *(f"arena.{number}" for number in range(count.value))):  # The first is for new ones.
            _JEMALLOC(f"{arenas}.dirty_decay_ms".encode(), None, None, ctypes.byref(delay), _size_of(delay))


def _size_of(number: ctypes.c_uint | ctypes.c_ssize_t) -> ctypes.c_size_t:
    return ctypes.c_size_t(ctypes.sizeof(number))


def give_back() -> None:
    """Mapped files stay in the kernel's cache, and each of three allocators keeps what was freed."""
    with _lock:
        mappings = list(_mappings)
    for mapping in mappings:
        mapping.madvise(mmap.MADV_DONTNEED)
    if _JEMALLOC:
        _JEMALLOC(_PURGE, None, None, None, ctypes.c_size_t(0))
    pa.default_memory_pool().release_unused()
    if _TRIM:
        _TRIM(ctypes.c_size_t(0))
