"""Numbers rows in turn, for a sink that deals them by their last column."""

from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Call, Column, Expr, Frame, Literal, SortKey, WindowCall
from stoker.rewrite.ir.types import INTEGER, LONG, Type

_ROW_NUMBER = WindowCall(Call("RowNumber", (), LONG), Frame(rows=True, lower=None, upper=Literal(0, INTEGER)))


def with_last(plan: p.Plan, width: int, value: Expr) -> p.Plan:
    return p.Project(plan, (*plan.columns[:width], value))


def comparable(column: Column) -> Expr:
    if column.type.kind != "map":
        return column
    entry = Type("struct", children=column.type.children, names=("key", "value"))
    return Call("MapEntries", (column,), Type("array", children=(entry,)))


def in_turn(plan: p.Plan, count: int) -> p.Plan:
    """A task that is run again has to deal its rows alike. So, as on Spark, it sorts them first."""
    keys = (SortKey(key) for key in map(comparable, plan.columns) if not key.type.holds("map"))
    window = p.Window(plan, (), tuple(keys), (_ROW_NUMBER,))
    turn = Call("Remainder", (window.columns[-1], Literal(count, LONG)), LONG, (("evalMode", "LEGACY"),))
    return with_last(window, len(plan.types), turn)
