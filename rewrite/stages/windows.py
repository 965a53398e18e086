"""Windows across tasks."""

from dataclasses import replace

from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Literal, WindowCall, predicate
from stoker.rewrite.stages.flows import Flow, each, is_grouped
from stoker.rewrite.stages.launcher import Launcher


def window(plan: p.Window, flow: Flow, launcher: Launcher, limit: tuple[WindowCall, Literal] | None) -> Flow:
    """With a `limit`, each task first drops the rows whose rank among its own is too high already."""

    def trimmed(child: p.Plan) -> p.Plan:
        assert limit
        ranked = replace(plan, child=child, calls=limit[:1])
        kept = p.Filter(ranked, predicate("LessThanOrEqual", ranked.columns[-1], limit[1]))
        return p.Project(kept, child.columns)

    if limit and not is_grouped(flow, plan.partition):
        flow = each(flow, trimmed)
    return each([launcher.grouped(flow, plan.partition)], lambda child: plan.with_children([child]))
