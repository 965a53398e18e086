"""A made-up task, which pays for all that is slow the first time while Spark is still starting."""

import tempfile

import pyarrow as pa
import pyarrow.parquet as pq

from stoker.native.duckdb.database import Database
from stoker.native.engine import Bindings, Cancellation, Limits
from stoker.native.io import scratch
from stoker.native.worker.tasks import Runner
from stoker.rewrite.ir import codec
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import SortKey
from stoker.rewrite.ir.fragments import Fragment, Sink, Split
from stoker.rewrite.ir.types import LONG
from stoker.rewrite.policy import MIB

_MEMORY = 64 * MIB


def _run(database: Database, leaf: p.Plan, bindings: Bindings) -> None:
    numbers = p.Range(0, 2, 1)
    joined = p.Join(leaf, numbers, "inner", leaf.columns, numbers.columns)
    groups = p.Aggregate(joined, leaf.columns, ())
    fragment = Fragment(p.Sort(groups, (SortKey(groups.columns[0]),)), Sink(final=True))
    runner = Runner(Limits(1, _MEMORY, scratch.Memory(_MEMORY)), database=database)
    runner.run(codec.loads(codec.dumps(fragment), Fragment), bindings, lambda *_: None, Cancellation())


def rehearse(database: Database, folder: str | None) -> None:
    """Without a folder, it leaves out the scan."""
    if not folder:
        _run(database, p.Range(0, 1, 1), Bindings())
        return
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:  # With no name, it can't be left behind.
        # Arrow's own conversions would import pandas.
        pq.write_table(pa.table({"n": pa.Array.from_buffers(pa.int64(), 1, [None, pa.py_buffer(bytes(8))])}), file)
        split = Split(f"/dev/fd/{file.fileno()}", file.tell(), 0, file.tell())
        _run(database, p.Scan(0, (p.ScanColumn("n", LONG),)), Bindings({0: [split]}))
