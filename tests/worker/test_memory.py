import subprocess
import sys

import pytest

from stoker.native import memory
from stoker.native.engine import Limits
from stoker.native.worker.tasks import Runner
from stoker.rewrite.ir.fragments import WorkerOptions

MEASURE = """
import sys, duckdb
from stoker.native import memory

database, gauge = duckdb.connect(config={"threads": 1}), memory.Gauge()
memory.keep_freed(float(sys.argv[1]))
idle = gauge.resident()
database.execute("CREATE TABLE t AS FROM range(12_000_000); DROP TABLE t")
kept = gauge.resident() - idle
memory.give_back()
print(kept >> 20, gauge.resident() - idle >> 20)
"""


def kept_and_left(seconds):
    """In MiB, after a table of 92. It takes a process of its own, since the change would last."""
    return list(map(int, subprocess.check_output([sys.executable, "-c", MEASURE, str(seconds)]).split()))


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="only DuckDB's wheels for Linux have jemalloc")
def test_freed_memory_is_kept_as_long_as_asked_unless_it_is_wanted_back():
    kept, left = kept_and_left(3600)
    assert left < 30 < 80 < kept
    assert kept_and_left(0)[0] < 30


def test_freed_memory_is_not_kept_long_once_a_gpu_stops_the_watch(tmp_path, monkeypatch):
    delays = []
    monkeypatch.setattr(memory, "keep_freed", delays.append)
    Runner(Limits(1, 1 << 30, tmp_path, budget=1 << 40), lambda *_: object()).cudf(WorkerOptions())
    assert delays == [20, 1]
