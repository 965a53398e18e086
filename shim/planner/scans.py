"""The leaves that native code reads by itself."""

from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from stoker.native.failures import Rerun
from stoker.native.io.footers import read_footer
from stoker.native.io.sources import Sources
from stoker.planner import field_ids, parquet_settings, stored_types, text_scans
from stoker.planner.context import Context
from stoker.planner.messages.plans import DeltaFacts, TableFacts
from stoker.planner.spark_plan import parse_value
from stoker.planner.translation import Translation
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Literal
from stoker.rewrite.ir.fragments import Split
from stoker.rewrite.ir.nodes import Unsupported

# Other formats subclass this, and must not pass for it.
PARQUET = "org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat"
_DELTA = "org.apache.spark.sql.delta.DeltaParquetFileFormat"
# A Delta table with only these features is its plain Parquet files.
_PLAIN_DELTA_FEATURES = frozenset({"columnMapping", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"})
_METADATA_MARKS = frozenset({"__metadata_col", "__file_source_metadata_col"})
# The other fields of `_metadata` tell how Spark cuts the files, or belong to a table format.
_FILE_CONSTANTS = frozenset({"file_path", "file_name", "file_size", "file_modification_time"})
_ROW_INDEX = "_tmp_metadata_row_index"
_BYTES_PER_VALUE = 4
_MOST_ASSUMED_BYTES = 1 << 40


def _check_delta(facts: DeltaFacts | None, columns: list[str]) -> None:
    if facts is None or any(name.startswith("__delta_internal") for name in columns):
        raise Unsupported("a Delta table with deletion vectors" if facts else "this release of Delta")
    if facts.column_mapping != "none":
        raise Unsupported("a Delta table with column mapping")
    if unknown := sorted(set(facts.reader_features) - _PLAIN_DELTA_FEATURES):
        raise Unsupported(f"a Delta table with the feature {unknown[0]}")


def _check(table: TableFacts, context: Context) -> None:
    if table.format == _DELTA:
        _check_delta(table.delta, table.data_columns)
    elif table.format not in (PARQUET, text_scans.CSV, text_scans.JSON):
        raise Unsupported(f"the file format {table.format.rpartition('.')[2]}")
    if table.overrides:
        raise Unsupported(f"the option {table.overrides[0]}")
    for key in table.metadata_keys:
        if key == "__VARIANT_METADATA_KEY":
            raise Unsupported("a variant column")
        if key in _METADATA_MARKS and table.format == _DELTA:
            raise Unsupported("a metadata column of a Delta table")
    if other := sorted(set(table.constants) - _FILE_CONSTANTS):
        raise Unsupported(f"the metadata column {other[0]}")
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


def file_scan(step: Translation) -> p.Plan:
    node, table, context = step.node, step.node.data.table, step.context
    assert table
    _check(table, context)
    data, constants = table.data_columns, [*table.partition_columns, *table.constants]
    indexed = _ROW_INDEX in data
    if len(node.names) != len(data) + len(constants) or (indexed and _METADATA_MARKS.isdisjoint(table.metadata_keys)):
        raise Unsupported("a metadata column")
    columns = (
        *(
            p.ScanColumn(name, type_, None, name in table.defaults, name == _ROW_INDEX)
            for name, type_ in zip(data, node.types, strict=False)
        ),
        *map(p.ScanColumn, constants, node.types[len(data) :], range(len(constants))),
    )
    stored_types.check(node.types[: len(data)], is_text=table.format in (text_scans.CSV, text_scans.JSON))
    if table.field_ids and not table.text and context.flag("spark.sql.parquet.fieldId.read.enabled"):
        columns = field_ids.attached(columns, table.field_ids)
    size = min(table.bytes, _MOST_ASSUMED_BYTES)
    label = (table.label or "files").removesuffix(".parquet")
    if table.format in (text_scans.CSV, text_scans.JSON):
        text = text_scans.text_format(table, columns[: len(data)], context)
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


def local_table(step: Translation) -> p.Plan:
    if step.fields.rows is None:
        raise Unsupported("a local table of more than 2,000 values")
    types = step.node.types
    rows = tuple(tuple(map(Literal, map(parse_value, row), types)) for row in step.fields.rows)
    return p.Values(types, rows, step.node.names, step.fields.slices)


def number_range(step: Translation) -> p.Plan:
    return p.Range(*step.fields.range, step.fields.slices)
