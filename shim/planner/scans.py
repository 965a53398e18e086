"""The leaves that native code reads by itself."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from stoker.native.failures import Rerun
from stoker.native.io.footers import read_footer
from stoker.native.io.sources import Sources
from stoker.planner import delta_scans, field_ids, parquet_settings, stored_types, text_scans
from stoker.planner.context import Context
from stoker.planner.messages.plans import TableFacts
from stoker.planner.spark_plan import parse_value
from stoker.planner.translation import Translation
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Literal
from stoker.rewrite.ir.fragments import Split
from stoker.rewrite.ir.nodes import Unsupported

# Other formats subclass this, and must not pass for it.
PARQUET = "org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat"
_METADATA_MARKS = frozenset({"__metadata_col", "__file_source_metadata_col"})
# The other fields of `_metadata` tell how Spark cuts the files, or belong to a table format.
_FILE_CONSTANTS = frozenset({"file_path", "file_name", "file_size", "file_modification_time"})
_ROW_INDEX = "_tmp_metadata_row_index"
_BYTES_PER_VALUE = 4
_MOST_ASSUMED_BYTES = 1 << 40


def _check(table: TableFacts, context: Context) -> None:
    if table.format == delta_scans.FORMAT:
        delta_scans.check(table)
    elif table.format not in (PARQUET, text_scans.CSV, text_scans.JSON):
        raise Unsupported(f"the file format {table.format.rpartition('.')[2]}")
    if table.overrides:
        raise Unsupported(f"the option {table.overrides[0]}")
    if "__VARIANT_METADATA_KEY" in table.metadata_keys:
        raise Unsupported("a variant column")
    if table.defaults and table.text:
        raise Unsupported("a column with a default value")
    if context.flag("spark.sql.parquet.int96TimestampConversion"):
        raise Unsupported("spark.sql.parquet.int96TimestampConversion is set")


def with_estimates(scan: p.Scan, table: TableFacts, sources: Sources) -> p.Scan:
    """From the footer of the largest file, which the run will need anyway."""
    if table.largest:
        path, length = table.largest.path, table.largest.size
        with suppress(Rerun, OSError, pa.ArrowException):
            footer = read_footer(Split(path, length, 0, length, table=table.number), sources)
            spans = tuple(footer.span(column, scan.rules, scan.bytes / length) for column in scan.fields)
            rows = int(footer.metadata.num_rows * scan.bytes / length)
            return replace(scan, rows=rows, spans=spans, share=footer.share(scan))
    return replace(scan, rows=scan.bytes // (_BYTES_PER_VALUE * max(1, len(table.all_data_columns))))


def _scan(table: TableFacts, columns: tuple[p.ScanColumn, ...], context: Context) -> p.Scan:
    size = min(table.bytes, _MOST_ASSUMED_BYTES)
    label = (table.label or "files").removesuffix(".parquet")
    if table.format in (text_scans.CSV, text_scans.JSON):
        text = text_scans.text_format(table, columns[: len(table.data_columns)], context)
        missing = table.options.get("ignoremissingfiles") or context.choice("spark.sql.files.ignoreMissingFiles")
        rules = p.ReadRules(ignores_missing=missing.upper() == "TRUE")
        return p.Scan(table.number, columns, rules, label, text_scans.estimated_rows(table, size), size, text)
    parquet_settings.check(table.parquet_settings, context)
    dates, int96 = (
        (table.options.get(f"{kind}rebasemode") or context.choice(f"spark.sql.parquet.{kind}RebaseModeInRead")).upper()
        for kind in ("datetime", "int96")
    )
    rules = p.ReadRules(context.flag("spark.sql.caseSensitive"), context.session.spark >= (4, 0), dates, int96)
    return with_estimates(p.Scan(table.number, columns, rules, label, bytes=size), table, context.sources)


def _columns(step: Translation, table: TableFacts, unread: Set[int]) -> dict[int, p.ScanColumn]:
    """By their places in Spark's output. The `unread` ids are left out."""
    node, data, constants = step.node, table.data_columns, [*table.partition_columns, *table.constants]
    is_clash = _ROW_INDEX in data and _METADATA_MARKS.isdisjoint(table.metadata_keys)
    if len(node.names) != len(data) + len(constants) or is_clash:
        raise Unsupported("a metadata column")
    indexes = (_ROW_INDEX, delta_scans.ROW_INDEX) if table.delta else (_ROW_INDEX,)
    columns = (
        *(
            p.ScanColumn(_ROW_INDEX if name in indexes else name, type_, None, name in table.defaults, name in indexes)
            for name, type_ in zip(data, node.types, strict=False)
        ),
        *map(p.ScanColumn, constants, node.types[len(data) :], range(len(constants))),
    )
    stored_types.check(node.types[: len(data)], is_text=table.format in (text_scans.CSV, text_scans.JSON))
    is_mapped = table.delta and table.delta.column_mapping != "none"
    if (
        table.field_ids
        and not table.text
        and (is_mapped or step.context.flag("spark.sql.parquet.fieldId.read.enabled"))
    ):
        columns = field_ids.attached(columns, table.field_ids)
    known = _FILE_CONSTANTS | delta_scans.CONSTANTS if table.delta else _FILE_CONSTANTS
    for name, id_ in zip(table.constants, node.ids[len(data) + len(table.partition_columns) :], strict=True):
        if name not in known and id_ not in unread:
            raise Unsupported(f"the metadata column {name}")
    return {place: column for place, column in enumerate(columns) if node.ids[place] not in unread}


def _delta_scan(step: Translation, table: TableFacts) -> p.Plan:
    """Zeros and empty texts stand for what nothing reads, and for the flag of deleted rows."""
    node, unread = step.node, delta_scans.unread_metadata(step.node)
    if has_deletes := delta_scans.IS_DELETED in table.data_columns:
        unread.add(delta_scans.filtered_flag(node))
    columns = _columns(step, table, unread)
    scan = replace(_scan(table, tuple(dict.fromkeys(columns.values())), step.context), has_deletes=has_deletes)
    read = dict(zip(scan.fields, scan.columns, strict=True))
    values = (
        read[columns[place]] if place in columns else Literal("" if type_.kind == "string" else 0, type_)
        for place, type_ in enumerate(node.types)
    )
    return p.projected(scan, values, node.names)


def file_scan(step: Translation) -> p.Plan:
    table = step.node.data.table
    assert table
    _check(table, step.context)
    if table.delta:
        return _delta_scan(step, table)
    return _scan(table, tuple(_columns(step, table, set()).values()), step.context)


def local_table(step: Translation) -> p.Plan:
    if step.fields.rows is None:
        raise Unsupported("a local table of more than 2,000 values")
    types = step.node.types
    rows = tuple(tuple(map(Literal, map(parse_value, row), types)) for row in step.fields.rows)
    return p.Values(types, rows, step.node.names, step.fields.slices)


def number_range(step: Translation) -> p.Plan:
    return p.Range(*step.fields.range, step.fields.slices)
