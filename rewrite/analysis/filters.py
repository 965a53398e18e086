"""What a filter's condition tells about the rows that it keeps."""

from collections.abc import Iterator

from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import (
    AggregateCall,
    Call,
    Column,
    Expr,
    Literal,
    WindowCall,
    conjuncts,
    substitute,
    walk,
)

_FLIPPED = {
    "EqualTo": "EqualTo",
    "LessThan": "GreaterThan",
    "LessThanOrEqual": "GreaterThanOrEqual",
    "GreaterThan": "LessThan",
    "GreaterThanOrEqual": "LessThanOrEqual",
}
_AT_MOST = ("EqualTo", "LessThan", "LessThanOrEqual")
_AT_LEAST = ("EqualTo", "GreaterThan", "GreaterThanOrEqual")
# As Spark's default. With a higher bound, the extra sort would remove few rows.
_MOST_RANK = 1000


def is_total(expr: Expr) -> bool:
    """Whether it has a value for any row, and so may be computed for rows that the query would not give it."""
    return all(part.properties.total for part in walk(expr) if isinstance(part, Call))


def _comparisons(condition: Expr) -> Iterator[tuple[Column, str, Literal]]:
    """The terms that compare a column with a constant, as if the column were written first."""
    for term in conjuncts(condition):
        match term:
            case Call(name, (Column() as column, Literal() as bound)) if name in _FLIPPED:
                yield column, name, bound
            case Call(name, (Literal() as bound, Column() as column)) if name in _FLIPPED:
                yield column, _FLIPPED[name], bound


def _lies_below(lower: Expr, upper: Expr) -> bool:
    """Whether some column is less in all the rows of the one condition than in those of the other."""
    for column, below, most in _comparisons(lower):
        for other, above, least in _comparisons(upper):
            if column != other or most.type != least.type or below not in _AT_MOST or above not in _AT_LEAST:
                continue
            if isinstance(most.value, int) and isinstance(least.value, int):
                if most.value - (below == "LessThan") < least.value + (above == "GreaterThan"):
                    return True
            elif below == above and column.type.kind == "string" and column.type.is_plain and most != least:
                return True
    return False


def exclude_each_other(one: Expr, other: Expr) -> bool:
    """Whether it is sure that no row passes both."""
    return _lies_below(one, other) or _lies_below(other, one)


def _looks_back(call: WindowCall) -> bool:
    """Whether its value for a row is the same without the rows that follow."""
    if not isinstance(call.function, AggregateCall):
        return call.function.properties.is_rank
    return call.frame.rows and call.frame.upper is not None and int(str(call.frame.upper.value)) <= 0


def rank_limit(plan: p.Filter) -> tuple[WindowCall, Literal] | None:
    """If the filter keeps only the first ranks of the window beneath it: that rank, and its bound."""
    condition, below = plan.condition, plan.child
    while isinstance(below, p.Project):
        condition, below = substitute(condition, below.exprs), below.child
    if not isinstance(below, p.Window) or not all(map(_looks_back, below.calls)):
        return None
    calls = dict(zip(below.columns[len(below.child.types) :], below.calls, strict=True))
    for column, name, bound in _comparisons(condition):
        is_low = name in _AT_MOST and isinstance(bound.value, int) and bound.value <= _MOST_RANK
        if is_low and (call := calls.get(column)) and isinstance(call.function, Call):
            return call, bound
    return None
