"""Streams what Spark's own readers read into DuckDB."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import count
from threading import Semaphore

import duckdb
import pyarrow as pa

from stoker.native.duckdb import sql
from stoker.native.duckdb.columns import select_list
from stoker.native.engine import Bindings, Cancellation
from stoker.native.io.spark_readers import Part, Reading, stream_schema
from stoker.rewrite.ir import plans as p


class _Stream:
    """DuckDB asks for a new one each time that it reads the table."""

    def __init__(self, schema: pa.Schema, batches: Callable[[], Iterator[pa.RecordBatch]]) -> None:
        self._schema, self._batches = schema, batches

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__(requested_schema)


def _in_order(plan: p.Plan) -> list[p.Plan]:
    """The leaves whose order shows in the plan's rows."""
    if isinstance(plan, p.Join | p.Aggregate | p.Sort | p.Window):
        return []
    return [leaf for child in plan.children for leaf in _in_order(child)] if plan.children else [plan]


class SparkScans(ExitStack):
    """DuckDB garbles an exception that a stream raises, so `failure` keeps it."""

    def __init__(
        self,
        spare: Semaphore,
        plan: p.Plan,
        cursor: duckdb.DuckDBPyConnection,
        bindings: Bindings,
        cancellation: Cancellation,
    ) -> None:
        super().__init__()
        self._spare, self._plan, self._cursor = spare, plan, cursor
        self._bindings, self._cancellation = bindings, cancellation
        self._numbers = count()
        self.failure: Exception | None = None

    def _watched(self, scan: p.Scan, parts: Sequence[Part]) -> Generator[pa.RecordBatch]:
        in_order = not scan.by_spark and scan in _in_order(self._plan)
        try:
            with closing(Reading(scan, parts, self._bindings.sources, self._spare, in_order)) as reading:
                self.callback(reading.close)
                for batch in reading.batches(self._cancellation):
                    self._bindings.work["rowsRead"] += batch.num_rows
                    yield batch
        except Exception as error:
            self.failure = error
            raise

    def select(self, scan: p.Scan, parts: Sequence[Part], rows: int) -> str:
        nulls = select_list(sql.literal(None, type_) for type_ in scan.types)
        if not parts:
            return f"SELECT {nulls} WHERE false"
        name = f"spark{next(self._numbers)}"
        self._cursor.register(name, _Stream(stream_schema(scan), lambda: self._watched(scan, parts)))
        if not any(isinstance(node, p.Join) for node in p.walk(self._plan)):
            return f"SELECT * FROM {name}"
        # DuckDB takes a stream for one row. It counts these too when it plans a join, but never makes them.
        return f"SELECT * FROM {name} UNION ALL (SELECT {nulls} FROM range({rows}) LIMIT floor(random())::INTEGER)"

    def whole(self, scan: p.Scan) -> str:
        """For a scan that is Spark's alone."""
        pieces = self._bindings.files[scan.source]
        share = sum(piece.size for piece in pieces) / max(1, scan.bytes)
        return self.select(scan, [Part(piece, piece.first_number(0)) for piece in pieces], int(scan.rows * share))
