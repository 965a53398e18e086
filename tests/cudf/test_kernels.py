"""The contract of the kernels. The model keeps it everywhere, and a GPU has to keep it too."""

from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stoker.native.arrow_types import to_values
from stoker.native.cudf import self_check
from stoker.native.cudf.kernels import ParquetFile, ParquetRead
from stoker.native.cudf.literals import to_array
from stoker.native.io.footers import read_footer
from stoker.native.io.sources import Sources
from stoker.rewrite.ir.expressions import Literal
from stoker.rewrite.ir.types import BOOLEAN, DOUBLE, INTEGER, LONG, STRING, Type, decimal
from tests.cudf import engines
from tests.rewrite.local_cluster import split_of

DATE, SHORT = Type("date"), Type("short")
D0, D1, D2, D4 = (decimal(38, scale) for scale in (0, 1, 2, 4))
T, F, N = True, False, None
SAMPLES = {
    BOOLEAN: [T, N, F],
    Type("byte"): [-128, N, 127],
    SHORT: [-32768, N, 1],
    INTEGER: [-(2**31), N, 7],
    LONG: [2**63 - 1, N, -1],
    Type("float"): ["-0.0", N, "nan"],
    DOUBLE: ["nan", N, "-inf"],
    decimal(3, 3): [-999, N, 0],
    D2: [10**38 - 1, N, -(10**38) + 1],
    STRING: ["", N, "né\0"],
    DATE: [-719_162, N, 3_000_000],
    Type("timestamp"): [-1, N, 2**60],
    Type("timestamp_ntz"): [0, N, -(2**60)],
}


def put(gpu, type_, *values):
    return gpu.upload(to_array(values, type_))


def get(gpu, type_, vector):
    return to_values(gpu.download(vector, type_), type_)


def test_the_self_check_passes(gpu, tmp_path):
    assert self_check.failure(engines.cudf(gpu), tmp_path) is None


@pytest.mark.parametrize("type_", SAMPLES, ids=str)
def test_values_of_every_type_move_unchanged(gpu, type_):
    a, _, b = values = SAMPLES[type_]
    vector = put(gpu, type_, *values)
    assert (vector.size(), vector.null_count()) == (3, 1)
    assert vector.device_buffer_size() > 0
    assert get(gpu, type_, vector) == values
    for value in values:
        assert get(gpu, type_, gpu.constant(Literal(value, type_), 2)) == [value, value]
    assert get(gpu, type_, gpu.slice(gpu.concatenate([vector, vector]), 1, 4)) == [N, b, a]
    assert get(gpu, type_, *gpu.gather([vector], put(gpu, INTEGER, 2, 2, 1, 0))) == [b, b, N, a]
    mask = put(gpu, BOOLEAN, N, T, T)
    assert get(gpu, type_, *gpu.filter([vector], mask)) == [N, b]
    assert get(gpu, type_, gpu.choose(mask, vector, Literal(b, type_))) == [b, N, b]
    assert get(gpu, type_, gpu.choose(mask, Literal(a, type_), Literal(N, type_))) == [N, a, a]
    assert get(gpu, BOOLEAN, gpu.unary("is_null", vector)) == [F, T, F]
    assert get(gpu, BOOLEAN, gpu.unary("is_valid", vector)) == [T, F, T]


