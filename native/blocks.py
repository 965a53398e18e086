"""Blocks: what Spark shuffles and broadcasts for Stoker. Each is an Arrow IPC stream that holds one batch."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from stoker.native.arrow_types import arrow_schema
from stoker.native.failures import Rerun
from stoker.rewrite.types import Type

# In a spool file each block follows its length and is padded to 8 bytes, so that its buffers stay aligned.
_LENGTH = struct.Struct(">q")


def encode(batch: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def _retyped(array: pa.Array, wanted: pa.DataType) -> pa.Array:
    """The same buffers under other field names and time zones."""
    if array.type == wanted:
        return array
    if pa.types.is_nested(wanted):
        return array.view(wanted)
    return array.cast(wanted)


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    if not batch.num_columns:
        return pa.RecordBatch.from_arrays([pa.nulls(batch.num_rows, schema[0].type)], schema=schema)
    columns = [_retyped(array, field.type) for array, field in zip(batch.columns, schema, strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def to_table(blocks: Sequence[pa.Buffer | bytes], types: Sequence[Type]) -> pa.Table:
    schema = arrow_schema(types)
    batches = [batch for block in blocks for batch in pa.ipc.open_stream(block)]
    for batch in batches:
        if batch.schema.metadata:  # Only the JVM marks its blocks.
            _check_text(batch)
    return pa.Table.from_batches([conform(batch, schema) for batch in batches], schema)


def _check_text(batch: pa.RecordBatch) -> None:
    """Spark's strings may hold any bytes. An engine's must be UTF-8."""
    try:
        batch.validate(full=True)
    except pa.ArrowInvalid as error:
        raise Rerun("a string is not valid UTF-8") from error


def spooled(path: str) -> Iterator[pa.Buffer]:
    """The blocks of a spool file, mapped into memory and not copied."""
    if not Path(path).stat().st_size:
        return
    with pa.memory_map(path) as file:
        while header := file.read(_LENGTH.size):
            (length,) = _LENGTH.unpack(header)
            yield file.read_buffer(length + -length % 8)[:length]
