"""DuckDB writes out the projections between a join and an aggregate as one, which can double with each of them."""

from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Column, walk

_MOST_PARTS_ADDED = 1000


def swells(plan: p.Plan) -> bool:
    """Whether one of its columns, as an expression over the join beneath, is far longer than the projections are."""
    projections = []
    while isinstance(plan, p.Project | p.Filter):
        projections += [plan] if isinstance(plan, p.Project) else []
        plan = plan.child
    if not isinstance(plan, p.Join) or len(projections) < 2:
        return False
    sizes, written = [1] * len(plan.types), 0
    for projection in reversed(projections):
        parts = [list(walk(expr)) for expr in projection.exprs]
        sizes = [sum(sizes[part.index] if isinstance(part, Column) else 1 for part in own) for own in parts]
        written += max(map(len, parts), default=0)
    return max(sizes, default=0) > written + _MOST_PARTS_ADDED
