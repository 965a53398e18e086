"""Comparisons, logic and conditionals."""

from stoker.native.duckdb import lookups, sql
from stoker.native.duckdb.functions.binding import let
from stoker.native.duckdb.functions.ordering import order_key
from stoker.native.duckdb.registry import ANY, scalar, templates, unsupported
from stoker.rewrite.ir.expressions import Call, Literal
from stoker.rewrite.rules.keep_order_past_lists import is_looked_up

_OPERATORS = {
    "EqualTo": "=",
    "EqualNullSafe": "IS NOT DISTINCT FROM",
    "LessThan": "<",
    "LessThanOrEqual": "<=",
    "GreaterThan": ">",
    "GreaterThanOrEqual": ">=",
}

templates(
    Not="NOT {0}",
    IsNull="{0} IS NULL",
    IsNotNull="{0} IS NOT NULL",
    IsNaN="coalesce(isnan({0}), false)",
    NaNvl="CASE WHEN isnan({0}) THEN {1} ELSE {0} END",
    If="CASE WHEN {0} THEN {1} ELSE {2} END",
    NormalizeNaNAndZero="CASE WHEN {0} = 0 THEN 0 ELSE {0} END",
)


@scalar(*_OPERATORS)
def compare(call: Call, left: str, right: str) -> str:
    if call.name not in ("EqualTo", "EqualNullSafe"):
        left, right = (order_key(side, call.args[0].type) for side in (left, right))
    return f"{left} {_OPERATORS[call.name]} {right}"


@scalar("And", "Or")
def connective(call: Call, *operands: str) -> str:
    return f" {call.name.upper()} ".join(operands)


@scalar("In", legacyNullInEmptyBehavior=ANY)
def in_list(call: Call, value: str, *choices: str) -> str:
    """Not on arrays or structs."""
    if call.args[0].type.is_nested:
        raise unsupported(call, f"on {call.args[0].type}")
    if not choices:
        raise unsupported(call, "with an empty list")
    if is_looked_up(call):
        constants = {arg.value for arg in call.args[1:] if isinstance(arg, Literal)}
        return lookups.is_among(value, call.args[0].type, constants)
    return f"{value} IN ({', '.join(choices)})"


@scalar("CaseWhen")
def case_when(_call: Call, *args: str) -> str:
    branches = " ".join(f"WHEN {when} THEN {then}" for when, then in zip(args[::2], args[1::2], strict=False))
    return f"CASE {branches} ELSE {args[-1] if len(args) % 2 else 'NULL'} END"


@scalar("Coalesce")
def coalesce(_call: Call, *args: str) -> str:
    return f"coalesce({', '.join(args)})"


def _first_extreme(call: Call, args: tuple[str, ...]) -> str:
    """DuckDB's own functions turn -0.0 into 0.0, and order the NULLs inside nested values last."""
    if len(args) == 1:
        return args[0]
    beats = (" > " if call.name == "Greatest" else " < ").join(order_key(name, call.type) for name in ("rival", "best"))
    best, rival = (_first_extreme(call, half) for half in (args[: len(args) // 2], args[len(args) // 2 :]))
    return let(f"CASE WHEN best IS NULL OR {beats} THEN rival ELSE best END", best=best, rival=rival)


@scalar("Greatest", "Least")
def extreme(call: Call, *args: str) -> str:
    if not (call.type.is_floating or call.type.is_nested):
        return f"{call.name.lower()}({', '.join(args)})"
    return _first_extreme(call, args)


@scalar("AtLeastNNonNulls", n=ANY)
def at_least_n_non_nulls(call: Call, *args: str) -> str:
    present = (
        f"coalesce(NOT isnan({text}), false)" if arg.type.is_floating else f"{text} IS NOT NULL"
        for arg, text in zip(call.args, args, strict=True)
    )
    return f"coalesce(list_sum(CAST([{', '.join(present)}] AS INTEGER[])), 0) >= {call.option('n')}"


@scalar("AssertNotNull", walkedTypePath=ANY)
def assert_not_null(_call: Call, value: str) -> str:
    return f"CASE WHEN {value} IS NULL THEN {sql.rerun('a NULL where none is allowed')} ELSE {value} END"


@scalar("Untied")
def untied(_call: Call, rows: str) -> str:
    """Where ids depend on the order of sorted groups, a tie among them is rerun."""
    return f"CASE WHEN {rows} > 1 THEN {sql.rerun('sorted groups tie, and their order shows')} ELSE true END"


@scalar("MatchedTwice")
def matched_twice(_call: Call, rows: str) -> str:
    """Where a MERGE matches a row of its target more than once, Spark reruns it and raises the error."""
    return f"CASE WHEN {rows} > 1 THEN {sql.rerun('a row of the target is matched twice')} ELSE false END"


@scalar("SingleRow")
def single_row(_call: Call, value: str, rows: str) -> str:
    """The value of a scalar subquery."""
    return f"CASE WHEN {rows} > 1 THEN {sql.rerun('a scalar subquery gave several rows')} ELSE {value} END"
