"""Logarithms and `exp` that agree with Java's `StrictMath` to the last bit.

C's logarithm is sometimes a bit off Java's, and a quotient such as log(3, 81) then lands on the other side of a whole
number. Java specifies its result as that of fdlibm's method, so the same roundings are made here in the same order.
"""

from itertools import zip_longest

from stoker.native.duckdb.functions.binding import let
from stoker.native.duckdb.functions.floats import double
from stoker.native.duckdb.registry import scalar
from stoker.rewrite.ir.expressions import Call

# The logarithm of 2 as a sum of two doubles, and a series for atanh in its odd and even terms.
_LN2 = double(6.93147180369123816490e-01), double(1.90821492927058770002e-10)
_ODD = (6.666666666666735130e-01, 2.857142874366239149e-01, 1.818357216161805012e-01, 1.479819860511658591e-01)
_EVEN = (3.999999999940941908e-01, 2.222219843214978396e-01, 1.531383769920937332e-01)
# A series for `exp` near zero, and the decimal logarithm of 2 as a sum of two doubles.
_GROWTH = (
    1.66666666666666019037e-01,
    -2.77777777770155933842e-03,
    6.61375632143793436117e-05,
    -1.65339022054652515390e-06,
    4.13813679705723846039e-08,
)
_LOG10_2 = double(3.01029995663611771306e-01), double(3.69423907715893078616e-13)


def _series(coefficients: tuple[float, ...], variable: str = "fourth") -> str:
    first, rest = double(coefficients[0]), coefficients[1:]
    return f"({first} + {variable} * {_series(rest, variable)})" if rest else first


def _step(count: int) -> str:
    """The method chooses among its formulas by the first 20 bits of the mantissa."""
    return double(1 + count / 2**20)


def _ln(value: str) -> str:
    """Of a positive number or NaN. The number is `mantissa` times a power of two, and also (1 + f) * 2^k."""
    high, low = _LN2
    half = f"({double(0.5)} * f * f)"
    tail = let(f"s * s * {_series(_ODD)} + fourth * {_series(_EVEN)}", fourth="(s * s) * (s * s)")
    general = (
        f"CASE WHEN mantissa >= {_step(0x6147A)} AND mantissa < {_step(0x6B852)} "
        f"THEN {half} - (s * ({half} + tail) + k * {low}) ELSE s * (f - tail) - k * {low} END"
    )
    excess = (
        f"CASE WHEN mantissa < {_step(1)} OR mantissa >= {_step(0xFFFFE)} "
        f"THEN f * f * ({double(0.5)} - {double(1 / 3)} * f) - k * {low} "
        f"ELSE {let(let(general, tail=tail), s='f / (2 + f)')} END"
    )
    halved = f"CAST(mantissa >= {_step(0x6A09C)} AS DOUBLE)"
    result = let(f"k * {high} - ({excess} - f)", k=f"twos + {halved}", f=f"mantissa / (1 + {halved}) - 1")
    return _with_twos(let(result, mantissa="positive / pow(2, twos)"), value)


def _with_twos(body: str, value: str) -> str:
    """`body` sees a finite value as `positive`, and its binary exponent as `twos`."""
    # Just below a power of two, `log2` rounds up to it.
    short = "CAST(positive < pow(2, guess) AS DOUBLE)"
    twos = let(f"guess - {short}", guess="least(floor(log2(positive)), 1023)")
    return let(f"CASE WHEN isfinite(positive) THEN {let(body, twos=twos)} ELSE positive END", positive=value)


@scalar("Log", "Log2")
def log(call: Call, value: str) -> str:
    divisor = f" / ({' + '.join(_LN2)})" if call.name == "Log2" else ""
    return f"CASE WHEN {value} > 0 THEN {_ln(value)}{divisor} END"


@scalar("Logarithm")
def logarithm(_call: Call, base: str, value: str) -> str:
    return f"CASE WHEN {base} > 0 AND {value} > 0 THEN {_ln(value)} / {_ln(base)} END"


@scalar("Log1p")
def log1p(_call: Call, value: str) -> str:
    # The sum 1 + x is (1 + f) * 2^k, and `lost` makes up for its rounding. Near zero, f is x itself.
    high, low = _LN2
    half, rest = f"({double(0.5)} * f * f)", f"(k * {low} + lost * CAST(k <> 0 AS DOUBLE))"
    terms = tuple(term for pair in zip_longest(_ODD, _EVEN) for term in pair if term)
    general = let(f"{half} - (s * ({half} + s * s * {_series(terms, '(s * s)')}) + {rest})", s="f / (2 + f)")
    excess = f"CASE WHEN slight THEN {half} * (1 - {double(2 / 3)} * f) - {rest} ELSE {general} END"
    halved = f"CAST(mantissa >= {_step(0x6A09E)} AS DOUBLE)"
    near = f"x > {double(float.fromhex('-0x1.2bec4p-2'))} AND x < {double(float.fromhex('0x1.a827ap-2'))}"
    rounding = "CASE WHEN twos > 0 THEN 1 - (positive - x) ELSE x - (positive - 1) END / positive"
    result = let(
        f"k * {high} - ({excess} - f)",
        k=f"CASE WHEN {near} THEN 0 ELSE twos + {halved} END",
        f=f"CASE WHEN {near} THEN x ELSE mantissa / (1 + {halved}) - 1 END",
        lost=f"CASE WHEN x >= {double(2.0**53)} THEN 0 ELSE {rounding} END",
        slight=f"NOT ({near}) AND (mantissa < {_step(1)} OR mantissa >= {_step(0xFFFFD)})",
    )
    total = f"CASE WHEN x < {double(2.0**53)} THEN 1 + x ELSE x END"
    body = _with_twos(let(result, mantissa="positive / pow(2, twos)"), total)
    return let(
        f"CASE WHEN abs(x) < {double(2**-29)} THEN x - x * x * {double(0.5)} WHEN x > -1 THEN {body} END", x=value
    )


@scalar("Log10")
def log10(_call: Call, value: str) -> str:
    high, low = _LOG10_2
    total = f"whole * {low} + {double(4.34294481903251816668e-01)} * {_ln('positive / pow(2, whole)')} + whole * {high}"
    return f"CASE WHEN {value} > 0 THEN {_with_twos(let(total, whole='twos + CAST(twos < 0 AS DOUBLE)'), value)} END"


@scalar("Exp")
def exp(_call: Call, value: str) -> str:
    # The exponent is k * ln(2) + r. The power of two comes in halves, as the whole may be out of range.
    grown = "(1 - ((lo - r * c / (2 - c)) - hi)) * pow(2, trunc(k / 2)) * pow(2, k - trunc(k / 2))"
    body = let(let(grown, c=f"r - r * r * {_series(_GROWTH, '(r * r)')}"), r="hi - lo")
    body = let(body, hi=f"x - k * {_LN2[0]}", lo=f"k * {_LN2[1]}")
    nearest = f"trunc({double(1.44269504088896338700)} * x + sign(x) * {double(0.5)})"
    body = let(body, k=f"CASE WHEN abs(x) >= {double(float.fromhex('0x1.62e43p-2'))} THEN {nearest} ELSE 0 END")
    return let(f"CASE WHEN abs(x) < {double(2**-28)} THEN 1 + x WHEN abs(x) < 750 THEN {body} ELSE exp(x) END", x=value)
