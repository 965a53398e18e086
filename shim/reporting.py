"""`stoker.report`: what ran where, and why. This module also runs in a job's own Python, which may be 3.8."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stoker.causes import remedy, root_causes

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

WRAPPERS = frozenset(
    {
        *("AQEShuffleRead", "BroadcastExchange", "ShuffleExchange", "ColumnarToRow", "RowToColumnar"),
        *("InputAdapter", "WholeStageCodegen", "Subquery", "SubqueryBroadcast", "SubqueryAdaptiveBroadcast"),
    }
)


@dataclass(frozen=True)
class Operator:
    """An operator that Spark ran or, if it has `replaces`, a native region."""

    name: str
    reason: str | None
    children: tuple[Operator, ...]
    replaces: tuple[str, ...] = ()
    plan: tuple[str, ...] = ()
    decisions: tuple[str, ...] = ()
    reruns: tuple[str, ...] = ()
    metrics: tuple[tuple[str, int], ...] = ()
    expressions: tuple[str, ...] = ()

    def walk(self) -> Iterator[Operator]:
        pending = [self]
        while pending:
            yield (operator := pending.pop())
            pending.extend(reversed(operator.children))

    def lines(self, causes: Collection[str]) -> Iterator[str]:
        if self.name in self.replaces:
            yield f"{self.name}, beside a region" + f": {', '.join(self.expressions)}" * bool(self.expressions)
        elif self.replaces:
            yield "Native region" + "".join(f", rerun on Spark: {reason}" for reason in self.reruns)
            yield from (f"| {line}" for line in self.plan)
            yield from (f"* {decision}" for decision in self.decisions)
            if self.expressions:
                yield f"* by Spark's code: {', '.join(self.expressions)}"
        else:
            yield f"{self.name}, on Spark" + (f": {self.reason}" if self.reason in causes else "")
        yield from (f"  {line}" for child in self.children for line in child.lines(causes))


@dataclass(frozen=True)
class Statement:
    """A command that changes a table. The `table` is a name or a path, or None where only options tell it."""

    kind: str
    table: str | None
    format: str

    def __str__(self) -> str:
        return f"{self.kind[:1].upper()}{self.kind[1:]} on {self.table or 'a table'} ({self.format})"


@dataclass(frozen=True, repr=False)
class Report:
    """Prints as the causes, and each query's tree. Operators have Spark's names, and wrappers are left out."""

    roots: tuple[Operator, ...]
    statement: Statement | None = None

    def _operators(self) -> Iterator[Operator]:
        return (operator for root in self.roots for operator in root.walk())

    @property
    def table(self) -> str | None:
        """The name or the path of the table that a command changed."""
        return self.statement.table if self.statement else None

    @property
    def format(self) -> str | None:
        return self.statement.format if self.statement else None

    @property
    def native_operators(self) -> list[str]:
        return [name for operator in self._operators() for name in operator.replaces]

    @property
    def spark_operators(self) -> list[str]:
        return [operator.name for operator in self._operators() if not operator.replaces]

    @property
    def spark_expressions(self) -> list[str]:
        """The functions that Spark's own code computed inside regions, for all rows or for a few odd values."""
        return list(dict.fromkeys(name for operator in self._operators() for name in operator.expressions))

    @property
    def causes(self) -> list[str]:
        """What kept operators on Spark in the first place."""
        return root_causes(self._reasons())

    @property
    def reasons(self) -> list[str]:
        """The causes, and then the reasons that follow from them."""
        return list(dict.fromkeys((*self.causes, *self._reasons())))

    def _reasons(self) -> list[str]:
        return [operator.reason for operator in self._operators() if operator.reason and not operator.replaces]

    @property
    def reruns(self) -> list[str]:
        """The reason for each region that Spark had to run after all."""
        return [reason for operator in self._operators() for reason in operator.reruns]

    @property
    def decisions(self) -> list[str]:
        """What was measured, broadcast, shuffled, reduced and skipped."""
        return [decision for operator in self._operators() for decision in operator.decisions]

    @property
    def metrics(self) -> dict[str, int]:
        """The regions' metrics, summed. Sizes are in bytes and times in milliseconds."""
        totals: dict[str, int] = {}
        for name, value in (pair for operator in self._operators() for pair in operator.metrics):
            totals[name] = totals.get(name, 0) + value
        return totals

    def __repr__(self) -> str:
        causes, lead = self.causes, [str(self.statement)] if self.statement else []
        for cause in causes:
            lead += [f"Kept on Spark: {cause}", *(f"  {text}" for text in [remedy(cause)] if text)]
        return "\n".join([*lead, *[""] * bool(lead), *(line for root in self.roots for line in root.lines(causes))])


def _parse(node: dict[str, Any]) -> tuple[Operator, ...]:
    children = tuple(operator for child in node["children"] for operator in _parse(child))
    if node["name"] in WRAPPERS:
        return children
    replaces, plan, decisions, reruns = (tuple(node.get(key, ())) for key in ("operators", "lines", "notes", "reruns"))
    metrics, expressions = tuple(node.get("metrics", {}).items()), tuple(node.get("expressions", ()))
    return (Operator(node["name"], node["reason"], children, replaces, plan, decisions, reruns, metrics, expressions),)


def report(df: DataFrame) -> Report:
    """The last action on `df`, with all the queries inside it or, before any action, its plan."""
    if getattr(df.sparkSession, "_jvm", None) is None:
        raise ValueError("stoker.report needs a classic SparkSession: with Spark Connect, use df.explain()")
    if "io.stoker.StokerPlugin" not in df.sparkSession.sparkContext.getConf().get("spark.plugins", ""):
        tree = df._jdf.queryExecution().sparkPlan()
        return Report((_plain(tree),))
    return parse_report(bridge_access(df.sparkSession).json(df._jdf.queryExecution()))


def parse_report(text: str) -> Report:
    """From the bridge's JSON."""
    ran = json.loads(text)
    roots = tuple(root for tree in ran["trees"] for root in _parse(tree))
    return Report(roots, Statement(*ran["statement"]) if ran["statement"] else None)


def bridge_access(spark: SparkSession) -> Any:
    """py4j's own class loader may not see the bridge."""
    jvm: Any = spark._jvm
    return jvm.org.apache.spark.util.Utils.getContextOrSparkClassLoader().loadClass("io.stoker.Access").newInstance()


def _plain(plan: Any) -> Operator:
    children = plan.children()
    below = tuple(_plain(children.apply(index)) for index in range(children.size()))
    return Operator(re.sub("Exec$", "", plan.getClass().getSimpleName()), "Stoker is not loaded", below)
