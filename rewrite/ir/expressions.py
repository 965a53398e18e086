"""Expressions. Columns are positions in the input row, so equal computations are equal nodes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from stoker.rewrite.ir import functions
from stoker.rewrite.ir.nodes import Node
from stoker.rewrite.ir.types import BOOLEAN, INTEGER, LONG, STRING, Type, struct

# A value as Spark holds it: a decimal is its unscaled integer, a date counts days and a timestamp microseconds.
# A float is its `repr` (so that NaN equals itself and -0.0 differs from 0.0), binary is hexadecimal, an array
# or a struct is a tuple of values, and a map is a tuple of (key, value) pairs.
Value: TypeAlias = "bool | int | str | tuple[Value, ...] | None"
Options: TypeAlias = tuple[tuple[str, Value], ...]


@dataclass(frozen=True, eq=False)
class Session(Node):
    """What a function's meaning can depend on, beyond its own arguments and options.

    `zones` pairs each regional time zone in the plan with the second from which the engine has Java's rules for it.
    `offsets` pairs it with the seconds, in recent years, at which an offset begins. The last only ends those years.
    """

    spark: tuple[int, int] = (4, 0)
    java: int = 17
    ansi: bool = True
    time_zone: str = "UTC"
    map_key_dedup: str = "EXCEPTION"
    time_parser_policy: str = "CORRECTED"
    zones: tuple[tuple[str, int | None], ...] = ()
    offsets: tuple[tuple[str, tuple[tuple[int, int], ...]], ...] = ()


@dataclass(frozen=True, eq=False)
class SparkCode(Node):
    """An expression that the task's JVM evaluates. It goes by its `key`, and takes the call's arguments at `holes`.

    `functions` are its names in reports.
    """

    key: int
    functions: tuple[str, ...]
    holes: tuple[int, ...]


class _Leaf(Node):
    uses_spark = False


@dataclass(frozen=True, eq=False)
class Column(_Leaf):
    index: int
    type: Type


@dataclass(frozen=True, eq=False)
class Literal(_Leaf):
    value: Value
    type: Type


@dataclass(frozen=True, eq=False)
class Variable(_Leaf):
    """A lambda's parameter, numbered from the outermost lambda inwards."""

    number: int
    type: Type


@dataclass(frozen=True, eq=False)
class Lambda(Node):
    parameters: tuple[Variable, ...]
    body: "Expr"

    @property
    def type(self) -> Type:
        return self.body.type

    @property
    def uses_spark(self) -> bool:
        return self.body.uses_spark


@dataclass(frozen=True, eq=False)
class Call(Node):
    """A function, named after Spark's expression class, with that class's plain fields as options.

    Spark's `StaticInvoke` and `Invoke` are named `Class.method`.
    `spark` is Spark's own code for the call. It computes the values that the engine leaves to it, or all of them
    if the name is `BY_SPARK`.
    """

    name: str
    args: tuple["Expr", ...]
    type: Type
    options: Options = ()
    session: Session = Session()
    spark: SparkCode | None = None

    @cached_property
    def uses_spark(self) -> bool:
        """Whether it has a part that is always Spark's to compute. That may be the user's own code."""
        return self.name == BY_SPARK or any(arg.uses_spark for arg in self.args)

    @property
    def properties(self) -> functions.Properties:
        return functions.properties(self.name)

    def option(self, name: str) -> Value:
        return dict(self.options).get(name)

    @property
    def mode(self) -> str:
        """How bad input ends: ANSI raises, TRY gives NULL, and LEGACY wraps or gives NULL.

        A call that carries no mode of its own follows the session.
        """
        if isinstance(mode := self.option("evalMode"), str):
            return mode
        flags = (self.option(name) for name in ("failOnError", "ansiEnabled"))
        raises = next((flag for flag in flags if flag is not None), self.session.ansi)
        return "ANSI" if raises else "LEGACY"


Expr: TypeAlias = Column | Literal | Variable | Lambda | Call


