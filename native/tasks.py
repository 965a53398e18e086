"""Runs one task: a fragment on its data, into blocks."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Condition, Lock

import pyarrow as pa

from stoker.native import saved
from stoker.native.cudf import device
from stoker.native.duckdb.engine import DuckDB
from stoker.native.engine import Bindings, Cancellation, Engine, Limits
from stoker.native.failures import OutOfMemory, Rerun, Unusable
from stoker.native.sinks import Dealer
from stoker.native.user_functions import UserCode
from stoker.native.writing.files import FileDealer
from stoker.rewrite.fragments import Fragment, Outcome, WorkerOptions
from stoker.rewrite.nodes import Unsupported


class _Turns:
    """Tasks run side by side, except that one may wait to have the worker to itself."""

    def __init__(self) -> None:
        self._changed = Condition()
        self._running = 0
        self._reserved = False

    @contextmanager
    def take(self, alone: bool) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._reserved)
            self._reserved = alone
            self._changed.wait_for(lambda: not alone or not self._running)
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._reserved = self._reserved and not alone
                self._changed.notify_all()


class Runner:
    def __init__(
        self,
        limits: Limits,
        open_gpu: Callable[[Limits, float], Engine] = device.open_engine,
        user_code: UserCode | None = None,
    ) -> None:
        self._limits, self._open_gpu = limits, open_gpu
        self._duckdb = DuckDB(limits, user_code)
        self._turns = _Turns()
        self._gpu: Engine | str | None = None
        self._opening = Lock()

    def cudf(self, options: WorkerOptions) -> Engine:
        """Opened for the first task that asks. If that fails, the reason stands for the worker's life."""
        with self._opening:
            if self._gpu is None:
                try:
                    self._gpu = self._open_gpu(self._limits, options.gpu_memory_fraction)
                except Unusable as reason:
                    self._gpu = str(reason)
                    logging.getLogger("stoker").warning("Stoker uses DuckDB in place of cuDF: %s", reason)
        if isinstance(self._gpu, str):
            raise Rerun(self._gpu)
        return self._gpu

    def _dealer(self, fragment: Fragment, bindings: Bindings) -> Dealer | FileDealer:
        if fragment.sink.write:
            return FileDealer(
                fragment.sink.write, fragment.sink.partitions, fragment.plan.types, self._limits, bindings.work
            )
        return Dealer(fragment.sink, fragment.plan.types, self._duckdb.partitions_of)

    def run(
        self,
        fragment: Fragment,
        bindings: Bindings,
        send: Callable[[int, pa.Buffer], None],
        cancellation: Cancellation,
    ) -> Outcome:
        """Tries cuDF if it is asked for, then DuckDB, then DuckDB with the whole budget and one thread.

        Once a block has left, there is no further try.
        """
        sent = False
        notes = _save(fragment, bindings)

        def attempt(engine: Engine, *remarks: str) -> Outcome:
            nonlocal sent
            bindings.work.clear()
            dealer = self._dealer(fragment, bindings)
            for partition, block in dealer.deal(engine.run(fragment.plan, bindings, cancellation)):
                sent = True
                send(partition, block)
            return replace(dealer.outcome([*notes, *remarks]), work=tuple((+bindings.work).items()))

        if fragment.options.engine == "cudf":
            try:
                return attempt(self.cudf(fragment.options), "a task ran on cuDF")
            except (Rerun, Unsupported) as reason:
                if sent or cancellation.requested:
                    raise
                notes.append(f"a task ran on DuckDB, not cuDF: {reason}")
        try:
            with self._turns.take(alone=False):
                return attempt(self._duckdb)
        except OutOfMemory:
            if sent:
                raise
        with self._turns.take(alone=True), self._duckdb.one_thread():
            return attempt(self._duckdb, "a task ran out of memory, and ran again alone")


def _save(fragment: Fragment, bindings: Bindings) -> list[str]:
    """Saves the task if that is asked for. Failing to is only worth a note."""
    try:
        if fragment.options.save_folder:
            saved.save(Path(fragment.options.save_folder), fragment, bindings)
    except OSError as error:
        return [f"a task could not be saved ({type(error).__name__})"]
    return []
