"""Tasks that take turns never wait for each other for ever."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event, Semaphore

import pytest

from stoker.native.engine import Bindings, Cancellation, Limits
from stoker.native.failures import Rerun
from stoker.native.worker import turns
from stoker.native.worker.tasks import Runner
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.fragments import Fragment
from stoker.rewrite.policy import MIB

PATIENCE = 30


def test_a_fill_gives_way_to_spark_when_paused_fills_have_every_turn(tmp_path, monkeypatch):
    """As when a cache that does not fit is on both sides of a cross join. Any other task waits."""
    monkeypatch.setattr(turns, "_STALL_SECONDS", 0.2)
    runner, begun, resumed = Runner(Limits(2, 160 * MIB, tmp_path)), Semaphore(0), Event()

    def pause(*_):
        begun.release()
        resumed.wait(PATIENCE)

    def run(fills_cache):
        return runner.run(Fragment(p.Range(0, 10, 1), fills_cache=fills_cache), Bindings(), pause, Cancellation()).rows

    with ThreadPoolExecutor(3) as pool:
        tasks = [pool.submit(run, True) for _ in range(2)]
        assert all(begun.acquire(timeout=PATIENCE) for _ in tasks)
        tasks.append(pool.submit(run, False))
        with pytest.raises(Rerun, match="taken up by other tasks"):
            run(True)
        resumed.set()
        assert [task.result() for task in tasks] == [10] * 3
    assert run(True) == 10
