"""The ids by which a scan finds its columns in Parquet files."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.planner.messages.plans import FieldFacts
from stoker.planner.spark_plan import parse_value
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.ir.plans import FieldId, ScanColumn
from stoker.rewrite.ir.types import Type


def of(facts: FieldFacts, type_: Type, is_named: bool = True) -> FieldId:
    """The parts of an array or a map are not named, and need no id."""
    if is_named and facts.number is None and facts.name is None:
        raise Unsupported("columns of which only some have field ids")
    if len(facts.children) != len(type_.children):
        raise Unsupported(f"field ids in a column of type {type_}")
    parts = zip(facts.children, type_.children, strict=True)
    children = tuple(of(*part, is_named=type_.kind == "struct") for part in parts)
    aliases = None if facts.aliases is None else tuple(facts.aliases)
    return FieldId(facts.number, children, aliases, parse_value(facts.default), facts.required, facts.name)


def attached(columns: Sequence[ScanColumn], facts: Sequence[FieldFacts]) -> tuple[ScanColumn, ...]:
    """`facts` are those of the first columns."""
    pairs = zip(columns, facts, strict=False)
    found = (own if own.is_row_index else replace(own, field_id=of(fact, own.type)) for own, fact in pairs)
    return (*found, *columns[len(facts) :])
