"""Plants wrong translations, and a wrong encoder, in whichever process imports it."""

from stoker.native.duckdb import functions, registry  # noqa: F401
from stoker.native.io.writing import parquet

registry.SCALARS["Length"] = lambda _call, text: f"strlen({text})"
registry.SCALARS["Sqrt"] = lambda _call, number: f"sqrt({number}) * 1.000001"
_fitted = parquet.fitted
_SPOILERS = {"backwards": lambda table: table[::-1], "shortened": lambda table: table[1:]}
parquet.fitted = lambda table, schema: _SPOILERS.get(schema.names[0], lambda own: own)(_fitted(table, schema))
