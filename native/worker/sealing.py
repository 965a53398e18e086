"""A worker that may put nothing on disk, since Spark encrypts its own local files."""

import math
import resource
from dataclasses import replace

from stoker.native.engine import Limits
from stoker.native.io.scratch import Memory

_MEMORY_PER_FILE_BYTE = 3
# Of the budget. Files stop growing well before the watchdog would end the worker.
_FULL = 0.95


def seal() -> None:
    """From now on the kernel lets this process write no byte to any file, whichever code tries, and dumps no core."""
    for limit in (resource.RLIMIT_FSIZE, resource.RLIMIT_CORE):
        resource.setrlimit(limit, (0, 0))


def without_folder(limits: Limits) -> Limits:
    """A part of the engine's memory takes the folder's place."""
    share = limits.memory // _MEMORY_PER_FILE_BYTE
    place = Memory(share, (limits.budget or math.inf) * _FULL)
    return replace(limits, memory=limits.memory - share, folder=place, disk=limits.watched_disk)
