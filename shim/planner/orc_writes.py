"""Which writes of ORC are encoded natively."""

from dataclasses import replace

from stoker.planner.context import Context
from stoker.planner.messages.plans import WriteFacts
from stoker.planner.spark_plan import SparkNode
from stoker.rewrite.ir.formats import Orc, Write
from stoker.rewrite.ir.nodes import Unsupported

ORC = "org.apache.spark.sql.execution.datasources.orc.OrcFileFormat"
_CODECS = {"NONE": "uncompressed", "SNAPPY": "snappy", "ZLIB": "zlib", "ZSTD": "zstd"}
# Arrow's writer is slow with lists and maps. Spark stores a timestamp without a zone in a way of its own.
_LEFT_TO_SPARK = ("array", "map", "timestamp_ntz")
_KNOWN_SETTINGS = ("orc.compress",)
_GROUP_BYTES = 16 << 20


def encoded(fields: WriteFacts, root: SparkNode, write: Write, context: Context) -> Write:
    if (facts := fields.orc) is None:
        raise Unsupported("options that Spark does not accept")
    if facts.codec not in _CODECS:
        raise Unsupported(f"the compression {facts.codec}")
    if unknown := [key for key in facts.settings if key not in _KNOWN_SETTINGS]:
        raise Unsupported(f"the setting {unknown[0]}")
    for type_ in (root.types[index] for index in write.written_among(len(root.types))):
        if any(map(type_.holds, _LEFT_TO_SPARK)):
            raise Unsupported(f"a write of the type {type_} as ORC")
        if type_.holds("timestamp") and not facts.in_utc:
            raise Unsupported("timestamps in ORC, which depend on the time zone of the executors' JVMs")
    encoding = Orc((("org.apache.spark.version", fields.version),), _CODECS[facts.codec])
    return replace(write, encoding=encoding, group_bytes=_GROUP_BYTES)
