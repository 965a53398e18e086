"""What is asked of whoever schedules tasks and moves blocks: Spark or, in tests, a loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from stoker.rewrite.ir.fragments import Files, Fragment, Outcome, Split
from stoker.rewrite.ir.plans import ReadRules, ScanColumn
from stoker.rewrite.policy import MIB

# All the tasks of a `collected` stage together send at most this much along with their results.
INLINE_BYTES = 4 * MIB


@dataclass(frozen=True)
class Read:
    """The blocks that some tasks of a stage wrote to some of its partitions: by task, then by partition."""

    stage: int
    tasks: range
    partitions: range


@dataclass(frozen=True)
class Task:
    """Binds one of the stage's fragments to data. Both mappings are by `Input.source`; reads are done in order."""

    fragment: int
    files: Files
    reads: Mapping[int, Sequence[Read]]
    broadcasts: Mapping[int, int]


@dataclass(frozen=True)
class Stage:
    """Native tasks or, with `spark_input` set, the conversion to Arrow of that Spark child's rows.

    `repeatable` is false if a task that is run again may put other rows in a partition.
    `collected` stages are expected on the driver, so small outputs should travel with the tasks' results.
    """

    id: int
    partitions: int = 1
    fragments: Sequence[Fragment] = ()
    tasks: Sequence[Task] = ()
    spark_input: int | None = None
    repeatable: bool = True
    collected: bool = False


@dataclass(frozen=True)
class Written:
    """A finished stage. `partition_bytes` are as stored, perhaps compressed, and never 0 where something is."""

    stage: int
    outcomes: Sequence[Outcome]
    partition_bytes: Sequence[int]

    @cached_property
    def rows(self) -> int:
        return sum(outcome.rows for outcome in self.outcomes)

    @cached_property
    def bytes(self) -> int:
        return sum(outcome.bytes for outcome in self.outcomes)

    def read(self, tasks: range | None = None, partitions: range | None = None) -> Read:
        every_task, every_partition = range(len(self.outcomes)), range(len(self.partition_bytes))
        return Read(self.stage, every_task if tasks is None else tasks, partitions or every_partition)


@dataclass(frozen=True)
class RowGroup:
    """Its middle in the file, and what one column may hold. Strings are bounded by their UTF-8."""

    midpoint: int
    low: int | bytes | None
    high: int | bytes | None
    has_nulls: bool = True


@dataclass(frozen=True)
class Result:
    """The region's rows: for each partition to hand to Spark, its reads in order. And the decisions and metrics."""

    stage: int
    partitions: Sequence[Sequence[Read]]
    notes: Sequence[str] = field(default_factory=list)
    work: Mapping[str, int] = field(default_factory=dict)
    evaluated: Sequence[str] = ()


@dataclass(frozen=True)
class Groups:
    """A result in which rows with equal `keys` follow one another in one partition. Its plan ends in their sort.

    With `partitions`, each is sorted throughout. There are at least so many, and they line up with those of another
    result that asks for the same.
    """

    keys: tuple[int, ...]
    partitions: int | None = None


class Cluster(Protocol):
    def run(self, stages: Sequence[Stage]) -> Sequence[Written]:
        """Starts these stages, and waits until some of all that are running have finished. Raises if a task fails."""

    def row_groups(self, files: Sequence[Split], column: ScanColumn, rules: ReadRules) -> Sequence[Sequence[RowGroup]]:
        """For each file its row groups, or none if it tells nothing about the column."""
