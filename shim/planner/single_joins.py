"""The join for a correlated scalar subquery: a left join in which a second match is an error."""

from dataclasses import replace

from stoker.rewrite import positions
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import (
    COUNT_ROWS,
    TRUE,
    WHOLE_PARTITION,
    AggregateCall,
    Call,
    Expr,
    WindowCall,
    shift,
    substitute,
)
from stoker.rewrite.ir.types import BOOLEAN


def _checked(plan: p.Plan, columns: tuple[Expr, ...]) -> p.Plan:
    """The plan's last column counts each row's matches."""
    return p.projected(p.Filter(plan, Call("SingleRow", (TRUE, plan.columns[-1]), BOOLEAN)), columns)


def _counted_by_key(join: p.Join) -> p.Plan:
    values = (AggregateCall(Call("First", (own,), own.type, (("ignoreNulls", True),))) for own in join.right.columns)
    groups = p.Aggregate(join.right, join.right_keys, (*values, COUNT_ROWS))
    left, keys = len(join.left.types), len(join.right_keys)
    joined = replace(join, right=groups, right_keys=groups.columns[:keys], meets_one=True)
    return _checked(joined, (*joined.columns[:left], *joined.columns[left + keys : -1]))


def _counted_by_row(join: p.Join) -> p.Plan:
    left, keys = positions.positioned(join.left)
    own = (*join.left.columns, *(shift(column, len(left.types)) for column in join.right.columns))
    joined = replace(join, left=left, condition=join.condition and substitute(join.condition, own))
    return _checked(p.Window(joined, (positions.place(keys),), (), (WindowCall(COUNT_ROWS, WHOLE_PARTITION),)), own)


def single(join: p.Join) -> p.Plan:
    """The rows of this left join, or a rerun, in which Spark raises its error."""
    return _counted_by_row(join) if join.condition else _counted_by_key(join)
