"""Under Spark's encryption a worker has no folder. Its files are in its memory, and it can write no others."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from stoker.native.arrow_types import arrow_schema
from stoker.native.engine import Bindings, Limits
from stoker.native.failures import OutOfMemory
from stoker.native.io import blocks, scratch
from stoker.native.io.scratch import Memory
from stoker.native.io.writing.files import FileDealer
from stoker.native.messages import Spool
from stoker.native.worker.spools import Spools
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import SortKey
from stoker.rewrite.ir.formats import CsvFiles, Orc, Parquet, Write
from stoker.rewrite.ir.types import LONG, STRING
from stoker.rewrite.policy import MIB
from tests.worker.process import Worker, spool

SCHEMA = json.dumps({"type": "struct", "fields": [{"name": "s", "type": "string", "nullable": True, "metadata": {}}]})
ENCODINGS = [Parquet(int96=True), Orc((("by", "test"),)), CsvFiles(header="s\n")]


def encoded(encoding, folder):
    """Too many folders for the memory, so that rows are set aside."""
    ids, bindings = np.arange(100_000), Bindings()
    batches = pa.table({"c0": pa.array(ids).cast(pa.string()), "c1": ids % 20}).to_batches(5000)
    write = Write(SCHEMA, encoding, (1,), together=(1,), in_order=True, group_bytes=128 << 10)
    dealer = FileDealer(write, 1, (STRING, LONG), Limits(2, 2 * MIB, folder), bindings)
    dealt = [block.to_pybytes() for _, block in dealer.deal(batches)]
    assert bindings.work["spillSize"]
    return dealt


@pytest.mark.parametrize("encoding", ENCODINGS, ids=lambda encoding: encoding.title)
def test_files_are_the_same_in_memory_and_count_there(tmp_path, monkeypatch, encoding):
    place = Memory(2 * MIB)
    wanted = encoded(encoding, tmp_path)
    monkeypatch.setattr(scratch, "_FIRST_CAPACITY", 100)
    for remaps in (True, False, True):
        monkeypatch.setattr(scratch, "_CAN_REMAP", remaps)
        assert encoded(encoding, place) == wanted
    with pytest.raises(OutOfMemory):
        encoded(encoding, Memory(MIB // 4))


def test_tasks_share_a_broadcast_for_as_long_as_one_holds_it():
    spools, place, asked = Spools(), Memory(3 * MIB), []

    def fetch(slot):
        asked.append(slot)
        yield from [bytes(MIB)] * 2

    held = [spools.file(Spool(slot, None, "same"), place, fetch) for slot in (0, 1)]
    assert [file.size for file in held] == [2 * MIB] * 2
    with pytest.raises(OutOfMemory):
        spools.file(Spool(2, None, "other"), place, fetch)
    held.clear()
    assert spools.file(Spool(3, None, "other"), place, fetch).size == 2 * MIB
    assert asked == [0, 2, 3]


def test_many_small_blocks_are_joined_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_ARRAYS", 1000)
    monkeypatch.setattr("tests.worker.process.MIB", 4)
    table, place = pa.table([np.arange(3000)], arrow_schema([LONG])), Memory(MIB)
    content = spool(tmp_path / "blocks", table).read_bytes()
    joined = blocks.spooled_table(
        Spools().file(Spool(0, None), place, lambda _: iter([content])), [LONG], place, 1 << 25
    )
    assert joined == table
    assert len(joined.to_batches()) == 1


def test_a_sealed_process_can_write_no_file(tmp_path):
    code = "from stoker.native.worker.sealing import seal; seal(); print('text', file=open('file', 'w'), flush=True)"
    ended = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "File too large" in ended.stderr
    assert not (tmp_path / "file").read_bytes()


@pytest.mark.long
def test_what_does_not_fit_asks_for_smaller_tasks_and_leaves_the_worker_whole(tmp_path):
    def numbers(megabytes):
        return spool(tmp_path / str(megabytes), pa.table([np.arange(megabytes * MIB // 8)], arrow_schema([LONG])))

    budget, source, many = 450 * MIB, p.Input(0, (LONG,)), p.Range(0, 40_000_000, 1)
    with Worker(None, memory=budget, save_folder=str(tmp_path / "saved"), engine="cudf") as worker:
        with pytest.raises(OutOfMemory):
            worker.run(source, inputs=[numbers(500)])
        with pytest.raises(OutOfMemory):
            worker.run(p.Sort(many, (SortKey(many.columns[0], True, True),)))
        fitting = numbers(50)
        for _ in range(3):
            outcome = worker.run(source, inputs=[fitting])
            assert outcome.rows == 50 * MIB // 8
        assert worker.memory() < 1.1 * budget
    assert [note.partition(",")[0] for note in outcome.notes] == ["a task was not saved", "a task ran on DuckDB"]
    assert all("would not be encrypted" in note for note in outcome.notes)
    assert not (tmp_path / "saved").exists()
