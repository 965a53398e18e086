"""One Parquet file, laid out as Spark lays out its own."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stoker.native.arrow_types import arrow_type
from stoker.native.failures import Rerun
from stoker.native.footers import FIRST_SAFE_DAY, FIRST_SAFE_MICROS
from stoker.rewrite.formats import Write
from stoker.rewrite.types import Type


def _named(type_: Type, described: Any) -> pa.DataType:
    """With the names of fields that Spark's JSON gives."""
    match type_.kind:
        case "array":
            return pa.list_(_named(type_.children[0], described["elementType"]))
        case "map":
            return pa.map_(*map(_named, type_.children, (described["keyType"], described["valueType"])))
        case "struct":
            pairs = zip(type_.children, described["fields"], strict=True)
            return pa.struct([(field["name"], _named(child, field["type"])) for child, field in pairs])
    return arrow_type(type_, for_spark=True)


def file_schema(write: Write, types: Sequence[Type]) -> pa.Schema:
    pairs = zip(types, json.loads(write.schema)["fields"], strict=True)
    return pa.schema(pa.field(field["name"], _named(type_, field["type"]), field["nullable"]) for type_, field in pairs)


def _leaves(fields: Sequence[pa.Field], prefix: str = "") -> Iterator[tuple[str, pa.DataType]]:
    """The columns outside lists and maps, which are those that readers skip by."""
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _leaves(list(field.type), f"{prefix}{field.name}.")
        elif not pa.types.is_nested(field.type):
            yield prefix + field.name, field.type


def _with_statistics(schema: pa.Schema) -> list[str]:
    """Arrow leaves NaN out of a float's bounds, and Spark would then skip row groups that hold a matching NaN."""
    leaves = list(_leaves(schema))
    return sorted({name for name, _ in leaves} - {name for name, type_ in leaves if pa.types.is_floating(type_)})


def _earliest_is_old(array: pa.Array) -> bool:
    type_ = array.type
    if pa.types.is_struct(type_):
        return any(map(_earliest_is_old, array.flatten()))
    if pa.types.is_nested(type_):
        return _earliest_is_old(array.values)
    if pa.types.is_date(type_):
        return bool((pc.min(array.view(pa.int32())).as_py() or 0) < FIRST_SAFE_DAY)
    if pa.types.is_timestamp(type_) and type_.tz:
        return bool((pc.min(array.view(pa.int64())).as_py() or 0) < FIRST_SAFE_MICROS)
    return False


class ParquetFile:
    def __init__(self, path: Path, schema: pa.Schema, write: Write) -> None:
        self._write = write
        self._writer = pq.ParquetWriter(
            pa.OSFile(str(path), "wb"),
            schema,
            compression=write.codec,
            compression_level=write.level,
            use_dictionary=write.dictionary,
            data_page_size=write.page_bytes,
            dictionary_pagesize_limit=write.dictionary_page_bytes,
            use_deprecated_int96_timestamps=write.int96,
            write_statistics=_with_statistics(schema),
            store_decimal_as_integer=True,
            store_schema=False,
            write_page_checksum=True,
        )
        self._writer.add_key_value_metadata(
            {"org.apache.spark.version": write.spark_version, "org.apache.spark.sql.parquet.row.metadata": write.schema}
        )

    def add_row_group(self, table: pa.Table) -> None:
        if self._write.checks_calendar and any(_earliest_is_old(part) for array in table for part in array.chunks):
            raise Rerun("a date is so old that Spark may refuse to write it")
        self._writer.write_table(table, row_group_size=table.num_rows)

    def close(self) -> None:
        self._writer.close()
        self._writer.where.close()
