"""Which functions a plan calls, and which the workers were given."""

import json
import tempfile
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

from stoker.native.replay.saved import tasks_in
from stoker.rewrite.ir import codec
from stoker.rewrite.ir.expressions import Call
from stoker.rewrite.ir.fragments import Fragment
from stoker.rewrite.ir.nodes import Node
from tests import sessions
from tests.oracle import configured


def functions_in(root):
    seen, pending = set(), [root]
    while pending:
        if isinstance(value := pending.pop(), tuple):
            pending += value
        elif isinstance(value, Node) and value not in seen:
            seen.add(value)
            pending += (getattr(value, field.name) for field in fields(value))
    return {node.name for node in seen if isinstance(node, Call)}


@contextmanager
def running(spark, names):
    """Fails unless each of these functions is in a fragment that a worker starts meanwhile."""
    with tempfile.TemporaryDirectory(dir=sessions.SCRATCH) as folder:
        with configured(spark, {"spark.stoker.debug.saveFragments": folder}):
            yield
        texts = {json.loads((task / "task.json").read_text("utf-8"))["fragment"] for task in tasks_in(Path(folder))}
    missing = set(names) - functions_in(tuple(codec.loads(text, Fragment) for text in texts))
    assert not missing, f"no fragment called {sorted(missing)}"
