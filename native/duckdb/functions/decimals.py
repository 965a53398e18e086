"""Spark's decimal rules. Where a step on the way to the result passes 38 digits, Spark's code takes the row."""

from stoker.native.duckdb import sql
from stoker.native.duckdb.functions.binding import let, or_spark
from stoker.native.duckdb.registry import ANY, scalar
from stoker.rewrite.ir.expressions import Call
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.ir.types import MAX_PRECISION, Type, decimal

INT64_DIGITS = 18
# A double holds every integer of this many digits, and every power of ten up to this one.
_DOUBLE_DIGITS = 15
_DOUBLE_SCALE = 22
# Up to this scale, a short decimal is never so near the middle of two floats that a double blurs the side.
FLOAT_SCALE = 12


def unit(scale: int) -> str:
    """10 to the power of -scale."""
    return sql.literal(1, decimal(max(scale, 1), scale))


def fit(value: str, type_: Type, raises: bool) -> str:
    """Rounds half away from zero to the type. What does not fit is an error or NULL."""
    return f"{'CAST' if raises else 'TRY_CAST'}({value} AS {sql.type_name(type_)})"


def _if_short(value: str, type_: Type, quick: str, general: str) -> str:
    """`quick` where a double holds both the decimal's digits and its power of ten exactly."""
    if type_.precision <= _DOUBLE_DIGITS:
        return quick
    if type_.scale > _DOUBLE_SCALE:
        return general
    low, high = (sql.literal(sign * (10**_DOUBLE_DIGITS - 1), type_) for sign in (-1, 1))
    return f"CASE WHEN {value} BETWEEN {low} AND {high} THEN {quick} ELSE {general} END"


def to_float(value: str, source: Type, target: Type) -> str:
    """DuckDB divides the digits by a power of ten, which rounds once only while both are exact as doubles."""
    parsed = sql.cast(f"CAST({value} AS VARCHAR)", target)
    if target.kind == "float" and source.scale > FLOAT_SCALE:
        return parsed
    return _if_short(value, source, sql.cast(f"CAST({value} AS DOUBLE)", target), parsed)


def unscaled(value: str, type_: Type) -> str:
    """The digits of a decimal as a BIGINT, or as a HUGEINT past 18 digits. Dividing 128 bits is slow, and avoided."""
    integer = "BIGINT" if type_.precision <= INT64_DIGITS else "HUGEINT"
    if type_.scale == 0:
        return f"CAST({value} AS {integer})"
    if type_.precision + type_.scale <= INT64_DIGITS:
        return f"CAST({value} * {10**type_.scale} AS {integer})"
    quick = f"CAST(CAST({value} AS DOUBLE) * 1e{type_.scale} AS BIGINT)"
    general = f"CAST(replace(CAST({value} AS VARCHAR), '.', '') AS {integer})"
    return f"({_if_short(value, type_, quick, general)})"


def scaled(digits: str, type_: Type) -> str:
    """The decimal that has these digits."""
    whole = sql.cast(digits, decimal(INT64_DIGITS if type_.precision <= INT64_DIGITS else MAX_PRECISION, 0))
    return f"({whole} * {unit(type_.scale)})" if type_.scale else whole


def _exact(call: Call, value: str, digits: int) -> str:
    """A result that needs no rounding, and has up to so many digits. If it overflows, so does Spark's."""
    raises = call.mode == "ANSI"
    return fit(value if raises or digits <= MAX_PRECISION else f"try({value})", call.type, raises)


def _rounded_if(call: Call, fits: str, value: str, left: str, right: str) -> str:
    return or_spark(call, f"CASE WHEN {fits} THEN {fit(value, call.type, raises=False)} END", left, right)


def add(call: Call, left: str, right: str) -> str:
    types, total = [arg.type for arg in call.args], f"{call.name.lower()}({left}, {right})"
    scale = max(type_.scale for type_ in types)
    widths = [type_.precision - type_.scale + scale for type_ in types]
    if max(widths) < MAX_PRECISION or (max(widths) == MAX_PRECISION and scale == call.type.scale):
        return _exact(call, total, max(widths) + 1)
    fits = (
        f"abs({value}) < {sql.literal(5 * 10 ** (MAX_PRECISION - scale + type_.scale) // 10, type_)}"
        for value, type_, width in zip((left, right), types, widths, strict=True)
        if width >= MAX_PRECISION
    )
    return _rounded_if(call, " AND ".join(fits), total, left, right)


