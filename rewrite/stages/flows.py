"""Work that is planned and not yet run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from stoker.rewrite.analysis.estimates import estimate, estimated_bytes
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Column, Expr
from stoker.rewrite.ir.fragments import KeyRange, Split
from stoker.rewrite.stages.cluster import Written


@dataclass(frozen=True)
class Table:
    """A scan's files. A row can matter only if each of these columns' values lies in its range.

    With a `key`, tasks divide the rows by that column's values.
    """

    scan: p.Scan
    files: tuple[Split, ...]
    ranges: tuple[tuple[int, KeyRange], ...] = ()
    key: int | None = None


@dataclass(frozen=True)
class Stored:
    """A stage's output. `keys` are the columns that it was hashed by, and `summarised` those with known ranges.

    The `inexact` columns may get other values if the stage is run again. The rows of one key may go to several
    tasks if they exceed `share_bytes`.
    """

    written: Written
    keys: tuple[int, ...] = ()
    summarised: tuple[int, ...] = ()
    inexact: frozenset[int] = frozenset()
    share_bytes: int | None = None


@dataclass(frozen=True)
class Pipe:
    """A fragment in the making.

    Tasks divide the sources in `divided` among them, and each reads the other sources whole. With none divided,
    there is one task. If rows are spread by a hash, `hashed_by` has for each key the columns that hold it.
    Several tasks may share a skewed partition of the sources that are `cuttable`.
    With `bounds`, there is no hash: each task takes a range of the one key from every table, and these begin there.
    """

    plan: p.Plan
    sources: Mapping[int, Table | Stored] = field(default_factory=dict)
    divided: tuple[int, ...] = ()
    hashed_by: tuple[frozenset[int], ...] = ()
    cuttable: tuple[int, ...] = ()
    bounds: tuple[int, ...] = ()

    @property
    def shuffles(self) -> dict[int, Written]:
        """The stages' outputs that its tasks divide, by slot."""
        return {slot: source.written for slot in self.divided if isinstance(source := self.sources[slot], Stored)}

    @property
    def partitions(self) -> int:
        return next((len(written.partition_bytes) for written in self.shuffles.values()), 0)

    def then(self, plan: p.Plan) -> "Pipe":
        """The pipe that ends in `plan`, which is one or more operators over this pipe's."""
        keys = tuple(frozenset(_copies(plan, self.plan, key)) for key in self.hashed_by)
        return replace(self, plan=plan, hashed_by=keys if all(keys) else ())

    def key_positions(self, keys: Sequence[Expr]) -> list[int] | None:
        """If equal `keys` already meet in one task: which of them make up the hash, in its order."""
        held = {key.index: position for position, key in enumerate(keys) if isinstance(key, Column)}
        matches = [sorted(held[index] for index in columns if index in held) for columns in self.hashed_by]
        return [match[0] for match in matches] if matches and all(matches) else None


def _copies(plan: p.Plan, base: p.Plan, columns: frozenset[int]) -> set[int]:
    """The columns of `plan` that are copies of these columns of `base`, in the same task."""
    if plan is base:
        return set(columns)
    below = _copies(plan.children[0], base, columns)
    if isinstance(plan, p.Project | p.Aggregate):
        exprs = plan.exprs if isinstance(plan, p.Project) else plan.keys
        return {place for place, expr in enumerate(exprs) if isinstance(expr, Column) and expr.index in below}
    return set() if isinstance(plan, p.Expand) else below


# The rows of a flow are those of its pipes, one after another.
Flow: TypeAlias = list[Pipe]


def each(flow: Flow, extend: Callable[[p.Plan], p.Plan]) -> Flow:
    return [pipe.then(extend(pipe.plan)) for pipe in flow]


def keyed(flow: Flow, keys: Sequence[Expr]) -> tuple[Flow, tuple[Column, ...]]:
    """The flow with its computed keys appended as columns, and the column of each key."""
    return each(flow, lambda child: p.with_columns(child, keys)[0]), p.with_columns(flow[0].plan, keys)[1]


def is_one_task(flow: Flow) -> bool:
    return len(flow) == 1 and not flow[0].divided


def is_grouped(flow: Flow, keys: Sequence[Expr]) -> bool:
    """Whether rows with equal keys are in one task already."""
    return is_one_task(flow) or (len(flow) == 1 and flow[0].key_positions(keys) is not None)


def flow_bytes(flow: Flow) -> float:
    return sum(estimated_bytes(pipe.plan) for pipe in flow)


def plausible_bytes(flow: Flow) -> float:
    """More than is expected, where filters have not been measured."""
    guesses = ((estimate(pipe.plan), estimated_bytes(pipe.plan)) for pipe in flow)
    return sum(size * guess.plausible / guess.rows for guess, size in guesses if guess.rows)
