"""Where a column's values come from."""

from collections.abc import Iterator

from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Column, Expr


def _column(position: int, expr: Expr) -> list[tuple[int, int]]:
    return [(position, expr.index)] if isinstance(expr, Column) else []


def origins(plan: p.Plan, index: int) -> list[tuple[int, int]]:
    """The children's columns that are copied to output column `index`, as (child's position, column).

    Dropping a child's rows with some value in that column only drops output rows with that value. That fails
    under a limit, on the padded side of an outer join and inside a shared subplan, so there the list is empty.
    """
    match plan:
        case p.Filter() | p.Sort():
            return [(0, index)]
        case p.Project():
            return _column(0, plan.exprs[index])
        case p.Aggregate() if index < len(plan.keys):
            return _column(0, plan.keys[index])
        case p.Explode() if index < len(plan.child.types):
            return [(0, index)]
        case p.Window() if plan.columns[index] in plan.partition:
            return [(0, index)]
        case p.Union():
            return [(position, index) for position in range(len(plan.inputs))]
        case p.Join() if index < len(plan.left.types):
            return [] if plan.kind in ("right", "full") else [(0, index)]
        case p.Join(kind="inner" | "right"):
            return [(1, index - len(plan.left.types))]
    return []


def scan_columns(plan: p.Plan, index: int) -> Iterator[tuple[p.Scan, int]]:
    """The scanned columns at the end of `origins`."""
    if isinstance(plan, p.Scan) and index < len(plan.fields):
        yield plan, index
    for position, column in origins(plan, index):
        yield from scan_columns(plan.children[position], column)


def copied_column(plan: p.Plan, index: int) -> tuple[p.Scan, int] | None:
    """The one scanned column that holds each value of this one, apart from NULL."""
    match plan:
        case p.Scan() if index < len(plan.fields):
            return plan, index
        case p.Filter() | p.Sort() | p.Limit() | p.Shared() | p.Tally():
            return copied_column(plan.child, index)
        case p.Project() if isinstance(source := plan.exprs[index], Column):
            return copied_column(plan.child, source.index)
        case p.Aggregate() if index < len(plan.keys) and isinstance(source := plan.keys[index], Column):
            return copied_column(plan.child, source.index)
        case p.Join() if index < len(plan.left.types):
            return copied_column(plan.left, index)
        case p.Join() if plan.keeps_right_columns:
            return copied_column(plan.right, index - len(plan.left.types))
    return None


def reducible_sides(join: p.Join) -> tuple[int, ...]:
    """The sides whose rows have no effect on the result unless their keys occur on the other side."""
    sides = {"inner": (0, 1), "semi": (0, 1), "left": (1,), "anti": (1,), "existence": (1,), "right": (0,)}
    return sides.get(join.kind, ())


def keys_of(join: p.Join, side: int) -> tuple[Expr, ...]:
    return join.right_keys if side else join.left_keys
