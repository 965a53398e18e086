"""Spark's windows in the IR."""

from dataclasses import replace
from functools import partial

from stoker.planner import aggregates, row_order
from stoker.planner.expressions import Scope
from stoker.planner.messages.plans import SparkExpression
from stoker.planner.spark_plan import find
from stoker.planner.translation import Translation
from stoker.rewrite import positions
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import (
    WHOLE_PARTITION,
    AggregateCall,
    Call,
    Column,
    Expr,
    Frame,
    Literal,
    WindowCall,
    shift,
    struct_of,
)
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.ir.types import INTEGER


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


def _is_of_group(expression: SparkExpression, scope: Scope) -> bool:
    """Whether it is an aggregate over the whole partition that the engine's windows lack."""
    function, specification = expression.children
    if function.kind != "AggregateExpression":
        return False
    if not all(edge.kind.startswith("Unbounded") for edge in specification.children[-1].children):
        return False
    try:
        aggregates.value_of(function, scope, lambda call: Column(0, aggregates.checked(call, " OVER ()").type))
    except Unsupported:
        return True
    return False


def _with_groups(
    window: p.Window, found: list[SparkExpression], scope: Scope, ordered: set[bytes]
) -> tuple[p.Plan, dict[bytes, Expr]]:
    """The window's input, joined with the values of these expressions for each partition."""
    rows = positions.positioned(window.child).plan  # Spark's rows can't be read both with and without their numbers.
    rows, keys = p.projected(rows, window.child.columns), tuple(dict.fromkeys(window.partition))
    grouping = aggregates.Grouping(rows, keys, scope, ordered, window_order=window.order)
    groups, values = grouping.of([each.children[0] for each in found])
    # Within a struct, NULL matches NULL.
    sides = ((struct_of(own),) if keys else () for own in (keys, groups.columns[: len(keys)]))
    computed = {each.fingerprint: shift(values[each.children[0].fingerprint], len(rows.types)) for each in found}
    return p.Join(rows, groups, "inner", next(sides), next(sides)), computed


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
    found = list(find(results, "WindowExpression"))
    computed: dict[bytes, Expr] = {}
    if of_groups := [each for each in found if _is_of_group(each, scope)]:
        rows, computed = _with_groups(p.Window(rows, keys, sort_keys, ()), of_groups, scope, ordered)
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
            function = aggregates.with_place(function, whole_order) if among_peers else function
        elif among_peers or name in ("MinBy", "MaxBy"):
            function = aggregates.in_order(function, whole_order, in_window=True)
        return calls.setdefault(WindowCall(function, frame), Column(len(plan.child.types) + len(calls), function.type))

    def value(function: SparkExpression, specification: SparkExpression) -> Expr:
        if function.kind in ("Lag", "Lead"):
            return column(scope.function(function), WHOLE_PARTITION, False)
        frame = _frame(specification.children[-1], scope)
        if function.kind == "AggregateExpression":
            return aggregates.value_of(
                function, scope, partial(column, frame=frame, follows_order=function.fingerprint in ordered)
            )
        return column(scope.function(function), frame, function.kind == "NthValue")

    computed |= {each.fingerprint: value(*each.children) for each in found if each not in of_groups}
    plan = replace(plan, calls=tuple(calls))
    added = map(replace(scope, computed=computed).translate, results)
    return p.projected(plan, (*plan.columns[: len(source.ids)], *added), step.node.names)
