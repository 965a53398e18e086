"""Blocks: what Spark shuffles and broadcasts for Stoker. Each is an Arrow IPC stream that holds one batch."""

import mmap
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa

from stoker.native import memory
from stoker.native.arrow_types import arrow_schema
from stoker.native.failures import Rerun
from stoker.native.io import scratch
from stoker.rewrite.ir.types import Type

# In a spool file each block follows its length and is padded to 8 bytes, so that its buffers stay aligned.
# In place of a block there may be the absolute path of a file that holds it.
_LENGTH = struct.Struct(">q")
_MOST_READ_BYTES = 16 << 20
# Each column of each batch costs about a KiB of memory, however few rows it has.
_MOST_ARRAYS = 30_000
_JOINED_BYTES = 32 << 20
_MEASURED_ROWS = 8192


def _write(batch: pa.RecordBatch, sink: pa.NativeFile) -> None:
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)


def encode(batch: pa.RecordBatch) -> pa.Buffer:
    """A large block is measured first, since a buffer that grows copies its bytes again and again."""
    if batch.num_rows < _MEASURED_ROWS:
        _write(batch, growing := pa.BufferOutputStream())
        return growing.getvalue()
    _write(batch, counter := pa.MockOutputStream())
    _write(batch, pa.FixedSizeBufferWriter(block := pa.allocate_buffer(counter.size())))
    return block


class Layout:
    """For many small blocks of the same types, to and from the JVM. It spares each the work on its schema."""

    def __init__(self, types: Sequence[Type]) -> None:
        self.schema = arrow_schema(types)
        self._start: bytes = arrow_schema(types, for_spark=True).serialize().to_pybytes()
        self._has_text = any(type_.holds("string") for type_ in types)

    def encode(self, batch: pa.RecordBatch) -> bytes:
        return b"".join((self._start, batch.serialize()))

    def decode(self, block: bytes) -> pa.RecordBatch:
        after_schema = 8 + int.from_bytes(block[4:8], "little")
        batch = pa.ipc.read_record_batch(pa.py_buffer(memoryview(block)[after_schema:]), self.schema)
        if self._has_text:
            _check_text(batch)
        return batch


def _retyped(array: pa.Array, wanted: pa.DataType) -> pa.Array:
    """The same buffers under other field names and time zones."""
    if array.type == wanted:
        return array
    if pa.types.is_nested(wanted):
        return array.view(wanted)
    return array.cast(wanted)


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    if batch.schema.equals(schema, check_metadata=True):
        return batch
    if not batch.num_columns:
        return pa.RecordBatch.from_arrays([pa.nulls(batch.num_rows, schema[0].type)], schema=schema)
    columns = [_retyped(array, field.type) for array, field in zip(batch.columns, schema, strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def gathered(batches: Iterable[pa.RecordBatch], size: Callable[[], int]) -> Iterator[pa.RecordBatch]:
    pending: list[pa.RecordBatch] = []
    held = arrays = 0
    for batch in batches:
        pending.append(batch)
        held += batch.nbytes
        if (arrays := arrays + batch.num_columns) >= _MOST_ARRAYS:
            pending, arrays = [pa.concat_batches(pending)], 0
        if held >= size():
            whole = pa.concat_batches(pending) if len(pending) > 1 else pending[0]
            pending, held, arrays = [], 0, 0
            yield whole
    if pending:
        yield pa.concat_batches(pending)


def _batches(blocks: Iterable[pa.Buffer | bytes], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for batch in (batch for block in blocks for batch in pa.ipc.open_stream(block)):
        if batch.schema.metadata:  # Only the JVM marks its blocks.
            _check_text(batch)
        yield conform(batch, schema)


def to_table(blocks: Iterable[pa.Buffer | bytes], types: Sequence[Type]) -> pa.Table:
    schema = arrow_schema(types)
    return pa.Table.from_batches(_batches(blocks, schema), schema)


def spooled_table(spool: scratch.File, types: Sequence[Type], place: scratch.Place, most_bytes: int) -> pa.Table:
    """Many blocks that have few rows for their columns are first joined, up to `most_bytes`, in another file."""
    arrays = len(types) * sum(1 for _ in _spooled(spool))
    if arrays < _MOST_ARRAYS or spool.size > arrays * _MOST_ARRAYS:
        return to_table(_spooled(spool), types)
    schema = arrow_schema(types)
    try:
        with scratch.files(place, "joined-", []) as new_file:
            joined = gathered(_batches(_spooled(spool), schema), lambda: min(_JOINED_BYTES, most_bytes))
            return through_file(joined, schema, new_file())
    except OSError as error:
        raise Rerun("the worker's folder could not be written") from error


def through_file(batches: Iterable[pa.RecordBatch], schema: pa.Schema, file: scratch.File) -> pa.Table:
    """The batches, mapped from a file that they are written to."""
    with file.sink() as out, pa.ipc.new_file(out, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
            file.check()
    return pa.ipc.open_file(pa.py_buffer(file.mapped())).read_all()


def _check_text(batch: pa.RecordBatch) -> None:
    """Spark's strings may hold any bytes. An engine's must be UTF-8."""
    try:
        batch.validate(full=True)
    except pa.ArrowInvalid as error:
        raise Rerun("a string is not valid UTF-8") from error


def _shelved(path: str) -> pa.Buffer:
    try:
        return pa.py_buffer(memory.mapped(path))
    except (OSError, ValueError) as error:
        raise Rerun("the shuffle lost a block") from error


def _spooled(spool: scratch.File) -> Iterator[pa.Buffer]:
    """The blocks of a spool file, mapped into memory and not copied."""
    if not spool.size:
        return
    mapping, given_back = spool.mapped(), 0
    with pa.BufferReader(mapping) as file:
        while header := file.read(_LENGTH.size):
            (length,) = _LENGTH.unpack(header)
            block = file.read_buffer(length + -length % 8)[:length]
            yield _shelved(block.to_pybytes().decode()) if block[:1].to_pybytes() == b"/" else block
            if isinstance(mapping, mmap.mmap) and file.tell() > given_back + _MOST_READ_BYTES:
                mapping.madvise(mmap.MADV_DONTNEED)
                given_back = file.tell()
