"""Writing JSON."""

import json
from typing import Any

from stoker.native.duckdb import sql
from stoker.native.duckdb.functions import floats
from stoker.native.duckdb.functions.binding import by_spark, let
from stoker.native.duckdb.functions.time_zones import Zone, in_usual_years, zone_of
from stoker.native.duckdb.registry import ANY, scalar, unsupported
from stoker.rewrite.ir.documents import TO_JSON
from stoker.rewrite.ir.expressions import Call
from stoker.rewrite.ir.types import STRING, Type

# Stands for a value that Spark's code must write. JSON never holds this character as it is.
_ODD = "chr(1)"
_PLAIN_PLACES = 6
_TIME_FORMATS = {"date": '"%Y-%m-%d"', "timestamp": '"%Y-%m-%dT%H:%M:%S.%gZ"'}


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


def _present(call: Call, type_: Type, schema: Any) -> str:
    """For the value named `given`."""
    match type_.kind:
        case "struct":
            fields = enumerate(zip(type_.children, schema["fields"], strict=True))
            members = (_member(call, f"struct_extract(given, 'f{index}')", *field) for index, field in fields)
            return f"concat('{{', concat_ws(',', {', '.join(members)}), '}}')"
        case "array":
            each = _text(call, "item", type_.children[0], schema["elementType"])
            return _joined("given", f"coalesce({each}, 'null')", "[]")
        case "map" if type_.children[0] == STRING:
            each = _text(call, "struct_extract(item, 'value')", type_.children[1], schema["valueType"])
            entry = f"CAST(to_json(struct_extract(item, 'key')) AS VARCHAR) || ':' || coalesce({each}, 'null')"
            return _joined("map_entries(given)", entry, "{}")
        case "float" | "double":
            return f"coalesce({floats.plain_text('given', type_.kind)}, {_ODD})"
        case "decimal" if type_.scale <= _PLAIN_PLACES and type_.scale < type_.precision:
            return "CAST(given AS VARCHAR)"
        case "date" | "timestamp" if call.session.time_parser_policy != "LEGACY":
            if type_.kind == "timestamp" and zone_of(call) != Zone():
                raise unsupported(call, "of timestamps in another time zone than UTC")
            printed = f"strftime(wall, {sql.text(_TIME_FORMATS[type_.kind])})"
            return f"coalesce({in_usual_years(printed, 'given')}, {_ODD})"
    raise unsupported(call, f"of {type_}")


def _text(call: Call, value: str, type_: Type, schema: Any) -> str:
    """NULL for NULL. `schema` is Spark's own account of the type, with the names that it writes."""
    if type_.is_integral:
        return f"CAST({value} AS VARCHAR)"
    written = "CAST(to_json(given) AS VARCHAR)" if _is_simple(type_) else _present(call, type_, schema)
    return let(f"CASE WHEN given IS NOT NULL THEN {written} END", given=value)


@scalar(*TO_JSON, inputSchema=ANY, schema=ANY, ignoreNullFields=ANY, timeZoneId=ANY)
def to_json(call: Call, value: str) -> str:
    """Without options: strings, booleans, numbers, dates and UTC timestamps, nested in any way."""
    text = _text(call, value, call.args[0].type, json.loads(str(call.option("schema"))))
    if _ODD not in text:
        return text
    return let(f"CASE WHEN contains(written, {_ODD}) THEN {by_spark(call)} ELSE written END", written=text)
