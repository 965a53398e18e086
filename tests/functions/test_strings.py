import pyarrow as pa
import pytest

from tests import oracle
from tests.functions import text_values
from tests.functions.harness import Group, check, each_group, guarded
from tests.functions.text_values import column

SHAPES = [
    *(f"{name}({value})" for name in ("length", "octet_length", "bit_length") for value in ("s1", "y1")),
    *(f"{name}(s1)" for name in ("trim", "ltrim", "rtrim", "btrim", "ascii")),
    guarded("reverse(s1)", 0.6),
    *(f"trim({side} s2 FROM s1)" for side in ("BOTH", "LEADING", "TRAILING")),
    *(f"substring({value}, n, m)" for value in ("s1", "a")),
    *(f"substring({value}, {rest})" for value in ("s1", "a") for rest in ("0, 2", "2", "-3", "-7, 4", "3, -1", "2, m")),
    *("substring(s1, i, m)", "substring(s1, n, i)", "substring(a, i, i)", guarded("substring(y1, n, i)", 1)),
    *("left(s1, n)", "right(s1, n)", "right(s1, 2)", "right(a, 3)", "reverse(a)", "reverse(w1)"),
    *("concat(s1, '-', s2)", "concat(s1)", "s1 || a", "concat(y1, y2)", "concat(w1, w2)", "concat(w1, array('z'), w2)"),
    *(
        "concat_ws('-', s1, s2)",
        "concat_ws(s1, s2, a)",
        "concat_ws(s1)",
        "concat_ws('-', w1)",
        "concat_ws(s1, w1, s2, w2)",
    ),
    *(f"{side}({rest})" for side in ("lpad", "rpad") for rest in ("s1, n, s2", "s1, 4", "s1, n, 'é0'")),
    *(
        "lpad(s1, 3, '')",
        "repeat(s1, n)",
        "space(n)",
        "chr(i)",
        "char(n * 37)",
        "replace(s1, s2, a)",
        "replace(s1, 'a')",
    ),
    *(
        "translate(s1, 'aé😀a,', '😀xy')",
        "translate(s1, s2, 'xé')",
        "translate(s1, 'aéa,', 'x😀y')",
        "trim(BOTH 'é' FROM s1)",
    ),
    *("format_string('%s and %s: 100%%', s1, n)", "printf('%d|%05d|%-6d|%3d', i, n, m, i)"),
    "format_string('%2$s %s %1$d %s', n, m > 0)",
]
SEARCHES = [
    *(f"{name}(s1, s2)" for name in ("startswith", "endswith", "contains")),
    *("instr(s1, s2)", "locate(s2, s1)", "locate(s2, s1, n)", "position('a', s1, 3)", "find_in_set(s2, s1)"),
    *("levenshtein(s1, s2)", "levenshtein(s1, s2, 2)", "levenshtein(s1, s2, 0)"),
    *(f"substring_index(s1, {rest})" for rest in ("',', 1", "'a', -1", "'a', 2", "'a', -2", "'a', n", "'ab', n")),
]
LIKES = [
    *(f"s LIKE r'{form}'" for form in ("a_b", "_", "%a%b_", "_é%_", r"a\_b", r"%\%_", r"_\\%", r"%\_%\__")),
    *(
        "s LIKE 'a#_%_' ESCAPE '#'",
        r"s LIKE r'_\%##' ESCAPE '#'",
        "s LIKE '_%%_' ESCAPE '%'",
        "s LIKE '%é__' ESCAPE 'é'",
    ),
    *(
        "s ILIKE '_A%É'",
        "s LIKE ANY ('a%', '%b')",
        "s NOT LIKE ALL ('a%', '%é%')",
        "s LIKE ANY ('_a%', 'a_b', NULL)",
        r"s LIKE ALL ('_%', r'%\_%')",
        "s NOT LIKE ANY ('_a%', '__%')",
        "'aab' LIKE replace(s, r'\\')",
        guarded("'a_b' LIKE s", 0.2),
    ),
]
AT_THE_LIMITS = [
    *(guarded(text, 0.3) for text in ("substring_index(s1, 'a', i)", "substring_index(s1, 'aa', n)")),
    guarded("translate(a, 'abC', s2)", 1),
]
GREEK = ["ΛΟΓΟΣ", "ΟΔΟΣ ΣΟΦΙΑΣ, ΑΘΗΝΑ", "Σ", "ΣΣ Σ", "ΚΟΣΜΟΣ.", "Α.Σ.Ε.", "(ΣΑΣ)", "ταΐζω σοφός", "ΑΣ7@a.gr"]  # noqa: RUF001
WORDS = [
    "straße",
    "ßa İz",
    "İSTANBUL DİYARBAKIR",
    "éCOLE d'été",
    "Привет МИР",
    "商品 x",
    "თბილისი",
    "a  b\tc-d 1x",
    "aﬁn",
]


