"""Which calls can fail. A failure is what gives a region back to Spark, so DuckDB must not optimise it away."""

from weakref import WeakKeyDictionary

from stoker.native.duckdb import sql
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import AggregateCall, Call, Column, Expr, Literal, walk
from stoker.rewrite.ir.types import INTEGRAL_BITS, Type

_COLUMNS: WeakKeyDictionary[p.Plan, tuple[bool, ...]] = WeakKeyDictionary()


class FallibleName(str):
    """The name of a column whose computation can fail. DuckDB drops it if nothing above seems to need it."""


def _whole_digits(type_: Type) -> int:
    return type_.precision - type_.scale if type_.is_decimal else len(str(1 << INTEGRAL_BITS[type_.kind] - 1))


def _holds(target: Type, whole_digits: int, scale: int) -> bool:
    return target.is_decimal and _whole_digits(target) >= whole_digits and target.scale >= scale


def _cast_is_total(source: Type, target: Type) -> bool:
    if source.is_integral and target.is_integral:
        return INTEGRAL_BITS[source.kind] <= INTEGRAL_BITS[target.kind]
    if (source.is_integral or source.is_decimal) and target.is_decimal:
        return _holds(target, _whole_digits(source), source.scale)
    return source.is_numeric and target.is_floating


def _is_total(call: Call) -> bool:
    types = [arg.type for arg in call.args]
    match call.name:
        case "Cast":
            return _cast_is_total(types[0], call.type)
        case "Add" | "Subtract" if call.type.is_decimal:
            return _holds(call.type, max(map(_whole_digits, types)) + 1, max(type_.scale for type_ in types))
        case "Multiply" if call.type.is_decimal:
            return _holds(call.type, sum(map(_whole_digits, types)), sum(type_.scale for type_ in types))
        case "Add" | "Subtract" | "Multiply" | "Sum" | "UnaryMinus" | "Abs":
            return call.type.is_floating or (call.type.is_integral and call.mode != "ANSI")
        case "Divide" | "Remainder" if not call.type.is_decimal:
            divisor = call.args[1]
            return call.mode != "ANSI" or (isinstance(divisor, Literal) and divisor.value not in (0, "0.0", "-0.0"))
    return call.properties.total


def can_fail(call: Call, text: str) -> bool:
    """Whether the call itself can, given its SQL."""
    return sql.RERUN_MARK in text or not _is_total(call)


def fallible_columns(plan: p.Plan) -> tuple[bool, ...]:
    """For each column, whether it is made from something that can fail."""
    if (known := _COLUMNS.get(plan)) is None:
        known = _COLUMNS[plan] = _of_operator(plan, [fallible_columns(child) for child in plan.children])
    return known


def _of_operator(plan: p.Plan, below: list[tuple[bool, ...]]) -> tuple[bool, ...]:
    given = tuple(flag for child in below for flag in child)

    def fails(*exprs: Expr) -> bool:
        return any(
            given[part.index] if isinstance(part, Column) else isinstance(part, Call) and not _is_total(part)
            for expr in exprs
            for part in walk(expr)
        )

    def result_fails(call: Call | AggregateCall) -> bool:
        return fails(call) if isinstance(call, Call) else fails(call.function, *call.inputs)

    match plan:
        case p.Project():
            return tuple(map(fails, plan.exprs))
        case p.Expand():
            return tuple(fails(*choices) for choices in zip(*plan.projections, strict=True))
        case p.Aggregate():  # A key is computed in any case.
            return (False,) * len(plan.keys) + tuple(map(result_fails, plan.calls))
        case p.Window():
            return given + tuple(result_fails(call.function) for call in plan.calls)
        case p.Union():
            given = tuple(map(any, zip(*below, strict=False)))
        case p.Join() if not plan.keeps_right_columns:
            given = below[0]
    return (given + (False,) * len(plan.types))[: len(plan.types)]
