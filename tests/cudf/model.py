"""The kernels in plain Python, with libcudf's habits: it wraps, truncates, scrambles rows and is strict on types."""

import datetime
import functools
import math
import operator
import re
import struct
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stoker.native.arrow_types import arrow_type
from stoker.rewrite.ir.expressions import Literal
from stoker.rewrite.ir.types import BOOLEAN, INTEGER, INTEGRAL_BITS, LONG, Type

BITS = INTEGRAL_BITS | {"decimal": 128, "date": 32}
COMPARISONS = {"==": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
NAN = ("nan",)
_KINDS = {
    arrow_type(Type(kind)): Type(kind)
    for kind in (*INTEGRAL_BITS, "boolean", "float", "double", "string", "date", "timestamp_ntz")
}


def physical(type_):
    """What libcudf knows of a type."""
    return Type("timestamp_ntz" if type_.kind == "timestamp" else type_.kind, 0, type_.scale)


@dataclass
class Vector:
    """Decimals are their digits, and text is bytes."""

    values: list
    type: Type

    def size(self):
        return len(self.values)

    def null_count(self):
        return self.values.count(None)

    def device_buffer_size(self):
        return len(self.values) * BITS.get(self.type.kind, 64) // 8

    def take(self, rows):
        return Vector(list(map(self.values.__getitem__, rows)), self.type)


def made(values, type_):
    """Keeps the bits that the type has."""
    if type_.kind == "float":
        values = [None if v is None else float(np.float32(v)) for v in values]
    elif type_.kind in BITS:
        half = 1 << BITS[type_.kind] - 1
        values = [v if v is None or -half <= v < half else (v + half) % (2 * half) - half for v in values]
    return Vector(values, physical(type_))


def mapped(function, type_, *vectors):
    rows = zip(*(vector.values for vector in vectors), strict=True)
    return made([None if None in row else function(*row) for row in rows], type_)


def quotient(a, b):
    assert b, "libcudf's quotient by zero is undefined"
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def float_quotient(a, b):
    with np.errstate(all="ignore"):
        return float(np.float64(a) / b)


def rescaled(digits, shift):
    return digits * 10**shift if shift >= 0 else quotient(digits, 10**-shift)


def key_rows(keys):
    columns = [[NAN if v != v else v for v in key.values] if key.type.is_floating else key.values for key in keys]
    return list(zip(*columns, strict=True))


def same_types(*sides):
    if any(types != sides[0] for types in sides):
        raise TypeError("the types differ")


def reduced(how, values):
    values = [value for value in values if value is not None]
    if how == "count":
        return len(values)
    return {"sum": sum, "min": min, "max": max}[how](values) if values else None


def from_arrow(array):
    if pa.types.is_string_view(array.type):
        array = array.cast(pa.string())
    if pa.types.is_decimal(array.type):
        words = array.cast(pa.decimal128(38, array.type.scale)).view(pa.binary(16)).to_pylist()
        digits = [word and int.from_bytes(word, "little", signed=True) for word in words]
        return Vector(digits, Type("decimal", 0, array.type.scale))
    if pa.types.is_timestamp(array.type):
        return Vector(array.view(pa.int64()).to_pylist(), Type("timestamp_ntz"))
    type_ = LONG if pa.types.is_unsigned_integer(array.type) else _KINDS[array.type]
    raw = {"string": pa.binary(), "date": pa.int32()}.get(type_.kind)
    return Vector((array.view(raw) if raw else array).to_pylist(), type_)


@functools.lru_cache(maxsize=256)
def _stored_column(path, _version, group, name):
    return from_arrow(pq.ParquetFile(path).read_row_group(group, [name]).column(0).combine_chunks())


def _vectors_in(value):
    if isinstance(value, list | tuple):
        return [vector for item in value for vector in _vectors_in(item)]
    return [value] if isinstance(value, Vector) else []


class Model:
    """`calls` counts the kernels that ran. A kernel that is given more than `capacity` bytes has no memory."""

    def __init__(self, capacity=math.inf):
        self.calls, self._capacity, self._kernels = Counter(), capacity, _Kernels()

    def __getattr__(self, name):
        def call(*args):
            self.calls[name] += 1
            vectors = _vectors_in(args)
            assert all(vector.values for vector in vectors), f"{name} was given no rows"
            if sum(vector.device_buffer_size() for vector in vectors) > self._capacity:
                raise MemoryError
            return getattr(self._kernels, name)(*args)

        return call


class _Kernels:
    def attach(self):
        pass

    def upload(self, array):
        return from_arrow(array)

    def download(self, vector, type_):
        same_types(vector.type, physical(type_))
        if type_.is_decimal:
            words = [None if v is None else v.to_bytes(16, "little", signed=True) for v in vector.values]
            return pa.array(words, pa.binary(16)).view(arrow_type(type_))
        if type_.kind == "string":
            return pa.array(vector.values, pa.binary()).view(pa.string())
        return pa.array(vector.values, arrow_type(type_))

    def read_parquet(self, reads):
        return [self._read(read) for read in reads]

    def _read(self, read):
        def column(name):
            groups = [(f.path, Path(f.path).stat().st_mtime_ns, group) for f in read.files for group in f.groups]
            return self.concatenate([_stored_column(*group, name) for group in groups])

        columns = [self.cast(column(name), type_) for name, type_ in read.columns]
        tests = [self.binary(op, column(name), value, BOOLEAN) for name, op, value in read.bounds]
        if not tests:
            return columns
        return self.filter(columns, functools.reduce(lambda a, b: self.binary("and", a, b, BOOLEAN), tests))

    def constant(self, value, rows):
        item = value.value
        if isinstance(item, str):
            item = float(item) if value.type.is_floating else item.encode()
        return Vector(made([item], value.type).values * rows, physical(value.type))

    def _spread(self, rows, *operands):
        return [self.constant(side, rows) if isinstance(side, Literal) else side for side in operands]

    def sequence(self, start, step, rows):
        return made([start.value + row * step.value for row in range(rows)], start.type)

    def unary(self, op, vector):
        if op in ("is_nan", "normalize") and not vector.type.is_floating:
            raise TypeError("not a float")
        tests = {"is_null": lambda v: v is None, "is_valid": lambda v: v is not None, "is_nan": lambda v: v != v}
        if op in tests:
            return Vector(list(map(tests[op], vector.values)), BOOLEAN)
        changes = {"not": operator.not_, "negate": operator.neg, "abs": abs, "normalize": lambda v: v + 0.0}
        return mapped(changes[op], vector.type, vector)

    def binary(self, op, left, right, type_):
        left, right = self._spread((right if isinstance(left, Literal) else left).size(), left, right)
        same_types(left.type.kind, right.type.kind)
        if op in ("*", "/") and left.type.is_decimal:
            scale = left.type.scale + (right.type.scale if op == "*" else -right.type.scale)
            same_types(physical(type_), Type("decimal", 0, scale))
        else:
            same_types(left.type, right.type)
            same_types(physical(type_), left.type if op in ("+", "-", "*", "/", "%") else BOOLEAN)
        pairs = zip(left.values, right.values, strict=True)
        if op == "<=>":
            return Vector([a == b for a, b in pairs], BOOLEAN)
        if op in ("and", "or"):
            wins = op == "or"
            return Vector([wins if wins in pair else None if None in pair else not wins for pair in pairs], BOOLEAN)
        functions = COMPARISONS | {"+": operator.add, "-": operator.sub, "*": operator.mul, "strict or": operator.or_}
        functions |= {"/": float_quotient if type_.is_floating else quotient, "%": lambda a, b: a - b * quotient(a, b)}
        return mapped(functions[op], type_, left, right)

    def cast(self, vector, type_):
        if vector.type == physical(type_):
            return vector
        if not vector.type.is_numeric or not type_.is_numeric:
            raise TypeError("not a number")
        if type_.is_floating:
            return mapped(lambda v: float(v) / 10**vector.type.scale, type_, vector)
        return mapped(lambda v: rescaled(int(v), type_.scale - vector.type.scale), type_, vector)

    def round(self, vector, scale):
        unit = 10 ** (vector.type.scale - scale)
        shifted = mapped(lambda v: v + (unit // 2 if v > 0 else -(unit // 2)), vector.type, vector)
        return mapped(lambda v: quotient(v, unit), Type("decimal", 0, scale), shifted)

    def choose(self, mask, chosen, otherwise):
        chosen, otherwise = self._spread(mask.size(), chosen, otherwise)
        same_types((mask.type, chosen.type), (BOOLEAN, otherwise.type))
        rows = zip(mask.values, chosen.values, otherwise.values, strict=True)
        return Vector([a if taken else b for taken, a, b in rows], chosen.type)

    def is_in(self, vector, choices):
        same_types(vector.type, choices.type)
        return mapped(set(choices.values).__contains__, BOOLEAN, vector)

    def match(self, how, vector, pattern):
        if how == "like":
            regex = re.compile("".join({"%": ".*", "_": "."}.get(c) or re.escape(c) for c in pattern), re.DOTALL)
            return mapped(lambda v: bool(regex.fullmatch(v.decode(errors="ignore"))), BOOLEAN, vector)
        test = {"starts_with": bytes.startswith, "ends_with": bytes.endswith, "contains": operator.contains}[how]
        return mapped(lambda v: test(v, pattern.encode()), BOOLEAN, vector)

    def substring(self, vector, start, stop):
        return mapped(lambda v: v.decode(errors="ignore")[start:stop].encode(), vector.type, vector)

    def is_ascii(self, vector):
        return all(value.isascii() for value in vector.values if value)

    def date_part(self, part, vector):
        def extract(days):
            eras, rest = divmod(days, 146_097)  # The calendar repeats every 400 years.
            day = datetime.date(1970, 1, 1) + datetime.timedelta(rest)
            return day.year + 400 * eras if part == "year" else getattr(day, part)

        return mapped(extract, Type("short"), vector)

    def filter(self, columns, mask):
        same_types(*((mask.type, vector.size()) for vector in columns), (BOOLEAN, mask.size()))
        rows = [row for row, kept in enumerate(mask.values) if kept]
        return [column.take(rows) for column in columns]

    def gather(self, columns, rows):
        return [column.take(rows.values) for column in columns]

    def slice(self, vector, start, stop):
        return vector.take(range(start, stop))

    def concatenate(self, vectors):
        same_types(*(vector.type for vector in vectors))
        return Vector([value for vector in vectors for value in vector.values], vectors[0].type)

    def mark(self, rows, size):
        marked = set(rows.values)
        return Vector([row in marked for row in range(size)], BOOLEAN)

    def sorted_rows(self, keys, descending, nulls_first):
        rows = list(range(keys[0].size()))
        for key, down, first in reversed(list(zip(keys, descending, nulls_first, strict=True))):
            null = (-1 if first != down else 2, 0)
            ranks = [null if v is None else (1, 0) if v != v else (0, v) for v in key.values]
            rows.sort(key=ranks.__getitem__, reverse=down)
        return Vector(rows, INTEGER)

    def _groups(self, keys):
        groups = {}
        for row, key in enumerate(key_rows(keys)):
            groups.setdefault(key, []).append(row)
        return groups

    def distinct_rows(self, keys):
        return Vector([rows[-1] for rows in reversed(self._groups(keys).values())], INTEGER)

    def partition(self, columns, keys, count, seed):
        parts = [[] for _ in range(count)]
        for row, key in enumerate(key_rows(keys)):
            parts[hash(struct.pack("qq", seed, hash(key))) % count].append(row)
        edges = [sum(map(len, parts[:number])) for number in range(count + 1)]
        return [column.take([row for part in parts for row in reversed(part)]) for column in columns], edges

    def _partners(self, left, right):
        same_types([key.type for key in left], [key.type for key in right])
        index = {key: rows for key, rows in self._groups(right).items() if None not in key}
        return [(row, index[key]) for row, key in enumerate(key_rows(left)) if key in index][::-1]

    def matching_pairs(self, left, right):
        pairs = [(row, other) for row, others in self._partners(left, right) for other in others]
        return Vector([a for a, _ in pairs], INTEGER), Vector([b for _, b in pairs], INTEGER)

    def matching_rows(self, left, right):
        return Vector([row for row, _ in self._partners(left, right)], INTEGER)

    def reduce(self, how, vector):
        assert vector.null_count() < vector.size()
        return made([reduced(how, vector.values)], vector.type)

    def group(self, keys, requests):
        groups = list(self._groups(keys).values())[::-1]
        results = [key.take([rows[0] for rows in groups]) for key in keys]
        for how, vector in requests:
            type_ = INTEGER if how == "count" else LONG if how == "sum" and vector.type.is_integral else vector.type
            results.append(made([reduced(how, map(vector.values.__getitem__, rows)) for rows in groups], type_))
        return results
