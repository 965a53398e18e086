"""The engine drops the places that a task's JVM calls deleted."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stoker.native.duckdb.engine import DuckDB
from stoker.native.engine import Bindings, Cancellation, Limits
from stoker.native.io.sources import Sources
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import AggregateCall, Call, Literal, predicate
from stoker.rewrite.ir.fragments import Split
from stoker.rewrite.ir.types import INTEGER, LONG

ROWS, GROUP = 10_001, 2500
# Each file has lost the rows whose place is a multiple of this.
STEPS = (7, 0, 1, 3000, 0, 2)
FIELDS = (p.ScanColumn("id", LONG), p.ScanColumn("place", LONG, is_row_index=True), p.ScanColumn("file", LONG, 0))
SCAN = p.Scan(0, FIELDS, has_deletes=True)
KEPT = [(n * ROWS + row, row, n) for n, step in enumerate(STEPS) for row in range(ROWS) if not step or row % step]


class Multiples(Sources):
    """A token's places lie as far after its multiples as the table's number says."""

    def deleted(self, file, rows):
        return np.packbits(np.arange(rows) % int(file.deletes) == file.table).tobytes()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("deleted"), []
    for number, step in enumerate(STEPS):
        path = folder / f"{number}.parquet"
        pq.write_table(pa.table({"id": np.arange(ROWS) + number * ROWS}), path, row_group_size=GROUP)
        size = path.stat().st_size
        files.append(Split(str(path), size, 0, size, (number,), deletes=str(step or "")))
    engine = DuckDB(Limits(2, 1 << 28, folder))

    def rows(plan, cut=lambda file: file, inputs=None):
        tables = {table: [replace(cut(file), table=table) for file in files] for table in (0, 2)}
        bindings = Bindings(tables, inputs or {}, sources=Multiples())
        batches = engine.run(plan, bindings, Cancellation())
        return sorted(tuple(row.values()) for batch in batches for row in batch.to_pylist()), bindings.work

    return rows


def test_whole_files_and_their_halves(run):
    assert run(SCAN)[0] == KEPT
    first, _ = run(SCAN, lambda file: replace(file, end=file.size // 2))
    second, _ = run(SCAN, lambda file: replace(file, start=file.size // 2))
    assert first
    assert sorted(first + second) == KEPT


def test_two_versions_of_the_files_keep_their_own_deletes(run):
    later = [
        (n * ROWS + row, row, n) for n, step in enumerate(STEPS) for row in range(ROWS) if not step or row % step != 2
    ]
    assert run(p.Union((SCAN, replace(SCAN, source=2))))[0] == sorted(KEPT + later)


def test_no_count_or_bound_comes_from_a_footer(run):
    scan = replace(SCAN, fields=FIELDS[:1])
    calls = (Call("Count", (Literal(1, INTEGER),), LONG), *(Call(name, scan.columns, LONG) for name in ("Min", "Max")))
    assert run(p.Aggregate(scan, (), tuple(map(AggregateCall, calls))))[0] == [(len(KEPT), KEPT[0][0], KEPT[-1][0])]


def test_a_file_keeps_its_own_bitmap_when_others_are_skipped(run):
    plan = p.Filter(SCAN, predicate("GreaterThan", SCAN.columns[2], Literal(2, LONG)))
    assert run(plan)[0] == [row for row in KEPT if row[2] > 2]


def test_filters_and_join_keys_still_skip_row_groups(run):
    wanted, others = [row for row in KEPT if row[0] < 100], len(STEPS) * (ROWS // GROUP + 1) - 1
    rows, work = run(p.Filter(SCAN, predicate("LessThan", SCAN.columns[0], Literal(100, LONG))))
    assert (rows, work["rowGroupsSkipped"]) == (wanted, others)
    keys = p.Input(1, (LONG,))
    rows, work = run(
        p.Join(SCAN, keys, "semi", SCAN.columns[:1], keys.columns), inputs={1: pa.table({"c0": range(100)})}
    )
    assert (rows, work["rowGroupsSkipped"]) == (wanted, others)
