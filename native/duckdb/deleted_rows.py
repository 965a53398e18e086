"""Drops the rows that a table format has deleted from Parquet files."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import duckdb
import pyarrow as pa

from stoker.native.io.sources import Sources
from stoker.rewrite.ir.fragments import Split

# DuckDB expects such a join to keep one row in this many.
ASSUMED_THINNING = 5
_LOADERS = 8


class DeletedRows:
    """Joins each row to its file's bitmap. A constant would be copied for every 2,048 rows, and the join copies none.

    Filters and the keys of other joins still reach the reader, so only the rows that they leave are tested.
    The rows lose their order.
    """

    def __init__(self, cursor: duckdb.DuckDBPyConnection, sources: Sources) -> None:
        self._cursor, self._sources = cursor, sources
        self._numbers = count()
        self._tables: dict[tuple[tuple[int, str, str], ...], str] = {}

    def join(self, files: Sequence[Split], rows: Sequence[int]) -> str:
        """What follows the `read_parquet` of these files, which have so many rows."""
        # A token means something only to its own table, and each version of a table is another.
        key = tuple((file.table, file.path, file.deletes) for file in files)
        if key not in self._tables:
            with ThreadPoolExecutor(_LOADERS) as pool:
                bitmaps = pa.array(list(pool.map(self._sources.deleted, files, rows)), pa.large_binary())
            self._tables[key] = f"deleted{next(self._numbers)}"
            table = pa.table({"file": pa.array(range(len(files)), pa.uint64()), "bits": bitmaps})
            self._cursor.register(self._tables[key], table)
        return (
            f"SEMI JOIN (SELECT file, bits::BIT AS bits FROM {self._tables[key]}) d "
            "ON f.file_index = d.file AND get_bit(d.bits, f.file_row_number::INTEGER) = 0"
        )
