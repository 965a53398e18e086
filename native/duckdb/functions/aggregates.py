"""Counts, sums, extremes and collections. An average arrives as a sum and a count, and a pivot as extremes."""

from stoker.native.duckdb import sql
from stoker.native.duckdb.functions.arithmetic import narrow
from stoker.native.duckdb.functions.ordering import (
    by_place,
    has_negative_zero,
    order_key,
    without_nan,
    without_negative_zero,
)
from stoker.native.duckdb.registry import ANY, ARITHMETIC, Over, aggregate, constant, scalar, unsupported
from stoker.rewrite.ir.expressions import Call, Literal
from stoker.rewrite.ir.types import DOUBLE

_BITWISE = {"BitAndAgg": "bit_and", "BitOrAgg": "bit_or", "BitXorAgg": "bit_xor"}


def _held(call: Call, value: str) -> str:
    """DuckDB's aggregates hold a nested value as a sort key, from which -0.0 comes back as 0.0."""
    return without_negative_zero(value, call.type, call.name) if call.type.is_nested else value


@aggregate("Count")
def count(call: Call, over: Over, *args: str) -> str:
    if not over.distinct and all(isinstance(arg, Literal) and arg.value is not None for arg in call.args):
        return over("count", "*")
    if over.distinct and any(arg.type.holds("map") for arg in call.args):
        raise unsupported(call, "of distinct maps")
    if len(args) == 1:
        return over("count", args[0])
    return over("count", sql.struct(list(args)), where=" AND ".join(f"{arg} IS NOT NULL" for arg in args))


@aggregate("Sum", **ARITHMETIC)
def total(call: Call, over: Over, value: str) -> str:
    """Numbers only. A decimal sum that overflows is rerun."""
    if not call.type.is_numeric:
        raise unsupported(call)
    result = over("sum", value)
    return narrow(result, call) if call.type.is_integral else result


@aggregate(*_BITWISE)
def bitwise(call: Call, over: Over, value: str) -> str:
    return over(_BITWISE[call.name], value)


@aggregate("Min", "Max")
def extreme(call: Call, over: Over, value: str) -> str:
    """An array or a struct that holds -0.0 is rerun."""
    function = call.name.lower()
    if call.type.is_nested or call.type.is_floating:  # Of 0.0 and -0.0, `arg_min` keeps the first, as Spark does.
        return over(f"arg_{function}", _held(call, value), order_key(value, call.type))
    return over(function, value)


def _at_extreme(call: Call, over: Over, extreme: str, value: str, key: str, where: str | None) -> str:
    held = sql.cast(value, DOUBLE) if call.type.kind == "float" else _held(call, value)  # That keeps -0.0.
    return over(f"arg_{extreme}_null", held, key, where=where)


@aggregate("MinBy", "MaxBy")
def value_at_extreme(call: Call, over: Over, value: str, key: str) -> str:
    """Ties go to the last row. An array, map or struct that holds -0.0 is rerun."""
    function = call.name.removesuffix("By").lower()
    return _at_extreme(call, over, function, value, order_key(key, call.args[1].type), f"{key} IS NOT NULL")


@aggregate("First", "Last", ignoreNulls=ANY)
def pick(call: Call, over: Over, value: str, place: str | None = None) -> str:
    """An array, map or struct that holds -0.0 is rerun."""
    function, skips_nulls = call.name.lower(), call.option("ignoreNulls")
    present = f"{value} IS NOT NULL" if skips_nulls else None
    if over.distinct:
        raise unsupported(call, "with DISTINCT")
    if not over.window:
        return over(function, _held(call, value), where=present)
    if over.filter:
        raise unsupported(call, "with a filter, in a window")
    if place and not call.type.is_nested:
        return _at_extreme(call, over, "min" if function == "first" else "max", value, place, present)
    return f"{function}_value({by_place(value, place)}{' IGNORE NULLS' if skips_nulls else ''}){over.window}"


def _listed(call: Call, over: Over, value: str, place: str | None = None) -> str:
    keeps_nulls = call.option("ignoreNulls") is False
    listed = over("list", by_place(value, place), where=None if keeps_nulls else f"{value} IS NOT NULL")
    return f"coalesce({listed}, [])"


@aggregate("CollectList", ignoreNulls=ANY)
def collect_list(call: Call, over: Over, value: str, place: str | None = None) -> str:
    """With DISTINCT, only where the result is sorted or counted at once."""
    value = without_negative_zero(value, call.args[0].type, call.name) if over.distinct else value
    return _listed(call, over, value, place)


@aggregate("CollectRows")
def collect_rows(call: Call, over: Over, row: str, place: str) -> str:
    """Stoker's own step in an aggregate by Spark's code."""
    return f"coalesce({over('list', by_place(row, None if isinstance(call.args[1], Literal) else place))}, [])"


@scalar("IsNaNOrNegativeZero")
def is_nan_or_negative_zero(call: Call, value: str) -> str:
    """Stoker's own step in an aggregate by Spark's code."""
    return f"(isnan({value}) OR {has_negative_zero(value, call.args[0].type)})"


@scalar("Unsorted", threshold=ANY)
def unsorted(call: Call, groups: str, *risks: str) -> str:
    """An aggregate by Spark's code is rerun if its value would show how Spark sorts many groups."""
    shows = f"{groups} >= {call.option('threshold')} AND ({' OR '.join(risks)})"
    rerun = sql.rerun("an aggregate whose value may show how Spark sorts many groups")
    return f"CASE WHEN {shows} THEN {rerun} ELSE true END"


@aggregate("CollectSet", ignoreNulls=ANY)
def collect_set(call: Call, over: Over, value: str) -> str:
    """Only where the result is sorted or counted at once. Nested floats, NaN and -0.0 may be left to Spark."""
    type_ = call.args[0].type
    if call.session.spark < (4, 3):  # These keep every NaN apart, and whichever zero comes first.
        value = without_nan(without_negative_zero(value, type_, call.name), type_, call.name)
    elif type_.is_floating:
        value = f"(CASE WHEN {value} = 0 THEN abs({value}) ELSE {value} END)"
    elif type_.holds("float", "double"):
        raise unsupported(call)
    is_plain = not (type_.is_nested or type_.is_floating) and call.option("ignoreNulls") is not False
    if is_plain and "UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING" in over.window:
        # DuckDB computes a window with DISTINCT anew for each row, and any other once for the partition.
        return f"coalesce(map_keys({Over(False, over.filter, over.window)('histogram', value)}), [])"
    return _listed(call, Over(True, over.filter, over.window), value)


@aggregate("ListAgg")
def list_agg(call: Call, over: Over, value: str, _delimiter: str, place: str | None = None) -> str:
    """Of strings, without DISTINCT or WITHIN GROUP."""
    if call.type.kind != "string" or over.distinct:
        raise unsupported(call, "of binary or distinct values")
    return over("string_agg", value, by_place(sql.text(str(constant(call, 1) or "")), place))
