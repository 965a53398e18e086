"""Relational operators, and the traversals over them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal as OneOf
from typing import Self, TypeAlias

from stoker.rewrite.ir.expressions import (
    AggregateCall,
    Call,
    Column,
    Expr,
    Literal,
    SortKey,
    Value,
    WindowCall,
    conjunction,
)
from stoker.rewrite.ir.expressions import walk as parts_of
from stoker.rewrite.ir.formats import Csv, JsonLines
from stoker.rewrite.ir.nodes import Node
from stoker.rewrite.ir.types import BOOLEAN, INTEGER, LONG, Type

JoinKind: TypeAlias = OneOf["inner", "left", "right", "full", "semi", "anti", "null_aware_anti", "existence"]


@dataclass(frozen=True, eq=False)
class Plan(Node):
    @cached_property
    def types(self) -> tuple[Type, ...]:
        return tuple(self._types())

    def _types(self) -> Iterable[Type]:
        raise NotImplementedError

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """A reference to each output column."""
        return tuple(Column(index, type_) for index, type_ in enumerate(self.types))

    @property
    def children(self) -> tuple["Plan", ...]:
        return ()

    def with_children(self, children: Sequence["Plan"]) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class Unary(Plan):
    child: Plan

    def _types(self) -> Iterable[Type]:
        return self.child.types

    @property
    def children(self) -> tuple[Plan, ...]:
        return (self.child,)

    def with_children(self, children: Sequence[Plan]) -> Self:
        return replace(self, child=children[0])


@dataclass(frozen=True, eq=False)
class FieldId(Node):
    """How a field is found in a Parquet file, whatever its name there. `children` line up with those of its type.

    The parts of an array or a map need no `number`. A file with no ids at all is searched for the `aliases`, and is odd
    if those are None. A field that a file lacks has the `default`. Without one, the file is odd if it is `required`.
    A field that has a `name` is found by that alone.
    """

    number: int | None
    children: tuple["FieldId", ...] = ()
    aliases: tuple[str, ...] | None = None
    default: Value = None
    required: bool = False
    name: str | None = None


@dataclass(frozen=True, eq=False)
class ScanColumn(Node):
    """A column of the files or, with `partition` set, that position among each file's constants.

    A file that lacks a column which `has_default` is odd. The one that `is_row_index` is each row's place in its file.
    """

    name: str
    type: Type
    partition: int | None = None
    has_default: bool = False
    is_row_index: bool = False
    field_id: FieldId | None = None


@dataclass(frozen=True, eq=False)
class ReadRules(Node):
    """How Spark would read the files. A rebase mode applies to files that do not state their calendar.

    A reader that takes values `as_stored`, as Iceberg's does, knows no calendars, other scales or unsigned numbers.
    """

    case_sensitive: bool = False
    widens_types: bool = True
    datetime_rebase: str = "CORRECTED"
    int96_rebase: str = "CORRECTED"
    ignores_missing: bool = False
    as_stored: bool = False


@dataclass(frozen=True, eq=False)
class Scan(Plan):
    """Files. `source` is the key to them: a table of the region or, in a fragment, a slot of the task.

    They are Parquet unless `text` is set. `rows` and `bytes` are estimates for the whole table. So are `spans`:
    for each field, how many integers lie within its bounds, or None if that is unknown. And so is the `share` of
    the bytes that these fields take. A `numbered` scan has one more column, which grows in the order in which Spark
    reads the rows: from 0 by ones, if they are `counted`.
    A direct `Input` becomes a scan `by_spark` when its stages are planned, and stays `cached`.
    With `by_partition`, the high bits of a row's number tell Spark's partition.
    One that `has_deletes` may get files of which a table format has deleted some rows. It leaves those rows out.
    One that is read in ranges of a join's key has in `distinct` that field, and about how many values it takes there.
    """

    source: int
    fields: tuple[ScanColumn, ...]
    rules: ReadRules = ReadRules()
    label: str = field(default="", compare=False)
    rows: int = field(default=0, compare=False)
    bytes: int = field(default=0, compare=False)
    text: Csv | JsonLines | None = None
    spans: tuple[int | None, ...] = field(default=(), compare=False)
    share: float = field(default=1.0, compare=False)
    numbered: bool = False
    by_spark: bool = False
    cached: bool = False
    by_partition: bool = False
    counted: bool = False
    has_deletes: bool = False
    distinct: tuple[int, int] | None = field(default=None, compare=False)

    def _types(self) -> Iterable[Type]:
        return (*(column.type for column in self.fields), *[LONG] * self.numbered)


@dataclass(frozen=True, eq=False)
class Input(Plan):
    """Arrow data. `source` is a Spark child of the region or, in a fragment, a slot of the task.

    Spark's rows can be `numbered`, as a scan's can. A `direct` input is a scan that Spark's reader reads within the
    tasks that consume it. The others pass through a shuffle. A `columnar` one is batches in Spark, and never rows.
    A `cached` one is the columns of Stoker's cache, which need no conversion.
    One `from_udfs` has the values of Python UDFs beside its other columns, and is `columnar` if a region gave those.
    """

    source: int
    schema: tuple[Type, ...]
    names: tuple[str, ...] = field(default=(), compare=False)
    rows: int = field(default=0, compare=False)
    unfiltered_rows: int = field(default=0, compare=False)
    numbered: bool = False
    direct: bool = False
    columnar: bool = field(default=False, compare=False)
    cached: bool = False
    from_udfs: bool = field(default=False, compare=False)

    def _types(self) -> Iterable[Type]:
        return (*self.schema, *[LONG] * self.numbered)


@dataclass(frozen=True, eq=False)
class Values(Plan):
    schema: tuple[Type, ...]
    rows: tuple[tuple[Literal, ...], ...]
    names: tuple[str, ...] = field(default=(), compare=False)
    slices: int = field(default=1, compare=False)

    def _types(self) -> Iterable[Type]:
        return self.schema


@dataclass(frozen=True, eq=False)
class Range(Plan):
    """Spark would cut it into `slices` partitions, as it would `Values`."""

    start: int
    end: int
    step: int
    slices: int = field(default=1, compare=False)

    def _types(self) -> Iterable[Type]:
        return (LONG,)

    @property
    def rows(self) -> int:
        return max(0, -((self.start - self.end) // self.step))


@dataclass(frozen=True, eq=False)
class Filter(Unary):
    condition: Expr


@dataclass(frozen=True, eq=False)
class Project(Unary):
    exprs: tuple[Expr, ...]
    names: tuple[str, ...] = field(default=(), compare=False)

    def _types(self) -> Iterable[Type]:
        return (expr.type for expr in self.exprs)


@dataclass(frozen=True, eq=False)
class Expand(Unary):
    """Each input row, once through each projection."""

    projections: tuple[tuple[Expr, ...], ...]
    names: tuple[str, ...] = field(default=(), compare=False)

    def _types(self) -> Iterable[Type]:
        return (expr.type for expr in self.projections[0])


@dataclass(frozen=True, eq=False)
class Explode(Unary):
    """The input row, then each element's position and the element. `outer` keeps a row that has no elements."""

    array: Expr
    outer: bool

    def _types(self) -> Iterable[Type]:
        return (*self.child.types, INTEGER, self.array.type.children[0])


