"""Which writes are encoded natively. Such a region also takes in the sort and the shuffle that lay out the files."""

import json
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from stoker.planner import orc_writes, text_scans, text_writes
from stoker.planner.context import Context
from stoker.planner.file_layouts import FileLayout
from stoker.planner.messages.plans import WriteFacts
from stoker.planner.scans import PARQUET
from stoker.planner.spark_plan import SparkNode, column_id
from stoker.planner.translation import Native
from stoker.rewrite.ir.expressions import Column
from stoker.rewrite.ir.formats import Encoding, Parquet, Write
from stoker.rewrite.ir.nodes import Unsupported

_PACKAGE = "org.apache.spark.sql.execution."
COMMAND = _PACKAGE + "command.DataWritingCommandExec"
_LAYOUTS = (_PACKAGE + "exchange.ShuffleExchangeExec", _PACKAGE + "CoalesceExec")

CODECS = {"UNCOMPRESSED": "none", "SNAPPY": "snappy", "GZIP": "gzip", "ZSTD": "zstd", "LZ4_RAW": "lz4"}
_GZIP_LEVELS = {"DEFAULT_COMPRESSION": 6, "BEST_SPEED": 1, "BEST_COMPRESSION": 9}
_SIZES = {
    "parquet.block.size": "group_bytes",
    "parquet.page.size": "page_bytes",
    "parquet.dictionary.page.size": "dictionary_page_bytes",
}
_ZSTD_LEVEL, _GZIP_LEVEL, DICTIONARY = (
    "parquet.compression.codec.zstd.level",
    "zlib.compress.level",
    "parquet.enable.dictionary",
)
_OF_NO_CONCERN = ("parquet.compression", "parquet.filter.", "parquet.read.", "parquet.hadoop.vectored.", "zlib.")

NodeTranslator = Callable[[SparkNode, Mapping[int, Native], Context], Native]


def number(settings: Mapping[str, str], key: str, default: int = 0, most: int = 2**31 - 1) -> int:
    """A setting that must be positive."""
    if key not in settings:
        return default
    text = settings[key].strip()
    if not text.isascii() or not text.isdigit() or not 1 <= int(text) <= most:
        raise Unsupported(f"the value of {key}")
    return int(text)


def compression_level(settings: Mapping[str, str], codec: str, key: str) -> int | None:
    """None for a codec that has no levels."""
    if codec == "zstd":
        return number(settings, key, default=3, most=22)
    if codec != "gzip":
        return None
    if not (level := _GZIP_LEVELS.get(settings.get(key, "DEFAULT_COMPRESSION"))):
        raise Unsupported(f"the value of {key}")
    return level


def _encoding(fields: WriteFacts) -> dict[str, Any]:
    """Any other setting of Parquet's, such as encryption or a bloom filter, leaves the write to Spark."""
    settings, codec = fields.settings, CODECS.get(fields.codec or "")
    if codec is None:
        raise Unsupported(f"the compression {fields.codec}")
    for key in settings:
        if key not in (*_SIZES, DICTIONARY) and not key.startswith(_OF_NO_CONCERN):
            raise Unsupported(f"the setting {key}")
    level = compression_level(settings, codec, _ZSTD_LEVEL if codec == "zstd" else _GZIP_LEVEL)
    sizes = {name: number(settings, key) for key, name in _SIZES.items() if key in settings}
    return sizes | {
        "codec": codec,
        "level": level,
        "dictionary": settings.get(DICTIONARY, "").strip().lower() != "false",
    }


def _times(root: SparkNode, write: Write, context: Context) -> dict[str, Any]:
    types = [root.types[index] for index in write.written_among(len(root.types))]
    instants, clocks, dates = (
        any(type_.holds(kind) for type_ in types) for kind in ("timestamp", "timestamp_ntz", "date")
    )
    unit = context.choice("spark.sql.parquet.outputTimestampType") if instants else "TIMESTAMP_MICROS"
    if unit not in ("INT96", "TIMESTAMP_MICROS") or (unit == "INT96" and clocks):
        raise Unsupported(f"timestamps written as {unit}" + " beside timestamps without a zone" * (unit == "INT96"))
    modes = {context.choice(f"spark.sql.parquet.{kind}RebaseModeInWrite") for kind in ("datetime", "int96")}
    if "LEGACY" in modes:
        raise Unsupported("a write in the legacy calendar")
    return {"int96": unit == "INT96", "checks_calendar": (instants or dates) and modes != {"CORRECTED"}}


def spark_metadata(fields: WriteFacts) -> tuple[tuple[str, str], ...]:
    return ("org.apache.spark.version", fields.version), ("org.apache.spark.sql.parquet.row.metadata", fields.schema)


def field_ids(schema: str) -> tuple[int | None, ...]:
    """As Spark's writer gives them: only the fields of structs can have one."""

    def beneath(type_: Any) -> Iterator[int | None]:
        if not isinstance(type_, dict):
            return
        for field in type_.get("fields", ()):
            id_ = field["metadata"].get("parquet.field.id")
            if "parquet.field.id" in field["metadata"] and not (type(id_) is int and 0 <= id_ < 2**31):
                raise Unsupported("a field id that is negative, or no integer")
            yield id_
            yield from beneath(field["type"])
        for part in ("elementType", "keyType", "valueType"):
            if part in type_:
                yield None
                yield from beneath(type_[part])

    return tuple(beneath(json.loads(schema)))


