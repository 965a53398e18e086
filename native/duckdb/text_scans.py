"""Feeds the rows of text files to DuckDB."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import pyarrow as pa

from stoker.native.arrow_types import arrow_schema
from stoker.native.engine import Bindings, Cancellation
from stoker.native.text.scan import Parsers
from stoker.rewrite import plans as p


def can_stream(plan: p.Plan) -> bool:
    """DuckDB reads a stream only once, and takes it for one row when it plans a join."""
    return all(len(node.children) < 2 for node in p.walk(plan))


class TextScans:
    """DuckDB garbles an exception that a stream raises, so `failure` keeps it."""

    def __init__(self, parsers: Parsers, folder: Path, bindings: Bindings, cancellation: Cancellation) -> None:
        self._batches = partial(parsers.read, bindings=bindings, cancellation=cancellation)
        self._folder = folder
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
        """The file has no name left once it is mapped."""
        with tempfile.NamedTemporaryFile(dir=self._folder, prefix="text-") as spool:
            with pa.ipc.new_file(spool.name, arrow_schema(scan.types)) as writer, closing(self._batches(scan)) as rows:
                for batch in rows:
                    writer.write_batch(batch)
            with pa.memory_map(spool.name) as mapped:
                return pa.ipc.open_file(mapped).read_all()
