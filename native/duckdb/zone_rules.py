"""Compares DuckDB's copy of the time zone database with Java's, which may be another release."""

import functools
from collections.abc import Sequence

import duckdb
import numpy as np
import pyarrow as pa

# The bridge lists Java's changes of offset between these instants, 1900 and 2100. After that both repeat their rules.
FIRST, LAST = -2_208_988_800, 4_102_444_800
_WEEK = 7 * 86_400
# From 2010 to 2035.
_RECENT = 1_262_304_000, 2_051_222_400


def recent(changes: Sequence[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    """The changes in the years that most data is from, between one entry for their start and one for their end."""
    first, last = ((edge, [offset for start, offset in changes if start <= edge][-1]) for edge in _RECENT)
    return first, *((start, offset) for start, offset in changes if first[0] < start < last[0]), last


@functools.lru_cache(maxsize=256)
def agreed_since(region: str, changes: Sequence[tuple[int, int]]) -> int | None:
    """The second from which both give the same offsets, or None if DuckDB lacks the region.

    `changes` pairs each instant, from FIRST on, with the offset that begins there. Offsets are compared on both sides
    of each change, and weekly for the changes that only DuckDB knows.
    """
    starts, offsets = np.array(changes).T
    probes = np.unique(np.concatenate([starts, starts[1:] - 1, np.arange(FIRST, LAST, _WEEK)]))
    java = pa.table({"second": probes, "shift": offsets[np.searchsorted(starts, probes, side="right") - 1]})
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        if not connection.execute("SELECT 1 FROM pg_timezone_names() WHERE name = ?", [region]).fetchall():
            return None
        connection.register("java", java)
        local = "epoch_us(timezone(?, make_timestamptz(second * 1000000))) // 1000000"
        query = f"SELECT max(second) FROM java WHERE {local} <> second + shift"
        ((last_difference,),) = connection.execute(query, [region]).fetchall()
    return FIRST if last_difference is None else int(last_difference) + 2 * _WEEK
