"""The quick ways through a chunk of text give what the general ones give."""

import json
import random

import numpy as np
import pyarrow as pa
import pytest

from stoker.native.io.text import json_lines, times
from stoker.native.io.text.lines import Lines
from stoker.rewrite.ir.formats import JsonLines, Times
from stoker.rewrite.ir.plans import ScanColumn
from stoker.rewrite.ir.types import BOOLEAN, DOUBLE, LONG, STRING, Type


def damaged(r, text, marks):
    at = r.randrange(len(text))
    return text[:at] + r.choice(["", *marks]) + text[at + r.randrange(2) :]


def test_json_that_is_read_whole_is_checked_as_strictly():
    inner = Type("struct", children=(Type("array", children=(LONG,)), BOOLEAN), names=("a", "ok"))
    columns = [ScanColumn(*pair) for pair in {"id": LONG, "s": STRING, "x": DOUBLE, "r": inner}.items()]
    r, whole = random.Random(1), json.dumps({"id": 10, "s": 'é"💥', "x": 1.5, "r": {"a": [1, None], "ok": True}})

    def trusted(line, neighbour):
        arrays, numbers, odd = json_lines.parse(Lines.of(f"{line}\r\n\n{neighbour}\n".encode()), JsonLines(), columns)
        return None if odd[0] else [array[int(np.argmin(numbers))].as_py() for array in arrays]

    lines = [damaged(r, whole, '"{}[],:0-e.d \\\t') for _ in range(300)]
    rows = [trusted(line, whole) for line in lines]
    assert rows == [trusted(line, '{"skipped": 1}') for line in lines]
    assert 30 < rows.count(None) < 270


@pytest.mark.parametrize(
    ("kind", "pattern", "text"),
    [
        ("timestamp", None, "2024-02-29T23:30:59.123-01:30"),
        ("timestamp", None, "2024-03-10 02:30:00"),
        ("timestamp_ntz", "M/d/yyyy H:mm", "1/31/2024 9:05"),
        ("date", "yyyyMMdd", "20241130"),
    ],
)
def test_times_of_one_width_are_read_as_others_are(kind, pattern, text):
    r, zone = random.Random(text), ((0, -28_800), (1_710_064_800, -25_200))
    rules = Times(((kind, times.pattern_for(kind, pattern)),), zone)
    read = set()
    for _ in range(100):
        texts = [damaged(r, text, "0123456789:T\n"), None, text][:: r.choice([1, -1])]
        values = times.parse_times(pa.array(texts), Type(kind), rules)
        assert values == times.parse_times(pa.array([*texts, "other"]), Type(kind), rules)[:-1]
        read.add(values.null_count)
    assert read == {1, 2}
