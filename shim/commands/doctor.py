"""Checks that Stoker can run here and on the executors, and says how to mend what it can't."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from stoker import __version__, settings
from stoker.launch.archive import checked_location, runs_from_archive
from stoker.launch.driver import DEPLOY_MODE
from stoker.launch.errors import StokerError
from stoker.launch.installation import KNOWN_SPARKS, OLDEST_JAVA, check_supported, find_java, find_spark
from stoker.launch.jar import bridge_jar
from stoker.launch.submission import Submission
from stoker.native.messages import Executor
from stoker.rewrite.ir import codec
from stoker.rewrite.ir.fragments import WorkerOptions

_GIB = 1 << 30
_AMPLE_MEMORY = _GIB // 2
_AMPLE_DISK = 2 * _GIB


@dataclass(frozen=True)
class Finding:
    """A finding with a `remedy` is a fault."""

    subject: str
    found: str
    remedy: str | None = None
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        line = f"{'FAIL' if self.remedy else 'ok':<5}{self.subject}: {self.found}"
        return "\n     ".join([line, *self.details, *([f"To mend it: {self.remedy}"] if self.remedy else [])])


def _gib(size: int) -> str:
    return f"{max(0, size) / _GIB:,.1f} GiB"


def _installation(submission: Submission) -> Iterator[Finding]:
    """Ends at the first fault, since each step needs those before it."""
    subject, remedy = "Java", f"install Java {OLDEST_JAVA} or later, and point JAVA_HOME or PATH at it."
    try:
        java = find_java()
        if java.major < OLDEST_JAVA:
            raise StokerError(f"{java.executable} is Java {java.major}")
        yield Finding(subject, f"{java.major}, at {java.executable}")
        subject, remedy = "Spark", f"install pyspark {KNOWN_SPARKS}, or point SPARK_HOME at such a Spark."
        spark = find_spark()
        check_supported(spark, java)
        yield Finding(subject, f"{spark.version}, at {spark.home}")
        subject, remedy = "Settings", "correct the property; docs/settings.md lists them."
        settings.Settings(submission.properties(spark))
        yield Finding(subject, "valid")
        if archive := submission.properties(spark).get(settings.ARCHIVE.key, "").strip():
            subject, remedy = "Archive", f"name one from `stoker pack` in {settings.ARCHIVE.key}."
            yield Finding(subject, checked_location(archive))
        subject, remedy = (
            "Bridge",
            "make XDG_CACHE_HOME writable, and use a Spark whose jars include the Scala compiler.",
        )
        yield Finding(subject, str(bridge_jar(spark)))
    except (StokerError, settings.SettingError) as error:
        yield Finding(subject, str(error), remedy)


def _memory(where: str, facts: dict[str, Any], options: WorkerOptions) -> Finding:
    from stoker.commands.budget import explain, mib
    from stoker.native.worker import resources

    executor, budget, room = msgspec.convert(facts["executor"], Executor), facts["budget"], facts["room"]
    remedy = None
    if max(budget, options.memory or 0) > max(0, room):
        remedy = f"lower {settings.WORKER_MEMORY.key}, or leave more memory beside the JVM's heap."
    elif budget < _AMPLE_MEMORY:
        remedy = f"for a budget of {mib(_AMPLE_MEMORY)} or more, {resources.remedy(options, executor.container)}."
    details = tuple(explain(options, executor, facts["share"], room))
    return Finding("Memory" + where, f"a budget of {mib(budget)}", remedy, details)


def executor_findings(answer: dict[str, str], options: WorkerOptions) -> Iterator[Finding]:
    where = f" on executor {answer['executor']}"
    install = (
        f"run `stoker pack` and set {settings.ARCHIVE.key}, or install spark-stoker {__version__} on every node and "
        f"name its Python in {settings.WORKER_PYTHON.key}."
    )
    if "failure" in answer:
        yield Finding("Python" + where, answer["failure"], install)
        return
    facts = json.loads(answer["facts"])
    versions = f"{facts['python']}, with Stoker {facts['stoker']}"
    if facts["stoker"] != __version__:
        yield Finding("Python" + where, versions, install)
        return
    yield Finding("Python" + where, versions)

    yield (memory := _memory(where, facts, options))
    if facts["engine"] and not memory.remedy:
        yield Finding(
            "Engine" + where, facts["engine"], "correct the spark.stoker.udf settings, or install what they name."
        )

    remedy = None if facts["free"] >= _AMPLE_DISK else "free some space, or point spark.local.dir at a larger disk."
    yield Finding("Spill folder" + where, f"{_gib(facts['free'])} free in {facts['folder']}", remedy)

    remedy = "install spark-stoker[gpu] and an NVIDIA driver for CUDA 13; see docs/gpu.md." if facts["gpu"] else None
    unused = f"not used, since {settings.ENGINE.key} is duckdb"
    yield Finding(
        "GPU" + where, facts["gpu"] or ("passes its self-check" if options.engine == "cudf" else unused), remedy
    )


def _application(properties: dict[str, str]) -> Iterator[Finding]:
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    import stoker
    from stoker.planner.context import worker_options
    from stoker.reporting import bridge_access

    quiet: dict[str, Any] = {
        "spark.app.name": "stoker doctor",
        "spark.log.level": "OFF",
        "spark.ui.showConsoleProgress": "false",
    }
    try:
        spark = stoker.configure(SparkSession.builder.config(map=quiet | properties)).getOrCreate()
        spark.conf.set(settings.MIN_INPUT_BYTES.key, "0")
    except (PySparkException, OSError) as error:
        yield Finding("Application", str(error).splitlines()[0], "check that spark-submit works with these options.")
        return
    try:
        options = worker_options(settings.Settings(properties))
        for answer in json.loads(bridge_access(spark).probe(codec.dumps(options))):
            yield from executor_findings(answer, options)
        frame = spark.range(1000).groupBy().sum()
        frame.collect()
        report = stoker.report(frame)
        if report.native_operators and not report.reruns:
            yield Finding("A test query", "ran natively")
        else:
            causes = "; ".join(report.reruns or report.reasons) or f"{settings.ENABLED.key} is false"
            yield Finding("A test query", f"ran on Spark: {causes}", "remove that cause, and the faults above.")
    finally:
        spark.stop()


def _findings(submission: Submission) -> Iterator[Finding]:
    for finding in _installation(submission):
        yield finding
        if finding.remedy:
            return
    os.environ.pop("PYSPARK_SUBMIT_ARGS", None)
    if runs_from_archive():
        sys.path += map(str, find_spark().home.glob("python/lib/*.zip"))  # It has no PySpark of its own.
    yield from _application(submission.properties(find_spark()) | {DEPLOY_MODE: "client"})


def run(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="stoker doctor", description=__doc__)
    parser.add_argument("--master", help="the cluster to check, as for spark-submit")
    parser.add_argument("--conf", "-c", action="append", metavar="KEY=VALUE", help="a property, as for spark-submit")
    parser.add_argument("--properties-file", metavar="FILE", help="as for spark-submit")
    parser.parse_args(arguments)
    faults = 0
    for finding in _findings(Submission.parse(arguments)):
        print(finding, flush=True)
        faults += finding.remedy is not None
    return 1 if faults else 0
