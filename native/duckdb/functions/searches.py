"""Finding plain text in strings, and splitting at it."""

from stoker.native.duckdb import sql
from stoker.native.duckdb.functions.binding import by_spark, let
from stoker.native.duckdb.registry import ANY, scalar, templates, unsupported
from stoker.native.duckdb.text_sql import constant_number, constant_text, known_number, known_text
from stoker.rewrite.ir.expressions import Call, Column

_SMALLEST_INT = -(1 << 31)
_MAX_EDITED = 64
# From the commonest in English text.
_LETTERS = " etaoinsrhldcumfpgwybvkxjqz"
_LEAST_RARER, _LEAST_SOUGHT = 8, 3

templates(
    StartsWith="starts_with({0}, {1})",
    EndsWith="ends_with({0}, {1})",
    Contains="contains({0}, {1})",
    StringInstr="instr({0}, {1})",
    StringSplitSQL="CASE WHEN {0} IS NULL THEN NULL WHEN {1} = '' THEN [{0}]"
    " WHEN {1} <> '' THEN string_split({0}, {1}) END",
    FindInSet="CASE WHEN {0} IS NOT NULL AND {1} IS NOT NULL"
    " THEN coalesce(list_position(string_split({1}, ','), {0}), 0) END",
)


@scalar("StringLocate")
def locate(call: Call, part: str, value: str, start: str) -> str:
    if known_number(call, 2) == 1:
        return f"instr({value}, {part})"
    later = let(
        f"CASE WHEN place = 0 THEN 0 ELSE place + {start} - 1 END", place=f"instr(substring({value}, {start}), {part})"
    )
    return (
        f"CASE WHEN {start} IS NULL THEN 0 WHEN {part} IS NULL OR {value} IS NULL THEN NULL"
        f" WHEN {start} < 1 THEN 0 WHEN {part} = '' THEN 1 ELSE {later} END"
    )


@scalar("SubstringIndex")
def substring_index(call: Call, value: str, delimiter: str, count: str) -> str:
    """With a constant delimiter. Spark's code takes text in which it overlaps itself, as `::` does in `:::`."""
    text, number = constant_text(call, 1), known_number(call, 2)
    if not text:
        raise unsupported(call, "with an empty delimiter")
    parts = f"string_split({value}, {delimiter})"
    if number in (1, -1):
        result = f"{parts}[{number}]"
    else:
        kept = f"CASE WHEN {count} < 0 THEN parts[greatest(len(parts) + {count}, 0) + 1:] ELSE parts[1:{count}] END"
        joined = let(f"concat_ws({delimiter}, {kept})", parts=parts)
        checked = f"CASE WHEN {count} = {_SMALLEST_INT} THEN {by_spark(call)} ELSE {joined} END"
        result = f"CASE WHEN {value} IS NOT NULL AND {count} IS NOT NULL THEN {checked} END"
    overlaps = [text[:shift] + text for shift in range(1, len(text)) if text.startswith(text[shift:])]
    if not overlaps:
        return result
    overlapping = " OR ".join(f"contains({value}, {sql.text(run)})" for run in overlaps)
    return f"CASE WHEN {overlapping} THEN {by_spark(call)} ELSE {result} END"


@scalar("Levenshtein")
def levenshtein(call: Call, left: str, right: str, threshold: str | None = None) -> str:
    """With a threshold, only if it is a constant and the strings are short or far apart in length."""
    distance = f"levenshtein({left}, {right})"
    if threshold is None:
        return distance
    most = constant_number(call, 2)
    if not 0 <= most < 1 << 30:
        raise unsupported(call, "with a threshold out of range")
    bounded = let(f"CASE WHEN distance > {most} THEN -1 ELSE distance END", distance=distance)
    # With a threshold, Spark's work is linear in the length, and DuckDB's is still quadratic.
    return (
        f"CASE WHEN abs(length({left}) - length({right})) > {most} THEN -1"
        f" WHEN length({left}) + length({right}) > {_MAX_EDITED} THEN {by_spark(call)} ELSE {bounded} END"
    )


def _escaped_by_backslash(call: Call, pattern: str, escape: str) -> str:
    pieces, letters = [], iter(pattern)
    for letter in letters:
        if letter != escape:
            pieces.append("\\\\" if letter == "\\" else letter)
        elif (escaped := next(letters, None)) in ("%", "_", escape):
            pieces.append(f"\\{escaped}" if escaped in ("%", "_", "\\") else escape)
        else:
            raise unsupported(call, "with a misplaced escape character")
    return "".join(pieces)


@scalar("LikeAll", "LikeAny", "NotLikeAll", "NotLikeAny", patterns=ANY)
def like_several(call: Call, value: str) -> str:
    def test(pattern: object) -> str:
        if not isinstance(pattern, str):
            return "CAST(NULL AS BOOLEAN)"
        escaped = sql.text(_escaped_by_backslash(call, pattern, "\\"))
        return f"{value} {'NOT ' * call.name.startswith('Not')}LIKE {escaped} ESCAPE '\\'"

    patterns = call.option("patterns")
    if not isinstance(patterns, tuple):
        raise unsupported(call, "without patterns")
    return (" AND " if call.name.endswith("All") else " OR ").join(map(test, patterns))


def _rare_part(pattern: str) -> str | None:
    """Text that every match of `%a%b%` holds. DuckDB's search stops at each copy of the first letter that it seeks."""
    first, *parts = pattern.split("%")
    if first or "_" in pattern or len(parts) < 3 or not parts[0] or parts[0][0] not in _LETTERS:
        return None
    tails = (part[start:] for part in parts for start in range(len(part) - _LEAST_SOUGHT + 1))
    rarest = max(tails, key=lambda tail: _LETTERS.find(tail[0]), default=" ")
    return rarest if _LETTERS.find(rarest[0]) >= _LETTERS.find(parts[0][0]) + _LEAST_RARER else None


@scalar("Like", escapeChar=ANY)
def like(call: Call, value: str, pattern: str) -> str:
    """Spark's code takes a pattern that is not a constant and holds the escape character."""
    text, escape = known_text(call, 1), str(call.option("escapeChar"))
    if text is None:
        escapes = f"contains({pattern}, {sql.text(escape)})"
        return f"CASE WHEN {escapes} THEN {by_spark(call)} ELSE {value} LIKE {pattern} END"
    if escape not in text and isinstance(call.args[0], Column) and (part := _rare_part(text)):
        return f"CASE WHEN NOT contains({value}, {sql.text(part)}) THEN false ELSE {value} LIKE {pattern} END"
    if escape not in text:
        return f"{value} LIKE {pattern}"
    return f"{value} LIKE {sql.text(_escaped_by_backslash(call, text, escape))} ESCAPE '\\'"
