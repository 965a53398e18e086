"""What a worker is asked to do, and what it answers. A fragment and its bindings run without Spark."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal as OneOf

from stoker.rewrite.ir.expressions import Value
from stoker.rewrite.ir.formats import Write
from stoker.rewrite.ir.nodes import Node
from stoker.rewrite.ir.plans import Plan

# A row's number has its rank above the first of these. In a scan by partition, it has Spark's above the second.
RANK_BITS, PARTITION_BITS = 40, 48
RANKS_PER_PARTITION = 1 << PARTITION_BITS - RANK_BITS


@dataclass(frozen=True, eq=False)
class Split(Node):
    """The row groups of a file whose midpoints lie in [start, end), as in Spark, or the lines that start there.

    `path` is absolute, or else a URI. `size` is the listed size, and `table` the bridge's number for the file's table.
    Spark cuts files into pieces, and reads the longest first. `ranks` has the offset at which each run of a file's
    pieces begins, with its place in that order. The numbers of rows grow by `rank_step` for each place.

    In a scan by Spark's reader it is no file, but the `piece` with that number among Spark's partitions. Pieces of a
    cache that one executor holds have the same `home`.

    If a table format has deleted some of the file's rows, the task's JVM tells which, given the token in `deletes`.
    """

    path: str
    size: int
    start: int
    end: int
    partition_values: tuple[Value, ...] = ()
    table: int = 0
    ranks: tuple[tuple[int, int], ...] = ((0, 0),)
    piece: int | None = None
    home: int = -1
    rank_step: int = 1 << RANK_BITS
    deletes: str = ""

    def first_number(self, offset: int) -> int:
        """A numbered scan adds this to the place in the file of a row that lies at the offset."""
        return self.rank_step * next(rank for start, rank in reversed(self.ranks) if start <= offset)

    def by_rank(self) -> Iterator["Split"]:
        """For text. A line that starts just where a piece ends is still that piece's."""
        cuts = [start + 1 for start, _ in self.ranks[1:] if self.start < start + 1 < self.end]
        for start, end in zip([self.start, *cuts], [*cuts, self.end], strict=True):
            yield replace(self, start=start, end=end)

    @property
    def is_local(self) -> bool:
        return self.path.startswith("/")

    @property
    def is_whole(self) -> bool:
        return (self.start, self.end) == (0, self.size)


@dataclass(frozen=True, eq=False)
class Sink(Node):
    """How a fragment's rows are dealt to `partitions` outputs.

    `hash` deals by the columns in `keys`. `column` reads the partition from the last column, and drops that.
    `slices` fills one partition after another, keeping the order, and gives rows to `spread` of them however few
    the rows are. A `final` sink writes the Arrow types that the JVM reads.
    The answer reports the range of each column in `summarise`, and sample rows of `sample`.
    With `write`, the outputs hold encoded files in place of rows.
    """

    kind: OneOf["hash", "column", "slices"] = "slices"
    partitions: int = 1
    keys: tuple[int, ...] = ()
    final: bool = False
    summarise: tuple[int, ...] = ()
    sample: tuple[int, ...] = ()
    write: Write | None = None
    spread: int = 1


@dataclass(frozen=True, eq=False)
class WorkerOptions(Node):
    """Limits of None are derived from the executor. With `save_folder` set, each task is saved there for replay."""

    engine: str = "duckdb"
    memory: int | None = None
    memory_overcommit: float = 1.0
    cores: int | None = None
    cpu_overcommit: float = 1.0
    gpu_memory_fraction: float = 0.8
    save_folder: str = ""
    processes: int | None = None


@dataclass(frozen=True, eq=False)
class Fragment(Node):
    """It `is_one_of_many` if its stage has so many tasks that none needs all of its executor's cores.

    If it `fills_cache`, Spark takes its rows as it wants them, and can take over at any row.
    """

    plan: Plan
    sink: Sink = Sink()
    options: WorkerOptions = WorkerOptions()
    is_one_of_many: bool = False
    fills_cache: bool = False


@dataclass(frozen=True, eq=False)
class Files(Node):
    """One task's splits for each `Scan.source` of its fragment."""

    by_source: tuple[tuple[int, tuple[Split, ...]], ...] = ()


@dataclass(frozen=True, eq=False)
class KeyRange(Node):
    """Values other than NULL: their bounds, each None if unknown, and all of them or else None."""

    low: Value = None
    high: Value = None
    values: tuple[Value, ...] | None = ()


@dataclass(frozen=True, eq=False)
class Outcome(Node):
    """What one task wrote. `bytes` is uncompressed Arrow. `notes` tell of retries and changes of engine.

    `work` has the task's share of the region's metrics, by their keys in `StokerExec.scala`.
    `evaluated` names the functions that Spark's code computed for it.
    `crowded` has a few partitions of a hash that got far more than the others, each with its bytes.
    """

    rows: int = 0
    bytes: int = 0
    ranges: tuple[KeyRange, ...] = ()
    sample: tuple[tuple[Value, ...], ...] = ()
    notes: tuple[str, ...] = ()
    work: tuple[tuple[str, int], ...] = ()
    evaluated: tuple[str, ...] = ()
    crowded: tuple[tuple[int, int], ...] = ()
