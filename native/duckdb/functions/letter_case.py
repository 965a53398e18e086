"""Upper, lower and title case.

DuckDB maps each code point to one other. Spark also expands some (ß to SS), and ends a word with a final sigma.
"""

from stoker.native.duckdb.functions.binding import by_spark
from stoker.native.duckdb.registry import scalar, unsupported
from stoker.native.duckdb.text_sql import finds, is_ascii
from stoker.rewrite.ir.expressions import Call

# Letters that gained a case after Unicode 13, which Java 17 follows.
_RECENT = (
    r"\x{19B}\x{264}\x{1C89}\x{1C8A}\x{2C2F}\x{2C5F}\x{A7C0}-\x{A7F1}"
    r"\x{10570}-\x{105BF}\x{10D40}-\x{10D8F}\x{16EA0}-\x{16EDF}"
)
# These ranges hold every letter whose upper case is longer than itself, but for ß.
_EXPANDING = r"\x{149}\x{1F0}\x{390}\x{3B0}\x{587}\x{1E96}-\x{1E9A}\x{1F50}-\x{1FFC}\x{FB00}-\x{FB17}"
# A capital I with a dot becomes two code points, and a capital sigma depends on its place in the word.
_SPECIAL_CAPITALS = r"\x{130}\x{3A3}"
# The title case of each of these is its upper case, and both cases are single letters.
_PLAIN_TITLES = r"\x00-\x7F\x{C0}-\x{DE}\x{E0}-\x{12F}\x{132}-\x{148}\x{14A}-\x{17E}\x{400}-\x{45F}"


def _by_letter(call: Call, value: str, odd_letters: str, of_ascii: str, of_others: str) -> str:
    if call.session.java < 17:
        raise unsupported(call, "before Java 17")
    odd = finds(value, f"[{_RECENT}{odd_letters}]")
    return f"CASE WHEN {is_ascii(value)} THEN {of_ascii} WHEN {odd} THEN {by_spark(call)} ELSE {of_others} END"


@scalar("Upper")
def upper(call: Call, value: str) -> str:
    """Spark's code takes ligatures, some Greek, and letters that gained a case after Unicode 13."""
    return _by_letter(call, value, _EXPANDING, f"upper({value})", f"upper(replace({value}, 'ß', 'SS'))")


@scalar("Lower")
def lower(call: Call, value: str) -> str:
    """Spark's code takes text with Σ, İ, or a letter that gained a case after Unicode 13."""
    return _by_letter(call, value, _SPECIAL_CAPITALS, f"lower({value})", f"lower({value})")


def _titled(word: str) -> str:
    return f"upper(left({word}, 1)) || lower(substring({word}, 2))"


@scalar("InitCap")
def initcap(call: Call, value: str) -> str:
    """Of ASCII text, and the common Latin and Cyrillic letters."""
    words = f"concat_ws(' ', list_transform(string_split({value}, ' '), lambda word: {_titled('word')}))"
    odd = f"NOT {is_ascii(value)} AND {finds(value, f'[^{_PLAIN_TITLES}]')}"
    return f"CASE WHEN {odd} THEN {by_spark(call)} WHEN contains({value}, ' ') THEN {words} ELSE {_titled(value)} END"
