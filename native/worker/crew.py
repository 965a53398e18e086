"""On a large executor the worker starts further processes, since each has but one lock for all its Python.

The first process takes every task's connection. A task of a stage that has enough tasks to fill the cluster is passed
on to a member, which has a fixed share of the threads and the budget. Any other stays, and so gets all the cores.
A member's memory is lent by the first process for as long as it has tasks. If one of them dies, all do.
"""

import logging
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from threading import Lock, Thread

from stoker.native import container
from stoker.native.engine import Cancellation, Limits
from stoker.native.messages import WorkerLaunch
from stoker.native.worker import resources
from stoker.native.worker.tasks import Runner
from stoker.native.worker.turns import ALONE
from stoker.rewrite.ir.fragments import Fragment, WorkerOptions
from stoker.rewrite.policy import MIB

READY, ENDED, NEEDS_MORE = b"r", b"e", b"m"
# What a process holds while it has no task.
_IDLE = 160 * MIB
_THREADS_PER_PROCESS, _LEAST_BUDGET = 4, 640 * MIB
_MOST_TASKS_PER_THREAD = 2
# What a busy process reserves beyond its memory, for stacks and its allocators.
_ADDRESSES = 8 << 30


def _by_addresses(limits: Limits, budget: int) -> int:
    """YARN may limit virtual memory too. The JVM and the first process have theirs already."""
    if not (own := limits.container) or not own.virtual_percent:
        return limits.threads
    most = container.size(own) * MIB * own.virtual_percent // 100
    return (most - (own.heap + own.off_heap) * MIB - budget) // _ADDRESSES - 2


def size(options: WorkerOptions, limits: Limits) -> int:
    """How many members the worker is to have. An engine that can't spill needs all the memory in one piece."""
    if sys.platform != "linux" or not limits.budget or not limits.spill_folder:
        return 0
    wanted = options.processes or limits.threads // _THREADS_PER_PROCESS
    count = min(wanted, limits.threads, _by_addresses(limits, limits.budget), (limits.budget - _IDLE) // _LEAST_BUDGET)
    return count if count > 1 else 0


class Member:
    """On its channel it gets its launch and limits, and answers `READY`.

    Each later message has two sockets: a task's connection, and a link. The link brings the task's request after its
    length, and takes back `ENDED` or, if the task has sent no rows and may succeed with more memory, `NEEDS_MORE`.
    """

    def __init__(self) -> None:
        self._channel, self._far_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._process: subprocess.Popen[bytes] | None = None
        self.is_ready = False
        self.tasks = 0

    def live(self, launch: WorkerLaunch, limits: Limits, on_ready: Callable[[int], None]) -> None:
        """Returns once the process has ended. The kernel ends it if the calling thread does."""
        with self._far_end:
            command = [sys.executable, *sys.orig_argv[1:-1], f"{__package__}.member"]
            self._process = subprocess.Popen(command, stdin=self._far_end.fileno())
        self._channel.sendall(pickle.dumps((launch, limits)))
        if self._channel.recv(1) == READY:
            on_ready(self._process.pid)
            self.is_ready = True
        self._process.wait()

    def run(self, connection: socket.socket, request: bytes) -> bytes:
        """Its verdict, which is empty if it has died."""
        link, far_end = socket.socketpair()
        with link:
            try:
                with far_end:
                    socket.send_fds(self._channel, [READY], [connection.fileno(), far_end.fileno()])
                link.sendall(len(request).to_bytes(4, "big") + request)
                return link.recv(1)
            except OSError:
                return b""

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()


class Crew:
    """The members start with the first task that could use them. No task waits for that."""

    def __init__(self, launch: WorkerLaunch, limits: Limits, runner: Runner, count: int) -> None:
        assert limits.budget
        self._launch, self._runner, self._count = launch, runner, count
        self._budget, self._share = limits.budget, (limits.budget - _IDLE) // count
        threads, memory = -(-limits.threads // count), resources.engine_memory(self._share)
        self._limits = replace(limits, threads=threads, memory=memory, budget=self._share)
        self._members: list[Member] = []
        self._own_tasks, self._is_stopping, self._lock = 0, False, Lock()

    def run(
        self, fragment: Fragment, cancellation: Cancellation, by: Callable[[Member], bytes], here: Callable[[], None]
    ) -> None:
        """Members' tasks take turns here too, so a task that runs alone has all the memory."""
        with self._runner.turns.take(0, cancellation, fragment.fills_cache):
            if member := self._admit(fragment):
                try:
                    verdict = by(member)
                finally:
                    self._release(member)
                if not verdict:
                    self._lose()
                if verdict != NEEDS_MORE:
                    return
        if member:
            with self._runner.turns.take(ALONE, cancellation, fragment.fills_cache), self._lock:
                self._own_tasks += 1
        try:
            here()
        finally:
            with self._lock:
                self._own_tasks -= 1

    def stop(self) -> None:
        self._is_stopping = True
        for member in self._members:
            member.kill()

    def _lose(self) -> None:
        if not self._is_stopping:
            self._runner.watchdog.end("one of its processes has died")

    def _follow(self, member: Member, number: int) -> None:
        try:
            member.live(self._launch, replace(self._limits, member=number), self._runner.watchdog.count_in)
        except OSError:
            member.kill()
        if member.is_ready:
            self._lose()
        elif not self._is_stopping:
            logging.getLogger("stoker").warning("Stoker's worker goes on without a process that did not start")

    def _engine_memory(self, lent: int) -> int:
        """What is left to the first process's engine."""
        return resources.engine_memory(self._budget - lent * self._share - (len(self._members) - lent) * _IDLE)

    def _choose(self, is_one_of_many: bool) -> Member | None:
        """The first process has all the threads, and so runs tasks only while it has about half the memory."""
        busy = [member for member in self._members if member.tasks]
        has_room = 2 * len(busy) <= self._count
        if has_room and not is_one_of_many:
            return None
        idle = next((member for member in self._members if member.is_ready and not member.tasks), None)
        if idle and (not self._own_tasks or self._can_lend(len(busy) + 1)):
            return idle
        least = min(busy, key=lambda member: member.tasks, default=None)
        return None if has_room and least and least.tasks >= _MOST_TASKS_PER_THREAD * self._limits.threads else least

    def _can_lend(self, lent: int) -> bool:
        return 2 * lent <= self._count and 2 * self._runner.engine.used() <= self._engine_memory(lent)

    def _settle(self) -> None:
        self._runner.engine.confine(self._engine_memory(sum(bool(member.tasks) for member in self._members)))

    def _admit(self, fragment: Fragment) -> Member | None:
        """A GPU is the first process's alone."""
        may_move = fragment.options.engine != "cudf"
        with self._lock:
            if may_move and fragment.is_one_of_many and not self._members:
                self._members = [Member() for _ in range(self._count)]
                self._settle()
                for number, new in enumerate(self._members, 1):
                    Thread(target=self._follow, args=(new, number), daemon=True).start()
            if not (member := self._choose(fragment.is_one_of_many) if may_move else None):
                self._own_tasks += 1
                return None
            member.tasks += 1
            if member.tasks == 1:
                self._settle()
            return member

    def _release(self, member: Member) -> None:
        with self._lock:
            member.tasks -= 1
            if not member.tasks:
                self._settle()
