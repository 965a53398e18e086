"""Adds up an application's events. Time is the time in which stages ran, shared evenly among those that overlap."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from stoker.causes import remedy, root_causes
from stoker.launch.errors import StokerError
from stoker.launch.properties import has_plugin
from stoker.receipt import eligibility
from stoker.receipt.event_log import EventLog
from stoker.reporting import Statement

_NOT_SQL = "jobs that are not SQL queries"
_DELTA_LOG = "Delta's reads and writes of its own log"
_DELTA_LOG_SCANS = ("DeltaLogFileIndex", "Scan ExistingRDD Delta Table State", "Scan ExistingRDD Delta Source Snapshot")
_UNEXPLAINED = "no recorded cause: Stoker was switched off, or Spark planned the query ahead of its run"
_HANDING_OVER = "handing over native results, and committing files"
# These keep their first reason only where a region encodes the files.
_COMMITTING = ("the operator DataWritingCommand", "the operator WriteFiles", "the operator DeltaFiles")
_DESCRIPTION_LENGTH = 120


@dataclass
class Query:
    """`eligible` and `obstacles` are estimates, made only where Stoker was not loaded."""

    id: int
    description: str = ""
    seconds: float = 0
    native_seconds: float = 0
    stayed: list[str] = field(default_factory=list)
    reruns: list[str] = field(default_factory=list)
    eligible: str | None = None
    obstacles: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Change:
    """One run of a statement, with the `queries` inside it that ran stages."""

    statement: Statement
    queries: list[int]
    seconds: float
    native_seconds: float


@dataclass(frozen=True)
class Cause:
    reason: str
    count: int
    estimated_seconds: float
    remedy: str | None


@dataclass(frozen=True)
class Receipt:
    application: str
    spark_version: str
    with_stoker: bool
    gaps: list[str]
    seconds: float
    native_seconds: float
    estimated_eligible_seconds: float | None
    reruns: list[Cause]
    stayed: list[Cause]
    queries: list[Query]
    changes: list[Change]


@dataclass(frozen=True)
class _Stage:
    query: int | None
    native: bool
    start: int
    end: int


def _shares(stages: Sequence[_Stage]) -> Iterator[float]:
    """`clock` gives for each moment the seconds that a stage running from the first one would have been given."""
    changes: Counter[int] = Counter(stage.start for stage in stages)
    changes.subtract(stage.end for stage in stages)
    clock, total, running, before = {}, 0.0, 0, 0
    for moment in sorted(changes):
        total += (moment - before) / 1000 / running if running else 0
        clock[moment], running, before = total, running + changes[moment], moment
    return (clock[stage.end] - clock[stage.start] for stage in stages)


class _Application:
    def __init__(self) -> None:
        self.name, self.version, self.with_stoker = "", "", False
        self.queries: dict[int, Query] = {}
        self.stages: list[_Stage] = []
        self.of_delta_log: set[int | None] = set()
        self.statements: dict[int, Statement] = {}
        # For each query, those of its root that were running when it began, outermost first, and then itself.
        self.nesting: dict[int, list[int]] = {}
        self._running: dict[int, int] = {}
        self._owners: dict[int, int | None] = {}
        self._fills: set[int] = set()

    def add(self, event: dict[str, Any]) -> None:
        match event["Event"].rpartition(".")[2].removeprefix("SparkListener"):
            case "LogStart":
                self.version = event["Spark Version"]
            case "ApplicationStart":
                self.name = event["App Name"]
            case "EnvironmentUpdate":
                self.with_stoker = has_plugin(event["Spark Properties"])
            case "SQLExecutionStart":
                self._start(event)
            case "SQLExecutionEnd":
                self._running.pop(int(event["executionId"]), None)
            case "StokerStatement":
                self.statements[int(event["execution"])] = Statement(event["kind"], event.get("table"), event["format"])
            case "StokerEvent":
                query = self._query(int(event["execution"]))
                (query.reruns if event["kind"] == "rerun" else query.stayed).extend(event["reasons"])
            case "StageSubmitted":
                owner = (event.get("Properties") or {}).get("spark.sql.execution.id")
                self._owners[event["Stage Info"]["Stage ID"]] = owner and int(owner)
            case "StageCompleted" if "Submission Time" in (info := event["Stage Info"]):
                native = self._is_native(info["RDD Info"])
                start = info["Submission Time"]
                owner = self._owners.get(info["Stage ID"])
                self.stages.append(_Stage(owner, native, start, max(start, info["Completion Time"])))

    def _is_native(self, rdds: list[dict[str, Any]]) -> bool:
        """Every stage that reads a cache lists the RDD that fills it, and the first one runs it."""
        fills = {rdd["RDD ID"] for rdd in rdds if rdd["Name"] == "FillRDD"} - self._fills
        self._fills |= fills
        return bool(fills) or any(rdd["Name"] == "FragmentRDD" for rdd in rdds)

    def _query(self, number: int) -> Query:
        """A query is planned before its start is logged."""
        return self.queries.setdefault(number, Query(number))

    def _start(self, event: dict[str, Any]) -> None:
        query = self._query(int(event["executionId"]))
        query.description = " ".join((event["description"] or "").split())[:_DESCRIPTION_LENGTH]
        if any(scan in (event.get("physicalPlanDescription") or "") for scan in _DELTA_LOG_SCANS):
            self.of_delta_log.add(query.id)
        root = self._running[query.id] = query.id if (outer := event.get("rootExecutionId")) is None else outer
        self.nesting[query.id] = [number for number, own in self._running.items() if own == root]
        if not self.with_stoker:
            native, others = eligibility.operators(event["sparkPlanInfo"])
            query.eligible = "no" if not native else "partly" if others else "wholly"
            query.obstacles = sorted(others)


def _causes(query: Query) -> list[str]:
    stayed = (reason for reason in query.stayed if not (query.native_seconds and reason in _COMMITTING))
    return query.obstacles or root_causes(stayed) or [_HANDING_OVER if query.native_seconds else _UNEXPLAINED]


def _ranked(costs: dict[str, list[float]]) -> list[Cause]:
    causes = (Cause(reason, len(parts), sum(parts), remedy(reason)) for reason, parts in costs.items())
    return sorted(causes, key=lambda cause: -cause.estimated_seconds)


def _changes(application: _Application, queries: Sequence[Query]) -> list[Change]:
    inside: dict[int, list[Query]] = defaultdict(list)
    for query in sorted(queries, key=lambda query: query.id):
        if owners := [number for number in application.nesting.get(query.id, ()) if number in application.statements]:
            inside[owners[0]].append(query)
    changes = (
        Change(
            application.statements[owner],
            [query.id for query in own],
            sum(query.seconds for query in own),
            sum(query.native_seconds for query in own),
        )
        for owner, own in inside.items()
    )
    return sorted(changes, key=lambda change: -change.seconds)


def summarise(log: EventLog) -> Receipt:
    application = _Application()
    for event in log:
        try:
            application.add(event)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise StokerError(f"{log.path} has a {event['Event']} event that is not as Spark writes it.") from None
    stayed: dict[str, list[float]] = defaultdict(list)
    reruns: dict[str, list[float]] = defaultdict(list)
    shares = list(_shares(application.stages))
    for stage, seconds in zip(application.stages, shares, strict=True):
        if stage.query in application.of_delta_log:
            stayed[_DELTA_LOG].append(seconds)
        elif query := application.queries.get(-1 if stage.query is None else stage.query):
            query.seconds += seconds
            query.native_seconds += seconds * (stage.native and not query.reruns)
        else:
            stayed[_NOT_SQL].append(seconds)
    queries = sorted(
        (query for query in application.queries.values() if query.seconds), key=lambda query: -query.seconds
    )
    for query in queries:
        query.stayed = list(dict.fromkeys(query.stayed))
        on_spark, causes = query.seconds - query.native_seconds, query.reruns or _causes(query)
        if on_spark > 0 and query.eligible != "wholly":
            for reason in causes:
                (reruns if query.reruns else stayed)[reason].append(on_spark / len(causes))
    eligible = sum(query.seconds for query in queries if query.eligible == "wholly")
    return Receipt(
        application.name,
        application.version,
        application.with_stoker,
        log.gaps,
        sum(shares),
        sum(query.native_seconds for query in queries),
        None if application.with_stoker else eligible,
        _ranked(reruns),
        _ranked(stayed),
        queries,
        _changes(application, queries),
    )