@dataclass(frozen=True, eq=False)
class AggregateCall(Node):
    function: Call
    distinct: bool = False
    filter: Expr | None = None

    @property
    def type(self) -> Type:
        return self.function.type

    def map(self, change: Callable[[Expr], Expr]) -> "AggregateCall":
        function = replace(self.function, args=tuple(map(change, self.function.args)))
        return AggregateCall(function, self.distinct, self.filter and change(self.filter))

    @cached_property
    def inputs(self) -> tuple[Expr, ...]:
        return (*self.function.args, self.filter) if self.filter else self.function.args


@dataclass(frozen=True, eq=False)
class SortKey(Node):
    """A key that `is_row_number` is a long, and never NULL."""

    value: Expr
    descending: bool = False
    nulls_first: bool = True
    is_row_number: bool = False


@dataclass(frozen=True, eq=False)
class Frame(Node):
    """A window frame. A bound is None if unbounded; otherwise an offset, negative before the current row."""

    rows: bool
    lower: Literal | None
    upper: Literal | None


@dataclass(frozen=True, eq=False)
class WindowCall(Node):
    function: Call | AggregateCall
    frame: Frame

    @property
    def type(self) -> Type:
        return self.function.type

    @property
    def follows_peers(self) -> bool:
        """Whether its value depends on which rows tie, and not on their order."""
        if isinstance(self.function, Call) and self.function.properties.counts == "peers":
            return True
        return not self.frame.rows and (self.frame.lower, self.frame.upper) != (None, None)


BY_SPARK = "BySpark"
TRUE = Literal(True, BOOLEAN)
FALSE = Literal(False, BOOLEAN)
WHOLE_PARTITION = Frame(rows=True, lower=None, upper=None)
ROW_NUMBER = WindowCall(Call("RowNumber", (), LONG), Frame(rows=True, lower=None, upper=Literal(0, INTEGER)))
RANK = replace(ROW_NUMBER, function=Call("Rank", (), LONG))
COUNT_ROWS = AggregateCall(Call("Count", (Literal(1, INTEGER),), LONG))


def walk(expr: Expr) -> Iterator[Expr]:
    pending = [expr]
    while pending:
        yield (current := pending.pop())
        if isinstance(current, Call):
            pending.extend(current.args)
        elif isinstance(current, Lambda):
            pending.append(current.body)


def transform(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Applies `change` from the leaves up."""
    if isinstance(expr, Call):
        expr = replace(expr, args=tuple(transform(arg, change) for arg in expr.args))
    elif isinstance(expr, Lambda):
        expr = replace(expr, body=transform(expr.body, change))
    return change(expr)


def columns_in(*exprs: Expr) -> set[int]:
    return {part.index for expr in exprs for part in walk(expr) if isinstance(part, Column)}


def substitute(expr: Expr, columns: Sequence[Expr] | Mapping[int, Expr]) -> Expr:
    return transform(expr, lambda part: columns[part.index] if isinstance(part, Column) else part)


def shift(expr: Expr, by: int) -> Expr:
    return transform(expr, lambda part: Column(part.index + by, part.type) if isinstance(part, Column) else part)


def predicate(name: str, *args: Expr) -> Call:
    return Call(name, args, BOOLEAN)


def struct_of(values: Sequence[Expr]) -> Call:
    type_ = struct(value.type for value in values)
    args = tuple(arg for name, value in zip(type_.names, values, strict=True) for arg in (Literal(name, STRING), value))
    return Call("CreateNamedStruct", args, type_)


def field_of(row: Expr, index: int) -> Call:
    return Call("GetStructField", (row,), row.type.children[index], (("ordinal", index),))


def entries_of(map_: Expr) -> Call:
    entry = Type("struct", children=map_.type.children, names=("key", "value"))
    return Call("MapEntries", (map_,), Type("array", children=(entry,)))


def operands(name: str, expr: Expr) -> list[Expr]:
    """The operands of a tree of `And`s or `Or`s, from left to right."""
    if isinstance(expr, Call) and expr.name == name:
        return [part for arg in expr.args for part in operands(name, arg)]
    return [expr]


def conjuncts(expr: Expr | None) -> list[Expr]:
    return [] if expr is None else operands("And", expr)


def conjunction(parts: Iterable[Expr]) -> Expr | None:
    args = tuple(parts)
    return predicate("And", *args) if len(args) > 1 else next(iter(args), None)
