"""Which partition each row belongs to, by its keys. Equal keys of the same types always go to the same one."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Partitions: TypeAlias = npt.NDArray[np.uint16]
# Gives each row of the key columns a partition below the count.
Hasher: TypeAlias = Callable[[pa.RecordBatch, int], Partitions]

# 2**64 over the golden ratio.
_FACTOR, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
# The hashes of so many rows stay in a core's cache between the steps.
_ROWS_AT_ONCE = 1 << 16


def _is_whole(type_: pa.DataType) -> bool:
    return bool(pa.types.is_signed_integer(type_) or pa.types.is_date(type_) or pa.types.is_timestamp(type_))


def _numbers(column: pa.Array) -> npt.NDArray[np.signedinteger]:
    """With 0 for NULL."""
    width = column.type.byte_width
    numbers = np.frombuffer(column.buffers()[1], f"i{width}", len(column), width * column.offset)
    return numbers * column.is_valid().to_numpy(zero_copy_only=False) if column.null_count else numbers


def partitions_of(keys: pa.RecordBatch, count: int, by_engine: Hasher) -> Partitions:
    """Whole numbers are equal only if their bits are, and hashing those here saves a query of the engine."""
    if not all(map(_is_whole, keys.schema.types)):
        return by_engine(keys, count)
    columns, partitions = list(map(_numbers, keys.columns)), np.empty(keys.num_rows, np.uint16)
    for start in range(0, keys.num_rows, _ROWS_AT_ONCE):
        own = partitions[start : start + _ROWS_AT_ONCE]
        hashes = np.zeros(len(own), np.uint64)
        for column in columns:
            hashes += column[start : start + _ROWS_AT_ONCE].astype(np.int64, copy=False).view(np.uint64)
            hashes *= _FACTOR
            hashes ^= hashes >> _HALF
        hashes *= _FACTOR
        hashes >>= _HALF
        hashes *= np.uint64(count)
        hashes >>= _HALF
        own[:] = hashes
    return partitions
