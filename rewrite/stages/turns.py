"""Numbers rows in turn, for a sink that deals them by their last column."""

from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import (
    ROW_NUMBER,
    Call,
    Column,
    Expr,
    Literal,
    SortKey,
    entries_of,
)
from stoker.rewrite.ir.types import LONG


def with_last(plan: p.Plan, width: int, value: Expr) -> p.Plan:
    return p.Project(plan, (*plan.columns[:width], value))


def comparable(column: Column) -> Expr:
    return entries_of(column) if column.type.kind == "map" else column


def in_turn(plan: p.Plan, count: int) -> p.Plan:
    """A task that is run again has to deal its rows alike. So, as on Spark, it sorts them first."""
    keys = (SortKey(key) for key in map(comparable, plan.columns) if not key.type.holds("map"))
    window = p.Window(plan, (), tuple(keys), (ROW_NUMBER,))
    turn = Call("Remainder", (window.columns[-1], Literal(count, LONG)), LONG, (("evalMode", "LEGACY"),))
    return with_last(window, len(plan.types), turn)
