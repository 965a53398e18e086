"""Spark's physical plan as a tree, and the types and values in it."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from stoker.planner.messages.plans import Fields, PlanNode, SparkExpression
from stoker.rewrite.ir.expressions import Value
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.ir.types import Type


@dataclass(eq=False)
class SparkNode:
    number: int
    data: PlanNode
    children: list["SparkNode"]
    parent: "SparkNode | None" = field(default=None, repr=False)

    @property
    def kind(self) -> str:
        return self.data.kind

    @property
    def name(self) -> str:
        return self.data.name

    @property
    def starts_group(self) -> bool:
        return self.data.starts_group

    @property
    def fields(self) -> Fields:
        return self.data.fields

    @property
    def ids(self) -> list[int]:
        return [column.id for column in self.data.output]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.data.output)

    @cached_property
    def types(self) -> tuple[Type, ...]:
        return tuple(parse_type(column.data_type) for column in self.data.output)

    @property
    def selected(self) -> list[SparkExpression] | None:
        """The expression for each column of a projection or an aggregate."""
        return self.fields.results if self.fields.project_list is None else self.fields.project_list

    def copies(self, ids: Set[int]) -> frozenset[int]:
        """Its columns that are these of its input, under any name."""
        sources = self.ids if self.selected is None else map(column_id, self.selected)
        return frozenset(id_ for id_, source in zip(self.ids, sources, strict=True) if source in ids)

    @cached_property
    def input_bytes(self) -> int:
        """What the leaves below read, by Spark's estimates. A source of unknown size counts as huge."""
        if not self.children:
            return self.data.table.bytes if self.data.table else self.data.estimated_bytes or 0
        return sum(child.input_bytes for child in self.children)

    def walk(self) -> Iterator["SparkNode"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending.extend(node.children)


def link_nodes(exported: list[PlanNode]) -> list[SparkNode]:
    nodes: list[SparkNode] = []
    for data in exported:
        nodes.append(SparkNode(len(nodes), data, [nodes[number] for number in data.children]))
        for child in nodes[-1].children:
            child.parent = nodes[-1]
    return nodes


def column_id(expr: SparkExpression) -> int | None:
    """The column that an expression only names. Spark writes an empty partition key as NULL."""
    while expr.kind in ("Alias", "Empty2Null"):
        (expr,) = expr.children
    return expr.id if expr.kind == "AttributeReference" else None


def parse_type(data: str | dict[str, Any]) -> Type:
    if isinstance(data, str):
        return Type(data)
    if data["kind"] == "other":
        raise Unsupported(f"the type {data['name']}")
    children = tuple(map(parse_type, data.get("children", ())))
    digits = data.get("precision", 0), data.get("scale", 0)
    return Type(data["kind"], *digits, children, tuple(data.get("names", ())), data.get("opaque", ""))


def holds_collated(data: Any) -> bool:
    """For any exported type, even one that the IR lacks."""
    if not isinstance(data, dict):
        return False
    return Type(data["kind"], opaque=data.get("opaque", "")).is_collated or any(
        map(holds_collated, data.get("children", ()))
    )


def parse_value(data: Any) -> Value:
    if isinstance(data, dict):
        raise Unsupported("a literal that native code cannot hold, such as text that is not UTF-8")
    value: Value = tuple(map(parse_value, data)) if isinstance(data, list) else data
    return value


def find(source: object, *kinds: str, outside: str | None = None) -> Iterator[SparkExpression]:
    """The outermost expressions of these kinds, in an expression or in lists of them."""
    pending = [source]
    while pending:
        if not (item := pending.pop()):
            continue
        if isinstance(item, SparkExpression):
            if item.kind in kinds:
                yield item
            elif item.kind != outside:
                pending += item.children[::-1]
        elif isinstance(item, list | tuple):
            pending += item[::-1]
