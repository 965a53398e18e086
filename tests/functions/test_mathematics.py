import pyarrow as pa

from tests.functions import values
from tests.functions.harness import Group, LastBits, check, each_group

UNARY = ["sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "cot", "sec", "csc", "atanh"]
UNARY += ["exp", "expm1", "log10", "log1p", "cbrt"]
BINARY = ["pow", "atan2", "hypot"]
EXACT = ["sqrt(d1)", "signum(d1)", "degrees(d1)", "radians(d1)", "factorial(t1)"]
EXACT += ["ln(d1)", "log2(d1)", "log(d1, d2)", "width_bucket(d1, d2, 100, t1)", "width_bucket(n1, 10, -10, 7)"]


def small_integers():
    return pa.table({"n": [float(n) for n in range(-22, 23)]})


GROUPS = [
    Group(
        "doubles",
        values.numbers,
        [*EXACT, *(LastBits(f"{f}(d1)") for f in UNARY), *(LastBits(f"{f}(d1, d2)") for f in BINARY)],
        modes=(True,),
    ),
    Group(
        "exact results",
        small_integers,
        [
            *("pow(2, n)", "pow(n, 3)", "pow(10, abs(n))", "pow(n * n, 0.5)", "log10(pow(10, abs(n)))"),
            *(
                "log2(pow(2, n))",
                "log(10, pow(10, abs(n)))",
                "log(3, pow(3, abs(n)))",
                "cbrt(n * n * n)",
                "hypot(3 * n, 4 * n)",
            ),
            *(f"{function}(n * 0)" for function in UNARY),
        ],
        modes=(True,),
    ),
]


@each_group(GROUPS)
def test_agrees_with_spark(spark, group, ansi):
    check(spark, group, ansi)
