"""Decides which numberings of rows native code can do: `monotonically_increasing_id`, and the pandas API's index.

The index counts rows from 0, so it needs Spark's order. The function's values need Spark's partitions too, but any
values in the same order can stand in for them where they are only sorted or grouped by.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from stoker.planner import row_order
from stoker.planner.spark_order import ID_FUNCTION, SEQUENCE, SparkOrder, ids_made, sorted_columns
from stoker.planner.spark_plan import SparkNode, column_id, find
from stoker.rewrite.ir.functions import properties

_PASS_IDS = row_order.LIMITS | {
    *row_order.SORTS,
    SEQUENCE,
    "Filter",
    "Generate",
    "Project",
    "Window",
    "WindowGroupLimit",
}


@dataclass(frozen=True)
class Ids:
    """How an operator's ids are made. They are Spark's only if no rows tie in the sorts that are to be `checked`.

    The `holders` of a stand-in are the operators with a column of it, and there are none if the values show.
    It is `loose` if it need not even have an order, since it only breaks ties that never occur. Or it only
    `tells_apart` the rows.
    """

    checked: Set[SparkNode]
    holders: Set[SparkNode] = frozenset()
    loose: bool = False
    tells_apart: bool = False


def _computed(node: SparkNode) -> Iterator[object]:
    """The operator's expressions, but for the columns that it only passes on or sorts by."""
    fields = node.fields
    yield from (fields.condition, fields.generator, fields.left_keys, fields.right_keys, fields.partition_spec)
    yield [expr for expr in fields.project_list or () if column_id(expr) is None]
    yield [key for key in (*fields.sort_order, *fields.order_spec) if None in sorted_columns([key])]
    yield list(find(fields.window_expression, "AttributeReference", "too deep", outside="WindowExpression"))
    for function, specification in (each.children for each in find(fields.window_expression, "WindowExpression")):
        frame = specification.children[-1]
        if properties(function.kind).counts != "peers":  # A rank's arguments repeat the window's order.
            yield function
        has_offset = not all(edge.kind.startswith(("Unbounded", "CurrentRow")) for edge in frame.children)
        if has_offset and frame.field("frameType") != "RowFrame":
            yield fields.order_spec


def _holders(node: SparkNode, ids: Set[int]) -> dict[SparkNode, Set[int]]:
    """The columns of the ids in each operator that has one, or nothing if their values can show."""
    holders = {}
    while ids:
        holders[node] = ids
        above = node.parent
        if not above or not above.data.set_fields or above.fields.is_global is False:
            return {}
        if not (above.name in _PASS_IDS or above.fields.join_type) or _reads(list(_computed(above)), ids):
            return {}
        node, ids = above, above.copies(ids)
    return holders


def _reads(exprs: object, ids: Set[int]) -> bool:
    return any(part.id is None or part.id in ids for part in find(exprs, "AttributeReference", "too deep"))


def _holders_of_keys(node: SparkNode, ids: Set[int]) -> set[SparkNode]:
    """The operators with a column of the ids, if those end as the keys of groups or in MERGE's check of matches."""
    holders = {node}
    while ids and (above := node.parent) and above.data.set_fields and not _reads(list(_computed(above)), ids):
        fields = above.fields
        if fields.check_cardinality:
            clauses = [fields.matched_instructions, fields.not_matched_instructions]
            return set() if _reads([clauses, fields.not_matched_by_source_instructions], ids) else holders
        if fields.results is not None:
            return set() if _reads([fields.results, [k for k in fields.keys if column_id(k) is None]], ids) else holders
        if not (above.name in ("Filter", "Project") or above.name.endswith("Aggregate") or fields.join_type):
            break
        node, ids = above, above.copies(ids)
        holders.add(node)
    return set()


def _only_numbers(node: SparkNode, ids: Set[int]) -> bool:
    """Whether those columns are all of the operator that is not deterministic."""
    calls = list(find(node.selected, ID_FUNCTION))
    is_plain = len(node.data.chance) == 1 and len(calls) == len(ids) and node.name not in row_order.SORTS
    return is_plain or node.name == SEQUENCE


class Numbering:
    """`ids` lacks the operators whose ids only Spark can make."""

    def __init__(self, nodes: Sequence[SparkNode]) -> None:
        self.order = SparkOrder({})
        self.ids: dict[SparkNode, Ids] = {}
        for node in nodes:
            if (made := ids_made(node)) and _only_numbers(node, made) and (ids := self._plan(node, made)):
                self.ids[node] = ids

    def _plan(self, node: SparkNode, made: Set[int]) -> Ids | None:
        holders = _holders(node, made)
        is_plain = node.name == "Project" and not holders and not row_order.feeds_fold(node)
        if is_plain and (keyed := _holders_of_keys(node, made)):
            return Ids(frozenset(), keyed, tells_apart=True)
        if (not holders and node.name != SEQUENCE) or row_order.feeds_fold(node):
            return None
        # An aggregate's own order is that of Spark's hash tables.
        checked = None if node.fields.results is not None else self.order.sorts_untied(node.children[0])
        if checked is not None:
            return Ids(checked, holders.keys())
        return self._loose(holders) if holders else None

    def _loose(self, holders: dict[SparkNode, Set[int]]) -> Ids | None:
        order = self.order.with_loose(holders)
        checked: set[SparkNode] = set()
        for holder, ids in holders.items():
            reader = holder.parent
            assert reader
            if ids & sorted_columns(reader.fields.order_spec):
                return None
            if ids & sorted_columns(reader.fields.sort_order):
                if (sorts := order.sorts_untied(reader)) is None:
                    return None
                checked |= sorts
        self.order = order
        return Ids(checked, holders.keys(), loose=True)

    def is_checked(self, sort: SparkNode) -> bool:
        return any(sort in ids.checked for ids in self.ids.values())

    def lets_out_stand_in(self, root: SparkNode, nodes: Sequence[SparkNode]) -> bool:
        return any(root in ids.holders and node in nodes for node, ids in self.ids.items())
