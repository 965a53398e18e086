"""The session's settings, as the planner needs them."""

from collections.abc import Sequence

from stoker import settings as s
from stoker.native.duckdb.zone_rules import agreed_since, recent
from stoker.native.io.sources import Sources
from stoker.planner.layouts import Layouts
from stoker.planner.messages.plans import SessionFacts
from stoker.planner.numbering import Numbering
from stoker.planner.spark_code import Orders
from stoker.planner.spark_plan import SparkNode
from stoker.rewrite.ir.expressions import Session
from stoker.rewrite.ir.fragments import WorkerOptions
from stoker.rewrite.policy import MIB, Policy

_LEGACY = "spark.sql.legacy."
# Some functions are exact only with these at their defaults, and the plan does not show them.
_ASSUMED = {
    "spark.sql.columnNameOfCorruptRecord": "_CORRUPT_RECORD",
    "spark.sql.icu.caseMappings.enabled": "TRUE",
    "spark.sql.json.enablePartialResults": "TRUE",
}
ENCRYPTION = "spark.io.encryption.enabled"
PUSHDOWN = "spark.sql.parquet.filterPushdown"
_PARTITIONS = "spark.sql.shuffle.partitions"
_FIRST_PARTITIONS = "spark.sql.adaptive.coalescePartitions.initialPartitionNum"
_SORTED_GROUPS = "spark.sql.objectHashAggregate.sortBased.fallbackThreshold"
PREFIXES = [s.PREFIX, _FIRST_PARTITIONS, _LEGACY, PUSHDOWN, *_ASSUMED]
KEYS = [
    _PARTITIONS,
    _SORTED_GROUPS,
    ENCRYPTION,
    "spark.sql.adaptive.enabled",
    "spark.sql.ansi.enabled",
    "spark.sql.caseSensitive",
    "spark.sql.files.ignoreMissingFiles",
    "spark.sql.legacy.timeParserPolicy",
    "spark.sql.mapKeyDedupPolicy",
    "spark.sql.parquet.datetimeRebaseModeInRead",
    "spark.sql.parquet.fieldId.read.enabled",
    "spark.sql.parquet.int96RebaseModeInRead",
    "spark.sql.parquet.int96TimestampConversion",
    "spark.sql.parquet.datetimeRebaseModeInWrite",
    "spark.sql.parquet.int96RebaseModeInWrite",
    "spark.sql.parquet.fieldId.write.enabled",
    "spark.sql.parquet.outputTimestampType",
    "spark.sql.parquet.writeLegacyFormat",
    "spark.sql.session.timeZone",
]
# Other legacy switches may change what an operator does without showing in the plan.
_KNOWN_LEGACY_SWITCHES = frozenset(
    _LEGACY + name
    for name in (
        "allowHashOnMapType",
        "allowNonEmptyLocationInCTAS",
        "allowUntypedScalaUDF",
        "charVarcharAsString",
        "createHiveTableByDefault",
        "ctePrecedencePolicy",
        "parquet.datetimeRebaseModeInRead",
        "parquet.datetimeRebaseModeInWrite",
        "parquet.int96RebaseModeInRead",
        "parquet.int96RebaseModeInWrite",
        "parquet.nanosAsLong",
        "pathOptionBehavior.enabled",
        "setCommandRejectsSparkCoreConfs",
        "sizeOfNull",
        "timeParserPolicy",
    )
)
_SINGLE_TASK_BYTES_ON_A_CLUSTER = 256 * MIB


class Context:
    def __init__(self, facts: SessionFacts, sources: Sources, nodes: Sequence[SparkNode] = ()) -> None:
        self.sources, self.orders = sources, Orders()
        self.numbering, self.layouts = Numbering(nodes), Layouts(nodes)
        self._conf, self._local, self.caching = facts.settings, facts.local, facts.caching
        self.settings = s.Settings(self._conf)
        major, minor = facts.spark.split(".")[:2]
        self.session = Session(
            (int(major), int(minor)),
            facts.java,
            self.flag("spark.sql.ansi.enabled"),
            self._conf["spark.sql.session.timeZone"],
            self.choice("spark.sql.mapKeyDedupPolicy"),
            self.choice("spark.sql.legacy.timeParserPolicy"),
            tuple((name, agreed_since(name, tuple(rules))) for name, rules in sorted(facts.zones.items())),
            tuple((name, recent(rules)) for name, rules in sorted(facts.zones.items())),
        )

    def choice(self, key: str) -> str:
        return self._conf.get(key, "").strip().upper()

    def flag(self, key: str) -> bool:
        return self.choice(key) == "TRUE"

    @property
    def shuffle_partitions(self) -> set[int]:
        """The numbers of partitions that Spark's own shuffles may have."""
        return {int(text) for text in map(self.choice, (_PARTITIONS, _FIRST_PARTITIONS)) if text.isdigit()}

    @property
    def sorted_groups(self) -> int:
        """With so many groups in a task, Spark's aggregate of objects sorts its other rows."""
        return int(self.choice(_SORTED_GROUPS) or 128)

    def switched_off(self, prefix: str) -> list[str]:
        return sorted(key for key in self._conf if key.startswith(prefix) and self.choice(key) == "FALSE")

    def objection(self) -> str | None:
        """Why no query of this session can be offloaded."""
        unknown = sorted(key for key in self._conf if key.startswith(_LEGACY) and key not in _KNOWN_LEGACY_SWITCHES)
        unknown += [key for key, default in _ASSUMED.items() if key in self._conf and self.choice(key) != default]
        return f"{unknown[0]} is set" if unknown else None

    def policy(self, cores: int = 1, executors: int = 1) -> Policy:
        values = self.settings
        single = values[s.SINGLE_TASK_MAX_BYTES]
        return Policy(
            cores=max(1, cores),
            executors=max(1, executors),
            local=self._local,
            single_task_bytes=_SINGLE_TASK_BYTES_ON_A_CLUSTER if single is None and not self._local else single,
            task_bytes=values[s.GPU_TASK_BYTES if values[s.ENGINE] == "cudf" else s.TASK_BYTES],
            broadcast=values[s.BROADCAST_ENABLED],
            broadcast_bytes=values[s.BROADCAST_THRESHOLD],
            broadcast_try_factor=values[s.BROADCAST_TRY_FACTOR],
            broadcast_bias=values[s.BROADCAST_BIAS],
            reduction=values[s.REDUCTION_ENABLED],
            reduction_min_rows=values[s.REDUCTION_MIN_ROWS],
            worker=worker_options(values),
        )


def worker_options(values: s.Settings) -> WorkerOptions:
    return WorkerOptions(
        values[s.ENGINE],
        values[s.WORKER_MEMORY],
        values[s.WORKER_MEMORY_OVERCOMMIT],
        values[s.WORKER_CORES],
        values[s.WORKER_CPU_OVERCOMMIT],
        values[s.GPU_MEMORY_FRACTION],
        values[s.SAVE_FRAGMENTS],
        values[s.WORKER_PROCESSES],
    )
