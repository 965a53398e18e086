"""Spark's aggregates and windows in the IR."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from stoker.native.duckdb.expressions import lower_aggregate
from stoker.planner import folds, row_order
from stoker.planner.expressions import Scope
from stoker.planner.messages.plans import SparkExpression
from stoker.planner.spark_plan import find
from stoker.planner.translation import Relation, Translation
from stoker.rewrite import partitions, positions
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import (
    AggregateCall,
    Call,
    Column,
    Expr,
    Frame,
    Literal,
    SortKey,
    WindowCall,
    conjunction,
    predicate,
)
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.ir.types import DOUBLE, INTEGER, LONG, MAX_PRECISION, Type, decimal

_PIVOT_KINDS = ("boolean", "integer", "long", "string", "date", "timestamp", "timestamp_ntz")
_SKETCH = Type("array", children=(INTEGER,))
_WHOLE_PARTITION = Frame(rows=True, lower=None, upper=None)


def _cast(expr: Expr, type_: Type) -> Expr:
    return expr if expr.type == type_ else Call("Cast", (expr,), type_, (("evalMode", "ANSI"),))


def _is_users_code(source: SparkExpression) -> bool:
    """The bridge gives the full name of a class that is not Catalyst's."""
    return source.kind == "ScalaUDF" or "." in source.kind


def _as_key(expr: Expr) -> Expr:
    """A map groups as the array of its entries does. Spark has sorted them where their order must not count."""
    if expr.type.kind != "map" or not expr.type.is_plain:
        return expr
    entry = Type("struct", children=expr.type.children, names=("key", "value"))
    return Call("MapEntries", (expr,), Type("array", children=(entry,)))


def _pivot(function: Call, column: Callable[[AggregateCall], Column]) -> Expr:
    """Spark has already aggregated by the pivot column, so at most one row matches each of its values."""
    key, value = function.args
    choices = function.option("pivotColumnValues")
    if key.type.kind not in _PIVOT_KINDS or not isinstance(choices, tuple):
        raise Unsupported(f"a pivot by {key.type}")
    if len(set(choices)) < len(choices):
        raise Unsupported("a pivot with repeated values")
    only = Call("Max", (value,), value.type)
    matches = (predicate("EqualNullSafe", key, Literal(choice, key.type)) for choice in choices)
    return Call("CreateArray", tuple(column(AggregateCall(only, filter=match)) for match in matches), function.type)


def _value(source: SparkExpression, scope: Scope, column: Callable[[AggregateCall], Column]) -> Expr:
    """An aggregate expression in terms of the columns that its calls are given. An average takes two."""
    function, *condition = source.children
    call = AggregateCall(scope.function(function), source.field("isDistinct"), *map(scope.translate, condition))
    if call.function.properties.spares_rows and any(map(_is_users_code, function.children[0].walk())):
        raise Unsupported(f"{call.function.name} of a user's function, which Spark calls for only some rows")
    if call.function.name == "Count" and call.distinct:
        keys = tuple(_as_key(scope.key(argument)) for argument in function.children)
        call = replace(call, function=replace(call.function, args=keys))
    if call.function.name == "PivotFirst":
        return _pivot(call.function, column)
    if call.function.name == "HyperLogLogPlusPlus":
        sketch = column(replace(call, function=replace(call.function, type=_SKETCH), distinct=False))
        return replace(call.function, name="SketchEstimate", args=(sketch,))
    if call.function.name != "Average":
        return column(call)
    (value,) = call.function.args
    if not value.type.is_numeric:
        raise Unsupported(f"Average on {value.type}")
    if value.type.is_decimal:
        total, count, mode = decimal(value.type.precision + 10, value.type.scale), decimal(20, 0), "ANSI"
    elif value.type.is_integral:  # Spark adds doubles. An exact sum differs from that only as their orders do.
        total, count, mode = LONG, DOUBLE, "LEGACY"
        if value.type == LONG and not (isinstance(value, Call) and value.name == "UnscaledValue"):
            value, total = (value, decimal(MAX_PRECISION, 0)) if call.distinct else (_cast(value, DOUBLE), DOUBLE)
    else:
        value, total, count, mode = _cast(value, DOUBLE), DOUBLE, DOUBLE, "LEGACY"
    summed = column(replace(call, function=Call("Sum", (value,), total, (("evalMode", "ANSI"),))))
    counted = column(replace(call, function=Call("Count", (value,), LONG)))
    operands = (summed if call.type.is_decimal else _cast(summed, DOUBLE), _cast(counted, count))
    return Call("Divide", operands, call.type, (("evalMode", mode),))


