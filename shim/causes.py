"""Tells what keeps work on Spark from what only follows from it, and says what would change that.

It goes by the reasons' words, since those are all that an event log holds.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from stoker.settings import MIN_INPUT_BYTES

TOO_SMALL = f"its input is below {MIN_INPUT_BYTES.key}"
DOES_NOT_PAY = "converting its rows would cost more than it saves"
BATCHES_SHOW = "a Python function above it can see the partitions and batches of Spark's scan"
BENEATH_CHANCE = "above it depends on Spark's partitions and row order"
BENEATH_FOLD = f"an aggregate {BENEATH_CHANCE}"
CACHED = "a cache keeps Spark's partitions and row order, which seeded samples of it depend on"
IDS_LEAVE = "one of Spark's operators sorts by its row ids"
SHUFFLED_INDEX = "an index of the pandas API, where Spark's shuffle or partitions would show"
MANY_GROUPS = "an aggregate whose value may show how Spark sorts many groups"
STORES_VECTORS = "Delta's own code stores the deletion vectors"
# These are causes only where there is no other. The work beside a Spark operator is often too little by itself.
_LAST_RESORTS = (TOO_SMALL, DOES_NOT_PAY, "a subquery that is not wholly native", IDS_LEAVE)
_NEVER = ("its input comes from Spark", "it has already run", BENEATH_CHANCE)

_REMEDIES = {
    TOO_SMALL: "Nothing needs to change: Spark is as fast on so little. Lower that setting to offload it anyway.",
    DOES_NOT_PAY: "Select fewer columns, or filter or aggregate before the rows leave the query.",
    BATCHES_SHOW: "Nothing needs to change: the work above the function can still be native.",
    STORES_VECTORS: "Nothing needs to change: that step has one row for each file.",
    MANY_GROUPS: (
        "Set `spark.sql.objectHashAggregate.sortBased.fallbackThreshold` above the number of groups, and save or cache"
        " the rows first if one of Spark's operators makes them."
    ),
    "Spark stops reading": "Nothing needs to change: Spark reads only the rows that it returns.",
    "the function .*, which depends on|the operator Sample": (
        "Apply it before the joins and aggregates or to their saved result, or use a hash of a key in its place."
    ),
    SHUFFLED_INDEX: "Sort by unique keys first, as `sort_index()` does for groups, or leave the index out.",
    "the function .*, which holds an accumulator": "Count with an aggregate, or with `observe`, in its place.",
    "the function to_avro, which is given no schema": "Pass the Avro schema as its second argument.",
    "the Python UDF|the operator .*(Python|Pandas|Arrow)": (
        "Use Spark's own functions, a Scala or Java UDF, or a native UDF."
    ),
    "the operator (ShuffleExchange|Coalesce)|(ShuffleExchange|Coalesce) beneath|a sort within Spark's partitions": (
        "Leave out the `repartition`, `coalesce` or `sortWithinPartitions`, or move it to the end of the query."
    ),
    "the operator InMemoryTableScan": "Nothing needs to change, unless `spark.sql.cache.serializer` is set: unset it.",
    "a cache keeps": "Queries on the cache still run natively. To speed up its making, write Parquet instead.",
    "the operator (Serialize|Deserialize|Map(Elements|Partitions|Groups)|RDDScan|ExternalRDDScan)": (
        "Use DataFrame operations in place of RDDs and typed lambdas."
    ),
    "the file format|text compressed as|the operator BatchScan": "Keep the table as Parquet.",
    "a write in the format": "Write Parquet, ORC, CSV or JSON.",
    "the (option|setting|value of|compression) |[a-z]+\\.\\S+ is (set|off)": "Use its default, if the job allows.",
    "a collected set": "Put `sort_array` around the `collect_set`.",
    "it compares floating-point sums": "Cast the summed values to decimals.",
    "the query overwrites its own input": "Write to another folder.",
    "neither the driver nor a checkpoint folder": "Give `setCheckpointDir` a folder that all executors can write to.",
    "bug": "This is a fault in Stoker. Please report it.",
}


def root_causes(reasons: Iterable[str]) -> list[str]:
    """Each once, in the order given."""
    possible = [reason for reason in dict.fromkeys(reasons) if not reason.endswith(_NEVER)]
    return [reason for reason in possible if reason not in _LAST_RESORTS] or possible


def remedy(cause: str) -> str | None:
    return next((text for start, text in _REMEDIES.items() if re.match(start, cause)), None)
