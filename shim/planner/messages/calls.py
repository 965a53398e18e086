"""The planner's calls: each request, and then its answer."""

from dataclasses import dataclass, field
from typing import Any

from stoker.native.messages import Container, Endpoint, UserCodeLists
from stoker.planner.messages.plans import FileSize, PlanNode, SessionFacts


@dataclass(frozen=True)
class PlannerLaunch:
    """`container` is the driver's, in cluster deploy mode."""

    secret: str
    user_code: UserCodeLists
    container: Container | None = None


@dataclass(frozen=True)
class Refusal:
    """Spark is to do the work. The `warning` goes to the log."""

    reason: str
    warning: str | None = None


@dataclass(frozen=True)
class Reply:
    answer: Any = None
    refusal: Refusal | None = None


@dataclass(frozen=True)
class Hello:
    pass


@dataclass(frozen=True)
class Greeting:
    """The classes of the operators whose fields the planner reads, and the keys and prefixes of its settings."""

    operators: list[str]
    settings: list[str]
    prefixes: list[str]


@dataclass(frozen=True)
class YarnCluster:
    """In MiB. A container is at `least` so large, and a multiple of `step`. `largest` are the cluster's and queues'.

    Of the `nodes` that may run executors, so much is `free`, and the job's `queue` may take so much. `master` is what
    the application master asks for. The job starts with so many `executors`.
    """

    least: int
    step: int
    largest: list[int]
    nodes: list[int]
    free: list[int]
    queue: int
    master: int
    master_runs: bool
    executors: int


@dataclass(frozen=True)
class ContainerRequest:
    """An executor's container as Spark would ask for it. There is a `cluster` if YARN has told of it."""

    container: Container
    cores: int
    sets_overhead: bool
    sets_executors: bool
    cluster: YarnCluster | None
    settings: dict[str, str]


@dataclass(frozen=True)
class ContainerChoice:
    """With a `refusal`, it has no room for a worker."""

    container: Container
    refusal: str | None = None


@dataclass(frozen=True)
class FunctionsRequest:
    spark: str


@dataclass(frozen=True)
class DeclaredFunction:
    """`kind` is Spark's number for a kind of Python UDF, and `command` is its pickle, in Base64."""

    name: str
    takes: list[str]
    returns: str
    kind: int
    command: str


@dataclass(frozen=True)
class DeclaredFunctions:
    functions: list[DeclaredFunction]
    python: str


@dataclass(frozen=True)
class PlanRequest:
    """Children and subqueries come before their parents. The last node is the root."""

    nodes: list[PlanNode]
    session: SessionFacts
    sources: Endpoint | None


@dataclass(frozen=True)
class Hole:
    """A part of an expression whose value the worker supplies, as the argument in this `place`."""

    expression: int
    place: int


@dataclass(frozen=True)
class CallOrder:
    """An expression that tasks will ask Spark's code for, by its `key`. If it is `collated`, its collation key.

    An aggregate has the `step` that is asked of it.
    """

    key: int
    expression: int
    holes: list[Hole]
    collated: bool = False
    step: str | None = None


@dataclass(frozen=True)
class PythonInput:
    """An input that is one of Spark's operators for Python functions, and the places of the columns that are read."""

    input: int
    columns: list[int]


@dataclass(frozen=True)
class Grouping:
    """As `stoker.rewrite.stages.cluster.Groups` describes."""

    keys: list[int]
    partitions: int | None


@dataclass(frozen=True)
class LayoutKey:
    column: int
    descending: bool = False
    nulls_first: bool = True


@dataclass(frozen=True)
class ResultLayout:
    """How a region's rows are dealt to `count` partitions: by "hash", by "range", "even", "coalesce" or "single".

    Adaptive execution would make fewer of them, unless the count is `fixed`.
    """

    kind: str
    count: int
    fixed: bool
    keys: list[LayoutKey]


@dataclass(frozen=True)
class RegionDescription:
    """`root`, `inputs` and `tables` are nodes. `numbered` and `numbered_inputs` are places in the last two.
    So are the tables whose files are `named` as `input_file_name` does, and the `direct_inputs`.

    Its result `spreads` over the cores, Spark's own operators would have given their first rows early if it `streams`,
    and it is `ordered` as Spark's plan claims. `plan` and `write` are IR. With `verify`, Spark runs it too, and that
    text is for the report of a difference. One that `fills` a cache runs in each of Spark's partitions.
    `counters` are the expressions whose rows it counts. The last three fields are for reports.
    """

    root: int
    inputs: list[int]
    tables: list[int]
    numbered: list[int]
    numbered_inputs: list[int]
    named: list[int]
    direct_inputs: list[int]
    python_inputs: list[PythonInput]
    groups: Grouping | None
    spreads: bool
    streams: bool
    ordered: bool
    fills: bool
    layout: ResultLayout | None
    plan: str
    write: str | None
    schema: str | None
    verify: str | None
    calls: list[CallOrder]
    counters: list[int]
    lines: list[str]
    operators: list[str]
    spark_expressions: list[str]


@dataclass(frozen=True)
class Reason:
    node: int
    text: str


@dataclass(frozen=True)
class Choice:
    """`kept_subqueries` stay on Spark, also when they are planned by themselves."""

    regions: list[RegionDescription]
    reasons: list[Reason]
    kept_subqueries: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class FilePiece:
    """A range of a file, with the values of its partition columns."""

    path: str
    size: int
    start: int
    end: int
    values: Any


