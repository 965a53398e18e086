"""Casts from strings. DuckDB's own casts accept other things than Spark's, so they get only the usual notations."""

from stoker.native.duckdb import sql
from stoker.native.duckdb.functions import decimals
from stoker.native.duckdb.functions.binding import let, or_fail, or_spark
from stoker.native.duckdb.functions.time_zones import HOUR, MINUTE, Zone, plus, zone_of
from stoker.rewrite.ir.expressions import Call
from stoker.rewrite.ir.types import Type, decimal

# Spark trims blanks and control characters.
_BLANKS = r"[\x00-\x20\x7f]*"
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)"
ISO_DATE = r"\d{4}-\d\d-\d\d"
_ISO_TIME = r"[ T](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?"
_OFFSET = r"[+-](?:0\d|1[0-7]):[0-5]\d"
# ASCII without a digit, such as an empty string or N/A, is no number or time.
_NO_DIGITS = r"[\x00-/:-\x7f]*"


def matches(pattern: str) -> str:
    """Whether all of the bound `input` matches."""
    return f"regexp_full_match(input, {sql.text(pattern)})"


def _group(pattern: str) -> str:
    return f"regexp_extract(input, {sql.text(f'^{pattern}$')}, 1)"


def _boolean() -> str:
    word = "lower(" + _group(f"{_BLANKS}([0-9A-Za-z]+){_BLANKS}") + ")"
    yes, no = "'t', 'true', 'y', 'yes', '1'", "'f', 'false', 'n', 'no', '0'"
    return let(f"CASE WHEN word IN ({yes}) THEN true WHEN word IN ({no}) THEN false END", word=word)


def _integer(target: Type, drops_fraction: bool) -> str:
    name = sql.type_name(target)
    number = rf"{_NUMBER}|[+-]?\." if drops_fraction else r"[+-]?\d+"
    whole = rf"regexp_replace(input, '(?s)^{_BLANKS}([+-]?)(\d*).*', '\10\2')"
    plain, padded = matches(r"-?\d+"), matches(f"{_BLANKS}(?:{number}){_BLANKS}")
    return f"CASE WHEN {plain} THEN TRY_CAST(input AS {name}) WHEN {padded} THEN TRY_CAST({whole} AS {name}) END"


def _float(call: Call) -> str:
    """`describe` tries all text as a number, so a first letter that begins neither "inf" nor "nan" settles it early."""
    number = matches(rf"{_NUMBER}(?:[eE][+-]?\d+)?")
    plain = f"CASE WHEN {number} THEN TRY_CAST(input AS {sql.type_name(call.type)}) END"
    hopeless = f"{matches(_NO_DIGITS)} AND NOT regexp_matches(input, '(?i)inf|nan')"
    parsed = or_spark(call, plain, unless_invalid(call, hopeless))
    if call.mode == "ANSI":
        return parsed
    may_be_number = f"ascii(input) < {ord('A')} OR (ascii(input) | 32) IN ({ord('i')}, {ord('n')})"
    return f"CASE WHEN {may_be_number} THEN {parsed} END"


def decimal_of(target: Type) -> str:
    """Of the bound `input`, or NULL if that is not in the usual notation."""
    parsed = decimals.fit("input", target, raises=False)
    if target.scale < decimals.INT64_DIGITS < target.precision:  # Parsing into 128 bits is many times slower.
        short = decimals.fit("input", decimal(decimals.INT64_DIGITS, target.scale), raises=False)
        parsed = f"coalesce({short}, {parsed})"
    return f"CASE WHEN {matches(_NUMBER)} THEN {parsed} END"


def timestamp_of(zone: Zone, keeps_offset: bool) -> str:
    """Of the bound `input`, or NULL if that is not in the usual notation."""
    iso, local = ISO_DATE + _ISO_TIME, "TRY_CAST(input[:-7] AS TIMESTAMP)"
    size = f"CAST(input[-5:-4] AS BIGINT) * {HOUR} + CAST(input[-2:] AS BIGINT) * {MINUTE}"
    shifted = plus(local, f"({size}) * CASE WHEN input[-6] = '-' THEN 1 ELSE -1 END") if keeps_offset else local
    return (
        f"CASE WHEN ends_with(input, 'Z') THEN CASE WHEN {matches(iso + 'Z')} THEN TRY_CAST(input AS TIMESTAMP) END "
        f"WHEN {matches(f'{ISO_DATE}(?:{_ISO_TIME})?')} THEN {zone.instant('TRY_CAST(input AS TIMESTAMP)')} "
        f"WHEN {matches(iso + _OFFSET)} THEN {shifted} END"
    )


def parse(call: Call, text: str) -> str | None:
    """None if there is no such cast."""
    target, hopeless = call.type, matches(_NO_DIGITS)
    if target.is_integral or target.kind == "boolean":
        body = _integer(target, drops_fraction=call.mode == "LEGACY") if target.is_integral else _boolean()
        return let(or_fail(call, body, "input", "a string is not valid for its cast"), input=text)
    if target.is_floating:
        return let(_float(call), input=text)
    if target.is_decimal:
        body = decimal_of(target)
    elif target.kind == "date":
        body = f"CASE WHEN {matches(ISO_DATE + '(?:[ T].*)?')} THEN TRY_CAST(input[:10] AS DATE) END"
    elif target.kind in ("timestamp", "timestamp_ntz"):
        body = timestamp_of(zone_of(call, target), keeps_offset=target.kind == "timestamp")
    else:
        return f"encode({text})" if target.kind == "binary" else None
    return let(or_spark(call, body, unless_invalid(call, hopeless)), input=text)


def unless_invalid(call: Call, invalid: str) -> str:
    """The bound `input`, or NULL where it is certainly invalid and Spark gives NULL for that."""
    return "input" if call.mode == "ANSI" else f"CASE WHEN NOT ({invalid}) THEN input END"
