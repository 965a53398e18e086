"""Runs plans on one GPU, one task at a time."""

import gc
from collections.abc import Iterator
from pathlib import Path
from threading import Lock

import pyarrow as pa
from cachetools import LRUCache

from stoker.native.cudf import support
from stoker.native.cudf.chunks import Chunk, Gpu
from stoker.native.cudf.operators import Execution
from stoker.native.cudf.workspace import Workspace
from stoker.native.engine import Bindings, Cancellation
from stoker.native.failures import OutOfMemory, Rerun
from stoker.rewrite.ir.plans import Plan

# An operator may hold this share of the pool: a kernel needs a few times its input, and several operators are open.
_SHARE = 8
_SHARE_ON_RETRY = 64
_POLL_SECONDS = 0.1
# What pylibcudf makes of libcudf's exceptions. Their messages may quote data.
_LIBRARY_ERRORS = (RuntimeError, ValueError, TypeError, IndexError, ArithmeticError, OSError, pa.ArrowException)


class Cudf:
    def __init__(self, gpu: Gpu, pool_bytes: int, spill_folder: Path) -> None:
        self._gpu, self._pool_bytes, self._folder = gpu, pool_bytes, spill_folder
        self._broadcasts: LRUCache[str, Chunk] = LRUCache(2 * pool_bytes // _SHARE, lambda chunk: chunk.bytes + 1)
        self._turn = Lock()

    def run(self, plan: Plan, bindings: Bindings, cancellation: Cancellation) -> Iterator[pa.RecordBatch]:
        """Finishes before the first batch leaves, so another engine can take over and a slow reader holds no GPU."""
        support.check(plan)
        while not self._turn.acquire(timeout=_POLL_SECONDS):
            cancellation.check()
        try:
            table = self._result(plan, bindings, cancellation)
        finally:
            self._turn.release()
        yield from table.to_batches()

    def _result(self, plan: Plan, bindings: Bindings, cancellation: Cancellation) -> pa.Table:
        """Out of memory, tries again in smaller pieces."""
        for share in (_SHARE, _SHARE_ON_RETRY):
            space = Workspace(self._gpu, self._pool_bytes // share, self._folder, cancellation)
            try:
                self._gpu.attach()
                return space.spill(Execution(space, plan, bindings, self._broadcasts).stream(plan), plan.types)
            except MemoryError:
                self._broadcasts.clear()
            except _LIBRARY_ERRORS as error:
                raise Rerun(f"cuDF could not finish ({type(error).__name__})") from error
            gc.collect()
        raise OutOfMemory("out of device memory")
