"""Runs a plan as a stream of chunks, which stay on the device from one operator to the next."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from cachetools import LRUCache

from stoker.native.cudf import chunks
from stoker.native.cudf.aggregates import aggregate
from stoker.native.cudf.chunks import Chunk
from stoker.native.cudf.joins import join
from stoker.native.cudf.literals import to_array
from stoker.native.cudf.scan import Scans
from stoker.native.cudf.scope import ChunkScope
from stoker.native.cudf.workspace import Workspace, too_large
from stoker.native.engine import Bindings
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Expr, Literal, SortKey
from stoker.rewrite.ir.types import LONG


class Execution:
    """One attempt at one task. `broadcasts` outlives it."""

    def __init__(self, space: Workspace, plan: p.Plan, bindings: Bindings, broadcasts: LRUCache[str, Chunk]) -> None:
        self._space, self._gpu, self._bindings, self._broadcasts = space, space.gpu, bindings, broadcasts
        self._shared: dict[p.Plan, Chunk | pa.Table] = {}
        self._scans = Scans(space, plan, bindings.files)

    def stream(self, plan: p.Plan) -> Iterator[Chunk]:
        """Nothing runs until the first chunk is asked for, and no chunk is empty."""
        return self._nonempty(self._operator(plan))

    def _nonempty(self, stream: Iterator[Chunk]) -> Iterator[Chunk]:
        for chunk in stream:
            self._space.cancellation.check()
            if chunk.rows:
                yield chunk

    def _operator(self, plan: p.Plan) -> Iterator[Chunk]:
        match plan:
            case p.Scan():
                yield from self._scans.stream(plan)
            case p.Input():
                yield from self._input(plan)
            case p.Values():
                yield self._values(plan)
            case p.Range():
                yield from self._range(plan)
            case p.Filter():
                yield from self._filter(plan)
            case p.Project():
                yield from (self._project(chunk, plan.exprs) for chunk in self.stream(plan.child))
            case p.Expand():
                yield from (self._project(chunk, way) for chunk in self.stream(plan.child) for way in plan.projections)
            case p.Aggregate():
                yield from aggregate(self._space, plan, self.stream(plan.child))
            case p.Join():
                yield from join(self._space, plan, self.stream(plan.left), self.stream(plan.right))
            case p.Sort():
                yield self._sort(plan)
            case p.Limit(child=p.Sort() as order, count=int(count)):
                yield self._top(order, plan.offset, plan.offset + count)
            case p.Limit():
                yield from self._limit(plan)
            case p.Union():
                yield from (chunk for child in plan.inputs for chunk in self.stream(child))
            case _:
                assert isinstance(plan, p.Shared)
                yield from self._once(plan.child)

    def _input(self, plan: p.Input) -> Iterator[Chunk]:
        key = self._bindings.broadcast_keys.get(plan.source)
        stream = self._space.upload(self._bindings.inputs[plan.source], plan.types)
        if key is None:
            return stream
        rows = self._broadcasts.get(key) or self._space.collect(stream)
        if not isinstance(rows, Chunk):
            return rows
        self._broadcasts[key] = rows
        return iter([rows])

    def _values(self, plan: p.Values) -> Chunk:
        columns = zip(zip(*plan.rows, strict=True), plan.types, strict=False)
        arrays = (to_array([literal.value for literal in column], type_) for column, type_ in columns)
        return Chunk([self._gpu.upload(array) for array in arrays], len(plan.rows))

    def _range(self, plan: p.Range) -> Iterator[Chunk]:
        most = max(1, self._space.room // 8)
        for first in range(0, plan.rows, most):
            start, rows = Literal(plan.start + first * plan.step, LONG), min(most, plan.rows - first)
            yield Chunk([self._gpu.sequence(start, Literal(plan.step, LONG), rows)], rows)

    def _filter(self, plan: p.Filter) -> Iterator[Chunk]:
        if isinstance(child := plan.child, p.Scan):
            stream = self._nonempty(self._scans.stream(child, plan.condition))
        else:
            stream = self.stream(child)
        for chunk in stream:
            yield chunks.filtered(self._gpu, chunk, ChunkScope.of(self._gpu, chunk).vector(plan.condition))

    def _project(self, chunk: Chunk, exprs: Sequence[Expr]) -> Chunk:
        return Chunk(list(map(ChunkScope.of(self._gpu, chunk).vector, exprs)), chunk.rows)

    def _first(self, chunk: Chunk, keys: Sequence[SortKey], count: int) -> Chunk:
        """The first rows in this order."""
        if not keys or not chunk.rows or not count:
            return chunks.sliced(self._gpu, chunk, 0, count)
        values = ChunkScope.of(self._gpu, chunk).keys(key.value for key in keys)
        order = self._gpu.sorted_rows(values, [key.descending for key in keys], [key.nulls_first for key in keys])
        return chunks.gathered(self._gpu, chunk, self._gpu.slice(order, 0, count) if count < chunk.rows else order)

    def _sort(self, plan: p.Sort) -> Chunk:
        rows = self._space.collect(self.stream(plan.child))
        if not isinstance(rows, Chunk):
            raise too_large("the input of a sort")
        return self._first(rows, plan.keys, rows.rows)

    def _top(self, plan: p.Sort, start: int, stop: int) -> Chunk:
        best = chunks.NO_ROWS
        for chunk in self.stream(plan.child):
            best = self._first(chunks.concatenated(self._gpu, [best, chunk]), plan.keys, stop)
        return chunks.sliced(self._gpu, best, start, stop)

    def _limit(self, plan: p.Limit) -> Iterator[Chunk]:
        seen = 0
        for chunk in self.stream(plan.child):
            stop = chunk.rows if plan.count is None else plan.offset + plan.count - seen
            yield chunks.sliced(self._gpu, chunk, max(0, plan.offset - seen), stop)
            seen += chunk.rows
            if plan.count is not None and seen >= plan.offset + plan.count:
                return

    def _once(self, plan: p.Plan) -> Iterator[Chunk]:
        if plan not in self._shared:
            rows = self._space.collect(self.stream(plan))
            self._shared[plan] = rows if isinstance(rows, Chunk) else self._space.spill(rows, plan.types)
        kept = self._shared[plan]
        return iter([kept]) if isinstance(kept, Chunk) else self._space.upload(kept, plan.types)
