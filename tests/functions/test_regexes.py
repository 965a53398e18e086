import itertools
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stoker.native.duckdb.re2_patterns import translate
from stoker.rewrite.ir.nodes import Unsupported
from tests.functions.harness import Group, check, each_group, guarded
from tests.functions.text_values import column
from tests.oracle import compare

EDGES = ["", "ab", "xaby", "a\rb", "a\x0bb", "a1b22", "K\u212aé", "a.b", "a\\b", "https://h.org/shop/x?q", "a\0b"]
ENDINGS = ["ab\n", "ab\r\n", "ab\r", "ab\n\n", "ab\u2028", "\n", "ab \n"]
FINDS = [
    *("ab", "^ab", r"b\z", "a.b", "(?s)a.b", r"a\sb", r"a\.b", r"a\\b", "", "(?i)k|É|[^a-z]B", "a(?i:b)|(?i)x(?-i)a"),
    *(r"[\w-.]{3}", r"[a\-x]\.", r"\x61\u0062|a\x{31}", r"[^\d\s]{2,}? ", "a]", "a}", r"a\x00", "[-a][b-]", "[&a]b"),
]
AT_THE_END = ["b$", "^ab$", r"b\r$", r"b\Z|^x", "^$", "^.*$", r"b$\n"]
RARE = ["^[a-z&&[^x]]+$", r"\p{L}\P{Alnum}", "a(?=b|$)", r"(.)\1"]
EXTRACTS = [
    *(("[a-z]([0-9]+)", 1), ("(a)|(b)", 2), ("(a|ab)(b?)", 0), ("(.+?)b", 1), (r"^https?://[^/]+/([^/?]+)", 1)),
    *((r"(\w+) (\W)?", 2), ("^(.)", 1), ("(?:ab)+(.)", 1)),
]
REPLACEMENTS = [
    *(("[0-9]", "#"), ("([a-z])([0-9])", "$2$1"), ("b", r"\["), ("b", r"\\\$"), ("(a)|b", "<$10>"), ("ab", "$0$0")),
    *((r"^\s*", ">"), ("[ab]*", ""), (r"[^\x00-\x7F]", "?"), (r"\.", "é")),
]
SPLITS = ["','", "'[0-9]'", r"r'\s+'", r"r'\.'", "'a|b1'", "''", "'(a)b?'", "'a', 1", "'a', 2", "'ab', 3", "'a', 0"]


def texts():
    return column(EDGES + ENDINGS, [*"aabbAx12 ,.é😀", "ab"], 8, 70)


def _random_pattern(generator, depth=2):
    def term():
        if depth and generator.random() < 0.3:
            atom = f"({generator.choice(['', '?:', '?i:'])}{_random_pattern(generator, depth - 1)})"
        else:
            atom = generator.choice([*"aabx.é😀 ", r"\d", r"\W", "[^a]", "[a-x1]", r"\s", "^", "$"])
        return atom + generator.choice(["", "", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{1,2}"])

    branches = generator.choice([1, 1, 2])
    return "|".join("".join(term() for _ in range(generator.randint(1, 3))) for _ in range(branches))


def random_calls(seed, count):
    generator, calls = random.Random(seed), []
    while len(calls) < count:
        java = _random_pattern(generator)
        try:
            pattern = translate(java)
            group = pattern.group(generator.randrange(2))
        except Unsupported:
            continue
        forms = [f"s RLIKE r'{java}'", f"regexp_extract(s, r'{java}', {group})"]
        if not pattern.may_be_empty:
            forms += [f"regexp_replace(s, r'{java}', '<${group}>')"]
            forms += [f"regexp_extract_all(s, r'{java}', {group})"] + [f"split(s, r'{java}')"] * (not pattern.anchors)
        calls.append(guarded(generator.choice(forms), 0.1))
    return calls


GROUPS = [
    Group(
        "patterns",
        texts,
        [
            *(f"s RLIKE r'{pattern}'" for pattern in FINDS),
            *(guarded(f"s RLIKE r'{pattern}'", 0.1) for pattern in AT_THE_END),
            *(guarded(f"s RLIKE r'{pattern}'", 1) for pattern in RARE),
            *(f"regexp_extract{kind}(s, r'{java}', {group})" for java, group in EXTRACTS for kind in ("", "_all")),
            *(f"regexp_replace(s, r'{java}', r'{replacement}')" for java, replacement in REPLACEMENTS),
            *(f"split(s, {rest})" for rest in SPLITS),
            *("regexp_count(s, 'a.')", "regexp_substr(s, '[0-9]+')"),
            guarded(r"regexp_replace(s, r'\s+$', '')", 0.1),
            guarded("regexp_extract(s, '(.)$')", 0.1),
            guarded(r"s RLIKE r'\bab\b'", 0.4),
            guarded(r"regexp_replace(s, r'\b\d', '#')", 0.4),
        ],
        modes=(True,),
    ),
    Group("random patterns", texts, random_calls(0, 40), modes=(True,)),
]


@each_group(GROUPS)
def test_agrees_with_spark(spark, group, ansi):
    check(spark, group, ansi)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(1, 6))
def test_many_random_patterns(spark, seed):
    check(spark, Group("random patterns", texts, random_calls(seed, 90)), True)


@pytest.mark.parametrize(
    "java",
    [
        *(
            r"(.)\1",
            *("a(?=b)", "(?<x>a)", "[a[b]]", "[a&&b]", r"\Qa\E", r"\0141", r"\h", r"[\p{L}]"),
            "(?<!a)b",
            "(?>a)",
            "a++",
            "(?m)^a",
            "(?iu)é",
            r"\Ba",
            r"\p{IsGreek}",
            r"\ud83d",
            "(a*)*",
        ),
        *("a{1001}", "(a{40}){40}", "(a", "a)", "[a", "[b-a]", "*a", "a**", "a{", "a{2,1}", "\\", "[]a]", "[a&&]"),
    ],
)
def test_patterns_that_are_refused(java):
    with pytest.raises(Unsupported):
        translate(java)


@pytest.mark.long
def test_a_replacement_may_look_one_character_ahead(spark, tmp_path):
    texts = ["".join(letters) for size in range(6) for letters in itertools.product("/1aé\n", repeat=size)]
    pq.write_table(pa.table({"s": [*texts, None]}), path := tmp_path / "texts.parquet")

    def share_by_spark(pattern, replacement):
        query = f"SELECT s, regexp_replace(s, r'{pattern}', r'{replacement}') FROM parquet.`{path}`"
        return compare(spark, query).metrics["valuesBySpark"] / len(texts)

    for pattern, replacement in [
        (r"/\d+(?=/|$)", "/:id"),
        (r"(\d)(?=.)", "<$1>"),
        (r"\d+?(?=[aé])", ""),
        ("^a(?=a)", "x"),
    ]:
        assert share_by_spark(pattern, replacement) < 0.5
    for pattern, replacement in [("a|1(?=/)", "x"), ("1(?=a/)", "x"), ("1(?=a)", "$0$0"), ("1*(?=a)", "x")]:
        assert share_by_spark(pattern, replacement) > 0.9
