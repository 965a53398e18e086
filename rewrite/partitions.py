"""Tells which of Spark's partitions each row is in, for the aggregates whose value depends on that.

Spark's partitions are those of the leaf that it streams. After a shuffled join they depend on Spark's plan, so those of
the leaf do as well as any. The rows of a sort, a window, an aggregate or a limit count as one partition.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from stoker.rewrite import positions
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Call, Expr, Literal, SortKey
from stoker.rewrite.ir.fragments import PARTITION_BITS, RANK_BITS
from stoker.rewrite.ir.types import INTEGER, LONG

ONLY = Literal(0, LONG)
_UNION_STRIDE = 1 << 32


class Partitioned(NamedTuple):
    """As `Positioned`. The `partition` is never NULL, and the rows of each are together in the order of the `keys`."""

    plan: p.Plan
    keys: tuple[SortKey, ...]
    partition: Expr


def _long(name: str, left: Expr, right: Expr | int) -> Call:
    return Call(name, (left, Literal(right, LONG) if isinstance(right, int) else right), LONG, (("evalMode", "ANSI"),))


def of_leaf(leaf: p.Scan | p.Input, number: Expr) -> Expr:
    """From the number of one of its rows. The rank of a row that Spark has read is its partition."""
    bits = PARTITION_BITS if isinstance(leaf, p.Scan) and leaf.by_partition else RANK_BITS
    return Call("ShiftRight", (number, Literal(bits, INTEGER)), LONG)


def slice_of(place: Expr, rows: int, slices: int) -> Expr:
    """Spark begins slice `i` at the row `i * rows // slices`."""
    return _long("IntegralDivide", _long("Add", _long("Multiply", place, slices), slices - 1), rows)


def _union(plan: p.Union, merges: bool) -> p.Plan:
    """Each partition of each input gets a number of its own, in the place of the input's."""
    cut = [_cut(child, merges) for child in plan.inputs]
    inputs = []
    for number, part in enumerate(positions.positioned(p.Union(tuple(child for child, _ in cut))).plan.children):
        assert isinstance(part, p.Project)
        own = _long("Add", _partitioned(*cut[number]).partition, number * _UNION_STRIDE)
        inputs.append(replace(part, exprs=(*part.exprs[:-2], own, part.exprs[-1])))
    return p.projected(p.Union(tuple(inputs), numbered=True), plan.columns)


def _cut(plan: p.Plan, merges: bool) -> tuple[p.Plan, Callable[[Expr], Expr] | None]:
    """A plan of the same rows, and what makes the partition of the first key of its positions."""
    match plan:
        case p.Scan() | p.Input():
            leaf = replace(plan, by_partition=True) if isinstance(plan, p.Scan) else plan
            return leaf, partial(of_leaf, leaf)
        case p.Range(start=start, step=step, rows=rows, slices=slices) if rows:
            return plan, lambda id_: slice_of(
                _long("IntegralDivide", _long("Subtract", id_, start), step), rows, slices
            )
        case p.Values(rows=values, slices=slices) if len(values) > 1:
            return plan, lambda number: slice_of(number, len(values), slices)
        case p.Union(numbered=False):
            return _union(plan, merges), lambda number: number
        case p.Filter() | p.Project() | p.Explode() | p.Expand():
            child, partition = _cut(plan.child, merges)
            return plan.with_children([child]), partition
        case p.Join() if not (merges and plan.merges) and (plan.keeps_right_columns or not plan.streams):
            sides = list(plan.children)
            sides[plan.streams], partition = _cut(sides[plan.streams], merges)
            if partition and plan.kind in ("full", ("right", "left")[plan.streams]):
                return replace(plan, merges=False).with_children(sides), lambda key: _padded(partition(key))
            return replace(plan, merges=False).with_children(sides) if partition else plan, partition
    return plan, None


def _padded(partition: Expr) -> Expr:
    """Rows that the streamed side has no match for come last."""
    return Call("Coalesce", (partition, Literal(_UNION_STRIDE - 1, LONG)), LONG)


def _partitioned(plan: p.Plan, partition: Callable[[Expr], Expr] | None) -> Partitioned:
    rows, keys = positions.positioned(plan)
    return Partitioned(rows, keys, partition(keys[0].value) if partition else ONLY)


def partitioned(plan: p.Plan, merges: bool) -> Partitioned:
    """Unless the order of sort-merge joins' keys matters to `merges`, rows come in the order of the streamed side."""
    return _partitioned(*_cut(plan, merges))
