"""Functions over Arrow columns that the engine adds to DuckDB. Lowerings call them by name, and never import this."""

import inspect
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType

from stoker.native.duckdb import hashing, sql
from stoker.native.duckdb.functions.user import engine_name
from stoker.native.user_functions import UserFunction

_SEEDED_HASHES: dict[str, list[Callable[[Any, hashing.Words], hashing.Words]]] = {
    "INTEGER": [hashing.murmur3_int, hashing.xxhash64_int],
    "BIGINT": [hashing.murmur3_long, hashing.xxhash64_long],
    "BLOB": [hashing.murmur3_bytes, hashing.xxhash64_bytes],
}


# Columns are read and built through their buffers, since Arrow's own conversions would import pandas.
def _numbers(column: pa.Array) -> hashing.Words:
    width = column.type.byte_width
    return np.frombuffer(column.buffers()[1], f"i{width}", len(column), width * column.offset)


def _byte_strings(column: pa.Array) -> hashing.ByteStrings:
    _, offsets, data = column.buffers()
    width = 8 if pa.types.is_large_binary(column.type) else 4
    bounds = np.frombuffer(offsets, f"i{width}", len(column) + 1, width * column.offset).astype(np.intp)
    return hashing.ByteStrings(np.frombuffer(data or b"", np.uint8), bounds[:-1].copy(), bounds[1:])


def _longs(numbers: hashing.Words) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers.astype(np.int64))])


def _seeded(hash_of: Callable[[Any, hashing.Words], hashing.Words]) -> Callable[..., pa.Array]:
    """The hash of a NULL is its seed."""

    def apply(values: pa.ChunkedArray, seeds: pa.ChunkedArray) -> pa.Array:
        column, before = values.combine_chunks(), _numbers(seeds.combine_chunks())
        after = hash_of(_numbers(column) if pa.types.is_integer(column.type) else _byte_strings(column), before)
        if column.null_count:
            valid = np.unpackbits(np.frombuffer(column.buffers()[0], np.uint8), bitorder="little")
            after = np.where(valid[column.offset :][: len(column)], after, before)
        return _longs(after)

    return apply


def _crc32(values: pa.ChunkedArray) -> pa.Array:
    """The checksum of a NULL is 0."""
    return _longs(np.array([zlib.crc32(value or b"") for value in values.to_pylist()]))


def _of_user(function: UserFunction, body: Callable[..., Any]) -> Callable[..., pa.Array]:
    def apply(*columns: pa.ChunkedArray) -> pa.Array:
        return function.apply(body, *columns)

    # DuckDB counts the parameters.
    parameters = [
        inspect.Parameter(f"a{index}", inspect.Parameter.POSITIONAL_ONLY) for index in range(len(function.takes))
    ]
    apply.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return apply


def register(database: duckdb.DuckDBPyConnection, user_functions: Iterable[UserFunction]) -> None:
    def add(name: str, function: Callable[..., pa.Array], parameters: Iterable[str], result: str = "BIGINT") -> None:
        database.create_function(
            name,
            function,
            [database.sqltype(parameter) for parameter in parameters],
            database.sqltype(result),
            type=PythonUDFType.ARROW,
            null_handling=FunctionNullHandling.SPECIAL,
        )

    add("stoker_crc32", _crc32, ["BLOB"])
    for parameter, hashes in _SEEDED_HASHES.items():
        for hash_of in hashes:
            add(f"stoker_{hash_of.__name__}", _seeded(hash_of), [parameter, "BIGINT"])
    for function in user_functions:
        name, arguments = engine_name(function.name), ", ".join(f"a{index}" for index in range(len(function.takes)))
        if function.body:
            add(
                name,
                _of_user(function, function.body),
                map(sql.type_name, function.parameters),
                sql.type_name(function.type),
            )
        else:
            database.execute(f"CREATE MACRO {name}({arguments}) AS {sql.identifier(function.name)}({arguments})")
