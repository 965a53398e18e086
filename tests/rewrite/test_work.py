"""The estimate behind `minInputBytes` takes little time itself."""

from stoker.planner import work
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Call
from stoker.rewrite.ir.types import Type

LONG = Type("long")


def test_key_that_is_computed_in_many_steps():
    """Each step reads both columns of the last, so there are 2 ** 40 paths to the input."""
    rows = p.Input(0, (LONG, LONG), ("a", "b"), rows=10_000)
    for _ in range(40):
        rows = p.Project(rows, tuple(Call(name=name, args=rows.columns, type=LONG) for name in ("Least", "Greatest")))
    pairs = p.Join(rows, rows, "inner", rows.columns[:1], rows.columns[:1])
    assert not work.is_less_than(1 << 20, [], pairs, None)
    assert work.is_less_than(1 << 30, [], pairs, None)
