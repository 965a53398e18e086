"""Variants. Only Spark's code builds one or looks inside it. The rule `skip_variants` has the engine read its text."""

from stoker.native.duckdb import json_text, sql
from stoker.native.duckdb.functions.binding import by_spark, let
from stoker.native.duckdb.json_values import VariantReader, is_plain, value_of
from stoker.native.duckdb.registry import ANY, scalar, unsupported
from stoker.rewrite.ir.documents import PARSE_JSON, VARIANT_GET, listed_paths, path_of
from stoker.rewrite.ir.expressions import Call
from stoker.rewrite.ir.types import STRING, Type


class _Fields(VariantReader):
    def read(self, type_: Type) -> str:
        """A variant is read only to learn whether it is there."""
        if type_.opaque == "variant":
            return "struct_pack(is_plain := true, value := CASE WHEN item IS NOT NULL THEN CAST('' AS BLOB) END)"
        return VariantReader(self.call, self.keeps_fractions).read(type_)


@scalar(PARSE_JSON)
def parse_json(call: Call, text: str, *_switches: str) -> str:
    """Standard JSON without repeated keys, where a region only reads fields of the variant."""
    if call.args[0].type != STRING:
        raise unsupported(call)
    return f"CASE WHEN {text} IS NOT NULL THEN {by_spark(call)} END"


@scalar(VARIANT_GET, failOnError=ANY, timeZoneId=ANY)
def variant_get(call: Call, variant: str, _path: str) -> str:
    """Constant paths into such a variant, and casts of it, to the types that `from_json` reads, other than maps."""
    if path_of(call.args[1]) is None:
        raise unsupported(call, "with a path that is not plain names and indexes")
    if call.type.holds("timestamp") and call.option("timeZoneId") != call.session.time_zone:
        raise unsupported(call, "in another time zone than the session's")
    _Fields(call, "true").read(call.type)
    return f"CASE WHEN {variant} IS NOT NULL THEN {by_spark(call)} END"


@scalar("VariantFields")
def fields(call: Call, text: str) -> str:
    """Parses a document once for all the fields that are read from its variant."""
    _, *types = call.type.children
    values = [f"struct_extract({value_of('parsed')}, 'f{index}')" for index in range(len(types))]
    reader = _Fields(call, json_text.keeps_fractions(text))
    outcome = let(
        reader.together(types, json_text.items("items", len(types))), items=json_text.parts(text, listed_paths(call))
    )
    settled = f"CASE WHEN {is_plain('parsed')} THEN NOT {json_text.repeats_a_key(text)} END"
    plain = let(f"CASE WHEN {settled} THEN {sql.struct([sql.literal(None, STRING), *values])} END", parsed=outcome)
    odd = sql.struct([text, *(sql.literal(None, type_) for type_ in types)])
    return f"coalesce(CASE WHEN {json_text.is_standard(text)} THEN {plain} END, {odd})"
