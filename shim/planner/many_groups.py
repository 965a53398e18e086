"""Leaves to Spark the folded aggregates whose value would show that it sorts once a task has many groups.

From then on Spark folds a group's later rows into a second buffer, and merges the first into that. The tasks after its
shuffle do the same with the buffers, so the value follows the shuffle's partitions, which only Spark has.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from stoker.native.duckdb.registry import AGGREGATES
from stoker.planner import row_order
from stoker.planner.messages.plans import SparkExpression
from stoker.planner.spark_plan import SparkNode
from stoker.planner.translation import Translation
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import (
    COUNT_ROWS,
    WHOLE_PARTITION,
    AggregateCall,
    Call,
    Expr,
    Literal,
    WindowCall,
    predicate,
)
from stoker.rewrite.ir.functions import properties
from stoker.rewrite.ir.types import BOOLEAN, LONG

_ANY_ORDER = ("Average", "BitmapAndAgg", "BitmapConstructAgg", "BitmapOrAgg", "CountMinSketchAgg", "PivotFirst")


def _is_repeatable(rows: SparkNode) -> bool:
    is_sorted = any(node.name in (*row_order.SORTS, "Window") for node in rows.walk())
    return row_order.streams(rows) or not (is_sorted or row_order.is_shuffled(rows))


def threshold(step: Translation, rows: SparkNode, found: Sequence[SparkExpression]) -> int | None:
    """The number of groups at which Spark sorts, unless its value follows its plan in any case."""
    if step.node.name != "ObjectHashAggregate" or any(each.field("isDistinct") for each in found):
        return None
    return step.context.sorted_groups if _is_repeatable(rows) else None


def follows_merges(name: str) -> bool:
    if name in AGGREGATES:
        return properties(name).follows_row_order or name == "Mode"
    return name not in (*_ANY_ORDER, row_order.DELETION_VECTOR)


def _any(test: Expr) -> AggregateCall:
    return AggregateCall(Call("Max", (test,), BOOLEAN))


@dataclass(frozen=True)
class Risk:
    """The order of merges can show in a group of so many `rows`, or with a NaN or a -0.0 among its `floats`."""

    rows: int
    floats: tuple[Expr, ...] = ()

    @property
    def calls(self) -> tuple[AggregateCall, ...]:
        """What `checked` needs to know of each group."""
        return (COUNT_ROWS, *(_any(predicate("IsNaNOrNegativeZero", value)) for value in self.floats))


def checked(groups: p.Plan, plain: p.Aggregate, risk: Risk, threshold: int) -> p.Plan:
    """The same `groups`, which begin with the columns of `plain`, or a rerun."""
    rows, *odd = (groups.columns[len(plain.keys) + plain.calls.index(call)] for call in risk.calls)
    tests: list[Expr] = [predicate("GreaterThanOrEqual", rows, Literal(risk.rows, LONG)), *odd]
    counted = p.Window(
        groups, (), (), tuple(WindowCall(call, WHOLE_PARTITION) for call in (COUNT_ROWS, *map(_any, tests)))
    )
    check = predicate("Unsorted", *counted.columns[len(groups.types) :])
    return p.Project(p.Filter(counted, replace(check, options=(("threshold", threshold),))), groups.columns)
