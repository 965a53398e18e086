"""IR nodes as JSON: a flat list in which each distinct node stands once. Loading builds nodes and runs nothing."""

import json
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

from stoker.rewrite.ir.nodes import Node, field_names

N = TypeVar("N", bound=Node)
_NESTED, _NESTED_IN_JSON = (tuple, Node), (list, dict)


@cache
def _class(name: str) -> type[Node]:
    known = [Node]
    for cls in known:
        known += cls.__subclasses__()
    return {cls.__name__: cls for cls in known}[name]


def _rows(root: Node) -> dict[Node, list[Any]]:
    """Each distinct node after those that it refers to, which it does by their places."""
    rows: dict[Node, list[Any]] = {}
    references: dict[Node, dict[str, int]] = {}

    def each(values: Iterable[Any]) -> list[Any]:
        return [encode(value) if isinstance(value, _NESTED) else value for value in values]

    def encode(value: Node | tuple[Any, ...]) -> Any:
        if isinstance(value, tuple):
            return value and each(value)
        if not (reference := references.get(value)):
            cls: type = type(value)
            rows[value] = [cls.__name__, *each([getattr(value, name) for name in field_names(cls)])]
            reference = references[value] = {"#": len(references)}
        return reference

    encode(root)
    return rows


def nodes_of(root: Node) -> list[Node]:
    return list(_rows(root))


def dumps(root: Node) -> str:
    return json.dumps(list(_rows(root).values()), separators=(",", ":"), check_circular=False)


def loads(text: str, expected: type[N]) -> N:
    nodes: list[Node] = []

    def each(values: list[Any]) -> list[Any]:
        return [decode(value) if isinstance(value, _NESTED_IN_JSON) else value for value in values]

    def decode(value: list[Any] | dict[str, int]) -> Any:
        if isinstance(value, dict):
            return nodes[value["#"]]
        return tuple(each(value)) if value else ()

    for name, *values in json.loads(text):
        nodes.append(_class(name)(*each(values)))
    if not isinstance(nodes[-1], expected):
        raise TypeError(f"expected a {expected.__name__}, found a {type(nodes[-1]).__name__}")
    return nodes[-1]