def few_strings():
    return text_values.strings().take(list(range(0, text_values.ROWS, 6)))


def patterns():
    return column(["a_b", "axb", "a\\xb", "a\nb", "5%x", "a\\b#", "xaé", "xAÉ"], "aab_%%é#" * 2 + "\\", 5, 80)


def ordinary_words():
    return column(GREEK + WORDS, "aZ ßİıéÉжЖω😀商'", 10)


def every_letter():
    """All that could have a case, forty to a row, each alone and within a word."""
    points = [*range(0x21, 0x3A3), *range(0x3A4, 0x2E00), *range(0xA640, 0xAC00), *range(0xFB00, 0xFB20)]
    points += [*range(0xFF20, 0xFF60), *range(0x10400, 0x10E00), *range(0x118A0, 0x118E0), *range(0x16E40, 0x16F00)]
    chunks = [[chr(point) for point in points[start : start + 40]] for start in range(0, len(points), 40)]
    return pa.table({"s": [" ".join(f"{letter} a{letter}" for letter in chunk) for chunk in chunks]})


def common_letters():
    points = [*range(0xC0, 0x180), *range(0x400, 0x460)]
    return pa.table({"s": [f"{chr(point)}{rest}" for point in points for rest in ("A", f" a{chr(point)}")]})


CASES = ["upper(s)", "lower(s)", "initcap(s)"]
GROUPS = [
    Group("shapes", text_values.strings, SHAPES, modes=(True,)),
    Group("searches", text_values.strings, SEARCHES, modes=(True,)),
    Group("limits", few_strings, AT_THE_LIMITS, modes=(True,)),
    Group("by index", few_strings, ["elt(n, s1, s2, a)", "elt(1 + abs(m) % 2, y1, y2)", "split_part(s1, s2, n)"]),
    Group("like", patterns, LIKES, modes=(True,)),
    Group("case", ordinary_words, [guarded(CASES[0], 0.05), guarded(CASES[1]), guarded(CASES[2], 0.95)], modes=(True,)),
    Group("titles", common_letters, [guarded(CASES[2], 0.02)], modes=(True,)),
    Group("case of every letter", every_letter, [guarded(text, 0.15) for text in CASES[:2]], modes=(True,)),
]


@each_group(GROUPS)
def test_agrees_with_spark(spark, group, ansi):
    check(spark, group, ansi)


def test_char_columns_are_padded_on_reading(spark, tmp_path):
    spark.sql("SELECT * FROM VALUES ('é'), ('ab  '), ('abcdef'), (NULL) AS v(s)").write.parquet(f"{tmp_path}/t")
    spark.sql(f"CREATE TABLE padded (s CHAR(4)) USING parquet LOCATION '{tmp_path}/t'")
    try:
        oracle.compare(spark, "SELECT s, length(s), s = 'ab' FROM padded")
    finally:
        spark.sql("DROP TABLE padded")


@pytest.mark.parametrize(
    "text",
    [
        "format_string('%.1f', length(s) / 4)",
        "s RLIKE 'a(?=bc)'",
        "regexp_replace(s, 'x*', '-')",
        "encode(s, 'UTF-16')",
        "get_json_object(s, '$.a[*]')",
    ],
)
def test_other_forms_are_computed_by_sparks_code(spark, tmp_path, text):
    spark.sql("SELECT * FROM VALUES ('ab'), ('xa'), ('{\"a\": [1]}') AS v(s)").write.parquet(f"{tmp_path}/t")
    query = f"SELECT {text} FROM (SELECT s FROM parquet.`{tmp_path}/t` GROUP BY s)"
    assert oracle.compare(spark, query).spark_expressions
