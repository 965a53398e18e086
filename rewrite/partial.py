"""An aggregate as two steps: partial results for any parts of its input, then their merge."""

from dataclasses import replace

from stoker.rewrite import plans as p
from stoker.rewrite.expressions import AggregateCall, Call, Column, Expr, Literal
from stoker.rewrite.types import DOUBLE, LONG, STRING, Type

_MERGED_BY_ITSELF = frozenset({"Sum", "Min", "Max", "BitAndAgg", "BitOrAgg", "BitXorAgg", "First", "Last"})
_SPREADS = frozenset({"VariancePop", "VarianceSamp", "StddevPop", "StddevSamp"})
_SKETCHES = frozenset({"HyperLogLogPlusPlus", "SketchUnion"})
PICKS_BY_KEY = frozenset({"MinBy", "MaxBy"})
# The count, the mean, and the sum of squared deviations from that mean.
_MOMENTS = Type("struct", children=(LONG, DOUBLE, DOUBLE), names=("count", "mean", "squares"))


def _mergeable(call: AggregateCall) -> bool:
    function = call.function
    if function.name in ("First", "Last"):  # A part with no rows must not pass for a NULL value.
        return bool(function.option("ignoreNulls"))
    if function.name == "Sum":  # A partial sum that overflows to NULL would be skipped.
        return function.mode != "TRY"
    return function.name == "Count" or function.name in _MERGED_BY_ITSELF | _SKETCHES


def _has_state(call: AggregateCall) -> bool:
    """Whether its partial result is a struct, which can be merged only once."""
    function = call.function
    return (
        function.name in _SPREADS | PICKS_BY_KEY and not function.option("step") and not function.option("lastOfTies")
    )


def _partial_call(call: AggregateCall) -> AggregateCall:
    function = call.function
    if function.name in _SPREADS:
        function = replace(function, type=_MOMENTS, options=(("step", "partial"),))
    elif function.name in PICKS_BY_KEY:
        value, key = function.args
        type_ = Type("struct", children=(value.type, key.type), names=("value", "key"))
        pair = Call("CreateNamedStruct", (Literal("value", STRING), value, Literal("key", STRING), key), type_)
        function = replace(function, args=(pair, key), type=type_)
    return replace(call, function=function)


def merge_call(call: AggregateCall, partial: Column) -> AggregateCall:
    if call.function.name in _SPREADS:
        return AggregateCall(replace(call.function, args=(partial,), options=(("step", "merge"),)))
    if call.function.name in PICKS_BY_KEY:
        fields = enumerate(partial.type.children)
        args = tuple(Call("GetStructField", (partial,), type_, (("ordinal", index),)) for index, type_ in fields)
        return AggregateCall(replace(call.function, args=args))
    if call.function.name in _SKETCHES:
        return AggregateCall(Call("SketchUnion", (partial,), partial.type))
    if call.function.name == "Count":
        return AggregateCall(Call("Sum", (partial,), LONG, (("evalMode", "ANSI"),)))
    return AggregateCall(replace(call.function, args=(partial,)))


def finished(merge: p.Aggregate, calls: tuple[AggregateCall, ...]) -> p.Plan:
    """A count merged from no parts at all is 0, where a sum is NULL."""
    if merge.keys:
        return merge
    zero = Literal(0, LONG)
    return p.projected(
        merge,
        (
            Call("Coalesce", (column, zero), LONG) if call.function.name == "Count" else column
            for call, column in zip(calls, merge.columns, strict=True)
        ),
    )


def is_mergeable(aggregate: p.Aggregate) -> bool:
    """Whether every call that is not distinct has partial results."""
    states = not any(call.distinct for call in aggregate.calls)  # Beside one, results may be merged twice.
    return all(_mergeable(call) or (states and _has_state(call)) for call in aggregate.calls if not call.distinct)


def merges_many(aggregate: p.Aggregate) -> bool:
    """Whether a group can merge any number of partial results in constant memory."""
    return is_mergeable(aggregate) and not any(
        call.distinct or call.function.name in _SKETCHES for call in aggregate.calls
    )


def distinct_inputs(aggregate: p.Aggregate) -> tuple[Expr, ...]:
    """What the distinct calls read. Duplicates of these, within a group, change no result."""
    inputs = (pair for call in aggregate.calls if call.distinct for pair in enumerate(call.inputs))
    return tuple(dict.fromkeys(expr for position, expr in inputs if not position or not isinstance(expr, Literal)))


def first_step(aggregate: p.Aggregate, child: p.Plan) -> p.Aggregate:
    """Groups by the keys and by `distinct_inputs`."""
    calls = tuple(_partial_call(call) for call in aggregate.calls if not call.distinct)
    return p.Aggregate(child, (*aggregate.keys, *distinct_inputs(aggregate)), calls)


def second_step(aggregate: p.Aggregate, partials: p.Plan) -> p.Plan:
    """The aggregate's result, from rows shaped like those of `first_step`."""
    keys, rest = partials.columns[: len(aggregate.keys)], iter(partials.columns[len(aggregate.keys) :])
    held: dict[Expr, Expr] = {expr: next(rest) for expr in distinct_inputs(aggregate)}
    calls = tuple(
        call.map(lambda expr: held.get(expr, expr)) if call.distinct else merge_call(call, next(rest))
        for call in aggregate.calls
    )
    return finished(p.Aggregate(partials, keys, calls), aggregate.calls)
