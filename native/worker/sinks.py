"""Deals a fragment's rows to partitions, as blocks. It serves every engine, so all of them hash alike."""

import random
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.native.arrow_types import arrow_schema, to_values
from stoker.native.io import blocks
from stoker.native.worker.partitions import Hasher, partitions_of
from stoker.rewrite.ir.expressions import Value
from stoker.rewrite.ir.fragments import KeyRange, Outcome, Sink
from stoker.rewrite.ir.types import Type

_BLOCK_BYTES = 4 << 20
_LEAST_BLOCK_BYTES, _LEAST_COLUMN_BYTES = 16 << 10, 2 << 10
_DEAL_BYTES = 16 << 20
# A task does not know how much it will write, so slices grow: 64 of them take 200 GiB, and the last takes any more.
_FIRST_SLICE_BYTES = 4 << 20
_SLICE_GROWTH = 1.15
_MAX_LISTED_VALUES = 2048
_SAMPLE_ROWS = 64
_MAX_SAMPLE_TEXT = 256
_MOST_CROWDED = 8


class _Summary:
    def __init__(self, type_: Type) -> None:
        self._type = type_
        self._bounds: list[pa.Scalar] = []
        self._values: pa.Array | None = None
        self._too_many = False

    def add(self, array: pa.Array) -> None:
        self._bounds.extend(pc.min_max(array).values())
        for start in range(0, len(array), 4 * _MAX_LISTED_VALUES):
            if self._too_many:
                break
            part = array.slice(start, 4 * _MAX_LISTED_VALUES)
            self._values = pc.unique(part if self._values is None else pa.concat_arrays([self._values, part]))
            self._too_many = len(self._values) > _MAX_LISTED_VALUES

    def result(self) -> KeyRange:
        if self._values is None:
            return KeyRange()
        low, high = to_values(pa.array(list(pc.min_max(pa.array(self._bounds)).values())), self._type)
        return KeyRange(low, high, None if self._too_many else tuple(to_values(self._values.drop_null(), self._type)))


class _Sample:
    """Rows drawn evenly from all batches. Long text is cut: any value serves as the bound of a range."""

    def __init__(self, types: Sequence[Type]) -> None:
        self._types = types
        self._random = random.Random(0)
        self._rows: list[tuple[float, tuple[Value, ...]]] = []

    def add(self, batch: pa.RecordBatch) -> None:
        picked = batch.take(self._random.sample(range(batch.num_rows), min(batch.num_rows, _SAMPLE_ROWS)))
        columns = [to_values(array, type_) for array, type_ in zip(picked.columns, self._types, strict=True)]
        for row in zip(*columns, strict=True):
            cut = tuple(value[:_MAX_SAMPLE_TEXT] if isinstance(value, str) else value for value in row)
            self._rows.append((self._random.expovariate(batch.num_rows / picked.num_rows), cut))
        self._rows = sorted(self._rows, key=lambda entry: entry[0])[:_SAMPLE_ROWS]

    def result(self) -> tuple[tuple[Value, ...], ...]:
        return tuple(row for _, row in self._rows)


class Dealer:
    """Gathers up to `most_bytes` of rows before it scatters them, so that blocks are not tiny."""

    def __init__(self, sink: Sink, types: Sequence[Type], hasher: Hasher, most_bytes: int) -> None:
        self._sink, self._hasher, self._most_bytes = sink, hasher, most_bytes
        self._schema = arrow_schema(types, for_spark=sink.final)
        self._summaries = {index: _Summary(types[index]) for index in sink.summarise}
        self._sample = _Sample([types[index] for index in sink.sample])
        self._rows = self._bytes = 0
        self._dealt = np.zeros(sink.partitions)

    def deal(self, batches: Iterable[pa.RecordBatch]) -> Generator[tuple[int, pa.Buffer]]:
        """Blocks, each with its partition."""
        rows = (self._observe(blocks.conform(batch, self._schema)) for batch in batches if batch.num_rows)
        for partition, batch in self._sliced(rows) if self._sink.kind == "slices" else self._scattered(rows):
            self._dealt[partition] += (size := batch.nbytes)
            step = max(1, batch.num_rows * _BLOCK_BYTES // max(1, size))
            for start in range(0, batch.num_rows, step):
                yield partition, blocks.encode(batch.slice(start, step))

    def outcome(self, notes: Sequence[str]) -> Outcome:
        ranges = tuple(summary.result() for summary in self._summaries.values())
        fullest = np.argsort(self._dealt)[-_MOST_CROWDED:].tolist() if self._sink.kind == "hash" else []
        crowded = tuple((own, int(self._dealt[own])) for own in fullest if self._dealt[own] > 2 * self._dealt.mean())
        return Outcome(self._rows, self._bytes, ranges, self._sample.result(), tuple(notes), crowded=crowded)

    def _observe(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        self._rows += batch.num_rows
        self._bytes += batch.nbytes
        for index, summary in self._summaries.items():
            summary.add(batch.column(index))
        if self._sink.sample:
            self._sample.add(batch.select(self._sink.sample))
        return batch

    def _sliced(self, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
        batches, spread = iter(batches), self._sink.spread
        partition, held = 0, 0
        if spread > 1 and (first := next(blocks.gathered(batches, lambda: _DEAL_BYTES), None)):
            edges = sorted({first.num_rows * part // spread for part in range(spread + 1)})
            yield from enumerate(first[start:end] for start, end in pairwise(edges))
            partition = len(edges) - 1
        skipped = partition
        for batch in batches:
            yield partition, batch
            held += batch.nbytes
            full = held >= _FIRST_SLICE_BYTES * _SLICE_GROWTH ** (partition - skipped)
            if full and partition + 1 < self._sink.partitions:
                partition, held = partition + 1, 0

    def _scattered(self, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
        count = self._sink.partitions
        wanted = count * max(_LEAST_BLOCK_BYTES, len(self._schema) * _LEAST_COLUMN_BYTES)
        size = max(_BLOCK_BYTES, min(max(_DEAL_BYTES, wanted), self._most_bytes))
        for batch in blocks.gathered(batches, lambda: size):
            if self._sink.kind == "hash":
                rows, partitions = batch, partitions_of(batch.select(self._sink.keys), count, self._hasher)
            else:
                last = batch.num_columns - 1
                rows, partitions = batch.remove_column(last), batch.column(last).to_numpy().astype(np.uint16)
            order = np.argsort(partitions, kind="stable")
            grouped = pc.take(rows, order, boundscheck=False)
            ends = np.searchsorted(partitions, np.arange(count, dtype=np.uint16), "right", sorter=order)
            for partition, (start, end) in enumerate(pairwise([0, *ends[:-1].tolist(), len(order)])):
                if start < end:
                    yield partition, grouped.slice(start, end - start)
