"""Writing JSON."""

import json
from collections.abc import Sequence
from typing import Any

from stoker.native.duckdb import sql
from stoker.native.duckdb.functions.binding import let
from stoker.native.duckdb.functions.printed import pattern_of, printed, settled
from stoker.native.duckdb.registry import ANY, scalar, unsupported
from stoker.rewrite.ir.documents import TO_JSON
from stoker.rewrite.ir.expressions import Call
from stoker.rewrite.ir.types import STRING, TIME_KINDS, Type


def _is_simple(type_: Type) -> bool:
    """Whether DuckDB writes it as Jackson does."""
    if type_.kind == "array":
        return _is_simple(type_.children[0])
    return type_.is_integral or type_.kind in ("boolean", "string")


def _joined(items: str, each: str, brackets: str) -> str:
    listed = f"list_aggr(list_transform({items}, lambda item: {each}), 'string_agg', ',')"
    return f"concat('{brackets[0]}', {listed}, '{brackets[1]}')"


def _member(call: Call, value: str, type_: Type, field: dict[str, Any]) -> str:
    if "EXISTS_DEFAULT" in field["metadata"]:  # Spark may write NULL for it.
        raise unsupported(call, "of a column with a default value")
    text = _text(call, value, type_, field["type"])
    shown = text if call.option("ignoreNullFields") else f"coalesce({text}, 'null')"
    return f"CAST(to_json({sql.text(field['name'])}) AS VARCHAR) || ':' || {shown}"


def _object(call: Call, values: Sequence[str], types: Sequence[Type], schema: Any, after: str = "") -> str:
    members = (_member(call, *field) for field in zip(values, types, schema["fields"], strict=True))
    return f"concat('{{', concat_ws(',', {', '.join(members)}), {sql.text('}' + after)})"


def _nested(call: Call, type_: Type, schema: Any) -> str:
    """For the value named `given`."""
    match type_.kind:
        case "struct":
            fields = [f"struct_extract(given, 'f{index}')" for index in range(len(type_.children))]
            return _object(call, fields, type_.children, schema)
        case "array":
            each = _text(call, "item", type_.children[0], schema["elementType"])
            return _joined("given", f"coalesce({each}, 'null')", "[]")
        case "map" if type_.children[0] == STRING:
            each = _text(call, "struct_extract(item, 'value')", type_.children[1], schema["valueType"])
            entry = f"CAST(to_json(struct_extract(item, 'key')) AS VARCHAR) || ':' || coalesce({each}, 'null')"
            return _joined("map_entries(given)", entry, "{}")
    raise unsupported(call, f"of {type_}")


def _text(call: Call, value: str, type_: Type, schema: Any) -> str:
    """NULL for NULL. `schema` is Spark's own account of the type, with the names that it writes."""
    if type_.is_nested:
        written = "CAST(to_json(given) AS VARCHAR)" if _is_simple(type_) else _nested(call, type_, schema)
        return let(f"CASE WHEN given IS NOT NULL THEN {written} END", given=value)
    if type_.kind == "string":
        return f"CASE WHEN {value} IS NOT NULL THEN CAST(to_json({value}) AS VARCHAR) END"
    if type_.kind not in TIME_KINDS:
        return printed(call, value, type_)
    if any(mark in '"\\' or mark < " " for mark in pattern_of(call, type_.kind)):
        raise unsupported(call, "with a pattern that needs escapes")
    return f"""('"' || {printed(call, value, type_)} || '"')"""


@scalar(*TO_JSON, inputSchema=ANY, schema=ANY, ignoreNullFields=ANY, timeZoneId=ANY)
def to_json(call: Call, value: str) -> str:
    """Without options: strings, booleans, numbers, dates and timestamps, nested in any way."""
    return settled(call, _text(call, value, call.args[0].type, json.loads(str(call.option("schema")))))


@scalar("JsonLine")
def json_line(call: Call, *values: str) -> str:
    """A line of a JSON file. NaN, infinities and very large or small numbers go to Spark's code."""
    types, schema = [arg.type for arg in call.args], json.loads(str(call.option("schema")))
    return settled(call, _object(call, values, types, schema, str(call.option("lineEnd"))))
