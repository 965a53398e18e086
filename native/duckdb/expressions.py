"""Expressions as DuckDB SQL.

DuckDB does not compute a value where it can infer what is asked of it, such as that a sum of numbers is not NULL, and
a failure is then lost. It infers nothing about the result of `invoke`, and computes all of its arguments. So whatever
can fail, or is made from something that can, passes through an `invoke`. All else stays open to the optimizer.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from stoker.native.duckdb import functions, passing, sql  # noqa: F401  (importing `functions` fills the registry)
from stoker.native.duckdb.fallible import FallibleName, can_fail
from stoker.native.duckdb.functions.binding import by_spark, let
from stoker.native.duckdb.functions.ordering import order_key, without_endless_times
from stoker.native.duckdb.registry import AGGREGATES, SCALARS, WINDOW_FUNCTIONS, Lowering, Over, unsupported
from stoker.native.duckdb.skipped_operands import order_of_operands, skippable
from stoker.native.duckdb.spark_calls import call_sql
from stoker.rewrite.ir.expressions import (
    AggregateCall,
    Call,
    Column,
    Expr,
    Lambda,
    Literal,
    SortKey,
    Variable,
    conjuncts,
)
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.ir.types import BOOLEAN

# A lowering sees a marker in place of a long argument. No SQL holds a NUL, so markers cannot be forged.
_MARKER = re.compile("\0([0-9]+)\0")
_LONG_ARGUMENT = 120
# DuckDB drops their tests for overflow if it sees operands that a file's statistics, true or false, show to be small.
_CHECKED = ("Add", "Subtract", "Multiply")


class _Sql(NamedTuple):
    text: str
    can_fail: bool = False
    is_hidden: bool = False

    @property
    def safe(self) -> str:
        return let("computed", computed=self.text) if self.can_fail and not self.is_hidden else self.text


def lower(expr: Expr, columns: Sequence[str], skips: frozenset[Expr] = frozenset()) -> str:
    """SQL that is safe as an operand: an atom, a function call or in parentheses. `skips` come from `skippable`."""
    return _lower(expr, columns, skips).safe


def lower_condition(expr: Expr, columns: Sequence[str]) -> str:
    """The terms stay apart, so that each can reach a scan. One may discard a row on which another would fail.

    Spark's code is asked only about rows that have passed the terms before it.
    """
    apart: list[str] = []
    in_turn: list[str] = []
    terms = conjuncts(expr)
    sides = {side for term in terms if isinstance(term, Call) and term.properties.compares for side in term.args}
    skips = skippable(terms) - sides  # DuckDB joins by a comparison only if its sides are apart.
    for term in terms:
        lowered = _lower(term, columns, skips)
        (in_turn if term.uses_spark or (in_turn and lowered.can_fail) else apart).append(lowered.safe)
    if not in_turn:
        return " AND ".join(apart)
    failures = " ".join(f"WHEN ({term}) IS NOT TRUE THEN false" for term in (*apart, *in_turn))
    return " AND ".join([*apart, let("passes", passes=f"CASE {failures} ELSE true END")])


def leaves_values_to_spark(call: Call) -> bool:
    """Whether the scalar function has a guard that needs `Call.spark`. Raises `Unsupported` if the engine lacks it."""
    return by_spark(call) in _body(call, [f"a{index}" for index in range(len(call.args))])


def _lower(expr: Expr, columns: Sequence[str], skips: frozenset[Expr] = frozenset()) -> _Sql:
    match expr:
        case Column():
            name = columns[expr.index]
            return _Sql(name, isinstance(name, FallibleName), is_hidden=True)
        case Literal():
            return _Sql(sql.literal(expr.value, expr.type))
        case Variable():
            return _Sql(f"x{expr.number}")
        case Lambda():
            parameters = ", ".join(lower(parameter, columns) for parameter in expr.parameters)
            body = _lower(expr.body, columns, skips)
            return _Sql(f"lambda {parameters}: {body.text}", body.can_fail, is_hidden=True)
        case Call():
            args, order = [_lower(arg, columns, skips) for arg in expr.args], order_of_operands(expr)
            if any(args[index].can_fail and expr.args[index] in skips for index in order[1:]):
                return _Sql(_until_null(expr, args, order, skips), can_fail=True, is_hidden=True)
            return _call(expr, args)


def _typed(body: str, call: Call) -> str:
    return f"({body})" if call.type == BOOLEAN else sql.cast(body, call.type)


def _find(table: dict[str, Lowering], call: Call) -> Lowering:
    if call.name not in table:
        raise Unsupported(f"the function {call.name}")
    passing.check_call(call)
    return table[call.name]


def _call(call: Call, args: list[_Sql]) -> _Sql:
    if not any(arg.can_fail for arg in args):
        text = _apply(call, [arg.text for arg in args])
        fails = bool(call.spark) or can_fail(call, text)
        if not fails or call.name not in _CHECKED:
            return _Sql(text, fails)
    if call.name in ("And", "Or"):
        return _Sql(_in_order(call.name, args), can_fail=True, is_hidden=True)
    # A comparison stays outside any lambda, where DuckDB can join by it. It infers nothing from a hidden operand.
    if call.properties.lazy or call.properties.compares:
        return _Sql(_apply(call, [arg.safe for arg in args]), can_fail=True, is_hidden=call.properties.compares)
    bound = [index for index, arg in enumerate(call.args) if isinstance(arg, Call | Column)]
    return _Sql(_apply(call, [arg.text for arg in args], bound), can_fail=True, is_hidden=bool(bound))


def _until_null(call: Call, args: list[_Sql], order: list[int], skips: frozenset[Expr]) -> str:
    """Computes the operands in turn, each only for the rows in which those before it have left the result open."""
    body = _apply(call, [f"o{index}" if index in order else arg.text for index, arg in enumerate(args)])
    is_open = "<> 0" if call.properties.divisor_first and call.mode != "ANSI" else "IS NOT NULL"
    for place, index in reversed(list(enumerate(order))):
        value = args[index].text
        if place and call.args[index] in skips:
            value = f"CASE WHEN {' AND '.join(f'o{earlier} {is_open}' for earlier in order[:place])} THEN {value} END"
        body = let(body, **{f"o{index}": value})
    return body


def _in_order(name: str, operands: list[_Sql]) -> str:
    """Spark goes from left to right until an operand decides. DuckDB's own AND and OR go in any order."""
    if len(operands) == 1 or not any(operand.can_fail for operand in operands):
        return "(" + f" {name.upper()} ".join(operand.text for operand in operands) + ")"
    first, rest = (_in_order(name, half) for half in (operands[: len(operands) // 2], operands[len(operands) // 2 :]))
    decides = "so_far" if name == "Or" else "NOT so_far"
    return let(f"CASE WHEN {decides} THEN so_far ELSE so_far {name.upper()} {rest} END", so_far=first)


def _body(call: Call, args: list[str]) -> str:
    body = _typed(_find(SCALARS, call)(call, *args), call)
    if "\0spark " in body.replace(by_spark(call), ""):  # Spark's code can't compute a part of the call.
        raise unsupported(call)
    return body


def _apply(call: Call, args: list[str], bound: Sequence[int] = ()) -> str:
    """A long argument that the lowering repeats is bound as well, so that nested calls stay linear in size."""
    shown = [
        f"\0{index}\0"
        if index in bound or arg.uses_spark or (len(text) > _LONG_ARGUMENT and isinstance(arg, Call))
        else text
        for index, (arg, text) in enumerate(zip(call.args, args, strict=True))
    ]
    body = _body(call, shown)
    if by_spark(call) in body:
        way_out = (
            without_endless_times(call_sql(call.spark, call.type, shown), call.type)
            if call.spark
            else sql.rerun(f"an unusual value for {call.name}")
        )
        body = body.replace(by_spark(call), way_out)
    repeated = [int(index) for index, uses in Counter(_MARKER.findall(body)).items() if uses > 1]
    names = {index: f"a{index}" for index in sorted({*bound, *repeated})}
    body = _MARKER.sub(lambda marker: names.get(int(marker[1]), args[int(marker[1])]), body)
    return let(body, **{name: args[index] for index, name in names.items()}) if names else body


def _of_many_rows(body: str, call: Call, inputs: Sequence[_Sql]) -> str:
    return _Sql(_typed(body, call), any(part.can_fail for part in inputs) or can_fail(call, body)).safe


def lower_aggregate(
    call: AggregateCall, columns: Sequence[str], window: str = "", skips: frozenset[Expr] = frozenset()
) -> str:
    function = call.function
    passing.check_keys(arg.type for arg in function.args if call.distinct)
    inputs = [_lower(expr, columns, skips) for expr in call.inputs]
    args = [part.safe for part in inputs]
    condition = args.pop() if call.filter else None
    if condition:  # Spark computes no argument for a row that the filter excludes.
        args = [
            f"(CASE WHEN {condition} THEN {text} END)" if isinstance(arg, Call) else text
            for arg, text in zip(function.args, args, strict=True)
        ]
    body = _find(AGGREGATES, function)(function, Over(call.distinct, condition, window), *args)
    return _of_many_rows(body, function, inputs)


def lower_window_function(call: Call, columns: Sequence[str], window: str) -> str:
    inputs = [_lower(arg, columns) for arg in call.args]
    return _of_many_rows(_find(WINDOW_FUNCTIONS, call)(call, window, *(part.safe for part in inputs)), call, inputs)


def lower_order(keys: Sequence[SortKey], columns: Sequence[str]) -> str:
    def one(key: SortKey) -> str:
        value = order_key(lower(key.value, columns), key.value.type)
        direction = "DESC" if key.descending else "ASC"
        return f"{value} {direction} NULLS {'FIRST' if key.nulls_first else 'LAST'}"

    passing.check_keys(key.value.type for key in keys)
    return ", ".join(map(one, keys))