def _parquet(fields: WriteFacts, root: SparkNode, write: Write, context: Context) -> Write:
    if context.flag("spark.sql.parquet.writeLegacyFormat"):
        raise Unsupported("spark.sql.parquet.writeLegacyFormat is set")
    options = _encoding(fields) | _times(root, write, context)
    group_bytes = options.pop("group_bytes", write.group_bytes)
    ids = field_ids(fields.schema) if context.flag("spark.sql.parquet.fieldId.write.enabled") else ()
    return replace(write, encoding=Parquet(spark_metadata(fields), ids, **options), group_bytes=group_bytes)


# For each of Spark's formats, what gives a write its encoding.
_FORMATS: dict[str, Callable[[WriteFacts, SparkNode, Write, Context], Write]] = {
    PARQUET: _parquet,
    orc_writes.ORC: orc_writes.encoded,
    text_scans.CSV: text_writes.encoded,
    text_scans.JSON: text_writes.encoded,
}


def of_facts(fields: WriteFacts, root: SparkNode, context: Context, written: tuple[int, ...] | None = None) -> Write:
    """How Spark's file writer would write the rows of `root`."""
    if fields.format not in _FORMATS:
        raise Unsupported(f"a write in the format {fields.format.rpartition('.')[2]}")
    if fields.overrides:
        raise Unsupported(f"the option {fields.overrides[0]}")
    if fields.max_records is None or -1 in fields.partition_columns or not json.loads(fields.schema)["fields"]:
        raise Unsupported("a write that Spark does not accept")
    for type_ in root.types:
        if not type_.is_plain:
            raise Unsupported(f"a write of the type {type_}")
    for type_ in (root.types[index] for index in fields.partition_columns):
        if type_.is_floating or type_.is_nested or type_.kind == "binary":
            raise Unsupported(f"a partition column of type {type_}")
        if type_.kind == "timestamp" and not fields.fixed_zone:
            raise Unsupported("a partition column of timestamps, in a zone where two of them can name one folder")
    most = max(0, fields.max_records) or None
    write = Write(fields.schema, Encoding(), tuple(fields.partition_columns), written, max_rows=most)
    return _FORMATS[fields.format](fields, root, write, context)


def _is_layout(node: SparkNode) -> bool:
    return node.kind in _LAYOUTS or (node.name == "Sort" and node.fields.is_global is False)


def _renamed(project: SparkNode) -> dict[int, int]:
    """The id of each column that passes through, with the id that it gets."""
    sources = map(column_id, project.fields.project_list or ())
    return {source: id_ for source, id_ in zip(sources, project.ids, strict=True) if source is not None}


def translate(
    command: SparkNode,
    done: Mapping[int, Native],
    context: Context,
    translate_node: NodeTranslator,
) -> tuple[SparkNode, Native, Write]:
    """The operator whose rows are written, their plan, and how they are written."""
    fields, (files,) = command.data.write, command.children
    if not fields or files.name != "WriteFiles":
        raise Unsupported("a write that is not planned as one of files")
    (root,) = files.children
    buckets = command if fields.bucketed else None
    native, write = beneath(root, of_facts(fields, root, context), done, context, translate_node, buckets)
    return root, replace(native, nodes=(files, *native.nodes)), write


def beneath(
    root: SparkNode,
    write: Write,
    done: Mapping[int, Native],
    context: Context,
    translate_node: NodeTranslator,
    buckets: SparkNode | None = None,
) -> tuple[Native, Write]:
    """The plan for the rows of `root`, and the write with the sorts and the layout that it takes in from there.

    `buckets` is the command, if it writes a bucketed table.
    """
    layout = FileLayout(root, write, context)
    if buckets:
        layout.in_buckets(buckets)
    above, node = [], root
    columns = {id_: Column(index, type_) for index, (id_, type_) in enumerate(zip(root.ids, root.types, strict=True))}
    dealer = None
    while node.number not in done and (
        _is_layout(node) or (node.name == "Project" and node.fields.project_list is not None)
    ):
        if node.name == "Project":
            columns = {below: columns[id_] for below, id_ in _renamed(node).items() if id_ in columns}
        elif not dealer:
            layout.follow(node, columns)
            dealer = node if node.kind in _LAYOUTS else None
        elif dealer.name != "Coalesce" or node.fields.partitioning != "RoundRobinPartitioning":
            raise Unsupported("its input comes from Spark")
        above.append(node)
        (node,) = node.children
    if node.number not in done:
        raise Unsupported("its input comes from Spark")

    if not layout.write.counts_files and (kept := context.layouts.shown.get(root)):
        layout.follow_kept(kept)

    known: ChainMap[int, Native] = ChainMap({}, dict(done))
    for node in reversed(above):
        below = known[node.children[0].number]
        is_project = node.name == "Project"
        known[node.number] = (
            translate_node(node, known, context) if is_project else replace(below, nodes=(node, *below.nodes))
        )
    native = known[root.number]
    plan, write = layout.finished(native.plan)
    return replace(native, plan=text_writes.in_sparks_order(plan, root, write, context)), write
