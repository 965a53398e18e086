"""Smaller tasks for a region that has outgrown a worker which may not spill."""

from dataclasses import replace

from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.policy import Policy
from stoker.rewrite.stages.launcher import size_text

_MOST_CUTS, _SMALLER = 3, 4
_LEAST_TASK_BYTES = 64 << 10


def cut_smaller(policy: Policy, input_bytes: int, notes: list[str]) -> Policy:
    """A stage that is still one task after a cut has rows that can't be divided, and ends the tries."""
    if not (cuts := len(policy.outgrown)):
        return policy
    if cuts > _MOST_CUTS or 1 in policy.outgrown[1:]:
        raise Unsupported("out of memory even in smaller tasks, and spills would not be encrypted")
    size = max(_LEAST_TASK_BYTES, min(policy.task_bytes, input_bytes // policy.cores) // _SMALLER**cuts)
    notes.append(f"a task outgrew the worker's memory, so the region ran again in smaller tasks, of {size_text(size)}")
    return replace(policy, single_task_bytes=0, task_bytes=size, broadcast_bytes=min(policy.broadcast_bytes, size))
