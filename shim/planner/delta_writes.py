"""Which of Delta's writes are encoded natively. `DeltaJob.scala` hands their files to Delta's own writer."""

from collections.abc import Mapping
from dataclasses import replace

from stoker.native.duckdb import query
from stoker.planner import writes
from stoker.planner.context import Context
from stoker.planner.expressions import Scope
from stoker.planner.messages.plans import WriteFacts
from stoker.planner.spark_plan import SparkNode
from stoker.planner.translation import Native
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import TRUE, Call, Expr, Literal, conjunction, predicate
from stoker.rewrite.ir.formats import Write
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.ir.types import BOOLEAN, STRING

FILES = "org.apache.spark.sql.execution.stoker.DeltaFilesExec"
# The job's settings are those that Spark and Delta have prepared for Parquet's writer.
_DEFAULTS = {
    "parquet.write.support.class": ("org.apache.spark.sql.execution.datasources.parquet.ParquetWriteSupport",),
    "parquet.summary.metadata.level": ("NONE",),
    "parquet.writer.version": ("v1", "PARQUET_1_0"),
}


def _or_null(condition: Expr, value: Expr) -> Expr:
    return Call("If", (condition, value, Literal(None, value.type)), value.type)


def _as_written(plan: p.Plan, write: Write, conditions: list[Expr]) -> p.Plan:
    """A row that breaks a constraint fails the region. Spark's rerun then gives that row to Delta's own checker.

    The check is part of a written column, since a filter could be moved to rows that are never written.
    """
    columns: list[Expr] = list(plan.columns)
    written = write.written_among(len(columns))
    for index in set(written) & set(write.partition_columns):
        if columns[index].type == STRING:
            is_empty = predicate("EqualTo", columns[index], Literal("", STRING))
            columns[index] = _or_null(predicate("Not", is_empty), columns[index])
    if (condition := conjunction(conditions)) is not None:
        index = min(written, key=lambda index: (columns[index].type.is_nested, columns[index].type == STRING))
        columns[index] = _or_null(Call("AssertNotNull", (_or_null(condition, TRUE),), BOOLEAN), columns[index])
    if (result := p.projected(plan, columns)) is not plan:
        query.check(result)
    return result


def _write(facts: WriteFacts, root: SparkNode, context: Context) -> Write:
    assert facts.delta
    if -1 in facts.delta.written:
        raise Unsupported("a write that Spark does not accept")
    settings = {key: value for key, value in facts.settings.items() if value not in _DEFAULTS.get(key, ())}
    write = writes.of_facts(replace(facts, settings=settings), root, context, written=tuple(facts.delta.written))
    return replace(write, statistics=tuple(map(tuple, facts.delta.measured)) or None)


def _optimised(write: Write, root: SparkNode, bin_bytes: int) -> Write:
    """Delta deals the rows anew, whatever partitions the query gave them. One folder may get them all."""
    if root.input_bytes > bin_bytes:
        raise Unsupported("an optimised write whose input is more than one task should encode")
    return replace(write, together=write.partition_columns, spread=None, max_bytes=bin_bytes)


def translate(
    files: SparkNode,
    done: Mapping[int, Native],
    context: Context,
    translate_node: writes.NodeTranslator,
) -> tuple[SparkNode, Native, Write]:
    """The operator whose rows are written, their plan, and how they are written."""
    facts, (root,) = files.data.write, files.children
    assert facts
    assert facts.delta
    native, write = writes.beneath(root, _write(facts, root, context), done, context, translate_node)
    if facts.delta.bin_bytes is not None:
        write = _optimised(write, root, facts.delta.bin_bytes)
    scope = Scope(context.session, context.orders, dict(zip(root.ids, native.plan.columns, strict=False)))
    plan = _as_written(native.plan, write, list(map(scope.translate, files.fields.filters)))
    return root, replace(native, plan=plan, nodes=(files, *native.nodes)), write
