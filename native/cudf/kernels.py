"""What the engine asks of a GPU. The meanings are libcudf's, not Spark's.

Integers and decimals wrap without a sign of it. Every decimal has 128 bits and a scale, and its precision is ignored.
A vector that is passed in has from 1 to 2^31 - 1 rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal as OneOf
from typing import Protocol, TypeAlias, TypeVar

import pyarrow as pa

from stoker.native.io.footers import Footer
from stoker.rewrite.ir.expressions import Literal
from stoker.rewrite.ir.types import Type

Comparison: TypeAlias = OneOf["==", "<", "<=", ">", ">="]
BinaryOp: TypeAlias = Comparison | OneOf["+", "-", "*", "/", "%", "<=>", "and", "or", "strict or"]
UnaryOp: TypeAlias = OneOf["not", "negate", "abs", "is_null", "is_valid", "is_nan", "normalize"]
Match: TypeAlias = OneOf["starts_with", "ends_with", "contains", "like"]
DatePart: TypeAlias = OneOf["year", "month", "day"]
Reduction: TypeAlias = OneOf["sum", "min", "max"]
Aggregation: TypeAlias = Reduction | OneOf["count"]


class Vector(Protocol):
    """A column in device memory."""

    def size(self) -> int: ...

    def null_count(self) -> int: ...

    def device_buffer_size(self) -> int: ...


@dataclass(frozen=True)
class ParquetFile:
    """What is parsed of the file may be kept while `footer` lives, since a file that has changed gets another."""

    path: str
    footer: Footer
    groups: list[int]


@dataclass(frozen=True)
class ParquetRead:
    """Row groups of files that have one schema. Each bound compares a named column with a value of its own type."""

    files: Sequence[ParquetFile]
    columns: Sequence[tuple[str, Type]]
    bounds: Sequence[tuple[str, Comparison, Literal]] = ()


V = TypeVar("V", bound=Vector)


class Kernels(Protocol[V]):
    """Any of these may raise `MemoryError`. Row numbers are vectors of `integer`, without NULLs."""

    def attach(self) -> None:
        """A thread calls this before its first kernel."""

    def upload(self, array: pa.Array) -> V: ...

    def download(self, vector: V, type_: Type) -> pa.Array:
        """Neither text nor a decimal's precision is checked."""

    def read_parquet(self, reads: Sequence[ParquetRead]) -> list[list[V]]:
        """For each read, the rows within all bounds, in order, cast to the columns' types."""

    def constant(self, value: Literal, rows: int) -> V: ...

    def sequence(self, start: Literal, step: Literal, rows: int) -> V: ...

    def unary(self, op: UnaryOp, vector: V) -> V:
        """The `is_` tests are never NULL. `normalize` leaves one NaN and one zero."""

    def binary(self, op: BinaryOp, left: V | Literal, right: V | Literal, type_: Type) -> V:
        """One side at least is a vector. Floats compare as in IEEE 754. `/` truncates, and so does `%`.

        A decimal sum has the larger scale, a product the sum of the scales and a quotient their difference.
        `<=>`, `and` and `or` treat NULL as SQL does. Any other result is NULL where either side is.
        """

    def cast(self, vector: V, type_: Type) -> V:
        """Between numbers. Digits that the type has no place for are cut off."""

    def round(self, vector: V, scale: int) -> V:
        """A decimal at a smaller scale, with halves going away from zero."""

    def choose(self, mask: V, chosen: V | Literal, otherwise: V | Literal) -> V:
        """NULL in the mask counts as false."""

    def is_in(self, vector: V, choices: V) -> V:
        """NULL where the vector is."""

    def match(self, how: Match, vector: V, pattern: str) -> V:
        """`like` has no escape character, and needs valid UTF-8."""

    def substring(self, vector: V, start: int, stop: int) -> V:
        """By characters, counted from 0. It needs valid UTF-8."""

    def is_ascii(self, vector: V) -> bool: ...

    def date_part(self, part: DatePart, vector: V) -> V:
        """As a `short`."""

    def filter(self, columns: Sequence[V], mask: V) -> list[V]:
        """The rows where the mask is true, in order."""

    def gather(self, columns: Sequence[V], rows: V) -> list[V]: ...

    def slice(self, vector: V, start: int, stop: int) -> V:
        """A copy, so that the rest can be freed."""

    def concatenate(self, vectors: Sequence[V]) -> V: ...

    def mark(self, rows: V, size: int) -> V:
        """Booleans that are true at these rows, which may repeat."""

    def sorted_rows(self, keys: Sequence[V], descending: Sequence[bool], nulls_first: Sequence[bool]) -> V:
        """Stable. NaN is the largest number, and text is ordered by its bytes."""

    def distinct_rows(self, keys: Sequence[V]) -> V:
        """One row for each value of the keys, in any order. NULL equals NULL, and NaN equals NaN."""

    def partition(self, columns: Sequence[V], keys: Sequence[V], count: int, seed: int) -> tuple[list[V], list[int]]:
        """The rows grouped by a hash of the keys, and the `count + 1` edges of the groups."""

    def matching_pairs(self, left: Sequence[V], right: Sequence[V]) -> tuple[V, V]:
        """The left and right row of each pair with equal keys, in any order. NULL equals nothing. NaN equals NaN."""

    def matching_rows(self, left: Sequence[V], right: Sequence[V]) -> V:
        """Each left row of `matching_pairs`, once."""

    def reduce(self, how: Reduction, vector: V) -> V:
        """One row, of the vector's type. Not all values are NULL. With a NaN, `min` and `max` are undefined."""

    def group(self, keys: Sequence[V], requests: Sequence[tuple[Aggregation, V]]) -> list[V]:
        """The keys, told apart as in `distinct_rows`, then the results. These skip NULLs. A count is an `integer`."""
