"""JSON Lines, through Arrow's reader. What it accepts and Spark reads otherwise is ruled out first."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import closing

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from stoker.native.arrow_types import arrow_type
from stoker.native.io.text.bitmaps import Positions
from stoker.native.io.text.lines import Flags, Lines, flags
from stoker.native.io.text.values import parse_values
from stoker.native.user_functions import UserCode
from stoker.rewrite.ir.formats import JsonLines
from stoker.rewrite.ir.plans import ScanColumn
from stoker.rewrite.ir.types import TIME_KINDS, Type

# DuckDB and Arrow take trailing commas, and more spellings of NaN and infinity. Spark's versions differ on minus zero.
_DOUBTFUL = r"[:,\[][ \t]*(?:-?(?i:nan|inf)[a-zA-Z]*[ \t]*[,\]}]|-0[^.])|,[ \t]*[\]}]"
_DOUBTFUL_DECIMAL = r'|[:,\[][ \t]*"?[-+]?[0-9.]+[eE][-+]*[0-9]|[0-9]{38}'
# Spark's parser limits the depth of nesting, and the length of numbers and names.
_LIMIT = 1000
_LONGEST_LINE = 40_000
# One line that Arrow refuses fails all those read with it, so they are read again in parts, and those in parts.
_PARTS = 8
_READINGS = 4


def _stored_type(type_: Type) -> pa.DataType:
    if type_.kind == "struct":
        return pa.struct(zip(type_.names, map(_stored_type, type_.children), strict=True))
    if type_.kind == "array":
        return pa.list_(_stored_type(type_.children[0]))
    return pa.string() if type_.kind in TIME_KINDS else pa.float64() if type_.is_floating else arrow_type(type_)


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    return UserCode().connect(threads=1)


def _are_json(lines: Lines) -> Flags:
    """Arrow does not check the values that it skips."""
    with closing(_database().cursor()) as cursor:
        verdicts = cursor.from_arrow(pa.table({"line": lines.texts()})).select("json_valid(line)").to_arrow_table()
    return flags(verdicts.column(0).combine_chunks())


def _doubtful(lines: Lines, columns: Sequence[ScanColumn]) -> Flags:
    odd: Flags = (
        (lines.codes[lines.starts] != ord("{")) | (lines.codes[lines.ends - 1] != ord("}")) | lines.badly_encoded()
    )
    pattern = _DOUBTFUL + _DOUBTFUL_DECIMAL * any(column.type.holds("decimal") for column in columns)
    odd |= flags(pc.match_substring_regex(lines.in_place(), pattern))
    lengths = lines.ends - lines.starts
    if len(long := np.flatnonzero(lengths >= _LIMIT // 2)):
        brackets = sum(np.bincount(lines.find(bracket)[1], minlength=len(lines)) for bracket in "[{")
        odd |= (brackets >= _LIMIT - 1) | (lengths > _LONGEST_LINE)
        odd[long] |= lines.where(long).match("[0-9]{300}")
    return odd


def _table(lines: Lines, numbers: Positions, schema: pa.Schema, skips: bool) -> pa.Table | None:
    """A row for each of these lines, if Arrow accepts them all. Unless it `skips`, no line may have other fields."""
    data = pa.py_buffer(lines.data) if len(numbers) == len(lines) else lines.where(numbers).joined()
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore" if skips else "error"),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    return table if table.num_rows == len(numbers) else None


def _read_all(lines: Lines, numbers: Positions, schema: pa.Schema) -> list[tuple[Positions, pa.Table]]:
    """Arrow's check of the syntax is enough where it skips nothing."""
    if len(numbers) and (table := _table(lines, numbers, schema, skips=False)) is not None:
        return [(numbers, table)]
    return list(_read(lines, numbers[_are_json(lines.where(numbers))], schema, _READINGS))


def _read(lines: Lines, numbers: Positions, schema: pa.Schema, tries: int) -> Iterator[tuple[Positions, pa.Table]]:
    """The tables of the parts that Arrow accepts, with a row for each line."""
    if not len(numbers):
        return
    if (table := _table(lines, numbers, schema, skips=True)) is not None:
        yield numbers, table
    elif tries > 1 and len(numbers) > 1:
        for part in np.array_split(numbers, _PARTS):
            yield from _read(lines, part, schema, tries - 1)


def _converted(array: pa.Array, type_: Type, json: JsonLines, odd: Flags) -> pa.Array:
    if type_.kind in TIME_KINDS:
        return parse_values(array, type_, json.times, odd)
    if type_.kind == "float":  # Rounding twice can go wrong only halfway between two floats, or among the tiniest.
        halfway = pc.equal(pc.bit_wise_and(array.view(pa.int64()), (1 << 29) - 1), 1 << 28)
        odd |= flags(halfway) | flags(pc.and_(pc.less(pc.abs(array), 2e-38), pc.not_equal(array, 0)))
        return array.cast(pa.float32(), safe=False)
    return array.view(arrow_type(type_))


def parse(lines: Lines, json: JsonLines, columns: Sequence[ScanColumn]) -> tuple[list[pa.Array], Positions, Flags]:
    """The columns, the line of each of their rows, and the lines whose rows are missing or not to be trusted.

    The `lines` are all that their chunk has.
    """
    stored = [(column.name, _stored_type(column.type)) for column in columns if column.name != json.corrupt]
    schema = pa.schema(stored or [("\1", pa.bool_())])
    parts = _read_all(lines, np.flatnonzero(~_doubtful(lines, columns)), schema)
    numbers = np.concatenate([np.empty(0, np.intp), *(numbers for numbers, _ in parts)])
    table = pa.concat_tables([table for _, table in parts] or [schema.empty_table()])
    doubted = np.zeros(len(numbers), np.bool_)
    arrays = [
        pa.nulls(len(numbers), pa.string())
        if column.name == json.corrupt
        else _converted(table[column.name].combine_chunks(), column.type, json, doubted)
        for column in columns
    ]
    odd = np.ones(len(lines), np.bool_)
    odd[numbers] = doubted
    return arrays, numbers, odd
