"""Leaves out the partitions, files and row groups that cannot hold a row that matters."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from stoker.rewrite.ir.expressions import Call, Column, Expr, Literal, Value, conjuncts
from stoker.rewrite.ir.fragments import KeyRange, Outcome, Split
from stoker.rewrite.ir.plans import Scan
from stoker.rewrite.ir.types import INTEGRAL_BITS, Type
from stoker.rewrite.stages.cluster import Cluster, RowGroup
from stoker.rewrite.stages.flows import Table

# Past this many files the driver reads no footers, and each task skips row groups for itself.
MAX_FOOTERS = 10_000
_KINDS = frozenset({*INTEGRAL_BITS, "date", "timestamp", "timestamp_ntz", "decimal", "string"})
_BELOW = frozenset({"LessThan", "LessThanOrEqual"})
_ABOVE = frozenset({"GreaterThan", "GreaterThanOrEqual"})


def has_ranges(type_: Type) -> bool:
    return type_.kind in _KINDS


def _comparable(value: Value) -> int | bytes:
    return value.encode() if isinstance(value, str) else int(value)  # type: ignore[arg-type]


def _of_values(values: Sequence[Value]) -> KeyRange:
    present = sorted({value for value in values if value is not None}, key=_comparable)
    return KeyRange(present[0], present[-1], tuple(present)) if present else KeyRange()


def ranges_in(condition: Expr, scan: Scan) -> Iterator[tuple[int, KeyRange]]:
    """What a filter demands of single columns of the files. A row's number is none of those."""
    for part in conjuncts(condition):
        if not isinstance(part, Call) or len(part.args) < 2:
            continue
        flipped = part.name != "In" and isinstance(part.args[0], Literal)
        column, *others = reversed(part.args) if flipped else part.args
        values = [other.value for other in others if isinstance(other, Literal)]
        if not isinstance(column, Column) or not has_ranges(column.type) or len(values) < len(others):
            continue
        if column.index >= len(scan.fields):
            continue
        if part.name in ("EqualTo", "In"):
            yield column.index, _of_values(values)
        elif part.name in _BELOW | _ABOVE:
            low, high = (None, values[0]) if (part.name in _BELOW) != flipped else (values[0], None)
            yield column.index, KeyRange(low, high, None)


def measured_range(outcomes: Sequence[Outcome], position: int) -> KeyRange:
    """The range of a summarised column over all of a stage's tasks."""
    parts = [outcome.ranges[position] for outcome in outcomes]
    if all(part.values is not None for part in parts):
        return _of_values([value for part in parts for value in part.values or ()])
    bounds = _of_values([bound for part in parts for bound in (part.low, part.high)])
    return replace(bounds, values=None)


class _Matcher:
    def __init__(self, wanted: KeyRange) -> None:
        self._low, self._high = (None if bound is None else _comparable(bound) for bound in (wanted.low, wanted.high))
        self._values = None if wanted.values is None else sorted(map(_comparable, wanted.values))

    def overlaps(self, low: int | bytes | None, high: int | bytes | None) -> bool:
        if low is None or high is None:
            return True
        if self._values is not None:
            place = bisect_left(self._values, low)
            return place < len(self._values) and self._values[place] <= high  # type: ignore[operator]
        too_low = self._low is not None and high < self._low  # type: ignore[operator]
        return not too_low and (self._high is None or low <= self._high)  # type: ignore[operator]

    def holds(self, value: Value) -> bool:
        return value is not None and self.overlaps(_comparable(value), _comparable(value))


def pieces(file: Split, groups: Sequence[RowGroup], keep: Sequence[bool]) -> Iterator[Split]:
    """A split for each run of row groups to keep."""
    middles = [group.midpoint for group in groups]
    edges = [0, *((a + b + 1) // 2 for a, b in pairwise(middles)), file.size]
    position = 0
    for kept, run in groupby(keep):
        end = position + len(list(run))
        if kept:
            yield replace(file, start=edges[position], end=edges[end])
        position = end


def in_partitions(table: Table) -> list[Split]:
    files = list(table.files)
    for index, wanted in table.ranges:
        if (place := table.scan.fields[index].partition) is not None:
            matcher = _Matcher(wanted)
            files = [file for file in files if matcher.holds(file.partition_values[place])]
    return files


def wanted_groups(
    table: Table, files: Sequence[Split], cluster: Cluster
) -> dict[Split, tuple[Sequence[RowGroup], list[bool]]]:
    """For each file that tells anything: its row groups, and which of them to keep."""
    known: dict[Split, tuple[Sequence[RowGroup], list[bool]]] = {}
    for column, matcher in ((table.scan.fields[index], _Matcher(wanted)) for index, wanted in table.ranges):
        if column.partition is None:
            for file, groups in zip(files, cluster.row_groups(files, column, table.scan.rules), strict=True):
                if groups:
                    keep = known.setdefault(file, (groups, [True] * len(groups)))[1]
                    keep[:] = [k and matcher.overlaps(g.low, g.high) for k, g in zip(keep, groups, strict=True)]
    return known


def remaining(table: Table, cluster: Cluster, by_row_group: bool) -> tuple[list[Split], int]:
    """The table's files less those that are skipped, and how many row groups are known to have gone.

    A skipped row group is cut out of its file only if `by_row_group`.
    """
    files = in_partitions(table)
    if table.scan.text or len(files) > MAX_FOOTERS or (len(files) == 1 and not by_row_group):
        return files, 0
    known = wanted_groups(table, files, cluster)
    kept: list[Split] = []
    gone = 0
    for file in files:
        if file not in known or (not by_row_group and any(known[file][1])):
            kept.append(file)
        else:
            kept.extend(pieces(file, *known[file]))
            gone += known[file][1].count(False)
    return kept, gone
