"""A real worker with 16 threads: its processes share the tasks and one budget, and end together."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from stoker.native.arrow_types import arrow_schema
from stoker.native.engine import Limits
from stoker.native.failures import Rerun
from stoker.native.io import blocks
from stoker.native.messages import Container
from stoker.native.worker import crew
from stoker.native.worker.resources import MOST_OF_BUDGET
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import AggregateCall, Call, SortKey
from stoker.rewrite.ir.formats import Csv
from stoker.rewrite.ir.fragments import Sink, WorkerOptions
from stoker.rewrite.ir.types import INTEGER, LONG, STRING, Type
from stoker.rewrite.policy import MIB
from tests.system.processes import MEMBER, is_busy, is_gone, peak_memory, started, wait_until
from tests.worker import shapes
from tests.worker.process import Worker, spool
from tests.worker.test_budget import repeated

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a worker is one process")
SLOTS, ROWS, TYPES = 16, 600_000, (LONG, LONG, STRING)
FEW, LISTED = p.Range(0, 1000, 1), 350_000


@pytest.mark.parametrize(
    ("threads", "mib", "options", "members"),
    [
        (2, 64_000, {}, 0),
        (7, 64_000, {}, 0),
        (8, 64_000, {}, 2),
        (64, 64_000, {}, 16),
        (64, 4000, {}, 6),
        (16, 1200, {}, 0),
        (16, 64_000, {"processes": 1}, 0),
        (16, 64_000, {"processes": 99}, 16),
    ],
)
def test_size(threads, mib, options, members):
    assert crew.size(WorkerOptions(**options), Limits(threads, 1, Path(), budget=mib * MIB)) == members


@pytest.mark.parametrize(("heap", "members"), [(4096, 0), (32_768, 4)])
def test_size_under_a_limit_of_virtual_memory(heap, members):
    container = Container("YARN", heap, heap // 10, added=max(4096, heap // 2), virtual_percent=210)
    limits = Limits(16, 1, Path(), budget=container.added * MIB, container=container)
    assert crew.size(WorkerOptions(), limits) == members


def members_of(worker):
    return started(MEMBER, psutil.Process(worker.process.pid))


def gather(worker, count):
    """Has the members start, and waits until they have."""
    worker.run(FEW, is_one_of_many=True)
    wait_until(lambda: len(members_of(worker)) == count)
    wait_until(lambda: all(member.num_threads() > 8 and not is_busy(member) for member in members_of(worker)))
    return members_of(worker)


@pytest.fixture
def worker(tmp_path):
    with Worker(tmp_path / "worker", memory=1500 * MIB, cores=8) as running:
        yield running


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The same rows as a table, and in files of blocks, Parquet and CSV."""
    folder, numbers = tmp_path_factory.mktemp("data"), np.random.default_rng(0).permutation(ROWS)
    texts = pa.compute.utf8_lpad(pa.array(numbers).cast(pa.string()), 80, "x")
    table = pa.table([numbers, numbers % 20, texts], arrow_schema(TYPES))
    pq.write_table(table, folder / "t.parquet", 100_000)
    pyarrow.csv.write_csv(table, folder / "t.csv", pyarrow.csv.WriteOptions(include_header=False, quoting_style="none"))
    return table, spool(folder / "t.blocks", table), folder / "t.parquet", folder / "t.csv"


def mixed(worker, data, slot):
    table, spooled, parquet, csv = data
    sent = []
    options = {"is_one_of_many": True, "on_block": lambda _, block: sent.append(block)}
    match slot % 4:
        case 0:
            worker.run(p.Input(0, TYPES), Sink("hash", 200, (0,)), inputs=[spooled], **options)
            assert blocks.to_table(sent, TYPES).sort_by("c0").equals(table.sort_by("c0"))
        case 1:
            worker.run(shapes.scan(TYPES, Csv(positions=(0, 1, 2))), files=[csv], **options)
            assert blocks.to_table(sent, TYPES).equals(table)
        case 2:
            worker.run(shapes.scan(TYPES), shapes.writing(TYPES, (1,)), [parquet], **options)
            files = [pq.read_table(pa.BufferReader(block)) for block in sent if block.startswith(b"PAR1")]
            assert pa.concat_tables(files).sort_by("c0")["c2"].equals(table.sort_by("c0")["c2"])
        case 3:
            source = shapes.scan(TYPES)
            worker.run(p.Sort(source, (SortKey(source.columns[0]),)), files=[parquet], **options)
            assert blocks.to_table(sent, TYPES).equals(table.sort_by("c0"))


