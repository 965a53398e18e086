"""Spark's values from the parts of a standard document, each of which is named `item` in its turn.

What is read from a part is an outcome: a value, and whether that `is_plain`, which is to say certainly Spark's.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stoker.native.duckdb import json_text, sql
from stoker.native.duckdb.functions import from_text
from stoker.native.duckdb.functions.binding import let
from stoker.native.duckdb.functions.maps import has_repeats
from stoker.native.duckdb.functions.time_zones import zone_of
from stoker.native.duckdb.registry import unsupported
from stoker.native.duckdb.text_sql import fits
from stoker.rewrite.ir.expressions import Call
from stoker.rewrite.ir.types import STRING, Type

_FRACTION = r"-?[0-9]+\.[0-9]+"
_KEPT = "fractions_kept"


def _outcome(is_plain: str, value: str) -> str:
    return f"struct_pack(is_plain := {is_plain}, value := {value})"


def is_plain(outcome: str) -> str:
    return f"struct_extract({outcome}, 'is_plain')"


def value_of(outcome: str) -> str:
    return f"struct_extract({outcome}, 'value')"


def opener(type_: Type) -> str:
    return "[" if type_.kind == "array" else "{"


@dataclass(frozen=True)
class JsonReader:
    """Reads as `from_json` does. `keeps_fractions` is that condition on the whole text."""

    call: Call
    keeps_fractions: str

    def _scalar(self, type_: Type) -> str:
        """NULL unless it is plain, and for a null."""
        match type_.kind:
            case "string":
                return json_text.as_text("item", keeps_null=False)
            case "boolean":
                return "CASE WHEN item IN ('true', 'false') THEN item = 'true' END"
            case "short" | "integer" | "long":
                whole = "NOT contains(item, '.') AND NOT contains(item, 'e')"  # DuckDB writes any fraction with one.
                return f"CASE WHEN {whole} THEN TRY_CAST(item AS {sql.type_name(type_)}) END"
            case "double":
                return "TRY_CAST(item AS DOUBLE)"  # Of all that a standard document holds, only a number is one.
            case "decimal":
                exact = f"CASE WHEN contains(item, '.') THEN {self.keeps_fractions} ELSE true END"
                number = (
                    f"CASE WHEN {fits('item', f'{_FRACTION}|-?[0-9]{{1,18}}')} THEN CASE WHEN {exact} THEN item END END"
                )
                return let(from_text.decimal_of(type_), input=number)
            case "date" | "timestamp" if self.call.session.time_parser_policy != "LEGACY":
                date = f"CASE WHEN {from_text.matches(from_text.ISO_DATE)} THEN TRY_CAST(input AS DATE) END"
                time = date if type_.kind == "date" else from_text.timestamp_of(zone_of(self.call), keeps_offset=True)
                return let(time, input=json_text.as_string("item"))
        raise unsupported(self.call, f"to {type_}")

    def _elements(self, text: str, type_: Type) -> str:
        """An array, or a map."""
        path = "$.*" if type_.kind == "map" else "$[*]"
        items = f"CAST(json_extract({text}, '{path}') AS VARCHAR[])"
        each = replace(self, keeps_fractions=_KEPT).read(type_.children[-1])
        parts = f"list_transform({items}, lambda item: {each})"
        if _KEPT in each and self.keeps_fractions != _KEPT:  # Each element would search the whole document.
            parts = let(parts, **{_KEPT: f"CASE WHEN contains({text}, '.') THEN {self.keeps_fractions} END"})
        plain = f"NOT list_contains(list_transform(parts, lambda part: {is_plain('part')}), false)"
        values = f"list_transform(parts, lambda part: {value_of('part')})"
        if type_.kind == "array":
            return let(_outcome(plain, values), parts=parts)
        if type_.children[0] != STRING:
            raise unsupported(self.call, f"to {type_}")
        entries, refused = _outcome(plain, f"map(names, {values})"), _outcome("false", sql.literal(None, type_))
        built = f"CASE WHEN {has_repeats('names')} THEN {refused} ELSE {entries} END"
        return let(built, parts=parts, names=f"json_keys({text})")

    def together(self, types: Sequence[Type], items: Sequence[str], *conditions: str) -> str:
        """The outcome for a struct of these parts."""
        pairs = enumerate(zip(types, items, strict=True))
        parts = {f"part{at}": let(self.read(type_), item=item) for at, (type_, item) in pairs}
        plain = " AND ".join([*conditions, *map(is_plain, parts)])
        return let(_outcome(plain, sql.struct(list(map(value_of, parts)))), **parts)

    def check_names(self, type_: Type) -> None:
        if not type_.names or len(set(type_.names)) < len(type_.names):
            raise unsupported(self.call, "to a struct without fields, or with two of one name")
        if not all(re.fullmatch(r"[\w@$#:/. -]+", name) and "corrupt" not in name for name in type_.names):
            raise unsupported(self.call, "with a field for corrupt records, or with an unusual name")

    def container(self, text: str, type_: Type) -> str:
        """The outcome for a struct, an array or a map."""
        if type_.kind != "struct":
            return self._elements(text, type_)
        self.check_names(type_)
        items = json_text.items("items", len(type_.names))
        outcome = self.together(type_.children, items, json_text.each_once(text, type_.names, items))
        return let(outcome, items=json_text.parts(text, ((name,) for name in type_.names)))

    def read(self, type_: Type) -> str:
        """The outcome for `item`, which is plain if it is missing, null or of the type."""
        absent = "item IS NULL OR item = 'null'"
        if not type_.is_nested:
            found = sql.cast(self._scalar(type_), type_)
            return let(_outcome(f"found IS NOT NULL OR {absent}", "found"), found=found)
        found, other = self.container("item", type_), _outcome(absent, sql.literal(None, type_))
        return f"CASE WHEN starts_with(item, '{opener(type_)}') THEN {found} ELSE {other} END"


class VariantReader(JsonReader):
    """Reads as a cast from a variant does, in which a fraction is a decimal unless it has an exponent."""

    def _scalar(self, type_: Type) -> str:
        def quoted(pattern: str) -> str:
            number = f"TRY_CAST({json_text.as_string('item')} AS {sql.type_name(type_)})"
            return f"""CASE WHEN {fits("item", f'"{pattern}"')} THEN {number} END"""

        if type_.kind == "string":
            shortest = "CASE WHEN ends_with(item, '.0') THEN item[:-3] ELSE item END"
            return json_text.as_string(
                "item",
                f"WHEN {fits('item', 'true|false|-?[0-9]{1,18}')} THEN item"
                f" WHEN {fits('item', _FRACTION)} AND item <> '-0.0'"
                f" THEN CASE WHEN {self.keeps_fractions} THEN {shortest} END",
            )
        if type_.kind in ("short", "integer", "long"):
            return f"coalesce({super()._scalar(type_)}, {quoted('-?[0-9]+')})"
        if type_.kind == "double":
            number = (
                f"CASE WHEN item <> '-0.0' AND isfinite(TRY_CAST(item AS DOUBLE)) THEN {super()._scalar(type_)} END"
            )
            return f"coalesce({number}, {quoted(f'(?:{_FRACTION}|-?[0-9]+)')})"
        return super()._scalar(type_)

    def read(self, type_: Type) -> str:
        if type_.holds("map") or not type_.is_plain:  # A variant sorts an object's keys.
            raise unsupported(self.call, f"to {type_}")
        return super().read(type_)
