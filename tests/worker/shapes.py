"""Tables of large rows, and the tasks that are tried on each."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stoker.native.arrow_types import arrow_schema
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import AggregateCall, Call, SortKey
from stoker.rewrite.ir.formats import Csv, Parquet, Write
from stoker.rewrite.ir.fragments import Sink
from stoker.rewrite.ir.types import DOUBLE, LONG, STRING, Type
from stoker.rewrite.policy import MIB
from tests.worker.process import spool

LONGS = Type("array", children=(LONG,))
GROUPS = 500
_RANDOM = np.random.default_rng(0)


def _doubles(rows, count):
    return [pa.array(_RANDOM.random(rows)) for _ in range(count)]


def _strings(rows, length):
    letters = _RANDOM.integers(97, 123, rows * length, np.uint8)
    offsets = np.arange(rows + 1, dtype=np.int32) * length
    return [pa.StringArray.from_buffers(rows, pa.py_buffer(offsets), pa.py_buffer(letters))]


def _same_strings(rows, length):
    return [_strings(4, length)[0].take(np.arange(rows) % 4)]


def _lists(rows, length):
    return [pa.ListArray.from_arrays(np.arange(rows + 1) * length, _RANDOM.integers(0, 1 << 40, rows * length))]


# The types after the id and the group, what makes their values, and its size.
SHAPES = {
    "wide rows": ((DOUBLE,) * 2000, _doubles, 2000),
    "long strings": ((STRING,), _strings, 10_000),
    "very long strings": ((STRING,), _strings, 500_000),
    "repeated strings": ((STRING,), _same_strings, 20_000),
    "large lists": ((LONGS,), _lists, 2000),
    "very large lists": ((LONGS,), _lists, 50_000),
}


@dataclass(frozen=True)
class Table:
    types: tuple[Type, ...]
    rows: int
    size: int
    file: Path
    blocks: Path


def make(shape, folder, row_groups=6):
    """Row groups of 120 MiB, as Spark's are."""
    types, values, size = SHAPES[shape]
    rows = 120 * MIB // (size if types == (STRING,) else 8 * size)
    types, columns = (LONG, LONG, *types), values(rows, size)
    ids = _RANDOM.permutation(row_groups * rows).reshape(row_groups, rows)
    table = pa.Table.from_batches(pa.record_batch([own, own % GROUPS, *columns], arrow_schema(types)) for own in ids)
    same = values is _same_strings
    batch = max(1, min(1024, MIB // size))
    pq.write_table(table, folder / "t.parquet", rows, use_dictionary=same, write_batch_size=batch, compression="snappy")
    return Table(types, table.num_rows, size, folder / "t.parquet", spool(folder / "t.blocks", table))


def csv(kind, folder):
    """A scan, its file of 400 MB, and its rows."""
    types, line = ((DOUBLE,) * 2000, ",".join(["1.25"] * 2000)) if kind == "wide" else ((STRING,), "x" * 100_000)
    rows = 400_000_000 // len(line)
    with (path := folder / "t.csv").open("w") as out:
        out.writelines(line + "\n" for _ in range(rows))
    return scan(types, Csv(positions=tuple(range(len(types))))), path, rows


def scan(types, text=None):
    return p.Scan(0, tuple(p.ScanColumn(f"c{index}", type_) for index, type_ in enumerate(types)), text=text)


def writing(types, partition_columns=()):
    names = (f"c{index}" for index in range(len(types)) if index not in partition_columns)
    fields = [{"name": name, "type": {"elementType": "long", "containsNull": True}, "nullable": True} for name in names]
    return Sink(final=True, write=Write(json.dumps({"fields": fields}), Parquet(), partition_columns))


def task(work, table):
    """A plan, its sink, its files and inputs, and the number of its rows."""
    files = scan(table.types)
    source = p.Input(0, table.types) if work.endswith("blocks") else files
    key, group, value = source.columns[:3]
    plan, sink, rows = source, Sink(final=True), table.rows
    match work.split()[0]:
        case "shuffle":
            sink = Sink("hash", 8, (0,))
        case "sort":
            plan = p.Sort(source, (SortKey(key, True, True),))
        case "max":
            calls = tuple(AggregateCall(Call("Max", (column,), column.type)) for column in source.columns[2:])
            plan, rows = p.Aggregate(source, (group,), calls), GROUPS
        case "collect_list":
            call = AggregateCall(Call("CollectList", (value,), Type("array", children=(value.type,))))
            plan, rows = p.Aggregate(source, (group,), (call,)), GROUPS
        case "explode":
            exploded = p.Explode(source, value, False)
            plan, rows = p.projected(exploded, (key, exploded.columns[-1])), table.rows * table.size
        case "write":
            sink = writing(table.types, (1,) if work == "write folders" else ())
    return plan, sink, *(((), [table.blocks]) if source is not files else ([table.file], ())), rows