@dataclass(frozen=True, eq=False)
class Aggregate(Unary):
    """The keys, then the calls. With no keys there is exactly one row."""

    keys: tuple[Expr, ...]
    calls: tuple[AggregateCall, ...]

    def _types(self) -> Iterable[Type]:
        return (*(key.type for key in self.keys), *(call.type for call in self.calls))


@dataclass(frozen=True, eq=False)
class Window(Unary):
    """The input row, then the calls. Rows that tie in `order` are still peers, and come in the order of `ties`."""

    partition: tuple[Expr, ...]
    order: tuple[SortKey, ...]
    calls: tuple[WindowCall, ...]
    ties: tuple[SortKey, ...] = ()

    def _types(self) -> Iterable[Type]:
        return (*self.child.types, *(call.type for call in self.calls))


@dataclass(frozen=True, eq=False)
class Sort(Unary):
    """A total order, which filters, projections, explodes, limits and unions above it keep."""

    keys: tuple[SortKey, ...]


@dataclass(frozen=True, eq=False)
class Limit(Unary):
    """Skips `offset` rows, then keeps `count`, or all if that is None."""

    count: int | None
    offset: int = 0


@dataclass(frozen=True, eq=False)
class Shared(Unary):
    """A subplan that occurs more than once, and is computed once."""