@pytest.mark.parametrize(
    ("op", "types", "left", "right", "wanted"),
    [
        ("+", (INTEGER,) * 3, [2**31 - 1, 1], [1, N], [-(2**31), N]),
        ("/", (LONG,) * 3, [-7, 7, 1], [2, -2, N], [-3, -3, N]),
        ("%", (LONG,) * 3, [-7, 7], [2, -2], [-1, 1]),
        ("-", (D2,) * 3, [10**37, 1], [-1, 3], [10**37 + 1, -2]),
        ("*", (D2, D2, D4), [105, -(10**19), 2**64 + 1], [5, 10**18, 2**64], [525, -(10**37), 2**64]),
        ("/", (D4, D2, D2), [20_000, -20_000, 10**37], [300, 300, 3], [66, -66, 10**37 // 3]),
        ("/", (DOUBLE,) * 3, ["1.0", "inf"], ["3.0", "inf"], [repr(1 / 3), "nan"]),
        ("==", (DOUBLE, DOUBLE, BOOLEAN), ["nan", "0.0", N], ["nan", "-0.0", N], [F, T, N]),
        ("<", (DOUBLE, DOUBLE, BOOLEAN), ["inf", "-0.0"], ["nan", "0.0"], [F, F]),
        ("<", (STRING, STRING, BOOLEAN), ["z", "", "\uffff"], ["é", "", "\U0001f600"], [T, F, T]),
        (">=", (DATE, DATE, BOOLEAN), [-1, 0], [0, 0], [F, T]),
        (">", (D2, D2, BOOLEAN), [10**30 + 1, -1], [10**30, 0], [T, F]),
        ("<=", (BOOLEAN,) * 3, [F, T], [T, F], [T, F]),
        ("<=>", (STRING, STRING, BOOLEAN), [N, N, "a"], [N, "", "a"], [T, F, T]),
        ("and", (BOOLEAN,) * 3, [N, N, T, F], [F, T, T, N], [F, N, T, F]),
        ("or", (BOOLEAN,) * 3, [N, N, F, T], [F, T, F, N], [N, T, F, T]),
        ("strict or", (BOOLEAN,) * 3, [N, F, F], [T, T, F], [N, T, F]),
    ],
)
def test_binary(gpu, op, types, left, right, wanted):
    a, b, result = types
    assert get(gpu, result, gpu.binary(op, put(gpu, a, *left), put(gpu, b, *right), result)) == wanted
    for x, y, z in zip(left, right, wanted, strict=True):
        if None not in (x, y):
            assert get(gpu, result, gpu.binary(op, Literal(x, a), put(gpu, b, y), result)) == [z]
            assert get(gpu, result, gpu.binary(op, put(gpu, a, x), Literal(y, b), result)) == [z]


@pytest.mark.parametrize(
    ("op", "source", "values", "result", "wanted"),
    [
        ("not", BOOLEAN, [T, N], BOOLEAN, [F, N]),
        ("negate", D2, [10**30, N], D2, [-(10**30), N]),
        ("negate", DOUBLE, ["0.0"], DOUBLE, ["-0.0"]),
        ("abs", DOUBLE, ["-0.0", "-2.0"], DOUBLE, ["0.0", "2.0"]),
        ("abs", D2, [-(10**30)], D2, [10**30]),
        ("is_nan", DOUBLE, ["nan", N, "inf"], BOOLEAN, [T, F, F]),
        ("normalize", DOUBLE, ["-0.0", "nan", N], DOUBLE, ["0.0", "nan", N]),
    ],
)
def test_unary(gpu, op, source, values, result, wanted):
    assert get(gpu, result, gpu.unary(op, put(gpu, source, *values))) == wanted


@pytest.mark.parametrize(
    ("source", "values", "target", "wanted"),
    [
        (LONG, [2**32 + 5, N], INTEGER, [5, N]),
        (LONG, [-(2**63)], D0, [-(2**63)]),
        (LONG, [2**53 + 1], DOUBLE, [repr(2.0**53)]),
        (D2, [199, -199], D1, [19, -19]),
        (D0, [7], decimal(38, 37), [7 * 10**37]),
        (D2, [(2**63 - 1) * 100], LONG, [2**63 - 1]),
        (Type("float"), ["0.1"], DOUBLE, ["0.10000000149011612"]),
    ],
)
def test_casts_cut_off(gpu, source, values, target, wanted):
    assert get(gpu, target, gpu.cast(put(gpu, source, *values), target)) == wanted


def test_rounding_takes_halves_away_from_zero(gpu):
    assert get(gpu, D1, gpu.round(put(gpu, D2, 25, -25, 24, 35, N), 1)) == [3, -3, 2, 4, N]
    half = 5 * 10**29
    wide = put(gpu, decimal(38, 31), half, half - 1, -(10**38) + 1)
    assert get(gpu, D1, gpu.round(wide, 1)) == [1, 0, -(10**8)]


def test_sequence_and_marks(gpu):
    assert get(gpu, LONG, gpu.sequence(Literal(2**40, LONG), Literal(-3, LONG), 2)) == [2**40, 2**40 - 3]
    assert get(gpu, BOOLEAN, gpu.mark(put(gpu, INTEGER, 3, 0, 3), 5)) == [T, F, F, T, F]


def test_is_in(gpu):
    assert get(gpu, BOOLEAN, gpu.is_in(put(gpu, STRING, "a", N, "b"), put(gpu, STRING, "b", "c"))) == [F, N, T]
    assert get(gpu, BOOLEAN, gpu.is_in(put(gpu, D2, 1, 2**64 + 1), put(gpu, D2, 1))) == [T, F]


@pytest.mark.parametrize(
    ("how", "pattern", "wanted"),
    [
        ("starts_with", "é", [T, F, F, N]),
        ("starts_with", "", [T, T, T, N]),
        ("ends_with", "b", [T, F, F, N]),
        ("ends_with", "", [T, T, T, N]),
        ("contains", "\n", [T, F, F, N]),
        ("contains", "", [T, T, T, N]),
        ("like", "___", [T, F, F, N]),
        ("like", "%a.%ac", [F, T, F, N]),
        ("like", "%", [T, T, T, N]),
        ("like", "", [F, F, T, N]),
    ],
)
def test_matching_text(gpu, how, pattern, wanted):
    assert get(gpu, BOOLEAN, gpu.match(how, put(gpu, STRING, "é\nb", "aa.aac", "", N), pattern)) == wanted


def test_substring_counts_characters(gpu):
    text = put(gpu, STRING, "é\U0001f600bc", "a", N)
    assert get(gpu, STRING, gpu.substring(text, 1, 3)) == ["\U0001f600b", "", N]
    assert get(gpu, STRING, gpu.substring(text, 0, 0)) == ["", "", N]
    assert get(gpu, STRING, gpu.substring(text, 2, 2**31 - 1)) == ["bc", "", N]
    assert not gpu.is_ascii(text)
    assert gpu.is_ascii(put(gpu, STRING, "abc", N))
    assert gpu.is_ascii(put(gpu, STRING, ""))


def test_date_parts(gpu):
    days = put(gpu, DATE, -1, 11_016, -719_528, 10_000_000, N)
    parts = [get(gpu, SHORT, gpu.date_part(part, days)) for part in ("year", "month", "day")]
    assert list(zip(*parts, strict=True)) == [(1969, 12, 31), (2000, 2, 29), (0, 1, 1), (29349, 1, 26), (N, N, N)]


@pytest.mark.parametrize(
    ("descending", "nulls_first", "wanted"),
    [(F, T, [1, 3, 2, 4, 0]), (F, F, [3, 2, 4, 0, 1]), (T, T, [1, 0, 2, 4, 3]), (T, F, [0, 2, 4, 3, 1])],
)
def test_sorting(gpu, descending, nulls_first, wanted):
    keys = put(gpu, DOUBLE, "nan", N, "inf", "-1.0", "inf")
    assert get(gpu, INTEGER, gpu.sorted_rows([keys], [descending], [nulls_first])) == wanted


def test_sorting_by_several_keys(gpu):
    keys = [put(gpu, STRING, "é", "z", "z"), put(gpu, D2, 0, -(10**30), 1)]
    assert get(gpu, INTEGER, gpu.sorted_rows(keys, [F, T], [T, T])) == [2, 1, 0]


def test_keys_in_joins(gpu):
    left, right = [put(gpu, DOUBLE, "1.0", N, "nan", "2.0")], [put(gpu, DOUBLE, N, "nan", "1.0", "1.0")]
    pairs = zip(*(get(gpu, INTEGER, side) for side in gpu.matching_pairs(left, right)), strict=True)
    assert sorted(pairs) == [(0, 2), (0, 3), (2, 1)]
    assert sorted(get(gpu, INTEGER, gpu.matching_rows(left, right))) == [0, 2]
    partly_null = [put(gpu, LONG, 1), put(gpu, STRING, N)]
    assert gpu.matching_pairs(partly_null, partly_null)[0].size() == 0
    assert gpu.matching_rows(partly_null, partly_null).size() == 0


def test_keys_in_groups(gpu):
    keys = put(gpu, DOUBLE, N, "nan", N, "nan", "1.0")
    money, text = put(gpu, D2, 2**64 - 1, -3, 1, N, N), put(gpu, STRING, "b", "é", "a", "z", N)
    requests = [("sum", money), ("count", money), ("min", money), ("max", text)]
    columns = map(get, [gpu] * 5, (DOUBLE, D2, INTEGER, D2, STRING), gpu.group([keys], requests))
    assert set(zip(*columns, strict=True)) == {(N, 2**64, 2, 1, "b"), ("nan", -3, 1, -3, "é"), ("1.0", N, 0, N, N)}
    assert Counter(get(gpu, DOUBLE, *gpu.gather([keys], gpu.distinct_rows([keys])))) == {N: 1, "nan": 1, "1.0": 1}


@pytest.mark.parametrize(
    ("how", "type_", "values", "wanted"),
    [
        ("sum", LONG, [2**63 - 1, N, 1], -(2**63)),
        ("sum", D2, [10**30, N, -1], 10**30 - 1),
        ("sum", DOUBLE, ["inf", "-inf"], "nan"),
        ("min", DOUBLE, ["inf", N], "inf"),
        ("min", D2, [-(10**30), N, 1], -(10**30)),
        ("min", DATE, [3, N, -3], -3),
        ("max", STRING, ["é", N, "z"], "é"),
        ("max", BOOLEAN, [F, N, T], T),
    ],
)
def test_reductions(gpu, how, type_, values, wanted):
    assert get(gpu, type_, gpu.reduce(how, put(gpu, type_, *values))) == [wanted]


def test_partitions_follow_the_keys_and_the_seed(gpu):
    def parts(values, seed):
        keys = put(gpu, LONG, *values)
        (grouped,), edges = gpu.partition([keys], [keys], 4, seed)
        assert (len(edges), edges[0], edges[-1]) == (5, 0, len(values))
        rows = get(gpu, LONG, grouped)
        assert Counter(rows) == Counter(values)
        return [set(rows[edges[number] : edges[number + 1]]) for number in range(4)]

    values = [N, *range(200)]
    assert parts(values, 1) == parts(values[::-1] * 2, 1)
    assert all(parts(list(parts(values, 1)[0]), 2))


def parquet_file(path, groups):
    return ParquetFile(str(path), read_footer(split_of(Path(path)), Sources()), groups)


def test_a_replaced_file_is_read_by_its_new_footer(gpu, tmp_path):
    path, held = tmp_path / "file", []
    for keys in ([1, 2], [7, 8, 9]):
        pq.write_table(pa.table({"key": to_array(keys, LONG)}), path)
        held.append(parquet_file(path, [0]))
        assert get(gpu, LONG, gpu.read_parquet([ParquetRead(held[-1:], [("key", LONG)])])[0][0]) == keys


def test_reading_parquet(gpu, tmp_path):
    narrow, paths = decimal(7, 2), [str(tmp_path / name) for name in ("a [1]", "b")]
    for path, start in zip(paths, (0, 10), strict=True):
        keys = [start, start + 1, N, start + 3, start + 4, start + 5]
        columns = {"key": to_array(keys, INTEGER), "day": to_array(keys, DATE), "price": to_array(keys, narrow)}
        pq.write_table(pa.table(columns), path, row_group_size=2, store_decimal_as_integer=True)
    files = [parquet_file(paths[1], [1, 2]), parquet_file(paths[0], [0])]
    columns = [("price", D4), ("day", DATE), ("key", LONG)]
    price, _, key = gpu.read_parquet([ParquetRead(files, columns)])[0]
    assert get(gpu, LONG, key) == [N, 13, 14, 15, 0, 1]
    assert get(gpu, D4, price) == [N, 1300, 1400, 1500, 0, 100]
    bounds = [("day", ">", Literal(0, DATE)), ("key", "<=", Literal(14, INTEGER))]
    reads = [ParquetRead(files, columns, bounds), ParquetRead(files, columns, [("key", "==", Literal(99, INTEGER))])]
    keys = [found[2] for found in gpu.read_parquet(reads * 8)]
    assert [get(gpu, LONG, key) if key.size() else [] for key in keys] == [[13, 14, 1], []] * 8
