"""Spark's expressions in the IR. Functions pass through by name: which of them run is for an engine to say."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from stoker.planner.spark_plan import Json, class_of, parse_type, parse_value
from stoker.rewrite.expressions import (
    TRUE,
    Call,
    Expr,
    Lambda,
    Literal,
    Options,
    Session,
    SortKey,
    Value,
    Variable,
    predicate,
)
from stoker.rewrite.nodes import Unsupported

_TRANSPARENT = frozenset(
    {"Alias", "KnownFloatingPointNormalized", "KnownNotContainsNull", "KnownNotNull", "KnownNullable"}
)
# Fields that say nothing about a call's result.
_IGNORED_FIELDS = frozenset(
    {
        *("functionName", "inputTypes", "isDeterministic", "methodInputTypes", "propagateNull", "returnNullable"),
        *("staticObject", "inputAggBufferOffset", "mutableAggBufferOffset", "scalarFunction"),
    }
)


def fingerprint(data: Json) -> str:
    return json.dumps(data)


def _options(fields: Json | None) -> Iterator[tuple[str, Value]]:
    """The fields of nested records, such as an evaluation context, count as the call's own."""
    for name, value in (fields or {}).items():
        if isinstance(value, dict) and "opaque" not in value:
            yield from _options(value)
        elif value is not None and value != [] and name not in _IGNORED_FIELDS:
            yield name, _plain(value)


def _plain(value: Any) -> Value:
    if isinstance(value, dict) and "opaque" not in value:
        return tuple(_options(value))
    return tuple(map(_plain, value)) if isinstance(value, list) else parse_value(value)


@dataclass(frozen=True)
class Scope:
    """`columns` go by Spark's expression ids. `computed` has, by fingerprint, what an operator below has made."""

    session: Session
    columns: Mapping[int, Expr]
    subqueries: Mapping[int, Expr] = field(default_factory=dict)
    computed: Mapping[str, Expr] = field(default_factory=dict)
    variables: int = 0

    def translate(self, data: Json) -> Expr:
        if self.computed and (known := self.computed.get(fingerprint(data))):
            return known
        match class_of(data):
            case "AttributeReference" | "NamedLambdaVariable":
                if data["id"] not in self.columns:
                    raise Unsupported("an expression that is not spelt like its grouping key")
                return self.columns[data["id"]]
            case "Literal":
                return Literal(parse_value(data["value"]), parse_type(data["type"]))
            case "ScalarSubquery" if data.get("plan") in self.subqueries:
                return self.subqueries[data["plan"]]
            case "InSet":
                value = self.translate(data["children"][0])
                choices = sorted(map(parse_value, data["values"]), key=repr)
                return self.call("In", data, (value, *(Literal(choice, value.type) for choice in choices)))
            case "LambdaFunction":
                return self._lambda(data["children"][0], data["children"][1:])
            case "Empty2Null":
                value = self.translate(data["children"][0])
                is_empty = predicate("EqualTo", value, Literal("", value.type))
                return Call("If", (is_empty, Literal(None, value.type), value), value.type)
            case "runtime filter":  # Spark's own only drop rows that a join would drop.
                return TRUE
            case "too deep":
                raise Unsupported("an expression nested more than 200 deep")
            case "object":
                raise Unsupported(f"a JVM object of class {data['name']}")
            case name if name in _TRANSPARENT:
                return self.translate(data["children"][0])
        return self.function(data)

    def function(self, data: Json) -> Call:
        name, children, fields = class_of(data), data["children"], data.get("fields") or {}
        extra: Options = ()
        if name == "StaticInvoke":
            name = f"{fields['staticObject']}.{fields['functionName']}"
        elif name == "Invoke" and children[0]["class"] == "object":
            target, *children = children
            name, extra = f"{target['name']}.{fields['functionName']}", tuple(_options(target["fields"]))
        return self.call(name, data, tuple(map(self.translate, children)), extra)

    def call(self, name: str, data: Json, args: tuple[Expr, ...], extra: Options = ()) -> Call:
        if "type" not in data:
            raise Unsupported(f"the function {name}")
        options = tuple(sorted(dict((*extra, *_options(data.get("fields")))).items()))
        return Call(name, args, parse_type(data["type"]), options, self.session)

    def _lambda(self, body: Json, parameters: list[Json]) -> Lambda:
        variables = {
            parameter["id"]: Variable(self.variables + position, parse_type(parameter["type"]))
            for position, parameter in enumerate(parameters)
        }
        inner = replace(self, columns={**self.columns, **variables}, variables=self.variables + len(variables))
        return Lambda(tuple(variables.values()), inner.translate(body))

    def sort_key(self, data: Json) -> SortKey:
        fields = data["fields"]
        descending, nulls_first = fields["direction"] == "Descending", fields["nullOrdering"] == "NullsFirst"
        return SortKey(self.translate(data["children"][0]), descending, nulls_first)
