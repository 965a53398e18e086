"""What must stay on Spark beneath `rand`, `sample` and the like, for each partition to have Spark's rows in order."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

from stoker.planner import row_order
from stoker.planner.context import Context
from stoker.planner.spark_order import may_swap_sides, sorted_columns
from stoker.planner.spark_plan import SparkNode

# An operator stays on Spark, may be native if it hands its rows over in order, or may be native.
Freedom: TypeAlias = Literal["held", "in order", "free"]
_PARTITION_ID = "spark_partition_id"
_OF_THE_FILE = {"input_file_name", "input_file_block_start", "input_file_block_length"}


def _deals_by_value(node: SparkNode, context: Context) -> bool:
    """Whether a row's partition follows from the row alone."""
    fields = node.fields
    by_hash = fields.partitioning == "HashPartitioning" and fields.origin == "REPARTITION_BY_NUM"
    # Spark drops a shuffle that repeats one of its own, whose partitions adaptive execution then merges.
    by_hash = by_hash and fields.num_partitions not in context.shuffle_partitions
    return (by_hash or fields.num_partitions == 1) and not node.data.chance


def _needs_order(node: SparkNode, context: Context, needed_above: bool) -> bool:
    """Whether the order of the rows within each partition of the operator's input has an effect."""
    if set(node.data.chance) - {_PARTITION_ID}:
        return True
    if node.name == "Sort" and node.fields.is_global is False:  # `randomSplit` sorts by all columns.
        keys = sorted_columns(node.fields.sort_order)
        return needed_above and not (keys >= set(node.ids) or context.numbering.order.is_unique(node.children[0], keys))
    return needed_above or not (node.name in ("Filter", "Project") or _deals_by_value(node, context))


def _may_be_pruned(side: SparkNode) -> bool:
    """Spark prunes a scan by a join's table only if it has broadcast that table itself."""
    return any(node.fields.filters or (node.data.rereadable and not node.data.table) for node in side.walk())


def beneath(
    node: SparkNode, context: Context, needs_order: bool = False, needs_file: bool = False
) -> Iterator[tuple[SparkNode, Freedom]]:
    """The operators below. Those below one that is not held are left out.

    A function that `needs_file` asks Spark's scan in its own task, so only a shuffle parts the two.
    """
    is_shuffle = bool(node.fields.num_partitions) and node.name != "Coalesce"
    needs_file = (needs_file and not is_shuffle) or not _OF_THE_FILE.isdisjoint(node.data.chance)
    order, needs_order = context.numbering.order, _needs_order(node, context, needs_order)
    for side, child in enumerate(node.children):
        if node.name == "BroadcastHashJoin" and side != row_order.streamed_side(node):
            is_apart = not (node.data.chance or may_swap_sides(node) or _may_be_pruned(node.children[1 - side]))
            in_order = not order.meets_one(node)
        else:
            is_apart, in_order = _deals_by_value(node, context) and not needs_file, needs_order
        if is_apart and (not in_order or order.is_sparks(child)):
            yield child, "in order" if in_order else "free"
        else:
            yield child, "held"
            yield from beneath(child, context, needs_order, needs_file)
