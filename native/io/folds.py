"""Sends groups of rows to Spark's code for an aggregate, which `Fold.scala` runs.

A group comes as a list of structs: the arguments and then, perhaps, the number of Spark's partition. Its rows travel
in blocks of bounded size, each row with a mark that tells what it ends. The JVM answers once for each group that ends.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from stoker.native.io import blocks
from stoker.rewrite.ir.types import Type

_MARK = Type("byte")
_ENDS_PARTITION, _ENDS_GROUP, _NO_ROWS = 1, 2, 3
_BLOCK_BYTES, _MOST_BLOCK_BYTES = 1 << 20, 16 << 20


def _ends(groups: pa.ListArray) -> npt.NDArray[np.int32]:
    offsets: npt.NDArray[np.int32] = groups.offsets.to_numpy()
    return offsets[1:] - offsets[:1]


def shares(groups: pa.ListArray, count: int) -> list[int]:
    """The starts of up to `count` runs of groups, with about as many rows each."""
    ends = _ends(groups)
    middles = ends - np.diff(ends, prepend=0) / 2
    return sorted({0, *np.searchsorted(middles, int(ends[-1]) * np.arange(1, count) / count).tolist()} - {len(groups)})


class Fold:
    def __init__(self, arguments: Sequence[Type], result: Type) -> None:
        self._count = len(arguments)
        self._sent, self._result = blocks.Layout([*arguments, _MARK]), blocks.Layout([result])

    def _marked(self, groups: pa.ListArray) -> tuple[pa.RecordBatch, npt.NDArray[np.int32]]:
        """The rows, and where each group ends. Only an aggregate without keys can have a group with no rows."""
        ends = _ends(groups)
        if ends[-1]:
            columns, marks = groups.flatten().flatten(), np.zeros(ends[-1], np.int8)
            if len(columns) > self._count:
                partitions = columns[self._count].to_numpy()
                marks[:-1][partitions[1:] != partitions[:-1]] = _ENDS_PARTITION
            marks[ends - 1] = _ENDS_GROUP
        else:
            columns = [pa.nulls(1, field.type) for field in self._sent.schema]
            marks, ends = np.array([_NO_ROWS], np.int8), ends + 1
        return pa.RecordBatch.from_arrays([*columns[: self._count], pa.array(marks)], schema=self._sent.schema), ends

    def values(self, groups: pa.ListArray, evaluate: Callable[[bytes], list[bytes]]) -> Iterator[pa.Array]:
        """`evaluate` must reach the same evaluator each time, since that holds the group which has not ended."""
        rows, ends = self._marked(groups)
        step = max(1, _BLOCK_BYTES * len(rows) // rows.nbytes)
        start = done = 0
        while done < len(ends):
            # The JVM may answer for only some groups. With nothing after the last, that tells where it has stopped.
            ended = int(np.searchsorted(ends, start + step, side="right"))
            end = int(ends[ended - 1]) if ended > done else start + step
            block = self._sent.encode(rows.slice(start, end - start))
            if len(block) > _MOST_BLOCK_BYTES and step > 1:
                step //= 2
                continue
            start = end
            for answer in evaluate(block):
                yield (piece := self._result.decode(answer).column(0))
                done += len(piece)
                start = int(ends[done - 1])
