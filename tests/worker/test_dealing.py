"""Rows reach their partitions whole and evenly, and equal keys meet."""

import numpy as np
import pyarrow as pa
import pytest

from stoker.native.arrow_types import arrow_schema
from stoker.native.io import blocks
from stoker.native.worker.partitions import partitions_of
from stoker.native.worker.sinks import Dealer
from stoker.rewrite.ir.fragments import Sink
from stoker.rewrite.ir.types import LONG

ROWS = np.arange(200_000)
KEYS = {
    "in a row": [ROWS],
    "negative": [-ROWS],
    "multiples of the count": [ROWS * 1600],
    "only high bits": [ROWS << 44],
    "two equal columns": [ROWS, ROWS],
    "a grid": [ROWS // 500, ROWS % 500],
}


def dealt(count, *columns):
    return partitions_of(pa.record_batch(list(columns), [f"k{n}" for n in range(len(columns))]), count, None)


@pytest.mark.parametrize("count", [1, 7, 8, 200])
@pytest.mark.parametrize("keys", KEYS)
def test_regular_keys_are_spread_evenly(keys, count):
    sizes = np.bincount(dealt(count, *map(pa.array, KEYS[keys])), minlength=count)
    assert len(sizes) == count
    assert sizes.max() < 1.2 * sizes.mean()


def test_only_the_value_counts():
    """Not its width, its place in a buffer, or the bits beneath a NULL."""
    values = np.arange(-50, 50)
    plain = pa.array(np.where(values % 3 == 0, 0, values), mask=values % 3 == 0)
    odd = pa.array(np.concatenate([[9] * 5, values]).astype(np.int32), mask=np.append([False] * 5, values % 3 == 0))
    assert dealt(64, odd[5:]).tolist() == dealt(64, plain).tolist()


@pytest.mark.parametrize("count", [1, 3, 5000])
def test_each_row_is_dealt_once_and_in_order(count):
    types = (LONG, LONG)
    table = pa.table([ROWS % 1000, ROWS], arrow_schema(types))
    homes, seen = {}, []
    for partition, block in Dealer(Sink("hash", count, (0,)), types, None, 0).deal(table.to_batches(30_000)):
        keys, numbers = (column.to_numpy() for column in blocks.to_table([block], types).columns)
        assert all(homes.setdefault(key, partition) == partition for key in set(keys))
        assert (np.diff(numbers) > 0).all()
        assert (numbers % 1000 == keys).all()
        seen += numbers.tolist()
    assert sorted(seen) == ROWS.tolist()
