"""Whether a query is too small to offload. Rows that its joins and explodes make count as input."""

import heapq
import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache

import pyarrow as pa

from stoker.native.failures import Rerun
from stoker.native.io.footers import read_footer
from stoker.native.io.sources import Sources
from stoker.planner.messages.plans import TableFacts
from stoker.planner.scans import PARQUET
from stoker.planner.spark_plan import SparkNode
from stoker.planner.text_scans import expansion
from stoker.rewrite.analysis.estimates import distinct_values, estimate
from stoker.rewrite.analysis.lineage import origins
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Call, Expr, Literal, columns_in
from stoker.rewrite.ir.fragments import Split

# A million rows, made or well compressed, take Spark about as long as reading 4 MiB.
_BYTES_PER_ROW = 4
# Files that are smaller than the least by more than this are not asked for their number of rows.
_MOST_COMPRESSION = 8
_MOST_FOOTERS = 4
_MAKE_ROWS = ("CartesianProduct", "BroadcastNestedLoopJoin", "Generate", "Expand")
_PAIRING = ("Inner", "Cross", "LeftOuter", "RightOuter", "FullOuter")
_ELEMENTS_OF_A_SEQUENCE = 30


def _main_source(side: SparkNode, keys: int) -> object:
    """The largest table of a join's side, unless it is grouped by no more than the join's number of `keys`."""
    while side.children:
        if side.fields.results is not None and len(side.fields.keys) <= keys:
            return None
        is_filter = side.fields.join_type and side.fields.join_type not in _PAIRING
        side = side.children[0] if is_filter else max(side.children, key=lambda child: child.input_bytes)
    return side.data.table.number if side.data.table else side.name


def _may_make_rows(node: SparkNode) -> bool:
    if node.name in _MAKE_ROWS or node.fields.join_type not in _PAIRING:
        return node.name in _MAKE_ROWS
    left, right = (_main_source(side, len(node.fields.left_keys)) for side in node.children)
    return left is not None and left == right


def _stored_rows(table: TableFacts | None, sources: Sources) -> int:
    """Going by the largest file, unless the table tells."""
    if table and table.iceberg:
        return table.iceberg.rows
    if table and (table.format == PARQUET or table.delta) and (file := table.largest):
        with suppress(Rerun, OSError, pa.ArrowException):
            footer = read_footer(Split(file.path, file.size, 0, file.size, table=table.number), sources)
            return int(footer.metadata.num_rows * table.bytes / file.size)
    return 0


def _bytes_read(leaves: Collection[SparkNode], least_bytes: int, sources: Sources) -> int:
    read = sum(leaf.input_bytes * expansion(leaf.data.table) for leaf in leaves)
    if not least_bytes / _MOST_COMPRESSION <= read < least_bytes:
        return read
    largest = heapq.nlargest(_MOST_FOOTERS, leaves, key=lambda leaf: leaf.input_bytes)
    return max(read, _BYTES_PER_ROW * sum(_stored_rows(leaf.data.table, sources) for leaf in largest))


def is_surely_less_than(least_bytes: int, nodes: Sequence[SparkNode], sources: Sources) -> bool:
    """For a whole query, before the time is spent on translating it."""
    read = _bytes_read([node for node in nodes if not node.children], least_bytes, sources)
    return read < least_bytes and not any(map(_may_make_rows, nodes))


def _roots(top: p.Plan, value: Expr) -> set[object]:
    """The stored columns that a value is computed from. Those of Spark's operators are known only by their names."""

    @cache
    def of_column(plan: p.Plan, index: int) -> set[object]:
        match plan:
            case p.Scan():
                return {(plan.source, column.name) for column in plan.fields[index : index + 1]}
            case p.Input():
                return set(plan.names[index : index + 1])
            case p.Project():
                below = [(0, column) for column in columns_in(plan.exprs[index])]
            case _:
                below = origins(plan, index)
        return {root for position, column in below for root in of_column(plan.children[position], column)}

    return {root for index in columns_in(value) for root in of_column(top, index)}


def _key_count(join: p.Join, rows: float) -> float:
    """How many values the keys have, among so many rows of the larger side.

    A table is joined to itself by the same columns to pair the rows of each group. Where the files do not tell, there
    are taken to be as many groups as each has rows. Any other join is taken to meet a unique key.
    """
    pairs = list(zip(join.left_keys, join.right_keys, strict=True))
    if not all((own := _roots(join.left, left)) and own == _roots(join.right, right) for left, right in pairs):
        return math.inf
    counts = (distinct_values(join.left, key) for key in join.left_keys)
    return min(rows, math.prod(count if math.isfinite(count) else math.sqrt(rows) for count in counts))


def _elements(array: Expr) -> float:
    """For each row. The elements of a stored array or text are among the bytes that are read."""
    match array:
        case Literal(value=tuple(items)):
            return len(items)
        case Call(name="CreateArray"):
            return len(array.args)
        case Call(name="ArrayRepeat", args=(_, Literal(value=int(count)))):
            return count
        case Call(name="Sequence" | "ArrayRepeat"):
            return _ELEMENTS_OF_A_SEQUENCE
    return 1


def _rows_made(root: p.Plan) -> float:
    made = 0.0

    @cache
    def rows(plan: p.Plan) -> float:
        nonlocal made
        given = [rows(child) for child in plan.children]
        match plan:
            case p.Join() if not plan.left_keys:
                own = math.prod(given)
            case p.Join() if plan.keeps_right_columns:
                own = max(*given, math.prod(given) / max(1, _key_count(plan, max(given))))
            case p.Explode():
                own = given[0] * _elements(plan.array)
            case p.Expand():
                own = given[0] * len(plan.projections)
            case p.Union():
                return sum(given)
            case p.Filter() | p.Project() | p.Sort() | p.Window() | p.Join():
                return given[0]
            case _:
                return estimate(plan).rows
        made += max(0, own - max(given))
        return given[0] if isinstance(plan, p.Join) and not plan.keeps_right_columns else own

    rows(root)
    return made


def is_less_than(least_bytes: int, leaves: Collection[SparkNode], plan: p.Plan, sources: Sources) -> bool:
    """For a region."""
    read = _bytes_read(leaves, least_bytes, sources)
    return read < least_bytes and read + _BYTES_PER_ROW * _rows_made(plan) < least_bytes