@pytest.mark.long
@pytest.mark.parametrize(("mib", "count"), [(640, 0), (2800, 4)])
def test_sixteen_slots_keep_to_one_budget(tmp_path, data, mib, count):
    with Worker(tmp_path / "worker", memory=mib * MIB, cores=SLOTS) as worker, ThreadPoolExecutor(SLOTS) as pool:
        members = gather(worker, count)
        before = [member.cpu_times().user for member in members]
        with peak_memory(psutil.Process(worker.process.pid)) as peak:
            list(pool.map(lambda slot: mixed(worker, data, slot // 2), range(SLOTS)))
        assert peak() < MOST_OF_BUDGET * mib * MIB
        assert all(member.cpu_times().user > seconds + 0.1 for member, seconds in zip(members, before, strict=True))


@pytest.mark.long
def test_a_task_that_needs_all_cores_starts_no_process(worker):
    assert worker.run(FEW).rows == 1000
    assert not members_of(worker)


@pytest.mark.long
def test_a_task_too_large_for_a_member_gets_the_whole_budget(tmp_path):
    """DuckDB can't spill one list."""
    rows = repeated(LISTED, 200)
    listed = p.Aggregate(
        rows, (), (AggregateCall(Call("CollectList", rows.columns, Type("array", children=(STRING,)))),)
    )
    plan = p.Project(listed, (Call("Size", listed.columns, INTEGER),))
    with Worker(tmp_path / "small", memory=660 * MIB, cores=4) as small, pytest.raises(Rerun, match="out of memory"):
        small.run(plan)
    with Worker(tmp_path / "worker", memory=2800 * MIB, cores=SLOTS) as worker:
        members, sent = gather(worker, 4), []
        before = sum(member.cpu_times().user for member in members)
        worker.run(plan, is_one_of_many=True, on_block=lambda _, block: sent.append(block))
        assert blocks.to_table(sent, plan.types)["c0"].to_pylist() == [LISTED]
        assert sum(member.cpu_times().user for member in members) > before + 0.05


@pytest.mark.long
def test_idle_members_leave_the_container_to_the_first_process(tmp_path):
    container = Container("YARN", 1024, 384, added=64_000, jvm=os.getpid())
    with Worker(tmp_path / "worker", container, memory=1500 * MIB, cores=8) as worker:
        processes = [psutil.Process(worker.process.pid), *gather(worker, 2)]
        before = [process.io_counters().read_count for process in processes]
        wait_until(lambda: processes[0].io_counters().read_count > before[0] + 200)
        assert [member.io_counters().read_count for member in processes[1:]] == before[1:]


def endless():
    numbers = p.Range(0, 10**15, 1)
    return p.Aggregate(numbers, (), (AggregateCall(Call("Max", numbers.columns, LONG)),))


@pytest.mark.long
def test_closing_the_connection_stops_a_members_task(worker):
    members = gather(worker, 2)
    with worker.submit(endless(), is_one_of_many=True):
        wait_until(lambda: any(map(is_busy, members)))
    wait_until(lambda: not any(map(is_busy, members)))
    assert worker.run(FEW, is_one_of_many=True).rows == 1000


@pytest.mark.long
def test_a_members_death_ends_the_worker(worker):
    """The executor then replaces it, as after any death."""
    members = gather(worker, 2)
    with ThreadPoolExecutor(1) as pool:
        task = pool.submit(worker.run, endless(), is_one_of_many=True)
        wait_until(lambda: next(filter(is_busy, members), None)).kill()
        with pytest.raises(Rerun, match="the worker died"):
            task.result()
    assert worker.process.wait() == 1
    wait_until(lambda: all(map(is_gone, members)))


@pytest.mark.long
@pytest.mark.parametrize("is_killed", [False, True])
def test_members_end_with_the_worker_even_if_they_hang(worker, is_killed):
    members = gather(worker, 2)
    members[0].suspend()
    worker.process.kill() if is_killed else worker.process.stdin.close()
    assert worker.process.wait() == (-9 if is_killed else 0)
    wait_until(lambda: all(map(is_gone, members)))
    assert is_killed or not worker.folder.exists()
