"""Moves between instants and wall-clock times.

Fixed offsets are plain arithmetic. Regions take their offsets from DuckDB's copy of the time zone database, but only
for the years in which the planner has found it to agree with Java's. Earlier times give NULL, which `Zone.settle`
replaces with the value from Spark's code. For recent instants, Java's own offsets are written into the query.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from stoker.native.duckdb import sql
from stoker.native.duckdb.functions.binding import let, or_spark
from stoker.native.duckdb.registry import constant, scalar, unsupported
from stoker.rewrite.ir.expressions import Call
from stoker.rewrite.ir.types import Type

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_UTC_NAMES = re.compile(r"Z|UT|(Etc/)?(UTC|UCT|GMT0?|Greenwich|Universal|Zulu)")
_OFFSET = re.compile(r"(?:UTC?|GMT)?([+-])(?:([0-9]{1,2})(?::([0-5]?[0-9]))?|([0-9]{2})([0-5][0-9]))")
_SHORT_NAMES = {
    "EST": "-05:00",
    "MST": "-07:00",
    "HST": "-10:00",
    "PST": "America/Los_Angeles",
    "CST": "America/Chicago",
    "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo",
    "CTT": "Asia/Shanghai",
    "ECT": "Europe/Paris",
}
# A region whose rules differ after the start of 2000 would need Spark's code too often.
_LATEST_AGREEMENT = 946_684_800


def micros(timestamp: str) -> str:
    return f"epoch_us({timestamp})"


def plus(timestamp: str, microseconds: str | int) -> str:
    return f"make_timestamp(add({micros(timestamp)}, {microseconds}))" if microseconds else timestamp


def floor_divide(value: str, by: int) -> str:
    return let(f"ticks // {by} - CAST(ticks % {by} < 0 AS BIGINT)", ticks=value)


def in_usual_years(body: str, wall: str) -> str:
    """`body` sees a date or a wall-clock time as `wall`. NULL unless the year has four digits."""
    return let(f"CASE WHEN wall >= DATE '1000-01-01' AND wall < DATE '10000-01-01' THEN {body} END", wall=wall)


def _search(offsets: Sequence[tuple[int, int]]) -> str:
    """The offset at `moment`, by halving. That is several times as fast as DuckDB's own conversion."""
    if len(offsets) == 1:
        return f"CAST({offsets[0][1] * SECOND} AS BIGINT)"
    half = len(offsets) // 2
    before, after = _search(offsets[:half]), _search(offsets[half:])
    return f"CASE WHEN moment < {offsets[half][0] * SECOND} THEN {before} ELSE {after} END"


@dataclass(frozen=True)
class Zone:
    """A region, or else a fixed offset in microseconds. Instants and wall-clock times are both TIMESTAMPs."""

    region: str | None = None
    fixed: int = 0
    agreed_since: int = 0
    recent: tuple[tuple[int, int], ...] = ()

    def _offset(self, at: str) -> str:
        """Takes and gives microseconds."""
        return f"(epoch_us(timezone({sql.text(self.region or 'UTC')}, make_timestamptz({at}))) - ({at}))"

    def _within_settled_years(self, body: str, timestamp: str) -> str:
        """`body` sees the timestamp's microseconds as `moment`."""
        return let(f"CASE WHEN moment >= {self.agreed_since * SECOND} THEN {body} END", moment=micros(timestamp))

    def settle(self, call: Call, result: str, *args: str) -> str:
        """The value of a call whose `result` is NULL only for a NULL argument or a time before the settled years."""
        return or_spark(call, result, *args) if self.region else result

    def local(self, instant: str) -> str:
        if not self.region:
            return plus(instant, self.fixed)
        local = f"timezone({sql.text(self.region)}, make_timestamptz(moment))"
        if self.recent:
            listed = f"moment >= {self.recent[0][0] * SECOND} AND moment < {self.recent[-1][0] * SECOND}"
            local = f"CASE WHEN {listed} THEN make_timestamp(add(moment, {_search(self.recent[:-1])})) ELSE {local} END"
        return self._within_settled_years(local, instant)

    def instant(self, local: str, like: str | None = None) -> str:
        """A skipped time moves forward. A repeated one is the earlier, unless `like` is at the later's offset."""
        if not self.region:
            return plus(local, -self.fixed)
        passed = f"{self._offset('moment - early')} <> early"
        if like:
            passed = f"({passed} OR {self._offset(micros(like))} = late)"
        offset = let(
            f"CASE WHEN early = late THEN early WHEN {passed} AND {self._offset('moment - late')} = late "
            "THEN late ELSE early END",
            early=self._offset(f"moment - {DAY}"),
            late=self._offset(f"moment + {DAY}"),
        )
        return self._within_settled_years(f"make_timestamp(moment - {offset})", local)

    def date(self, instant: str) -> str:
        return f"CAST({self.local(instant)} AS DATE)"

    def midnight(self, date: str) -> str:
        return self.instant(f"CAST({date} AS TIMESTAMP)")


def _named(call: Call, name: str) -> Zone:
    name = _SHORT_NAMES.get(name, name)
    if _UTC_NAMES.fullmatch(name):
        return Zone()
    if offset := _OFFSET.fullmatch(name):
        size = int(offset[2] or offset[4]) * HOUR + int(offset[3] or offset[5] or 0) * MINUTE
        if size <= 18 * HOUR:
            return Zone(fixed=size if offset[1] == "+" else -size)
    since = dict(call.session.zones).get(name)
    if since is not None and since <= _LATEST_AGREEMENT:
        return Zone(name, agreed_since=since, recent=dict(call.session.offsets).get(name, ()))
    raise unsupported(call, "in a time zone whose rules may differ between Java and DuckDB")


def zone_of(call: Call, type_: Type | None = None) -> Zone:
    """The call's own zone. A timestamp of a type without a zone is its own wall-clock time."""
    if type_ and type_.kind == "timestamp_ntz":
        return Zone()
    return _named(call, str(call.option("timeZoneId") or call.session.time_zone))


def zone_argument(call: Call, index: int) -> Zone:
    return _named(call, str(constant(call, index)))


@scalar("FromUTCTimestamp")
def from_utc(call: Call, timestamp: str, _zone: str) -> str:
    """A constant zone. Early years in a regional zone go to Spark's code."""
    zone = zone_argument(call, 1)
    return zone.settle(call, zone.local(timestamp), timestamp)


@scalar("ToUTCTimestamp")
def to_utc(call: Call, timestamp: str, _zone: str) -> str:
    """A constant zone. Early years in a regional zone go to Spark's code."""
    zone = zone_argument(call, 1)
    return zone.settle(call, zone.instant(timestamp), timestamp)


@scalar("ConvertTimezone")
def convert(call: Call, _source: str, _target: str, timestamp: str) -> str:
    """Constant zones. Early years in a regional zone go to Spark's code."""
    source, target = zone_argument(call, 0), zone_argument(call, 1)
    return (source if source.region else target).settle(call, target.local(source.instant(timestamp)), timestamp)
