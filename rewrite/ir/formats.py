"""How text files are read, and how files are written."""

from dataclasses import dataclass
from typing import ClassVar
from typing import Literal as OneOf

from stoker.rewrite.ir.expressions import Expr, SortKey
from stoker.rewrite.ir.nodes import Node


@dataclass(frozen=True, eq=False)
class Times(Node):
    """For each kind of date or time, a regular expression for the texts that are plain.

    `zone` pairs each second at which the offset changes with the new offset.
    """

    patterns: tuple[tuple[str, str], ...] = ()
    zone: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, eq=False)
class JsonLines(Node):
    """`corrupt` names the column that takes malformed lines."""

    times: Times = Times()
    corrupt: str = ""


@dataclass(frozen=True, eq=False)
class Csv(Node):
    """`positions` has the place in a line of each of the scan's columns, or None for one that is in no line.

    `width` is set where a line with another number of fields counts as malformed. With `multi_line`, a quoted field
    may hold line ends.
    """

    times: Times = Times()
    positions: tuple[int | None, ...] = ()
    width: int | None = None
    separator: str = ","
    quote: str = '"'
    escape: str = "\\"
    comment: str | None = None
    header: bool = False
    null_value: str = ""
    trims_left: bool = False
    trims_right: bool = False
    multi_line: bool = False


@dataclass(frozen=True, eq=False)
class Encoding(Node):
    """What the bytes of a written file are."""

    title: ClassVar[str]


@dataclass(frozen=True, eq=False)
class Parquet(Encoding):
    """`metadata` goes into the footer. `field_ids` is empty, or has an entry for each field, before those of its parts.

    With `checks_calendar`, Spark refuses dates that old readers would take for others.
    """

    title = "Parquet"

    metadata: tuple[tuple[str, str], ...] = ()
    field_ids: tuple[int | None, ...] = ()
    int96: bool = False
    checks_calendar: bool = False
    codec: str = "snappy"
    level: int | None = None
    dictionary: bool = True
    page_bytes: int = 1 << 20
    dictionary_page_bytes: int = 1 << 20


@dataclass(frozen=True, eq=False)
class Orc(Encoding):
    """`metadata` goes into the footer."""

    title = "ORC"

    metadata: tuple[tuple[str, str], ...] = ()
    codec: str = "zstd"


@dataclass(frozen=True, eq=False)
class Lines(Encoding):
    """The one written column has the text of each row, with its line end. The `header` has its own too."""

    header: str = ""
    gzip: bool = False


@dataclass(frozen=True, eq=False)
class CsvFiles(Lines):
    title = "CSV"


@dataclass(frozen=True, eq=False)
class JsonFiles(Lines):
    title = "JSON"


@dataclass(frozen=True, eq=False)
class Spread(Node):
    """Rows go to `count` of Spark's tasks, each of which gets one file in each folder.

    They go by the number in a `column`, or in `even` shares. Tasks that are `filled` take turns, so that few rows
    reach only the first. If they are `merged`, the last column has one of Spark's partitions, and neighbours among
    those share a task. There are `sources` such partitions, or else as many as the scan `by_partition` has.
    """

    kind: OneOf["column", "even", "filled", "merged"]
    count: int
    column: int | None = None
    sources: int | None = None


@dataclass(frozen=True, eq=False)
class Write(Node):
    """A write of files. They hold the `written` columns, or else all but the `partition_columns`, and `schema` is
    Spark's for those, in JSON. The planner appends what is `computed` to the plan's columns.

    A file's rows agree on the `partition_columns`. Without `exact_keys`, strings that name one folder count as equal.
    If `together` is set, rows that agree on those columns go to one task, and to one file in each folder. Each task
    sorts its rows by `order`, and keeps their order if `in_order`.

    A file ends at `max_rows`, or once it has `max_bytes`. Its rows are encoded `group_bytes` of Arrow at a time.
    `statistics` has the path of each field to measure: its column among the written, and then its place in each parent.
    `deletes` has the columns for a position, its file's path, and other facts of that file. A row with a position goes
    into no file. If `deletes_by_file`, only those of one path have to reach the same task of Spark's.
    Rows that belong `together` may be cut into shares of `share_bytes`, which are encoded side by side.
    Finished files wait in `folder`, where worker and driver share a machine, and otherwise in the task's blocks.
    """

    schema: str
    encoding: Encoding
    partition_columns: tuple[int, ...] = ()
    written: tuple[int, ...] | None = None
    computed: tuple[Expr, ...] = ()
    exact_keys: bool = False
    together: tuple[int, ...] | None = None
    order: tuple[SortKey, ...] = ()
    in_order: bool = False
    max_rows: int | None = None
    max_bytes: int | None = None
    group_bytes: int = 128 << 20
    statistics: tuple[tuple[int, ...], ...] | None = None
    deletes: tuple[int, ...] = ()
    deletes_by_file: bool = False
    share_bytes: int | None = None
    folder: str | None = None
    spread: Spread | None = None

    def written_among(self, columns: int) -> tuple[int, ...]:
        others = (index for index in range(columns) if index not in self.partition_columns)
        return tuple(others) if self.written is None else self.written

    @property
    def counts_files(self) -> bool:
        """Whether the user has asked for a number of files."""
        return self.together is not None or self.spread is not None
