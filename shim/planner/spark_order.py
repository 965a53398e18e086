"""Where the positions of native rows are in the very order in which Spark has those rows on one machine."""

from collections.abc import Mapping, Set
from typing import TypeAlias

from stoker.planner import row_order
from stoker.planner.messages.plans import SparkExpression
from stoker.planner.spark_plan import SparkNode, column_id

SEQUENCE = "AttachDistributedSequence"
ID_FUNCTION = "MonotonicallyIncreasingID"
# For each of its parts, the columns that hold it.
Key: TypeAlias = tuple[frozenset[int], ...]

_KEEP_KEYS = row_order.LIMITS | {*row_order.SORTS, SEQUENCE, "Filter", "Project", "Window", "WindowGroupLimit"}
_KEEP_ORDER = row_order.ROW_BY_ROW - {"Coalesce"} | {SEQUENCE}
_ONLY_FILTER = ("LeftSemi", "LeftAnti", "ExistenceJoin")


def ids_made(node: SparkNode) -> set[int]:
    """The columns in which the operator numbers its rows."""
    if node.name == SEQUENCE and node.children:
        return {node.ids[0]}
    aliases = (expr for expr in node.selected or () if expr.kind == "Alias")
    return {alias.id or 0 for alias in aliases if alias.children[0].kind == ID_FUNCTION}


def sorted_columns(keys: list[SparkExpression]) -> set[int | None]:
    return {column_id(key.children[0]) for key in keys}


def _group_key(aggregate: SparkNode) -> Key:
    def bare(expr: SparkExpression) -> bytes:
        return (expr.children[0] if expr.kind == "Alias" else expr).fingerprint

    results = list(zip(map(bare, aggregate.fields.results or ()), aggregate.ids, strict=True))
    return tuple(frozenset(id_ for own, id_ in results if own == bare(key)) for key in aggregate.fields.keys)


def _holds_groups(node: SparkNode) -> bool:
    while node.name in ("Filter", "Project") and node.children:
        (node,) = node.children
    return node.fields.results is not None


def _takes_a_stage(node: SparkNode) -> bool:
    """Whether adaptive execution may measure the operator's rows, and then plan again."""
    if node.children:
        return node.name not in _KEEP_ORDER or node.name in row_order.LIMITS
    return node.kind == "stage" or node.data.cached or node.name == "InMemoryTableScan"


def may_swap_sides(join: SparkNode) -> bool:
    """Whether Spark may broadcast the other side after all, once it knows the size of the one that it has chosen."""
    fields, streamed = join.fields, row_order.streamed_side(join)
    if fields.join_type not in ("Inner", "Cross") or not any(map(_takes_a_stage, join.children[1 - streamed].walk())):
        return False
    if "broadcast" in fields.hints:
        return fields.hints[streamed] == "broadcast"
    return not fields.small_sides or fields.small_sides[streamed]


class SparkOrder:
    """`loose` has, for an operator, the ids among its columns that number rows in an order that only Spark knows."""

    def __init__(self, loose: Mapping[SparkNode, Set[int]]) -> None:
        self._loose = loose
        self._keys: dict[SparkNode, list[Key]] = {}
        self._untied: dict[SparkNode, frozenset[SparkNode] | None] = {}

    def with_loose(self, more: Mapping[SparkNode, Set[int]]) -> "SparkOrder":
        return SparkOrder({**self._loose, **{node: ids | self._loose.get(node, set()) for node, ids in more.items()}})

    def is_unique(self, node: SparkNode, columns: Set[int | None]) -> bool:
        """Whether no two of the operator's rows agree on all these columns."""
        return any(all(part & columns for part in key) for key in self._unique_keys(node))

    def _unique_keys(self, node: SparkNode) -> list[Key]:
        if node not in self._keys:
            keys: list[Key] = [(frozenset({id_}),) for id_ in ids_made(node) - self._loose.get(node, set())]
            if node.fields.results is not None:
                keys.append(_group_key(node))
            elif node.name in _KEEP_KEYS and node.children:
                keys += [tuple(map(node.copies, key)) for key in self._unique_keys(node.children[0])]
            self._keys[node] = [key for key in keys if all(key)]
        return self._keys[node]

    def own_keys(self, sort: SparkNode) -> list[SparkExpression]:
        """A sort's keys, up to the first loose id."""
        keys, loose = sort.fields.sort_order, self._loose.get(sort.children[0], set())
        return keys[: next((place for place, key in enumerate(keys) if sorted_columns([key]) <= loose), None)]

    def is_sparks(self, node: SparkNode) -> bool:
        return self.sorts_untied(node) == frozenset()

    def sorts_untied(self, node: SparkNode) -> frozenset[SparkNode] | None:
        """The order is Spark's if no rows tie in these sorts. With None it may differ in any case."""
        if node not in self._untied:
            self._untied[node] = frozenset() if self.is_unique(node, set()) else self._find_sorts(node)
        return self._untied[node]

    def _find_sorts(self, node: SparkNode) -> frozenset[SparkNode] | None:
        fields, sources = node.fields, node.children
        if not sources:  # Spark cuts the files anew once it has pruned them.
            unknown = node.kind == "stage" or fields.filters or (node.data.table and node.data.table.bucketed)
            return None if unknown else frozenset()
        if node.name in row_order.SORTS and fields.is_global is not False:
            keys = self.own_keys(node)
            if self.is_unique(sources[0], sorted_columns(keys)):
                return frozenset()
            return frozenset({node}) if keys and _holds_groups(sources[0]) else None
        if node.name == "Window" and not fields.partition_spec:
            if fields.order_spec:
                return frozenset() if self.is_unique(sources[0], sorted_columns(fields.order_spec)) else None
        elif node.name == "BroadcastHashJoin" and not may_swap_sides(node):
            sources = [sources[row_order.streamed_side(node)]] if self.meets_one(node) else sources
        elif node.name not in _KEEP_ORDER and fields.num_partitions != 1:
            return None
        known = [sorts for source in sources if (sorts := self.sorts_untied(source)) is not None]
        return frozenset().union(*known) if len(known) == len(sources) else None

    def meets_one(self, join: SparkNode) -> bool:
        """Whether the order of a broadcast join's table has no effect, since no row comes out twice."""
        side, fields = 1 - row_order.streamed_side(join), join.fields
        keys = set(map(column_id, (fields.left_keys, fields.right_keys)[side]))
        return fields.join_type in _ONLY_FILTER or self.is_unique(join.children[side], keys)
