"""Feeds the rows of text files to DuckDB."""

from collections import Counter
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from functools import cached_property, partial

import pyarrow as pa

from stoker.native.arrow_types import arrow_schema
from stoker.native.duckdb.streams import Streams, share_of_rows
from stoker.native.engine import Bindings
from stoker.native.io import blocks, scratch
from stoker.rewrite.ir import plans as p

# Less text is parsed ahead of a join, which is then planned with its true number of rows.
_LEAST_STREAMED_BYTES = 16 << 20


class TextScans(ExitStack):
    """A scan that is not streamed is parsed once, into a file."""

    def __init__(
        self,
        read: Callable[[p.Scan], Generator[pa.RecordBatch]],
        plan: p.Plan,
        streams: Streams,
        folder: scratch.Place,
        bindings: Bindings,
    ) -> None:
        super().__init__()
        self._read, self._plan, self._streams, self._folder, self._bindings = read, plan, streams, folder, bindings
        self._stored: dict[p.Scan, str] = {}

    @cached_property
    def _readings(self) -> Counter[p.Plan]:
        """Whether the query reads each subplan once, or more often."""
        readings: Counter[p.Plan] = Counter()
        pending = [self._plan]
        while pending:
            readings[node := pending.pop()] += 1
            pending += node.children if readings[node] <= (1 if isinstance(node, p.Shared) else 2) else ()
        return readings

    def _is_streamed(self, scan: p.Scan) -> bool:
        size = sum(split.end - split.start for split in self._bindings.files[scan.source])
        is_alone = all(len(node.children) < 2 for node in self._readings)
        return is_alone or (self._readings[scan] == 1 and size >= _LEAST_STREAMED_BYTES)

    def select(self, scan: p.Scan) -> str:
        schema = arrow_schema(scan.types)
        if self._is_streamed(scan):
            return self._streams.select(scan, schema, partial(self._read, scan), share_of_rows(scan, self._bindings))
        if scan not in self._stored:
            new_file = self.enter_context(scratch.files(self._folder, "text-", self._bindings.usage.paths))
            with closing(self._read(scan)) as rows:
                self._stored[scan] = self._streams.stored(blocks.through_file(rows, schema, new_file()))
        return self._stored[scan]
