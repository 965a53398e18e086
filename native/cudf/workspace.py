"""One task's use of device memory: what fits stays there, and the rest waits in files."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from stoker.native.arrow_types import arrow_schema
from stoker.native.cudf import chunks
from stoker.native.cudf.chunks import MAX_ROWS, Chunk, Gpu
from stoker.native.cudf.kernels import Vector
from stoker.native.engine import Cancellation
from stoker.native.failures import OutOfMemory
from stoker.rewrite.ir.types import Type

_PARTITIONS = 16
_DEEPEST_PARTITIONING = 3


def too_large(what: str) -> OutOfMemory:
    return OutOfMemory(f"{what} does not fit in device memory")


@dataclass(frozen=True)
class Workspace:
    """`room` is the number of bytes that one operator may hold."""

    gpu: Gpu
    room: int
    folder: Path
    cancellation: Cancellation

    def upload(self, table: pa.Table, types: Sequence[Type]) -> Iterator[Chunk]:
        return chunks.uploaded(self.gpu, table, types, self.room)

    def collect(self, stream: Iterator[Chunk]) -> Chunk | Iterator[Chunk]:
        """All the rows as one chunk if there is room for them, and otherwise as a stream again."""
        held: deque[Chunk] = deque()
        size = rows = 0

        def resumed() -> Iterator[Chunk]:
            while held:
                yield held.popleft()
            yield from stream

        for chunk in stream:
            held.append(chunk)
            size, rows = size + chunk.bytes, rows + chunk.rows
            if size > self.room or rows > MAX_ROWS:
                return resumed()
        return chunks.concatenated(self.gpu, held)

    def spill(self, stream: Iterable[Chunk], types: Sequence[Type]) -> pa.Table:
        return self._spill(((0, chunk) for chunk in stream), types, 1)[0]

    def partition(
        self, stream: Iterable[Chunk], types: Sequence[Type], keys: Callable[[Chunk], Sequence[Vector]], depth: int
    ) -> list[pa.Table]:
        """Spills the rows, with equal keys together. Each depth hashes anew, so that a part can be cut again."""
        if depth >= _DEEPEST_PARTITIONING:
            raise too_large("the data of one key")

        def parts() -> Iterator[tuple[int, Chunk]]:
            for chunk in stream:
                values = keys(chunk)
                columns, edges = self.gpu.partition(chunk.columns or values, values, _PARTITIONS, depth + 1)
                grouped = Chunk(columns[: len(types)], chunk.rows)
                for number in range(_PARTITIONS):
                    yield number, chunks.sliced(self.gpu, grouped, edges[number], edges[number + 1])

        return self._spill(parts(), types, _PARTITIONS)

    def _spill(self, parts: Iterable[tuple[int, Chunk]], types: Sequence[Type], count: int) -> list[pa.Table]:
        """The tables map files that have no name any more, so their space is freed with them."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            paths = [f"{folder}/{number}" for number in range(count)]
            with ExitStack() as files:
                writers = [files.enter_context(pa.ipc.new_stream(path, arrow_schema(types))) for path in paths]
                for number, chunk in parts:
                    for batch in chunks.downloaded(self.gpu, chunk, types):
                        self.cancellation.check()
                        writers[number].write_batch(batch)
            return [pa.ipc.open_stream(pa.memory_map(path)).read_all() for path in paths]
