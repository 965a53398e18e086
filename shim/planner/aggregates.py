"""Spark's aggregates and windows in the IR."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from stoker.planner.expressions import Scope, fingerprint
from stoker.planner.set_order import IGNORE_ELEMENT_ORDER
from stoker.planner.spark_plan import Json, SparkNode, class_of, find
from stoker.planner.translation import Relation, Translation
from stoker.rewrite import plans as p
from stoker.rewrite.expressions import AggregateCall, Call, Column, Expr, Frame, Literal, WindowCall, predicate
from stoker.rewrite.nodes import Unsupported
from stoker.rewrite.partial import PICKS_BY_KEY
from stoker.rewrite.types import DOUBLE, INTEGER, LONG, MAX_PRECISION, Type, decimal

_FOLLOW_ROW_ORDER = frozenset({"First", "Last", "CollectList", "ListAgg"})
_ORDER_ROWS = frozenset({"Sort", "TakeOrderedAndProject", "Window"})
# Spark reads this little in order, in one task or a few, so the same row wins a tie each time.
_STABLE_TIES_BYTES = 4 << 20
_PIVOT_KINDS = ("boolean", "integer", "long", "string", "date", "timestamp", "timestamp_ntz")
_SKETCH = Type("array", children=(INTEGER,))
_UP_TO_THIS_ROW = Frame(rows=True, lower=None, upper=Literal(0, INTEGER))
_WHOLE_PARTITION = Frame(rows=True, lower=None, upper=None)


def _cast(expr: Expr, type_: Type) -> Expr:
    return expr if expr.type == type_ else Call("Cast", (expr,), type_, (("evalMode", "ANSI"),))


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


def _value(data: Json, scope: Scope, column: Callable[[AggregateCall], Column]) -> Expr:
    """An aggregate expression in terms of the columns that its calls are given. An average takes two."""
    function, *condition = data["children"]
    call = AggregateCall(scope.function(function), data["fields"]["isDistinct"], *map(scope.translate, condition))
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


def _order_matters(data: Json | list[Json]) -> Iterator[Json]:
    """The aggregate expressions, but for collections that are read at once without regard to their order."""
    for found in find(data, "AggregateExpression", *IGNORE_ELEMENT_ORDER):
        if class_of(found) == "AggregateExpression":
            yield found
            continue
        first, *others = found["children"]
        call = first["children"][0] if class_of(first) == "WindowExpression" else first
        collects = class_of(call) == "AggregateExpression" and class_of(call["children"][0]).startswith("Collect")
        yield from _order_matters(others if collects else found["children"])


def _is_sorted(node: SparkNode) -> bool:
    """A finished stage may hide a sort."""
    return any(below.name in _ORDER_ROWS or below.kind == "stage" for below in node.walk())


def follows_row_order(node: SparkNode) -> bool:
    """Whether the node is an aggregate whose result depends on the order of its input."""
    calls = _order_matters(node.fields.get("results", []))
    return any(class_of(call["children"][0]) in _FOLLOW_ROW_ORDER for call in calls)


def _check_order(results: list[Json], below: SparkNode | None) -> None:
    """`below` is the input, unless the operator orders the rows itself."""
    ordered = below and _is_sorted(below)
    for call in _order_matters(results):
        name = class_of(call["children"][0])
        if ordered and name in _FOLLOW_ROW_ORDER:
            raise Unsupported(f"{name} after a sort, whose order Spark would follow")


def _with_stable_ties(call: AggregateCall, below: SparkNode) -> AggregateCall:
    if call.function.name not in PICKS_BY_KEY or below.input_bytes > _STABLE_TIES_BYTES:
        return call
    return replace(call, function=replace(call.function, options=(("lastOfTies", True),)))


def aggregate(step: Translation) -> p.Plan:
    if "keys" not in step.fields:
        raise Unsupported("part of an aggregate that stays on Spark")
    below = step.node.children[0]
    while not below.starts_group:
        if not below.kind.endswith("AggregateExec"):
            raise Unsupported(f"an aggregate with {below.name}")
        step.absorbed.append(below)
        below = below.children[0]
    results = step.fields["results"]
    keys = [key["children"][0] if class_of(key) == "Alias" else key for key in step.fields["keys"]]
    found = list(find(results, "AggregateExpression"))
    source = step.with_subqueries(step.relation(below), [keys, found])
    scope = step.scope(source)

    grouped: dict[Expr, Column] = {}
    computed: dict[str, Expr] = {}
    for key in keys:
        expr = scope.translate(key)
        expr = Call("NormalizeNaNAndZero", (expr,), expr.type) if expr.type.is_floating else expr
        computed[fingerprint(key)] = grouped.setdefault(expr, Column(len(grouped), expr.type))
    calls: dict[AggregateCall, Column] = {}
    for data in found:
        computed[fingerprint(data)] = _value(
            data, scope, lambda call: calls.setdefault(call, Column(len(grouped) + len(calls), call.type))
        )
    _check_order(results, below)

    settled = tuple(_with_stable_ties(call, below) for call in calls)
    groups = Relation(p.Aggregate(source.plan, tuple(grouped), settled), ())
    groups = step.with_subqueries(groups, results, outside="AggregateExpression")
    outer = replace(step.scope(groups), computed=computed)
    return p.projected(groups.plan, map(outer.translate, results), step.node.names)


def _frame(data: Json, scope: Scope) -> Frame:
    def bound(edge: Json) -> Literal | None:
        if class_of(edge).startswith("Unbounded"):
            return None
        offset = Literal(0, INTEGER) if class_of(edge) == "CurrentRow" else scope.translate(edge)
        if not isinstance(offset, Literal):
            raise Unsupported("a window frame with a computed bound")
        if offset.type.is_floating and scope.session.spark < (4, 0):  # It places NaN otherwise in such a frame.
            raise Unsupported("a window frame with an offset in floats, on this version of Spark")
        return offset

    return Frame(data["fields"]["frameType"] == "RowFrame", *map(bound, data["children"]))


def window(step: Translation) -> p.Plan:
    results, partition, order = (step.fields[name] for name in ("windowExpression", "partitionSpec", "orderSpec"))
    source = step.with_subqueries(step.child(), [results, partition, order])
    scope = step.scope(source)
    keys, sort_keys = tuple(map(scope.translate, partition)), tuple(map(scope.sort_key, order))
    if sort_keys and all(isinstance(key.value, Literal) for key in sort_keys) and _is_sorted(step.node.children[0]):
        raise Unsupported("a window ordered by a constant, after a sort whose order Spark would follow")
    rows = source.plan
    if any(find(results, *PICKS_BY_KEY)):  # The row's number settles ties.
        rows = p.Window(rows, keys, sort_keys, (WindowCall(Call("RowNumber", (), INTEGER), _UP_TO_THIS_ROW),))
    calls: dict[WindowCall, Column] = {}

    def column(call: WindowCall) -> Column:
        if isinstance(inner := call.function, AggregateCall) and inner.function.name in PICKS_BY_KEY:
            numbered = replace(inner.function, args=(*inner.function.args, rows.columns[-1]))
            call = replace(call, function=replace(inner, function=numbered))
        return calls.setdefault(call, Column(len(rows.types) + len(calls), call.type))

    def value(function: Json, specification: Json) -> Expr:
        if class_of(function) in ("Lag", "Lead"):
            return column(WindowCall(scope.function(function), _WHOLE_PARTITION))
        frame = _frame(specification["children"][-1], scope)
        if class_of(function) == "AggregateExpression":
            return _value(function, scope, lambda call: column(WindowCall(call, frame)))
        return column(WindowCall(scope.function(function), frame))

    computed = {fingerprint(data): value(*data["children"]) for data in find(results, "WindowExpression")}
    _check_order(results, None if order else step.node.children[0])
    plan = p.Window(rows, keys, sort_keys, tuple(calls))
    added = map(replace(scope, computed=computed).translate, results)
    return p.projected(plan, (*plan.columns[: len(source.ids)], *added), step.node.names)
