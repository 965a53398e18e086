"""Where only the first ranks of a window are kept, drops most rows before they are sorted.

A row that n others of its partition precede has a rank above n. So the nth value in any sample of a partition is a
bound: rows beyond it can go, and the ranks up to n stay as they are. A partition with a smaller sample keeps its rows.
"""

from dataclasses import replace

from stoker.rewrite.analysis.estimates import estimate
from stoker.rewrite.analysis.filters import rank_limit
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import FALSE, Call, Column, Literal, SortKey, predicate, ranking
from stoker.rewrite.ir.types import BOOLEAN
from stoker.rewrite.policy import Policy

_SAMPLE_ROWS = 32_768


def _twice(plan: p.Plan) -> tuple[p.Plan, p.Plan] | None:
    """The rows, and some of those very rows, if these cost next to nothing."""
    only_moves = isinstance(plan, p.Project) and all(isinstance(expr, Column | Literal) for expr in plan.exprs)
    if only_moves or isinstance(plan, p.Union):
        pairs = list(filter(None, map(_twice, plan.children)))
        if len(pairs) < len(plan.children):
            return None
        rows, samples = zip(*pairs, strict=True)
        return plan.with_children(rows), plan.with_children(samples)
    if isinstance(plan, p.Aggregate) and _twice(plan.child) and any(isinstance(n, p.Shared) for n in p.walk(plan)):
        plan = p.Shared(plan)  # The coarsest level of a rollup.
    is_at_hand = isinstance(plan, p.Shared) or (isinstance(plan, p.Scan) and not plan.text)
    return (plan, p.Limit(plan, _SAMPLE_ROWS)) if is_at_hand else None


def _bounded(plan: p.Plan, rank: Literal, policy: Policy) -> p.Plan:
    if not isinstance(plan, p.Window):
        return p.map_children(plan, lambda child: _bounded(child, rank, policy))
    keys = (*plan.partition, *(key.value for key in plan.order[:1]))
    is_simple = all(isinstance(key, Column) and key.type.is_plain and not key.type.is_nested for key in keys)
    is_large = estimate(plan.child).unfiltered >= policy.reduction_min_rows
    if not (plan.order and is_simple and is_large and (found := _twice(plan.child))):
        return plan
    rows, some = found
    sample = p.Limit(p.Project(some, keys), _SAMPLE_ROWS)
    *partition, value = sample.columns
    order = SortKey(value, plan.order[0].descending, plan.order[0].nulls_first)
    numbered = p.Window(sample, tuple(partition), (order,), (ranking("RowNumber"),))
    bounds = p.Project(p.Filter(numbered, predicate("EqualTo", numbered.columns[-1], rank)), sample.columns)
    joined = p.Join(rows, bounds, "left", plan.partition, tuple(partition))
    beyond = predicate("LessThan" if order.descending else "GreaterThan", keys[-1], joined.columns[-1])
    kept = p.Filter(joined, predicate("Not", Call("Coalesce", (beyond, FALSE), BOOLEAN)))
    return replace(plan, child=p.Project(kept, rows.columns))


def bound_before_rank(root: p.Plan, policy: Policy) -> p.Plan:
    """Only where one task runs the region. Otherwise each task drops rows by their ranks among its own."""

    def change(plan: p.Plan) -> p.Plan:
        if isinstance(plan, p.Filter) and (found := rank_limit(plan)):
            call, rank = found
            if isinstance(call.function, Call) and call.function.name == "Rank":
                return _bounded(plan, rank, policy)
        return plan

    return p.transform(root, change) if policy.single_task_bytes is None else root
