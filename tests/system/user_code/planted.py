"""Plants wrong translations in whichever process imports it."""

from stoker.native.duckdb import functions, registry  # noqa: F401

registry.SCALARS["Length"] = lambda _call, text: f"strlen({text})"
registry.SCALARS["Sqrt"] = lambda _call, number: f"sqrt({number}) * 1.000001"
