"""Divides a shuffle's partitions among tasks, and cuts one that holds far more than a task's share.

It is cut between the tasks that wrote it. So a piece holds the same rows if a lost block is made again.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from statistics import median_low

from stoker.rewrite.policy import Policy
from stoker.rewrite.stages import packing
from stoker.rewrite.stages.cluster import Read, Written

_MOST_SHARES, _MOST_MEDIANS = 1.5, 4


def _sizes(written: Written) -> list[float]:
    """Uncompressed. The rows of one key compress well, so what the tasks have counted comes first."""
    counted = [0.0] * len(written.partition_bytes)
    for outcome in written.outcomes:
        for partition, size in outcome.crowded:
            counted[partition] += size
    rest = (written.bytes - sum(counted)) / max(1, sum(written.partition_bytes))
    return [own + stored * rest for own, stored in zip(counted, written.partition_bytes, strict=True)]


def _writers(written: Written, partition: int, pieces: int) -> list[range]:
    usual = (outcome.bytes / len(written.partition_bytes) for outcome in written.outcomes)
    sizes = [dict(own.crowded).get(partition, size) for own, size in zip(written.outcomes, usual, strict=True)]
    return packing.runs(sizes, pieces)


def _spans(numbers: Sequence[int]) -> list[range]:
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return [range(run[0], run[-1] + 1) for run in runs]


class Partitions:
    """Those of shuffles that line up, each under its slot. The rows of a slot in `cuttable` need not stay together.

    `cuts` has for each skewed partition the slot that is cut, and its pieces. Each meets all the other slots' rows.
    """

    def __init__(self, shuffles: Mapping[int, Written], cuttable: Collection[int], policy: Policy) -> None:
        self._shuffles = shuffles
        sizes = {slot: _sizes(written) for slot, written in shuffles.items()}
        self._totals = [sum(column) for column in zip(*sizes.values(), strict=True)]
        self._tasks = packing.task_count(sum(self._totals), policy)
        share = sum(self._totals) / self._tasks
        most = max(_MOST_SHARES * share, _MOST_MEDIANS * median_low(self._totals))
        self.cuts: dict[int, tuple[int, list[range]]] = {}
        for partition in (index for index, total in enumerate(self._totals) if total > most and cuttable):
            size, slot = max((sizes[slot][partition], slot) for slot in cuttable)
            pieces = _writers(shuffles[slot], partition, math.ceil(size / share) or 1)
            if len(pieces) > 1 and 2 * size >= self._totals[partition]:
                self.cuts[partition] = slot, pieces

    def _reads(self, partitions: Sequence[int]) -> dict[int, Sequence[Read]]:
        return {
            slot: [written.read(partitions=span) for span in _spans(partitions) if written.rows]
            for slot, written in self._shuffles.items()
        }

    def by_task(self) -> list[dict[int, Sequence[Read]]]:
        """With nothing cut, the partitions keep their order."""
        pieces = [
            self._reads([partition]) | {slot: [self._shuffles[slot].read(writers, range(partition, partition + 1))]}
            for partition, (slot, by_writers) in self.cuts.items()
            for writers in by_writers
        ]
        whole = [partition for partition in range(len(self._totals)) if partition not in self.cuts]
        sizes = [self._totals[partition] for partition in whole]
        count = math.ceil(self._tasks * sum(sizes) / sum(self._totals)) if self.cuts else self._tasks
        return pieces + [self._reads(whole[run.start : run.stop]) for run in packing.runs(sizes, max(1, count))]
