"""Feeds the rows of text files to DuckDB."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial

import pyarrow as pa

from stoker.native.arrow_types import arrow_schema
from stoker.native.engine import Bindings, Cancellation
from stoker.native.io import blocks, scratch
from stoker.native.io.text.scan import Parsers
from stoker.rewrite.ir import plans as p


def can_stream(plan: p.Plan) -> bool:
    """DuckDB reads a stream only once, and takes it for one row when it plans a join."""
    return all(len(node.children) < 2 for node in p.walk(plan))


class TextScans(ExitStack):
    """DuckDB garbles an exception that a stream raises, so `failure` keeps it."""

    def __init__(self, parsers: Parsers, folder: scratch.Place, bindings: Bindings, cancellation: Cancellation) -> None:
        super().__init__()
        self._batches = partial(parsers.read, bindings=bindings, cancellation=cancellation)
        self._folder, self._usage = folder, bindings.usage
        self.failure: Exception | None = None

    def streamed(self, scan: p.Scan) -> pa.RecordBatchReader:
        def watched() -> Iterator[pa.RecordBatch]:
            try:
                yield from self._batches(scan)
            except Exception as error:
                self.failure = error
                raise

        return pa.RecordBatchReader.from_batches(arrow_schema(scan.types), watched())

    def spooled(self, scan: p.Scan) -> pa.Table:
        new_file = self.enter_context(scratch.files(self._folder, "text-", self._usage.paths))
        with closing(self._batches(scan)) as rows:
            return blocks.through_file(rows, arrow_schema(scan.types), new_file())
