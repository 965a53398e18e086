"""Spark's data types."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from stoker.rewrite.ir.nodes import Node

INTEGRAL_BITS = {"byte": 8, "short": 16, "integer": 32, "long": 64}
MAX_PRECISION = 38

# As values, `daytime` counts microseconds, `yearmonth` months and `time` nanoseconds. A `void` is always NULL.
# A `calendar` interval is (months, days, microseconds) as a literal, and the bytes of these three in a column.
INTERVAL_KINDS = ("daytime", "yearmonth")
_FOREIGN_KINDS = frozenset({*INTERVAL_KINDS, "time", "calendar", "void"})
TIME_KINDS = ("date", "timestamp", "timestamp_ntz")
SCALAR_KINDS = frozenset({*INTEGRAL_BITS, *TIME_KINDS, "boolean", "float", "double", "decimal", "string", "binary"})
NESTED_KINDS = frozenset({"array", "map", "struct"})


@dataclass(frozen=True, eq=False)
class Type(Node):
    """`children` are an array's element, a map's key and value, or a struct's fields, which `names` names.

    `opaque` names a type that only Spark's code can look into. The other fields then tell how its values are held.
    """

    kind: str
    precision: int = 0
    scale: int = 0
    children: tuple["Type", ...] = ()
    names: tuple[str, ...] = ()
    opaque: str = ""

    @property
    def is_integral(self) -> bool:
        return self.kind in INTEGRAL_BITS

    @property
    def is_floating(self) -> bool:
        return self.kind in ("float", "double")

    @property
    def is_decimal(self) -> bool:
        return self.kind == "decimal"

    @property
    def is_numeric(self) -> bool:
        return self.is_integral or self.is_floating or self.is_decimal

    @property
    def is_nested(self) -> bool:
        return self.kind in NESTED_KINDS

    @property
    def is_foreign(self) -> bool:
        """Whether engines hold its values as those of another type."""
        return bool(self.opaque) or self.kind in _FOREIGN_KINDS

    @property
    def is_collated(self) -> bool:
        return self.kind == "string" and " collate " in self.opaque

    @cached_property
    def is_plain(self) -> bool:
        return not any(part.is_foreign for part in self.parts())

    @cached_property
    def is_comparable(self) -> bool:
        """Whether what engines hold for its foreign parts has Spark's equality and order."""
        return not any(part.opaque or part.kind == "calendar" for part in self.parts())

    def parts(self) -> Iterator["Type"]:
        """This type, and all that are nested in it."""
        yield self
        for child in self.children:
            yield from child.parts()

    def holds(self, *kinds: str) -> bool:
        """Whether this type, or one nested in it, is of one of these kinds."""
        return self.kind in kinds or any(child.holds(*kinds) for child in self.children)

    def __str__(self) -> str:
        if self.opaque:
            return self.opaque
        if self.is_decimal:
            return f"decimal({self.precision},{self.scale})"
        return f"{self.kind}<{', '.join(map(str, self.children))}>" if self.is_nested else self.kind


BOOLEAN = Type("boolean")
INTEGER = Type("integer")
LONG = Type("long")
DOUBLE = Type("double")
STRING = Type("string")
BINARY = Type("binary")


def struct(types: Iterable[Type]) -> Type:
    """Of fields whose names don't matter."""
    children = tuple(types)
    return Type("struct", children=children, names=tuple(f"f{index}" for index in range(len(children))))


def decimal(precision: int, scale: int) -> Type:
    """A decimal type, bounded as Spark bounds it."""
    return Type("decimal", min(precision, MAX_PRECISION), min(scale, MAX_PRECISION))