def _with_place(function: Call, order: Sequence[SortKey]) -> Call:
    return replace(function, args=(*function.args, positions.place(order))) if order else function


def _in_order(call: AggregateCall, order: Sequence[SortKey], in_window: bool = False) -> AggregateCall:
    """The call as one that does not depend on the order in which its rows arrive, but on this one."""
    function = call.function
    value, *others = function.args
    if function.name == "ListAgg" and len(others) != 1:
        raise Unsupported("ListAgg with WITHIN GROUP")
    if call.distinct:  # Spark's order is then a hash table's.
        if function.name == "CollectList":
            return call
        raise Unsupported(f"{function.name} with DISTINCT")
    if function.name in ("MinBy", "MaxBy"):  # Spark keeps the last of equal keys.
        name, present, order = "MaxBy", others, (SortKey(others[0], function.name == "MinBy"), *order)
    elif function.name in ("First", "Last") and not in_window:
        name, present = "MinBy" if function.name == "First" else "MaxBy", [value] * bool(function.option("ignoreNulls"))
    else:
        return replace(call, function=_with_place(function, order))
    conditions = (*filter(None, [call.filter]), *(predicate("IsNotNull", expr) for expr in present))
    picked = replace(function, name=name, args=(value, positions.place(order)), options=())
    return AggregateCall(picked, filter=conjunction(conditions))


def _check(call: AggregateCall) -> None:
    """Raises `Unsupported` if the engine lacks the function. The arguments have passed when they were translated."""
    lower_aggregate(call.map(lambda expr: expr if isinstance(expr, Literal) else Column(0, expr.type)), ["c0"])


def _groups(
    keys: list[SparkExpression],
    found: list[SparkExpression],
    ordered: set[bytes],
    source: p.Plan,
    scope: Scope,
    by_spark: Sequence[SparkExpression] = (),
) -> tuple[p.Plan, dict[bytes, Expr]]:
    """The groups, and by its fingerprint the value of each key and each aggregate expression."""
    collated = {key.fingerprint: value for key in keys if (value := scope.translate(key)).type.is_collated}
    picks = bool(collated) or any(each.fingerprint in ordered for each in found)
    cut = (
        partitions.partitioned(source, picks or any(each.fingerprint in ordered for each in by_spark))
        if by_spark
        else None
    )
    rows, order = cut[:2] if cut else positions.positioned(source) if picks else (source, ())

    grouped: dict[Expr, Column] = {}
    computed: dict[bytes, Expr] = {}
    for key in keys:
        expr = scope.key(key)
        expr = Call("NormalizeNaNAndZero", (expr,), expr.type) if expr.type.is_floating else expr
        comparable = _as_key(expr)
        held: Expr = grouped.setdefault(comparable, Column(len(grouped), comparable.type))
        if comparable is not expr:
            held = Call("MapFromEntries", (held,), expr.type, session=scope.session)
        computed[key.fingerprint] = held
    order = positions.distinct(order, grouped)
    calls: dict[AggregateCall, Column] = {}

    def column(call: AggregateCall, follows_order: bool) -> Column:
        _check(call := _in_order(call, order) if follows_order else call)
        return calls.setdefault(call, Column(len(grouped) + len(calls), call.type))

    for fingerprint, text in collated.items():  # A group shows the spelling of its first row.
        computed[fingerprint] = column(AggregateCall(Call("First", (text,), text.type)), follows_order=True)
    refused = []
    for each in found:
        try:
            computed[each.fingerprint] = _value(each, scope, partial(column, follows_order=each.fingerprint in ordered))
        except Unsupported:
            if each.field("isDistinct"):  # Spark's code would get the values in the order of a hash table.
                raise
            refused.append(each)
    if refused:
        return _groups(
            keys, [each for each in found if each not in refused], ordered, source, scope, [*by_spark, *refused]
        )

    plain = p.Aggregate(rows, tuple(grouped), tuple(calls))
    if not cut:
        return plain, computed
    plan = folds.with_folds(plain, cut._replace(keys=order), by_spark, scope)
    added = plan.columns[len(plain.types) :]
    return plan, computed | {each.fingerprint: value for each, value in zip(by_spark, added, strict=True)}


