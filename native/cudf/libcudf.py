"""The kernels on a GPU: each is a thin call of pylibcudf."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property, reduce
from itertools import cycle
from weakref import WeakKeyDictionary

import pyarrow as pa
import pylibcudf as plc
import rmm.mr
from pylibcudf import Column, Table
from pylibcudf.binaryop import BinaryOperator
from pylibcudf.expressions import ASTOperator, ColumnNameReference, Expression, Operation
from pylibcudf.io.parquet_metadata import FileMetaData
from pylibcudf.types import NanEquality, NullEquality, NullOrder, NullPolicy, Order, TypeId
from pylibcudf.unary import UnaryOperator
from pylibcudf.utils import CUDF_DEFAULT_STREAM  # type: ignore[attr-defined]  # The stubs lack it.
from rmm.pylibrmm.stream import CudaStreamFlags, Stream

from stoker.native.arrow_types import arrow_type
from stoker.native.cudf import kernels as k
from stoker.native.cudf.literals import to_array
from stoker.native.io.footers import Footer
from stoker.rewrite.ir.expressions import Literal
from stoker.rewrite.ir.types import INTEGER, Type

_POOL_ALIGNMENT = 256
_READERS = 6
_TYPES = {
    "boolean": TypeId.BOOL8,
    "byte": TypeId.INT8,
    "short": TypeId.INT16,
    "integer": TypeId.INT32,
    "long": TypeId.INT64,
    "float": TypeId.FLOAT32,
    "double": TypeId.FLOAT64,
    "decimal": TypeId.DECIMAL128,
    "string": TypeId.STRING,
    "date": TypeId.TIMESTAMP_DAYS,
    "timestamp": TypeId.TIMESTAMP_MICROSECONDS,
    "timestamp_ntz": TypeId.TIMESTAMP_MICROSECONDS,
}
BINARY: dict[k.BinaryOp, BinaryOperator] = {
    "+": BinaryOperator.ADD,
    "-": BinaryOperator.SUB,
    "*": BinaryOperator.MUL,
    "/": BinaryOperator.DIV,
    "%": BinaryOperator.MOD,
    "==": BinaryOperator.EQUAL,
    "<": BinaryOperator.LESS,
    "<=": BinaryOperator.LESS_EQUAL,
    ">": BinaryOperator.GREATER,
    ">=": BinaryOperator.GREATER_EQUAL,
    "<=>": BinaryOperator.NULL_EQUALS,
    "and": BinaryOperator.NULL_LOGICAL_AND,
    "or": BinaryOperator.NULL_LOGICAL_OR,
    "strict or": BinaryOperator.LOGICAL_OR,
}
_BOUNDS: dict[k.Comparison, ASTOperator] = {
    "==": ASTOperator.EQUAL,
    "<": ASTOperator.LESS,
    "<=": ASTOperator.LESS_EQUAL,
    ">": ASTOperator.GREATER,
    ">=": ASTOperator.GREATER_EQUAL,
}
_UNARY: dict[k.UnaryOp, Callable[[Column], Column]] = {
    "not": lambda column: plc.unary.unary_operation(column, UnaryOperator.NOT),
    "negate": lambda column: plc.unary.unary_operation(column, UnaryOperator.NEGATE),
    "abs": lambda column: plc.unary.unary_operation(column, UnaryOperator.ABS),
    "is_null": plc.unary.is_null,
    "is_valid": plc.unary.is_valid,
    "is_nan": plc.unary.is_nan,
    "normalize": plc.replace.normalize_nans_and_zeros,
}
_SEARCHES: dict[k.Match, Callable[[Column, plc.Scalar], Column]] = {
    "starts_with": plc.strings.find.starts_with,
    "ends_with": plc.strings.find.ends_with,
    "contains": plc.strings.find.contains,
}
_DATE_PARTS: dict[k.DatePart, plc.datetime.DatetimeComponent] = {
    "year": plc.datetime.DatetimeComponent.YEAR,
    "month": plc.datetime.DatetimeComponent.MONTH,
    "day": plc.datetime.DatetimeComponent.DAY,
}
AGGREGATIONS: dict[k.Aggregation, Callable[[], plc.aggregation.Aggregation]] = {
    "sum": plc.aggregation.sum,
    "min": plc.aggregation.min,
    "max": plc.aggregation.max,
    "count": lambda: plc.aggregation.count(NullPolicy.EXCLUDE),
}


def reserve_pool(fraction: float) -> int:
    """Makes every allocation come from one block of plain device memory, and returns its size."""
    free, _ = rmm.mr.available_device_memory()
    size = int(free * fraction) // _POOL_ALIGNMENT * _POOL_ALIGNMENT
    rmm.mr.set_current_device_resource(rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), size, size))
    return size


def data_type(type_: Type) -> plc.DataType:
    """libcudf's scale is the power of ten, so Spark's negated."""
    return plc.DataType(_TYPES[type_.kind], -type_.scale)


def _scalar(value: Literal) -> plc.Scalar:
    return Column.from_arrow(to_array([value.value], value.type)).to_scalar()


def _operand(value: Column | Literal) -> Column | plc.Scalar:
    return _scalar(value) if isinstance(value, Literal) else value


def _condition(read: k.ParquetRead) -> Expression:
    terms = [
        Operation(_BOUNDS[op], ColumnNameReference(name), plc.expressions.Literal(_scalar(value)))
        for name, op, value in read.bounds
    ]
    return reduce(lambda left, right: Operation(ASTOperator.LOGICAL_AND, left, right), terms)


def _options(read: k.ParquetRead, condition: Expression | None) -> plc.io.parquet.ParquetReaderOptions:
    builder = plc.io.parquet.ParquetReaderOptions.builder(plc.io.SourceInfo([file.path for file in read.files]))
    options = builder.use_pandas_metadata(False).use_arrow_schema(False).build()
    options.set_column_names(list(dict.fromkeys(name for name, _ in read.columns)))
    options.set_row_groups([file.groups for file in read.files])
    if condition is not None:
        options.set_filter(condition)
    return options


def _parsed(file: k.ParquetFile) -> FileMetaData:
    """Without the page indexes that `read_parquet_footers` adds, which every read would copy."""
    size = file.footer.metadata.serialized_size
    with pa.OSFile(file.path) as source:
        return FileMetaData.from_bytes(source.read_at(size, source.size() - 8 - size))


class Libcudf:
    def __init__(self) -> None:
        self._readers = ThreadPoolExecutor(_READERS, initializer=self.attach)
        self._footers: WeakKeyDictionary[Footer, FileMetaData] = WeakKeyDictionary()

    @cached_property
    def _streams(self) -> list[Stream]:
        """A read waits much, for its footer and its bytes, so several overlap. All else uses the default stream."""
        return [Stream(flags=CudaStreamFlags.NON_BLOCKING) for _ in range(_READERS)]

    def attach(self) -> None:
        """A call of CUDA's runtime gives the thread its context, which calls of the driver take for granted."""
        rmm.mr.available_device_memory()

    def upload(self, array: pa.Array) -> Column:
        return Column.from_arrow(array)

    def download(self, vector: Column, type_: Type) -> pa.Array:
        metadata = plc.interop.ColumnMetadata(precision=type_.precision if type_.is_decimal else None)
        array: pa.Array = vector.to_arrow(metadata)
        return array.cast(arrow_type(type_))  # Text may come with 64-bit offsets.

    def _read(
        self, read: k.ParquetRead, options: plc.io.parquet.ParquetReaderOptions, stream: Stream
    ) -> plc.io.TableWithMetadata:
        for file in read.files:
            if file.footer not in self._footers:
                self._footers[file.footer] = _parsed(file)
        table = plc.io.parquet.read_parquet(options, stream, None, [self._footers[file.footer] for file in read.files])
        stream.synchronize()
        return table

    def read_parquet(self, reads: Sequence[k.ParquetRead]) -> list[list[Column]]:
        # The options only point at their condition, so it needs a name until the read is over.
        conditions = [_condition(read) if read.bounds else None for read in reads]
        # Memory goes back to the stream that read into it, while the default stream may still be using it.
        CUDF_DEFAULT_STREAM.synchronize()
        options = list(map(_options, reads, conditions))
        started = [self._readers.submit(self._read, *each) for each in zip(reads, options, cycle(self._streams))]
        wait(started)
        tables = [future.result() for future in started]
        found = [dict(zip(t.column_names(include_children=False), t.columns, strict=True)) for t in tables]
        return [
            [self.cast(columns[name], type_) for name, type_ in read.columns]
            for read, columns in zip(reads, found, strict=True)
        ]

    def constant(self, value: Literal, rows: int) -> Column:
        return Column.from_scalar(_scalar(value), rows)

    def sequence(self, start: Literal, step: Literal, rows: int) -> Column:
        return plc.filling.sequence(rows, _scalar(start), _scalar(step))

    def unary(self, op: k.UnaryOp, vector: Column) -> Column:
        return _UNARY[op](vector)

    def binary(self, op: k.BinaryOp, left: Column | Literal, right: Column | Literal, type_: Type) -> Column:
        return plc.binaryop.binary_operation(_operand(left), _operand(right), BINARY[op], data_type(type_))

    def cast(self, vector: Column, type_: Type) -> Column:
        wanted = data_type(type_)
        return vector if vector.type() == wanted else plc.unary.cast(vector, wanted)

    def round(self, vector: Column, scale: int) -> Column:
        return plc.round.round_decimal(vector, scale, plc.round.RoundingMethod.HALF_UP)

    def choose(self, mask: Column, chosen: Column | Literal, otherwise: Column | Literal) -> Column:
        return plc.copying.copy_if_else(_operand(chosen), _operand(otherwise), mask)

    def is_in(self, vector: Column, choices: Column) -> Column:
        return plc.search.contains(choices, vector)

    def match(self, how: k.Match, vector: Column, pattern: str) -> Column:
        if how == "like":
            return plc.strings.contains.like(vector, pattern)
        return _SEARCHES[how](vector, plc.Scalar.from_py(pattern))

    def substring(self, vector: Column, start: int, stop: int) -> Column:
        first, last, step = (_scalar(Literal(number, INTEGER)) for number in (start, stop, 1))
        return plc.strings.slice.slice_strings(vector, first, last, step)

    def is_ascii(self, vector: Column) -> bool:
        text, byte = vector.data(), plc.DataType(TypeId.UINT8)
        if text is None or not text.size:
            return True
        largest = plc.reduce.reduce(Column(byte, text.size, text, None, 0, 0, []), plc.aggregation.max(), byte)
        return largest.to_py() in range(128)

    def date_part(self, part: k.DatePart, vector: Column) -> Column:
        return plc.datetime.extract_datetime_component(vector, _DATE_PARTS[part])

    def filter(self, columns: Sequence[Column], mask: Column) -> list[Column]:
        return list(plc.stream_compaction.apply_retention_mask(Table(columns), mask).columns())

    def gather(self, columns: Sequence[Column], rows: Column) -> list[Column]:
        return list(plc.copying.gather(Table(columns), rows, plc.copying.OutOfBoundsPolicy.DONT_CHECK).columns())

    def slice(self, vector: Column, start: int, stop: int) -> Column:
        return plc.copying.slice(vector, [start, stop])[0].copy()

    def concatenate(self, vectors: Sequence[Column]) -> Column:
        return plc.concatenate.concatenate(list(vectors))

    def mark(self, rows: Column, size: int) -> Column:
        # A scatter is undefined where a row repeats.
        return plc.search.contains(rows, self.sequence(Literal(0, INTEGER), Literal(1, INTEGER), size))

    def sorted_rows(self, keys: Sequence[Column], descending: Sequence[bool], nulls_first: Sequence[bool]) -> Column:
        orders = [Order.DESCENDING if down else Order.ASCENDING for down in descending]
        # `BEFORE` makes NULL the smallest value, which a descending sort puts last.
        pairs = zip(descending, nulls_first, strict=True)
        nulls = [NullOrder.BEFORE if first != down else NullOrder.AFTER for down, first in pairs]
        return plc.sorting.stable_sorted_order(Table(keys), orders, nulls)

    def distinct_rows(self, keys: Sequence[Column]) -> Column:
        keep = plc.stream_compaction.DuplicateKeepOption.KEEP_ANY
        return plc.stream_compaction.distinct_indices(Table(keys), keep, NullEquality.EQUAL, NanEquality.ALL_EQUAL)

    def partition(
        self, columns: Sequence[Column], keys: Sequence[Column], count: int, seed: int
    ) -> tuple[list[Column], list[int]]:
        table, edges = plc.partitioning.hash_partition(Table(columns), Table(keys), count, seed=seed)
        return list(table.columns()), edges

    def matching_pairs(self, left: Sequence[Column], right: Sequence[Column]) -> tuple[Column, Column]:
        return plc.join.inner_join(Table(left), Table(right), NullEquality.UNEQUAL)

    def matching_rows(self, left: Sequence[Column], right: Sequence[Column]) -> Column:
        return plc.join.left_semi_join(Table(left), Table(right), NullEquality.UNEQUAL)

    def reduce(self, how: k.Reduction, vector: Column) -> Column:
        return Column.from_scalar(plc.reduce.reduce(vector, AGGREGATIONS[how](), vector.type()), 1)

    def group(self, keys: Sequence[Column], requests: Sequence[tuple[k.Aggregation, Column]]) -> list[Column]:
        asked = [plc.groupby.GroupByRequest(vector, [AGGREGATIONS[how]()]) for how, vector in requests]
        groups, results = plc.groupby.GroupBy(Table(keys), NullPolicy.INCLUDE).aggregate(asked)
        return [*groups.columns(), *(result.columns()[0] for result in results)]
