"""A function with no differential test fails the suite.

Most are in a `Group`. One that no row-by-row expression reaches needs a test with a `runs` mark.
"""

import ast
import importlib
import pkgutil
from pathlib import Path

import pytest

import tests
from stoker.native.duckdb import registry
from tests import functions
from tests.functions.harness import native_plan
from tests.functions.ran import functions_in


def _claimed():
    """The functions in all `runs` marks. A test with that mark fails unless the engine ran them."""
    texts = [path.read_text("utf-8") for path in Path(tests.__file__).parent.rglob("test_*.py")]
    marks = (node for text in texts if "mark.runs" in text for node in ast.walk(ast.parse(text)))
    calls = (node for node in marks if isinstance(node, ast.Call) and ast.unparse(node.func) == "pytest.mark.runs")
    return {argument.value for call in calls for argument in call.args}


def test_every_function_is_compared_with_spark(spark):
    tested = _claimed()
    if spark.version < "4.3":
        pytest.skip("some functions are newer than this Spark")
    for module in pkgutil.iter_modules(functions.__path__):
        for group in getattr(importlib.import_module(f"{functions.__name__}.{module.name}"), "GROUPS", ()):
            for ansi in group.modes:
                tested |= functions_in(native_plan(spark, group, ansi))
    registered = {**registry.SCALARS, **registry.AGGREGATES, **registry.WINDOW_FUNCTIONS}
    # One lowering may serve several names, since Spark's versions name some functions differently.
    covered = {registered[name] for name in tested}
    assert sorted(name for name, lowering in registered.items() if lowering not in covered) == []
