"""Searches what a test's own Spark keeps in local files, while it runs."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

import psutil

from tests import sessions

_PAUSE_SECONDS = 0.1


def _held(process):
    """Each file that it has open for writing, or that has lost its name, by its link and its name."""
    with suppress(OSError):
        for link in Path(f"/proc/{process.pid}/fd").iterdir():
            with suppress(OSError):
                name = str(link.readlink())
                if int(link.name) > 2 and (link.lstat().st_mode & stat.S_IWUSR or name.endswith("(deleted)")):
                    yield link, name


def _files():
    for process in psutil.Process().children(recursive=True):
        yield from _held(process)
    for folder, _, names in os.walk(sessions.SCRATCH):
        yield from ((Path(folder, name), f"{folder}/{name}") for name in names)


class Search:
    """`seen` has the names of the files that were read, and `found` of those with the value. `spared` is not read."""

    def __init__(self, value, spared):
        self._value, self._spared = value.encode(), str(spared)
        self._versions = {}
        self.seen, self.found = set(), set()

    def _look(self):
        for path, name in _files():
            with suppress(OSError):
                status = path.stat()
                version = (status.st_size, status.st_mtime_ns)
                is_new = self._versions.get(name) != version and name not in self.found
                if is_new and stat.S_ISREG(status.st_mode) and not name.startswith(self._spared):
                    self._versions[name] = version
                    content = path.read_bytes()
                    self.seen.update([name] * bool(content))
                    self.found.update([name] * (self._value in content))

    @contextmanager
    def running(self):
        def repeat():
            while not ended.wait(_PAUSE_SECONDS):
                self._look()
            self._look()

        ended = Event()
        with ThreadPoolExecutor(1) as pool:
            looking = pool.submit(repeat)
            try:
                yield self
            finally:
                ended.set()
                looking.result()
