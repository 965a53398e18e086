"""Sends the positions that a write deletes after its files, in the form that `IcebergDeletes.scala` describes."""

import zlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.native.arrow_types import arrow_schema
from stoker.native.engine import Bindings, Limits
from stoker.native.failures import Rerun
from stoker.native.io import blocks, scratch
from stoker.native.io.writing.files import FileDealer
from stoker.rewrite.ir.formats import Write
from stoker.rewrite.ir.fragments import Outcome
from stoker.rewrite.ir.types import Type

_MARK = pa.py_buffer(b"deletes")
_GATHERED_BYTES = 16 << 20


def _by_file(deleted: pa.RecordBatch) -> pa.RecordBatch:
    """A row for each path, with the list of its positions."""
    paths = deleted.column(1).dictionary_encode().indices.to_numpy()
    order = np.argsort(paths, kind="stable")
    offsets = np.concatenate([[0], np.cumsum(np.bincount(paths))]).astype(np.int32)
    positions = pa.ListArray.from_arrays(offsets, deleted.column(0).take(order))
    return deleted.take(order[offsets[:-1]]).set_column(0, deleted.schema.names[0], positions)


class DeletingDealer:
    """A row with a position deletes it, and the others go into files. Positions wait on disk until those are whole."""

    def __init__(
        self, write: Write, partitions: int, types: Sequence[Type], limits: Limits, bindings: Bindings
    ) -> None:
        self._files = FileDealer(write, partitions, types, limits, bindings)
        self._columns, self._schema = write.deletes, arrow_schema(types, for_spark=True)
        self._partitions = partitions if write.deletes_by_file else 1
        self._folder, self._usage = limits.folder, bindings.usage
        self._rows = 0

    def deal(self, batches: Iterable[pa.RecordBatch]) -> Generator[tuple[int, pa.Buffer]]:
        with scratch.files(self._folder, "deletes-", self._usage.paths) as new_file:
            spool = new_file()
            yield from self._files.deal(self._kept(batches, spool))
            if not self._rows:
                return
            with spool.source() as source:
                for batch in blocks.gathered(pa.ipc.open_stream(source), lambda: _GATHERED_BYTES):
                    homes = np.array([zlib.crc32(path.encode()) for path in batch.column(1).to_pylist()])
                    homes %= self._partitions
                    for partition in np.unique(homes).tolist():
                        yield partition, _MARK
                        yield partition, blocks.encode(batch.filter(homes == partition))

    def outcome(self, notes: Sequence[str]) -> Outcome:
        outcome = self._files.outcome(notes)
        return replace(outcome, rows=outcome.rows + self._rows)

    def _kept(self, batches: Iterable[pa.RecordBatch], spool: scratch.File) -> Iterator[pa.RecordBatch]:
        names = [f"c{place}" for place in range(len(self._columns))]
        types = [self._schema.types[index] for index in self._columns]
        schema = pa.schema(zip(names, [pa.list_(types[0]), *types[1:]], strict=True))
        try:
            with spool.sink() as file, pa.ipc.new_stream(file, schema) as positions:
                for batch in (blocks.conform(batch, self._schema) for batch in batches if batch.num_rows):
                    is_kept = batch.column(self._columns[0]).is_null()
                    if is_kept.false_count:
                        self._rows += is_kept.false_count
                        deleted = batch.select(self._columns).rename_columns(names).filter(pc.invert(is_kept))
                        positions.write_batch(_by_file(deleted))
                        spool.check()
                    yield batch.filter(is_kept) if is_kept.false_count else batch
        except OSError as error:
            raise Rerun("the worker's folder could not be written") from error