@dataclass(frozen=True, eq=False)
class Counted(Node):
    """The rows in which the column `when` is true, for each value of the columns `arguments`."""

    name: str
    when: int
    arguments: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Tally(Unary):
    """The input's rows, each of which is counted once, whatever becomes of it. The counts are metrics of the task."""

    counters: tuple[Counted, ...]


@dataclass(frozen=True, eq=False)
class Union(Plan):
    """If it is `numbered`, its last two columns tell the input that a row comes from, and its position there."""

    inputs: tuple[Plan, ...]
    numbered: bool = False

    def _types(self) -> Iterable[Type]:
        return self.inputs[0].types

    @property
    def children(self) -> tuple[Plan, ...]:
        return self.inputs

    def with_children(self, children: Sequence[Plan]) -> Self:
        return replace(self, inputs=tuple(children))


@dataclass(frozen=True, eq=False)
class Join(Plan):
    """Keys refer to their own side, and NULL keys match nothing. `condition` refers to left and right columns in turn.

    `null_aware_anti` is `NOT IN` on one key. `existence` adds a column to the left rows that tells whether they match.
    `hint` is the user's: "left" or "right" to broadcast that side, or "shuffle".
    A `reducer` is a semi-join that only drops rows early: leaving it out changes no answer. It saves "work"
    where an aggregate or a semi-join lies ahead, and otherwise only the "movement" of rows between tasks.
    With `meets_one`, no two right rows have the same keys.
    Spark would follow the order of the side that it `streams`, and give a row's matches in theirs or `newest_first`.
    If it `merges` the sides, it has sorted them by their keys.
    """

    left: Plan
    right: Plan
    kind: JoinKind
    left_keys: tuple[Expr, ...] = ()
    right_keys: tuple[Expr, ...] = ()
    condition: Expr | None = None
    hint: str | None = None
    reducer: str | None = None
    meets_one: bool = False
    streams: int = field(default=0, compare=False)
    newest_first: bool = field(default=False, compare=False)
    merges: bool = field(default=False, compare=False)

    @property
    def keeps_right_columns(self) -> bool:
        return self.kind in ("inner", "left", "right", "full")

    def _types(self) -> Iterable[Type]:
        if self.keeps_right_columns:
            return (*self.left.types, *self.right.types)
        return (*self.left.types, BOOLEAN) if self.kind == "existence" else self.left.types

    @property
    def children(self) -> tuple[Plan, ...]:
        return (self.left, self.right)

    def with_children(self, children: Sequence[Plan]) -> Self:
        return replace(self, left=children[0], right=children[1])


def filtered(plan: Plan, conditions: Iterable[Expr]) -> Plan:
    condition = conjunction(conditions)
    return plan if condition is None else Filter(plan, condition)


def projected(plan: Plan, exprs: Iterable[Expr], names: Iterable[str] = ()) -> Plan:
    exprs = tuple(exprs)
    return plan if exprs == plan.columns else Project(plan, exprs, tuple(names))


def with_columns(plan: Plan, exprs: Iterable[Expr]) -> tuple[Plan, tuple[Column, ...]]:
    """The plan with those of `exprs` appended that are not columns already, and the column that holds each."""
    exprs = tuple(exprs)
    outputs = dict.fromkeys((*plan.columns, *exprs))
    extended = projected(plan, outputs)
    held = dict(zip(outputs, extended.columns, strict=True))
    return extended, tuple(held[expr] for expr in exprs)


def walk(plan: Plan) -> Iterator[Plan]:
    """Each distinct subplan once, parents first."""
    seen: set[Plan] = set()
    pending = [plan]
    while pending:
        if (current := pending.pop()) not in seen:
            seen.add(current)
            yield current
            pending.extend(reversed(current.children))


def expressions(plan: Plan) -> Sequence[Expr]:
    """All that this one operator computes for its rows."""
    match plan:
        case Filter():
            return (plan.condition,)
        case Project():
            return plan.exprs
        case Expand():
            return [expr for way in plan.projections for expr in way]
        case Explode():
            return (plan.array,)
        case Sort():
            return [key.value for key in plan.keys]
        case Aggregate():
            return [*plan.keys, *(expr for call in plan.calls for expr in call.inputs)]
        case Window():
            functions = (call.function for call in plan.calls)
            inputs = (expr for own in functions for expr in (own.args if isinstance(own, Call) else own.inputs))
            return [*plan.partition, *(key.value for key in (*plan.order, *plan.ties)), *inputs]
        case Join():
            return [*plan.left_keys, *plan.right_keys, *filter(None, [plan.condition])]
    return ()


