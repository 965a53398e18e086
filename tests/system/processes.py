"""Finds the processes that a test's own Spark has started."""

import socket
import time
from contextlib import contextmanager, suppress
from threading import Event, Thread

import psutil

WORKER, PLANNER = "stoker.native.worker", "stoker.planner"
MEMBER = "stoker.native.worker.member"
EXECUTOR = "org.apache.spark.executor.CoarseGrainedExecutorBackend"


def started(name, parent=None):
    """The live descendants of this process, or of `parent`, that have `name` on their command line."""
    found = []
    for process in (parent or psutil.Process()).children(recursive=True):
        try:
            if name in process.cmdline():
                found.append(process)
        except psutil.Error:
            continue
    return found


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def wait_until(condition, seconds=120):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def is_busy(process):
    return process.cpu_percent(0.3) > 10


@contextmanager
def peak_memory(parent):
    """Gives a function for the most that a process and its children have had resident together, in many looks."""
    family, sums, done = [parent, *parent.children()], [], Event()

    def look():
        while not done.wait(0.005):
            with suppress(psutil.Error):
                sums.append(sum(process.memory_info().rss for process in family))

    (thread := Thread(target=look)).start()
    try:
        yield lambda: max(sums)
    finally:
        done.set()
        thread.join()


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
