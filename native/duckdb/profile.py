"""What a query cost, from DuckDB's profile of it."""

import json
from collections import Counter

# All that is read here, or by the watchdog. DuckDB then skips the work for the others.
METRICS = (
    *(f"operator.{name}" for name in ("type", "name", "timing", "row_groups_scanned", "bytes_scanned", "rows_scanned")),
    *(f"system.{name}" for name in ("total_bytes_spilled", "peak_buffer_memory", "total_memory_allocated")),
)
_TIMES = {
    "scanTime": ("TABLE_SCAN",),
    "joinTime": ("JOIN", "CROSS_PRODUCT"),
    "aggregateTime": ("GROUP_BY", "AGGREGATE"),
    "sortTime": ("ORDER_BY", "TOP_N"),
    "windowTime": ("WINDOW",),
    "projectTime": ("FILTER", "PROJECTION", "UNNEST"),
}


def add_profile(text: str, work: Counter[str]) -> None:
    """The scans have counted all their row groups as skipped."""
    profile = json.loads(text)
    seconds = dict.fromkeys(_TIMES, 0.0)
    pending = list(profile.get("operator", ()))
    while pending:
        operator = pending.pop()
        pending += operator.get("children", ())
        if name := next((name for name, kinds in _TIMES.items() if operator["type"].endswith(kinds)), None):
            seconds[name] += operator["timing"]
        if "row_groups_scanned" in operator and "PARQUET" in operator["name"]:
            work["bytesRead"] += operator.get("bytes_scanned", 0)
            work["rowsRead"] += operator.get("rows_scanned", 0)
            work["rowGroupsSkipped"] -= operator["row_groups_scanned"]
    work.update({name: round(1000 * value) for name, value in seconds.items()})
    system = profile.get("system", {})
    work.update(spillSize=system.get("total_bytes_spilled", 0), peakMemory=system.get("peak_buffer_memory", 0))
