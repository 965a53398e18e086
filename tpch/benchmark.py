"""Runs each query with Stoker off and on, in one session."""

import signal
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

import stoker
from stoker.answers.rows import Answer, exact_difference
from stoker.launch.errors import StokerError
from stoker.native.worker.resources import machine_memory
from stoker.settings import ENABLED
from stoker.tpch.data import register
from stoker.tpch.formats import Lakehouse
from stoker.tpch.results import QueryResult
from stoker.tpch.workload import sort_columns

_SPARK_ERRORS = (PySparkException, Py4JError)


@dataclass(frozen=True)
class _Run:
    seconds: float
    answer: Answer
    report: stoker.Report


@contextmanager
def session(
    properties: Mapping[str, str], tables: Mapping[str, Path], lakehouse: Lakehouse | None = None
) -> Iterator[SparkSession]:
    """A session with Stoker and a view of each table. Spark's SQL settings keep their defaults."""
    defaults = {
        "spark.app.name": "stoker tpch",
        "spark.driver.memory": _driver_memory(),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    try:
        spark = stoker.configure(SparkSession.builder.config(map={**defaults, **properties})).getOrCreate()
    except _SPARK_ERRORS as error:
        raise StokerError(f"Spark did not start: {_summary(error)}") from None
    # PySpark's own handler calls into a busy JVM and prints tracebacks. The JVM ends with this process anyway.
    signal.signal(signal.SIGINT, lambda number, _: sys.exit(128 + number))
    try:
        if lakehouse:
            lakehouse.register(spark)
        else:
            register(spark, tables)
        yield spark
    except _SPARK_ERRORS as error:
        raise StokerError(f"plain Spark failed: {_summary(error)}") from None
    spark.stop()


def beside(spark: SparkSession, tables: Mapping[str, Path]) -> SparkSession:
    """A second session, whose views are of the plain files."""
    other = spark.newSession()
    register(other, tables)
    return other


def _driver_memory() -> str:
    """A third of the machine, from 1 to 32 GiB, which leaves room for the worker and the file cache."""
    return f"{min(max(machine_memory() // 3 >> 20, 1 << 10), 32 << 10)}m"


def measure(
    spark: SparkSession, name: str, query: str, rounds: int, parquet: SparkSession | None = None, turn: int = 0
) -> QueryResult:
    """Compares the answers of every round. A failure with Stoker on counts as a difference.

    Stoker is also timed in the session `parquet`. The run right after Spark's meets its garbage and its compilations,
    and the next finds the same query just run. So the two take turns to go first, and `parquet` has the odd turns.
    """
    spark_times, stoker_times, parquet_times, fault = [], [], [], None
    for round_ in range(rounds):
        plain = _run(spark, query, enabled=False)
        spark_times.append(plain.seconds)
        began = time.perf_counter()
        try:
            sessions = [spark, parquet] if parquet else [spark]
            runs = {own: _run(own, query, enabled=True) for own in sessions[:: -1 if (turn + round_) % 2 else 1]}
        except _SPARK_ERRORS as error:
            seconds = time.perf_counter() - began
            return QueryResult(name, min(spark_times), seconds, f"it failed with {_summary(error)}", [], [], [])
        fast = runs[spark]
        stoker_times.append(fast.seconds)
        if parquet:
            parquet_times.append(runs[parquet].seconds)
        fault = fault or exact_difference(plain.answer, fast.answer, sort_columns(query))
    where = (fast.report.native_operators, fast.report.spark_operators, fast.report.reruns)
    return QueryResult(name, min(spark_times), min(stoker_times), fault, *where, min(parquet_times, default=None))


def _run(spark: SparkSession, query: str, *, enabled: bool) -> _Run:
    spark.conf.set(ENABLED.key, str(enabled).lower())
    began = time.perf_counter()
    frame = spark.sql(query)
    rows = frame.collect()
    seconds = time.perf_counter() - began
    return _Run(seconds, Answer(frame.schema, rows), stoker.report(frame))


def _summary(error: Exception) -> str:
    """An error's message, on one line and without the JVM's stack."""
    return " ".join(str(error).split("\n\tat ")[0].split())
