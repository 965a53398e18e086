"""An aggregate as two steps: partial results for any parts of its input, then their merge."""

from dataclasses import replace

from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import AggregateCall, Call, Column, Expr, Literal
from stoker.rewrite.ir.types import DOUBLE, LONG, Type

# The count, the mean, and the sum of squared deviations from that mean.
_MOMENTS = Type("struct", children=(LONG, DOUBLE, DOUBLE), names=("count", "mean", "squares"))


def _mergeable(call: AggregateCall) -> bool:
    function = call.function
    if function.name in ("First", "Last"):  # A part with no rows must not pass for a NULL value.
        return bool(function.option("ignoreNulls"))
    if function.name == "Sum":  # A partial sum that overflows to NULL would be skipped.
        return function.mode != "TRY"
    return function.properties.merge not in (None, "moments")


def _has_state(call: AggregateCall) -> bool:
    """Whether its partial result is a struct, which can be merged only once."""
    return call.function.properties.merge == "moments" and not call.function.option("step")


def _partials(call: AggregateCall) -> tuple[AggregateCall, ...]:
    function = call.function
    if function.properties.merge == "moments":
        return (replace(call, function=replace(function, type=_MOMENTS, options=(("step", "partial"),))),)
    if extreme := function.properties.extreme:
        _, key = function.args
        return call, replace(call, function=Call(extreme, (key,), key.type))
    return (call,)


def partial_calls(aggregate: p.Aggregate) -> tuple[AggregateCall, ...]:
    """What the first step computes, each once."""
    return tuple(dict.fromkeys(part for call in aggregate.calls if not call.distinct for part in _partials(call)))


def merge_call(call: AggregateCall, partial: Column, *others: Column) -> AggregateCall:
    if call.function.properties.merge == "moments":
        return AggregateCall(replace(call.function, args=(partial,), options=(("step", "merge"),)))
    if call.function.properties.merge == "sketch":
        return AggregateCall(Call("SketchUnion", (partial,), partial.type))
    if call.function.properties.merge == "count":
        return AggregateCall(Call("Sum", (partial,), LONG, (("evalMode", "ANSI"),)))
    return AggregateCall(replace(call.function, args=(partial, *others)))


def finished(merge: p.Aggregate, calls: tuple[AggregateCall, ...]) -> p.Plan:
    """A count merged from no parts at all is 0, where a sum is NULL."""
    if merge.keys:
        return merge
    zero = Literal(0, LONG)
    return p.projected(
        merge,
        (
            Call("Coalesce", (column, zero), LONG) if call.function.properties.merge == "count" else column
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
        call.distinct or call.function.properties.merge == "sketch" for call in aggregate.calls
    )


def distinct_inputs(aggregate: p.Aggregate) -> tuple[Expr, ...]:
    """What the distinct calls read. Duplicates of these, within a group, change no result."""
    inputs = (pair for call in aggregate.calls if call.distinct for pair in enumerate(call.inputs))
    return tuple(dict.fromkeys(expr for position, expr in inputs if not position or not isinstance(expr, Literal)))


def first_step(aggregate: p.Aggregate, child: p.Plan) -> p.Aggregate:
    """Groups by the keys and by `distinct_inputs`."""
    return p.Aggregate(child, (*aggregate.keys, *distinct_inputs(aggregate)), partial_calls(aggregate))


def merged(aggregate: p.Aggregate, partials: p.Plan) -> p.Aggregate:
    """Of rows that begin like those of `first_step`. It has yet to be `finished`."""
    keys, rest = partials.columns[: len(aggregate.keys)], iter(partials.columns[len(aggregate.keys) :])
    held: dict[Expr, Expr] = {expr: next(rest) for expr in distinct_inputs(aggregate)}
    results = dict(zip(partial_calls(aggregate), rest, strict=False))
    calls = tuple(
        call.map(lambda expr: held.get(expr, expr))
        if call.distinct
        else merge_call(call, *(results[part] for part in _partials(call)))
        for call in aggregate.calls
    )
    return p.Aggregate(partials, keys, calls)


def second_step(aggregate: p.Aggregate, partials: p.Plan) -> p.Plan:
    """The aggregate's result, from rows shaped like those of `first_step`."""
    return finished(merged(aggregate, partials), aggregate.calls)
