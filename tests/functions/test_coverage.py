"""A function with no differential test fails the suite."""

import importlib
import pkgutil
from dataclasses import fields

import pytest

from stoker.native.duckdb import registry
from stoker.rewrite.ir.expressions import Call
from stoker.rewrite.ir.nodes import Node
from tests import functions
from tests.functions.harness import native_plan

# No row-by-row expression reaches these. Each is run by the test named.
TESTED_IN_QUERIES = {
    "SingleRow": "tests/queries/test_operators.py",
    "MatchedTwice": "tests/lakehouse/test_merges.py",
    "Untied": "tests/queries/test_row_ids.py",
    "JsonTuple": "tests/functions/test_json.py",
    "Place": "tests/queries/test_picks.py",
    **dict.fromkeys(("CollectRows", "IsNaNOrNegativeZero", "Unsorted"), "tests/queries/test_folds.py"),
    **dict.fromkeys(("CsvLine", "JsonLine"), "tests/queries/test_text_writes.py"),
    "UserFunction": "tests/system/test_user_functions.py",
    "AssertNotNull": "tests/functions/test_predicates.py",
    "AtLeastNNonNulls": "tests/functions/test_predicates.py",
    "MakeDecimal": "tests/functions/test_predicates.py",
    "UnscaledValue": "tests/functions/test_predicates.py",
    "NormalizeNaNAndZero": "tests/functions/test_predicates.py",
    "PreciseTimestampConversion": "tests/functions/test_datetimes.py",
    "ToPrettyString": "tests/functions/test_casts.py",
    **dict.fromkeys(("HyperLogLogPlusPlus", "SketchUnion", "SketchEstimate"), "tests/functions/test_sketches.py"),
}


def _collect(value, seen):
    if isinstance(value, tuple):
        for item in value:
            _collect(item, seen)
    elif isinstance(value, Node) and value not in seen:
        seen.add(value)
        _collect(tuple(getattr(value, field.name) for field in fields(value)), seen)


def test_every_function_is_compared_with_spark(spark):
    seen = set()
    if spark.version < "4.3":
        pytest.skip("some functions are newer than this Spark")
    for module in pkgutil.iter_modules(functions.__path__):
        for group in getattr(importlib.import_module(f"{functions.__name__}.{module.name}"), "GROUPS", ()):
            for ansi in group.modes:
                _collect(native_plan(spark, group, ansi), seen)
    tested = {node.name for node in seen if isinstance(node, Call)} | TESTED_IN_QUERIES.keys()
    registered = {**registry.SCALARS, **registry.AGGREGATES, **registry.WINDOW_FUNCTIONS}
    # One lowering may serve several names, since Spark's versions name some functions differently.
    covered = {registered[name] for name in tested}
    assert sorted(name for name, lowering in registered.items() if lowering not in covered) == []
