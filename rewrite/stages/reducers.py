"""Leaves out the reducers that save nothing once it is known where rows move."""

from collections.abc import Callable

from stoker.rewrite.ir import plans as p
from stoker.rewrite.rules.reduce_by_semi_joins import without_single_uses


def _without(root: p.Plan, is_idle: Callable[[p.Join], bool]) -> p.Plan:
    """The reducers that save work stay, with the ones that make their dimensions small."""
    savers = (node.right for node in p.walk(root) if isinstance(node, p.Join) and node.reducer == "work")
    needed = {node for dimension in savers for node in p.walk(dimension)}

    def needful(plan: p.Plan, rebuilt: p.Plan) -> p.Plan:
        idle = isinstance(plan, p.Join) and plan.reducer == "movement" and plan not in needed and is_idle(plan)
        return rebuilt.children[0] if idle else rebuilt

    return without_single_uses(p.rebuild(root, needful))


def for_one_task(root: p.Plan) -> p.Plan:
    """Within a task no rows move, and the engine orders the joins itself."""
    return _without(root, lambda _: True)


def for_ranges(root: p.Plan) -> p.Plan:
    """The same goes for a dimension that each task reads itself, if it also does the join that the reducer is for."""
    reducers = {node for node in p.walk(root) if isinstance(node, p.Join) and node.reducer}
    joined = {child for node in p.walk(root) for child in node.children[: 1 if node in reducers else None]}
    return _without(root, lambda join: isinstance(join.right, p.Shared) and join.right in joined)