def for_all_rows(plan: Project | Aggregate) -> Sequence[Expr]:
    """Its expressions, without the arguments of an aggregate that has a filter."""
    if isinstance(plan, Project):
        return plan.exprs
    return [*plan.keys, *(expr for call in plan.calls for expr in ([call.filter] if call.filter else call.inputs))]


def map_expressions(plan: Plan, change: Callable[[Expr, slice], Expr]) -> Plan:
    """`change` gets each of the operator's `expressions`, and the slice of its children whose columns that reads."""

    def own(expr: Expr) -> Expr:
        return change(expr, slice(None))

    def sort_keys(keys: Iterable[SortKey]) -> tuple[SortKey, ...]:
        return tuple(replace(key, value=own(key.value)) for key in keys)

    def function(call: Call | AggregateCall) -> Call | AggregateCall:
        return replace(call, args=tuple(map(own, call.args))) if isinstance(call, Call) else call.map(own)

    match plan:
        case Filter():
            plan = replace(plan, condition=own(plan.condition))
        case Project():
            plan = replace(plan, exprs=tuple(map(own, plan.exprs)))
        case Expand():
            plan = replace(plan, projections=tuple(tuple(map(own, way)) for way in plan.projections))
        case Explode():
            plan = replace(plan, array=own(plan.array))
        case Sort():
            plan = replace(plan, keys=sort_keys(plan.keys))
        case Aggregate():
            plan = replace(plan, keys=tuple(map(own, plan.keys)), calls=tuple(call.map(own) for call in plan.calls))
        case Window():
            calls = tuple(replace(call, function=function(call.function)) for call in plan.calls)
            order, ties = sort_keys(plan.order), sort_keys(plan.ties)
            plan = replace(plan, partition=tuple(map(own, plan.partition)), order=order, calls=calls, ties=ties)
        case Join():
            left = tuple(change(key, slice(1)) for key in plan.left_keys)
            right = tuple(change(key, slice(1, 2)) for key in plan.right_keys)
            plan = replace(plan, left_keys=left, right_keys=right, condition=plan.condition and own(plan.condition))
    return plan


def uses_spark(plan: Plan) -> bool:
    """Whether this one operator has a part that is Spark's to compute. No rule may give it other rows."""
    return any(expr.uses_spark for expr in expressions(plan))


def calls_in(plan: Plan) -> Iterator[Call]:
    """The scalar calls of all its operators."""
    exprs = (expr for node in walk(plan) for expr in expressions(node))
    return (part for expr in exprs for part in parts_of(expr) if isinstance(part, Call))


def tables_by_partition(plan: Plan) -> set[int]:
    return {node.source for node in walk(plan) if isinstance(node, Scan) and node.by_partition}


def map_children(plan: Plan, change: Callable[[Plan], Plan]) -> Plan:
    children = [change(child) for child in plan.children]
    untouched = all(new is old for new, old in zip(children, plan.children, strict=True))
    return plan if untouched else plan.with_children(children)


def replace_at(plan: Plan, path: tuple[int, ...], new: Plan) -> Plan:
    """`path` has the positions of the children that lead to the subplan."""
    if not path:
        return new
    children = list(plan.children)
    children[path[0]] = replace_at(children[path[0]], path[1:], new)
    return plan.with_children(children)


def rebuild(plan: Plan, change: Callable[[Plan, Plan], Plan]) -> Plan:
    """From the leaves up, once for each distinct subplan: `change` gets it as it was, and with its new children."""
    done: dict[Plan, Plan] = {}

    def visit(current: Plan) -> Plan:
        if current not in done:
            done[current] = change(current, map_children(current, visit))
        return done[current]

    return visit(plan)


def transform(plan: Plan, change: Callable[[Plan], Plan]) -> Plan:
    return rebuild(plan, lambda _, rebuilt: change(rebuilt))


def use_counts(plan: Plan) -> Counter[Plan]:
    return Counter(child for node in walk(plan) for child in node.children)


def is_ordered(plan: Plan) -> bool:
    """Whether the order of the plan's rows comes from a sort, and so is part of the answer."""
    if isinstance(plan, Filter | Project | Explode | Limit | Shared | Union):
        return any(map(is_ordered, plan.children))
    return isinstance(plan, Sort)
