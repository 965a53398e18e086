"""Divides a shuffle's partitions among tasks, and cuts one that holds far more than a task's share.

It is cut between the tasks that wrote it. So a piece holds the same rows if a lost block is made again.
What is still too much, because one task wrote it, is dealt once more by its rows' values.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from statistics import median_low
from typing import NamedTuple

from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.fragments import Sink
from stoker.rewrite.policy import Policy
from stoker.rewrite.stages import packing
from stoker.rewrite.stages.cluster import Read, Written
from stoker.rewrite.stages.flows import Stored
from stoker.rewrite.stages.turns import in_turn

_MOST_SHARES, _MOST_MEDIANS = 1.5, 4
# Dealing again takes a stage. So it is for one writer's rows that are over two shares, and this part of all.
_MOST_OF_A_WRITER = 0.25


class Piece(NamedTuple):
    """Of one slot's rows in a partition, and how many tasks share it."""

    slot: int
    read: Read
    tasks: int


def _sizes(written: Written) -> list[float]:
    """Uncompressed. The rows of one key compress well, so what the tasks have counted comes first."""
    counted = [0.0] * len(written.partition_bytes)
    for outcome in written.outcomes:
        for partition, size in outcome.crowded:
            counted[partition] += size
    rest = (written.bytes - sum(counted)) / max(1, sum(written.partition_bytes))
    return [own + stored * rest for own, stored in zip(counted, written.partition_bytes, strict=True)]


def _pieces(slot: int, written: Written, partition: int, shares: float, most: float) -> list[Piece]:
    usual = (outcome.bytes / len(written.partition_bytes) for outcome in written.outcomes)
    sizes = [dict(own.crowded).get(partition, size) for own, size in zip(written.outcomes, usual, strict=True)]
    runs = packing.runs(sizes, math.ceil(shares))
    weights = (shares * sum(sizes[run.start : run.stop]) / sum(sizes) for run in runs)
    counts = (math.ceil(weight) if weight > most else 1 for weight in weights)
    reads = (written.read(run, range(partition, partition + 1)) for run in runs)
    return [Piece(slot, read, count) for read, count in zip(reads, counts, strict=True)]


def dealing(rows: p.Input, source: Stored, count: int) -> tuple[p.Plan, Sink]:
    """What deals a piece to so many tasks, and to the same ones if it has to run again."""
    exact = (own for own in rows.columns if not own.type.is_nested and own.index not in source.inexact)
    if others := [own.index for own in exact if own.index not in source.keys]:
        return rows, Sink("hash", count, (*source.keys, *others))
    if any(type_.holds("map", "variant") for type_ in rows.types):  # These have no order.
        return rows, Sink("hash", count, source.keys)
    return in_turn(rows, count), Sink("column", count)


def _spans(numbers: Sequence[int]) -> list[range]:
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return [range(run[0], run[-1] + 1) for run in runs]


class Partitions:
    """Those of shuffles that line up, each under its slot. The rows of a slot in `cuttable` need not stay together.

    `cuts` has for each skewed partition the pieces of one slot. Each meets all the other slots' rows.
    """

    def __init__(self, shuffles: Mapping[int, Written], cuttable: Collection[int], policy: Policy) -> None:
        self._shuffles = shuffles
        sizes = {slot: _sizes(written) for slot, written in shuffles.items()}
        self._totals = [sum(column) for column in zip(*sizes.values(), strict=True)]
        self._tasks = packing.task_count(sum(self._totals), policy)
        shares = packing.task_count(sum(self._totals), replace(policy, spreads=True))
        share = sum(self._totals) / shares
        most = max(_MOST_SHARES * share, _MOST_MEDIANS * median_low(self._totals))
        self.cuts: dict[int, list[Piece]] = {}
        for partition in (index for index, total in enumerate(self._totals) if total > most and cuttable):
            size, slot = max((sizes[slot][partition], slot) for slot in cuttable)
            if 2 * size >= self._totals[partition]:
                pieces = _pieces(slot, shuffles[slot], partition, size / share, max(2, _MOST_OF_A_WRITER * shares))
                if sum(piece.tasks for piece in pieces) > 1:
                    self.cuts[partition] = pieces

    def _reads(self, partitions: Sequence[int]) -> dict[int, Sequence[Read]]:
        return {
            slot: [written.read(partitions=span) for span in _spans(partitions) if written.rows]
            for slot, written in self._shuffles.items()
        }

    def by_task(self, deal: Callable[[Sequence[Piece]], Sequence[Written]]) -> list[dict[int, Sequence[Read]]]:
        """With nothing cut, the partitions keep their order. `deal` gives a partition for each of a piece's tasks."""
        large = [piece for pieces in self.cuts.values() for piece in pieces if piece.tasks > 1]
        dealt = {
            piece: [written.read(partitions=run) for run in packing.filled(written.partition_bytes)]
            for piece, written in zip(large, deal(large), strict=True)
        }
        pieces = [
            self._reads([partition]) | {piece.slot: [read]}
            for partition, own in self.cuts.items()
            for piece in own
            for read in dealt.get(piece, [piece.read])
        ]
        whole = [partition for partition in range(len(self._totals)) if partition not in self.cuts]
        sizes = [self._totals[partition] for partition in whole]
        count = math.ceil(self._tasks * sum(sizes) / sum(self._totals)) if self.cuts else self._tasks
        return pieces + [self._reads(whole[run.start : run.stop]) for run in packing.runs(sizes, max(1, count))]
