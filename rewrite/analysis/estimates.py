"""Rough sizes of plans. They choose what to measure first; no answer depends on them."""

import math
from dataclasses import dataclass

from stoker.rewrite.analysis.lineage import origins
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Call, Column, Expr, Literal, conjuncts
from stoker.rewrite.ir.functions import properties
from stoker.rewrite.ir.types import Type

_WIDTHS = {"boolean": 1, "byte": 1, "short": 2, "integer": 4, "float": 4, "date": 4, "decimal": 16, "string": 24}
_GROUPS_PER_ROW = 0.2
_ELEMENTS_PER_ROW = 4


@dataclass(frozen=True)
class Estimate:
    """`unfiltered` is the number of rows there would be if no filter dropped any."""

    rows: float
    unfiltered: float

    @property
    def kept(self) -> float:
        return min(1.0, self.rows / self.unfiltered) if self.unfiltered else 1.0

    @property
    def plausible(self) -> float:
        """More rows than are expected, for a choice where too low a guess is the dearer mistake."""
        return math.sqrt(self.rows * max(self.rows, self.unfiltered))

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.rows * factor, self.unfiltered * factor)


def width(type_: Type) -> int:
    """Bytes for one value, in Arrow."""
    if type_.is_nested:
        return sum(map(width, type_.children)) * (1 if type_.kind == "struct" else _ELEMENTS_PER_ROW) + 4
    return _WIDTHS.get(type_.kind, 8)


def selectivity(condition: Expr) -> float:
    if not isinstance(condition, Call):
        return 0.5
    match condition.name:
        case "And":
            return math.prod(map(selectivity, condition.args))
        case "Or":
            return min(1.0, sum(map(selectivity, condition.args)))
        case "Not":
            return max(0.1, 1 - selectivity(condition.args[0]))
        case "In":
            return min(0.4, properties("EqualTo").keeps * (len(condition.args) - 1))
    if len(condition.args) == 2 and all(isinstance(arg, Column) for arg in condition.args):
        return 0.6
    return condition.properties.keeps


def _join(join: p.Join) -> Estimate:
    """Takes the smaller table for a dimension that the larger one refers to by a key."""
    left, right = estimate(join.left), estimate(join.right)
    if join.kind == "semi":
        return Estimate(left.rows * right.kept, left.unfiltered)
    if not join.keeps_right_columns:
        return left
    if not join.left_keys:
        return Estimate(left.rows * right.rows, left.unfiltered * right.unfiltered)
    unfiltered = max(left.unfiltered, right.unfiltered)
    preserved = {"inner": 0.0, "left": left.rows, "right": right.rows, "full": left.rows + right.rows}[join.kind]
    return Estimate(max(preserved, unfiltered * left.kept * right.kept), unfiltered)


def _estimate(plan: p.Plan) -> Estimate:
    match plan:
        case p.Scan() | p.Range():
            return Estimate(plan.rows, plan.rows)
        case p.Input():
            return Estimate(plan.rows, max(plan.rows, plan.unfiltered_rows))
        case p.Values():
            return Estimate(len(plan.rows), len(plan.rows))
        case p.Join():
            return _join(plan)
        case p.Union():
            parts = [estimate(child) for child in plan.inputs]
            return Estimate(sum(part.rows for part in parts), sum(part.unfiltered for part in parts))
    child = estimate(plan.children[0])
    match plan:
        case p.Filter():
            return Estimate(child.rows * selectivity(plan.condition), child.unfiltered)
        case p.Aggregate():
            return child.times(_GROUPS_PER_ROW) if plan.keys else Estimate(1, 1)
        case p.Expand():
            return child.times(len(plan.projections))
        case p.Explode():
            return child.times(_ELEMENTS_PER_ROW)
        case p.Limit() if plan.count is not None:
            return Estimate(min(child.rows, plan.count), child.unfiltered)
    return child


def estimate(plan: p.Plan) -> Estimate:
    """Kept on the node itself, as `cached_property` would: equal plans of two queries may differ in size."""
    if "estimate" not in plan.__dict__:
        plan.__dict__["estimate"] = _estimate(plan)
    known: Estimate = plan.__dict__["estimate"]
    return known


def estimated_bytes(plan: p.Plan) -> float:
    return estimate(plan).rows * max(1, sum(map(width, plan.types)))


def distinct_values(plan: p.Plan, value: Expr) -> float:
    """At most about this many, among the plan's rows. Infinite if nothing is known."""
    if not isinstance(value, Column):
        return 1 if isinstance(value, Literal) else math.inf
    if isinstance(plan, p.Scan):
        return (value.index < len(plan.spans) and plan.spans[value.index]) or math.inf
    for condition in conjuncts(plan.condition) if isinstance(plan, p.Filter) else ():
        match condition:
            case Call(name="EqualTo" | "In", args=(column, *choices)) if column == value:
                if all(isinstance(choice, Literal) for choice in choices):
                    return len(choices)
    below = ((plan.children[position], index) for position, index in origins(plan, value.index))
    return sum(distinct_values(child, child.columns[index]) for child, index in below) or math.inf


def known_groups(plan: p.Aggregate) -> float:
    """A key that the files tell nothing about counts as one value."""
    return math.prod(filter(math.isfinite, (distinct_values(plan.child, key) for key in plan.keys)))
