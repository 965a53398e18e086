"""What a benchmark run found."""

import dataclasses
import json
from dataclasses import dataclass


@dataclass(frozen=True)
class QueryResult:
    """One query on both sides. Each time is that side's best round.

    Where the tables have another format, `parquet_seconds` is Stoker's time on the plain files.
    """

    name: str
    spark_seconds: float
    stoker_seconds: float
    difference: str | None
    native_operators: list[str]
    spark_operators: list[str]
    reruns: list[str]
    parquet_seconds: float | None = None

    @property
    def speedup(self) -> float:
        return self.spark_seconds / self.stoker_seconds

    @property
    def equal(self) -> bool:
        return self.difference is None

    @property
    def where(self) -> str:
        if self.reruns:
            return "rerun"
        if not self.native_operators:
            return "Spark"
        return "mixed" if self.spark_operators else "native"


@dataclass(frozen=True)
class Results:
    scale: float
    rounds: int
    master: str
    cores: int
    spark_version: str
    stoker_version: str
    queries: list[QueryResult]
    format: str = "parquet"

    @property
    def spark_seconds(self) -> float:
        return sum(query.spark_seconds for query in self.queries)

    @property
    def stoker_seconds(self) -> float:
        return sum(query.stoker_seconds for query in self.queries)

    @property
    def parquet_seconds(self) -> float | None:
        times = [query.parquet_seconds for query in self.queries]
        return None if None in times else sum(filter(None, times))

    @property
    def speedup(self) -> float:
        return self.spark_seconds / self.stoker_seconds

    @property
    def equal(self) -> bool:
        return all(query.equal for query in self.queries)

    @property
    def title(self) -> str:
        tables = "" if self.format == "parquet" else f" from {self.format.title()}"
        return f"TPC-H at scale {self.scale:g}{tables}, Spark {self.spark_version}, {self.cores} cores"

    def to_json(self) -> str:
        document = dataclasses.asdict(self)
        for entry, query in zip(document["queries"], self.queries, strict=True):
            entry |= {"speedup": query.speedup, "where": query.where, "equal": query.equal}
        totals = ("spark_seconds", "stoker_seconds", "parquet_seconds", "speedup", "equal")
        return json.dumps(document | {name: getattr(self, name) for name in totals}, indent=2) + "\n"
