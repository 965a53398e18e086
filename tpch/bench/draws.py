"""Random values for the jobs' data. Each follows from a row's key and a salt, so every run makes the same rows."""

from collections.abc import Sequence

from pyspark.sql import Column
from pyspark.sql import functions as F


def draw(salt: str, modulus: int, key: str = "id") -> Column:
    return F.pmod(F.xxhash64(key, F.lit(salt)), F.lit(modulus))


def pick(salt: str, values: Sequence[object], key: str = "id") -> Column:
    return F.array(*[F.lit(value) for value in values])[draw(salt, len(values), key).cast("int")]