def aggregate(step: Translation) -> p.Plan:
    if (results := step.fields.results) is None:
        raise Unsupported("part of an aggregate that stays on Spark")
    below = step.node.children[0]
    while not below.starts_group:
        if not below.kind.endswith("AggregateExec"):
            raise Unsupported(f"an aggregate with {below.name}")
        step.absorbed.append(below)
        below = below.children[0]
    keys = [key.children[0] if key.kind == "Alias" else key for key in step.fields.keys]
    found = list({each.fingerprint: each for each in find(results, "AggregateExpression")}.values())
    source = step.with_subqueries(step.relation(below), [keys, found])
    ordered = {call.fingerprint for call in row_order.ordered_calls(results, below)}
    plan, computed = _groups(keys, found, ordered, source.plan, step.scope(source))

    groups = step.with_subqueries(Relation(plan, ()), results, outside="AggregateExpression")
    outer = replace(step.scope(groups), computed=computed)
    return p.projected(groups.plan, map(outer.translate, results), step.node.names)


def _frame(source: SparkExpression, scope: Scope) -> Frame:
    def bound(edge: SparkExpression) -> Literal | None:
        if edge.kind.startswith("Unbounded"):
            return None
        offset = Literal(0, INTEGER) if edge.kind == "CurrentRow" else scope.translate(edge)
        if not isinstance(offset, Literal):
            raise Unsupported("a window frame with a computed bound")
        if offset.type.is_floating and scope.session.spark < (4, 0):  # It places NaN otherwise in such a frame.
            raise Unsupported("a window frame with an offset in floats, on this version of Spark")
        return offset

    return Frame(source.field("frameType") == "RowFrame", *map(bound, source.children))


def _is_running(frame: Frame) -> bool:
    return frame.lower is None and frame.upper == Literal(0, INTEGER)


def _skips_rows(call: Call | AggregateCall) -> bool:
    return isinstance(call, Call) or bool(call.filter or call.function.option("ignoreNulls"))


def window(step: Translation) -> p.Plan:
    results, partition, order = step.fields.window_expression, step.fields.partition_spec, step.fields.order_spec
    source = step.with_subqueries(step.child(), [results, partition, order])
    scope = step.scope(source)
    keys, sort_keys = tuple(map(scope.key, partition)), tuple(map(scope.sort_key, order))
    ordered = {call.fingerprint for call in row_order.ordered_calls(results, step.node.children[0])}
    asked = [key for key in (*keys, *(key.value for key in sort_keys)) if key.uses_spark]
    rows, columns = p.with_columns(source.plan, asked)  # The engine's windows take no call of Spark's code as a key.
    held = dict(zip(asked, columns, strict=True))
    keys = tuple(held.get(key, key) for key in keys)
    sort_keys = tuple(replace(key, value=held.get(key.value, key.value)) for key in sort_keys)
    plan = p.Window(rows, keys, sort_keys, ())
    plan = positions.for_window(rows, keys, sort_keys) if row_order.picks(step.node) else plan
    whole_order = (*sort_keys, *plan.ties)
    calls: dict[WindowCall, Column] = {}

    def column(function: Call | AggregateCall, frame: Frame, follows_order: bool) -> Column:
        name = function.name if isinstance(function, Call) else function.function.name
        if name == "First" and not frame.rows and _is_running(frame) and not _skips_rows(function):
            frame = replace(frame, rows=True)
        among_peers = follows_order and bool(plan.ties) and WindowCall(function, frame).follows_peers
        if isinstance(function, Call):
            function = _with_place(function, whole_order) if among_peers else function
        elif among_peers or name in ("MinBy", "MaxBy"):
            function = _in_order(function, whole_order, in_window=True)
        return calls.setdefault(WindowCall(function, frame), Column(len(plan.child.types) + len(calls), function.type))

    def value(function: SparkExpression, specification: SparkExpression) -> Expr:
        if function.kind in ("Lag", "Lead"):
            return column(scope.function(function), _WHOLE_PARTITION, False)
        frame = _frame(specification.children[-1], scope)
        if function.kind == "AggregateExpression":
            return _value(function, scope, partial(column, frame=frame, follows_order=function.fingerprint in ordered))
        return column(scope.function(function), frame, function.kind == "NthValue")

    computed = {each.fingerprint: value(*each.children) for each in find(results, "WindowExpression")}
    plan = replace(plan, calls=tuple(calls))
    added = map(replace(scope, computed=computed).translate, results)
    return p.projected(plan, (*plan.columns[: len(source.ids)], *added), step.node.names)
