"""Measuring, cutting, joining and padding strings. Positions count code points."""

import re

from stoker.native.duckdb import sql
from stoker.native.duckdb.functions.binding import by_spark, let
from stoker.native.duckdb.registry import ANY, scalar, templates, unsupported
from stoker.native.duckdb.text_sql import constant_text, is_ascii, known_number, known_text
from stoker.rewrite.ir.expressions import Call

_FORMAT_PIECE = re.compile(r"(?P<text>[^%]+)|%%|%(?:(?P<index>[1-9][0-9]?)\$)?(?P<form>s|(?:[-0]?[1-9][0-9]?)?d)|%")
# For up to this many, replacing each in turn is quicker than `translate`.
_FEW_LETTERS = 4

templates(
    Ascii="ascii({0})",
    Chr="CASE WHEN {0} < 0 THEN '' ELSE chr(CAST({0} & 255 AS INTEGER)) END",
    StringRepeat="repeat({0}, {1})",
    StringReplace="replace({0}, {1}, {2})",
    StringSpace="repeat(' ', {0})",
)


def _is_binary(call: Call) -> bool:
    return call.args[0].type.kind == "binary"


def _require_text(call: Call) -> None:
    if _is_binary(call):
        raise unsupported(call)


def _at_least_zero(number: str) -> str:
    """Unlike `greatest`, this keeps a NULL."""
    return f"(CASE WHEN {number} < 0 THEN 0 ELSE {number} END)"


@scalar("Length")
def length(call: Call, value: str) -> str:
    return f"octet_length({value})" if _is_binary(call) else f"length({value})"


@scalar("OctetLength", "BitLength")
def stored_length(call: Call, value: str) -> str:
    octets = f"octet_length({value})" if _is_binary(call) else f"strlen({value})"
    return f"8 * {octets}" if call.name == "BitLength" else octets


@scalar("StringTrim", "StringTrimLeft", "StringTrimRight")
def trim(call: Call, value: str, characters: str = "' '") -> str:
    function = {"StringTrim": "trim", "StringTrimLeft": "ltrim", "StringTrimRight": "rtrim"}[call.name]
    if len(call.args) > 1 and len(known_text(call, 1) or "") != 1:
        return f"{function}({value}, {characters})"
    # Most values have nothing to trim, and DuckDB would build a set of the characters for each.
    padded = f"starts_with(whole, {characters}) OR ends_with(whole, {characters})"
    return let(f"CASE WHEN {padded} THEN {function}(whole, {characters}) ELSE whole END", whole=value)


def _slice(value: str, start: str, count: str) -> str:
    """A start before the beginning uses up part of the count."""
    offset = (
        f"CASE WHEN {start} > 0 THEN CAST({start} AS BIGINT) - 1"
        f" WHEN {start} < 0 THEN length({value}) + {start} WHEN {start} = 0 THEN 0 END"
    )
    first, end = _at_least_zero("skipped"), _at_least_zero(f"skipped + {count}")
    return let(f"substring({value}, {first} + 1, {_at_least_zero(f'{end} - {first}')})", skipped=offset)


@scalar("Substring")
def substring(call: Call, value: str, start: str, count: str) -> str:
    """Of strings."""
    _require_text(call)
    first, size = known_number(call, 1), known_number(call, 2)
    if first is None:
        return _slice(value, start, count)
    if first >= 0:
        return f"substring({value}, {max(first, 1)}, {_at_least_zero(count) if size is None else max(size, 0)})"
    if size is not None and size >= -first:
        return f"right({value}, {-first})"
    return _slice(value, start, count)


@scalar("Concat")
def concat(call: Call, *parts: str) -> str:
    if not parts:
        raise unsupported(call, "of nothing")
    return " || ".join(parts)


@scalar("ConcatWs")
def concat_with_separator(_call: Call, separator: str, *parts: str) -> str:
    return f"concat_ws({separator}, {', '.join(parts) or 'NULL'})"


@scalar("Reverse")
def reverse(call: Call, value: str) -> str:
    """Of arrays, and of ASCII text."""
    if call.type.kind == "array":
        return f"list_reverse({value})"
    if call.type.kind != "string":
        raise unsupported(call)
    # DuckDB's own keeps a letter and its accents together.
    return f"CASE WHEN NOT {is_ascii(value)} THEN {by_spark(call)} ELSE reverse({value}) END"


@scalar("StringLPad", "StringRPad", "CharVarcharCodegenUtils.readSidePadding")
def pad(call: Call, value: str, size: str, padding: str | None = None) -> str:
    """Of strings."""
    if padding is None:  # A CHAR column is padded with spaces, and never cut.
        return f"{value} || repeat(' ', {size} - length({value}))"
    if not known_text(call, 2):  # Where there is nothing to pad with, the value is only cut.
        size = f"CASE WHEN {padding} = '' AND {size} > length({value}) THEN length({value}) ELSE {size} END"
        size = f"CAST({size} AS INTEGER)"
    return f"{call.name[-4:].lower()}({value}, {size}, {padding})"


@scalar("StringTranslate")
def translate(call: Call, value: str, old: str, new: str) -> str:
    """With constant replacements, other than NUL."""
    letters, others = known_text(call, 1), constant_text(call, 2)
    if "\0" in others:
        raise unsupported(call, "to NUL")
    if letters is None or len(letters) > _FEW_LETTERS or set(letters) & set(others):
        return f"translate({value}, {old}, {new})"
    for place, letter in enumerate(letters):  # No step sees what an earlier one has put in.
        value = f"replace({value}, {sql.text(letter)}, {sql.text(others[place : place + 1])})"
    return value


@scalar("Elt", failOnError=ANY)
def choose(call: Call, index: str, *choices: str) -> str:
    branches = " ".join(f"WHEN {index} = {number} THEN {choice}" for number, choice in enumerate(choices, start=1))
    if call.mode == "ANSI":
        branches += f" WHEN {index} IS NOT NULL THEN {sql.rerun('an index is out of range')}"
    return f"CASE {branches} END"


@scalar("FormatString")
def format_string(call: Call, _format: str, *args: str) -> str:
    """Constant formats with `%s` of strings, integers and booleans, and `%d` with an optional width."""
    pieces, following = ["''"], 0
    for piece in _FORMAT_PIECE.finditer(constant_text(call, 0)):
        if piece["text"] or piece[0] == "%%":
            pieces.append(sql.text(piece["text"] or "%"))
            continue
        following += not piece["index"]
        index, form = int(piece["index"] or following), piece["form"]
        if not form or index > len(args):
            raise unsupported(call, "with this format")
        value, type_ = args[index - 1], call.args[index].type
        if form == "s" and (type_.is_integral or type_.kind in ("string", "boolean")):
            pieces.append(f"coalesce(CAST({value} AS VARCHAR), 'null')")
        elif form != "s" and type_.is_integral:
            width = int(form[:-1] or 0)
            missing = "null".ljust(-width).rjust(width)
            pieces.append(f"coalesce(printf('%{form}', CAST({value} AS BIGINT)), '{missing}')")
        else:
            raise unsupported(call, f"of {type_}")
    return f"concat({', '.join(pieces)})"
