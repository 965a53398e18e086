"""What an executor and its worker say to each other. `WorkerMessages.scala` declares the same classes."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Endpoint:
    """A loopback port."""

    port: int
    secret: str = field(repr=False)


@dataclass(frozen=True)
class Container:
    """One of YARN's or Kubernetes', in MiB. Spark asks for the first four parts, and YARN adds its `rounding`.

    `added` is for the worker, and `note` says why it is not more. `virtual_percent` limits virtual memory, as a share
    of the whole. `jvm` is the id of its first process, once it runs.
    """

    manager: str
    heap: int
    overhead: int
    off_heap: int = 0
    pyspark: int = 0
    rounding: int = 0
    added: int = 0
    note: str = ""
    runs_python: bool = False
    files_in_memory: bool = False
    virtual_percent: int | None = None
    jvm: int = 0


@dataclass(frozen=True)
class Executor:
    """`jvm_memory` is its heap and off-heap memory, and `python_memory` is set aside for the job's Python processes.

    `gpus` are the addresses that Spark's resource scheduling gave it. Its one worker uses the first.
    """

    cores: int
    jvm_memory: int = 0
    python_memory: int = 0
    container: Container | None = None
    gpus: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class UserCodeLists:
    """Each with commas between its names."""

    modules: str = ""
    extensions: str = ""


@dataclass(frozen=True)
class WorkerLaunch:
    """`disk` is one of Spark's local folders. The worker has its own `folder` there, unless Spark encrypts those."""

    secret: str = field(repr=False)
    folder: str | None
    executor: Executor
    user_code: UserCodeLists
    disk: str = "."


@dataclass(frozen=True)
class Spool:
    """A file of blocks. Spools with the same `broadcast` have the same rows. One with no path is sent on request."""

    slot: int
    path: str | None
    broadcast: str | None = None


@dataclass(frozen=True)
class TaskRequest:
    """`fragment` and `files` are IR. At `sources` the task's JVM takes an `Ask`.

    It has Spark's own `readers` for the scans in these slots. Large blocks go to the folder `shelf`, if it has one.
    """

    fragment: str
    files: str
    spools: list[Spool]
    sources: Endpoint | None = None
    readers: list[int] = field(default_factory=list)
    shelf: str | None = None


@dataclass(frozen=True)
class WorkerRequest:
    """A task or, for `stoker doctor`, the `WorkerOptions` of a probe."""

    task: TaskRequest | None = None
    probe: str | None = None


@dataclass(frozen=True)
class TaskMeasures:
    """For Spark's own metrics of the task."""

    bytes_read: int
    rows_read: int
    spill_size: int
    peak_memory: int


@dataclass(frozen=True)
class Ask:
    """`kind` is "alive", "status" or "read" for a file, "parse" for its lines, or "evaluate" for a `call`.

    "open" begins the `SplitOrder` in the body, for the scan whose slot is `table`, and "next" asks for a block of it.
    "deleted" asks which of a file's `length` rows are deleted, by the token in the body.
    """

    kind: str
    table: int = 0
    path: str = ""
    offset: int = 0
    length: int = 0
    call: int = 0


@dataclass(frozen=True)
class SplitOrder:
    """One of Spark's own partitions, by the number in `piece`, or else a range of a file."""

    piece: int | None
    path: str
    size: int
    start: int
    end: int
    is_unreadable: bool


@dataclass(frozen=True)
class FileVersion:
    """A `tag` changes whenever the file does. Not every file system has one."""

    size: int
    modified: int
    tag: str | None