@dataclass(frozen=True)
class FillRequest:
    """For a region that `fills` a cache, the pieces in each of Spark's partitions."""

    plan: str
    partitions: list[list[FilePiece]]
    session: SessionFacts


@dataclass(frozen=True)
class FillOrder:
    """As in a `TaskRequest`, with `files` for each partition."""

    fragment: str
    files: list[str]


@dataclass(frozen=True)
class ListedPartition:
    values: Any
    files: list[FileSize]


@dataclass(frozen=True)
class Piece:
    path: str
    start: int
    partition: int


@dataclass(frozen=True)
class Listing:
    """A numbered table also has the `pieces` that Spark would cut it into, in the order in which it reads them."""

    partitions: list[ListedPartition]
    pieces: list[Piece]


@dataclass(frozen=True)
class DirectInput:
    """The bytes of each of Spark's partitions of it. A cache's also have `homes`, numbers for their executors."""

    input: int
    sizes: list[int]
    columnar: bool
    homes: list[int]


@dataclass(frozen=True)
class Start:
    """Begins the run of a region. This and each `Advance` are answered with a `Step`."""

    run: str
    plan: str
    write: str | None
    folder: str | None
    tables: list[Listing]
    inputs: list[DirectInput]
    spreads: bool
    groups: Grouping | None
    session: SessionFacts
    sources: Endpoint | None
    cores: int
    executors: int
    outgrown: list[int]


@dataclass(frozen=True)
class BlockRange:
    """The blocks that a range of a stage's tasks wrote to a range of its partitions."""

    stage: int
    first_task: int
    end_task: int
    first_partition: int
    end_partition: int


@dataclass(frozen=True)
class SlotOrder:
    """An input of a task: these blocks, or all that the stage `broadcast` wrote."""

    slot: int
    reads: list[BlockRange]
    broadcast: int | None = None


@dataclass(frozen=True)
class SlotPieces:
    """Spark's partitions of a direct input, by their numbers."""

    slot: int
    numbers: list[int]


@dataclass(frozen=True)
class WantedColumn:
    """`shape` has the names of the fields within it."""

    name: str
    shape: str


@dataclass(frozen=True)
class ReaderOrder:
    """The reader for a scan's slot: that of a direct `input`, or else one for the odd files of a `table`."""

    slot: int
    input: int | None
    table: int
    columns: list[WantedColumn]


@dataclass(frozen=True)
class FileRange:
    table: int
    path: str
    start: int
    end: int


@dataclass(frozen=True)
class TaskOrder:
    """`ranges` repeats what `files` says of remote files, so that the bridge can ask for the hosts that store them."""

    fragment: int
    files: str
    slots: list[SlotOrder]
    pieces: list[SlotPieces]
    ranges: list[FileRange]


@dataclass(frozen=True)
class StageOrder:
    """As `stoker.rewrite.stages.cluster.Stage` describes. `redo` is the `stoker.planner.redos.scope`.

    A task sends its blocks along with its result if they take at most `inline_bytes`. The stage that `is_last` gives
    the region's result. `stoker.planner.errands` says which `is_quick`.
    """

    id: int
    input: int | None
    partitions: int
    fragments: list[str]
    tasks: list[TaskOrder]
    repeatable: bool
    inline_bytes: int
    is_last: bool
    is_quick: bool
    readers: list[ReaderOrder]
    redo: str | None


@dataclass(frozen=True)
class InputOutcome:
    rows: int
    bytes: int


@dataclass(frozen=True)
class StageOutput:
    """Each task's `Outcome` or `InputOutcome`, as text, and the size of each partition."""

    stage: int
    outcomes: list[str]
    bytes: list[int]


@dataclass(frozen=True)
class Advance:
    """One or more of the running stages have finished."""

    run: str
    written: list[StageOutput]


@dataclass(frozen=True)
class Redo:
    """All the tasks of a running stage that have `failed` so far, and why the last did.

    The bridge has Spark's own scan for these `tables`, and the `forgiving` ones ignore corrupt files.
    """

    run: str
    stage: int
    failed: list[int]
    reason: str
    tables: list[int]
    forgiving: list[int]


@dataclass(frozen=True)
class SparksRange:
    """A range as Spark reads one. If it `snaps`, it stands for those of Spark's own pieces that start in it."""

    path: str
    size: int
    start: int
    end: int
    snaps: bool


@dataclass(frozen=True)
class SlotRanges:
    """Each range is the piece with its place as the number."""

    slot: int
    table: int
    columns: list[WantedColumn]
    ranges: list[SparksRange]


@dataclass(frozen=True)
class RedoneTask:
    """Spark's scans feed the `fragment`. With none, Spark's operators for the region give the task's rows."""

    task: int
    fragment: str | None
    files: str
    reads: list[SlotRanges]


@dataclass(frozen=True)
class RedoOrder:
    tasks: list[RedoneTask]


@dataclass(frozen=True)
class Abandon:
    run: str


@dataclass(frozen=True)
class Metric:
    key: str
    value: int


@dataclass(frozen=True)
class RunResult:
    """One that `wants_copy` gets it on a cluster if its reader can't start again: on the driver if it `is_small`."""

    stage: int
    partitions: list[list[BlockRange]]
    notes: list[str]
    metrics: list[Metric]
    spark_expressions: list[str]
    bytes: int
    wants_copy: bool
    is_small: bool


@dataclass(frozen=True)
class Step:
    """Stages to start beside those that are running, or else the result."""

    stages: list[StageOrder]
    result: RunResult | None = None