def multiply(call: Call, left: str, right: str) -> str:
    a, b = (arg.type for arg in call.args)
    digits, scale = a.precision + b.precision, a.scale + b.scale
    if scale > MAX_PRECISION:
        raise Unsupported("a decimal product with more than 38 fractional digits")
    # DuckDB would keep it to 18 digits.
    is_capped = min(digits, call.type.precision) > INT64_DIGITS >= max(a.precision, b.precision)
    product = f"multiply({sql.cast(left, decimal(INT64_DIGITS + 1, a.scale)) if is_capped else left}, {right})"
    if digits <= MAX_PRECISION or scale == call.type.scale:
        return _exact(call, product, digits)
    fits = f"abs(CAST({left} AS DOUBLE) * CAST({right} AS DOUBLE)) < 0.99e{MAX_PRECISION - scale}"
    return _rounded_if(call, fits, product, left, right)


def _divide_in_halves(shift: int, general: str) -> str:
    """Divides `n` by `d` in two steps of 64 bits where both are small enough, which is several times faster."""
    first, second = 10 ** (shift // 2), 10 ** (shift - shift // 2)
    limit = 8 * 10**INT64_DIGITS // second
    halves = let(
        f"CAST(n // d AS HUGEINT) * {second} + (n % d * {second} + sign(n) * (abs(d) // 2)) // d",
        n=f"CAST(n AS BIGINT) * {first}",
        d="CAST(d AS BIGINT)",
    )
    return f"CASE WHEN abs(n) < {limit} AND abs(d) < {limit} THEN {halves} ELSE {general} END"


def divide(call: Call, left: str, right: str) -> str:
    """Long division on the digits, with half the divisor added to round. The divisor is not zero."""
    a, b = (arg.type for arg in call.args)
    shift = call.type.scale - a.scale + b.scale
    if not 0 <= shift < MAX_PRECISION:
        raise Unsupported(f"dividing {a} by {b}")
    widest = max(a.precision + shift + 1, b.precision)
    integer = "BIGINT" if widest <= INT64_DIGITS else "HUGEINT"

    def quotient(dividend: str) -> str:
        shifted = f"multiply(CAST({dividend} AS {integer}), {10**shift})"
        return let("add(n, sign(n) * (abs(d) // 2)) // d", n=shifted, d=f"CAST(d AS {integer})")

    digits, can_overflow = quotient("n"), a.precision + shift > MAX_PRECISION
    if can_overflow:
        room = 10 ** (MAX_PRECISION - shift) - 1
        in_two = f"CAST(n // d AS HUGEINT) * {10**shift} + {quotient('n % d')}"
        digits = (
            f"CASE WHEN abs(n) < {room} THEN {digits} WHEN greatest(abs(d), abs(n // d)) < {room} THEN {in_two} END"
        )
    if integer == "HUGEINT" and 0 < shift < 2 * _DOUBLE_DIGITS:
        digits = _divide_in_halves(shift, digits)
    digits = let(digits, n=unscaled(left, a), d=unscaled(right, b))
    wide = decimal(INT64_DIGITS if widest <= INT64_DIGITS else MAX_PRECISION, call.type.scale)
    result = fit(scaled(digits, wide), call.type, call.mode == "ANSI")
    return or_spark(call, result, left, right) if can_overflow else result


def aligned(call: Call, left: str, right: str) -> tuple[str, str, Type]:
    """The digits of both operands at one scale, and the type of such digits. NULL for more than 38 of them."""
    scale = max(arg.type.scale for arg in call.args)
    common = decimal(aligned_digits(call), scale)
    return unscaled(fit(left, common, raises=False), common), unscaled(fit(right, common, raises=False), common), common


def aligned_digits(call: Call) -> int:
    types = [arg.type for arg in call.args]
    return max(type_.precision - type_.scale for type_ in types) + max(type_.scale for type_ in types)


@scalar("UnscaledValue")
def unscaled_value(call: Call, value: str) -> str:
    return unscaled(value, call.args[0].type)


@scalar("MakeDecimal", precision=ANY, scale=ANY, nullOnOverflow=ANY)
def make_decimal(call: Call, digits: str) -> str:
    return fit(scaled(digits, call.type), call.type, not call.option("nullOnOverflow"))
