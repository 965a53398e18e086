import math
import random

import pyarrow as pa

from tests.functions import values
from tests.functions.harness import Group, LastBits, check, each_group, guarded

UNARY = ["sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "cot", "sec", "csc", "cbrt"]
BINARY = ["atan2", "hypot"]
EXACT = ["sqrt(d1)", "signum(d1)", "degrees(d1)", "radians(d1)", "factorial(t1)", "pow(d1, 2)", "pow(d1, 0.5)"]
EXACT += [guarded(text, 1) for text in ("expm1(d1)", "atanh(d1)", "pow(d1, d2)")]
EXACT += [
    "ln(d1)",
    "log1p(d1)",
    "log2(d1)",
    "log10(d1)",
    "exp(d1)",
    "log(d1, d2)",
    "width_bucket(d1, d2, 100, t1)",
    "width_bucket(n1, 10, -10, 7)",
]


def small_integers():
    return pa.table({"n": [float(n) for n in range(-22, 23)]})


def exponents():
    """Over the whole range of `exp`, and around the points where its method changes."""
    r = random.Random("exponents")
    turns = [
        2**-28,
        math.log(2) / 2,
        float.fromhex("0x1.62e43p-2"),
        1.5 * math.log(2),
        709.782712893384,
        745.1332191019411,
    ]
    near = [sign * (turn + steps * math.ulp(turn)) for turn in turns for sign in (1, -1) for steps in range(-3, 4)]
    return pa.table({"x": near + [r.uniform(-760, 760) / r.choice([1, 1, 100, 2000, 1e9]) for _ in range(3000)]})


def increments():
    """Over the whole range of `log1p`, and around the points where its method changes."""
    r = random.Random("increments")
    steps = (0, 1, 0x6A09E, 0x6A09F, 0xFFFFC, 0xFFFFD, 0xFFFFF)
    turns = [(1 + step / 2**20) * 2.0**twos - 1 for step in steps for twos in (-9, -1, 0, 1, 6, 52, 53)]
    turns += [sign * size for sign in (1, -1) for size in (2**-54, 2**-29, float.fromhex("0x1.a827ap-2"))]
    near = [turn + count * math.ulp(turn) for turn in turns for count in (-(10**6), -2, -1, 0, 1, 2, 10**6)]
    return pa.table({"x": near + [r.uniform(-1, 1) * 2.0 ** r.choice([0, 0, r.randint(-60, 60)]) for _ in range(4000)]})


GROUPS = [
    Group("log1p", increments, ["log1p(x)"], modes=(True,)),
    Group("strict", exponents, ["exp(x)", "log10(x)", "log10(exp(x))", "ln(exp(x))", "log10(x * x)"], modes=(True,)),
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
            *("cbrt(n * n * n)", "hypot(3 * n, 4 * n)"),
            *(f"{function}(n * 0)" for function in UNARY),
        ],
        modes=(True,),
    ),
]


@each_group(GROUPS)
def test_agrees_with_spark(spark, group, ansi):
    check(spark, group, ansi)
