"""One SparkSession at a time, kept for as long as tests ask for the same settings."""

import atexit
import os
import shutil
import sys
import tempfile
from contextlib import contextmanager

from pyspark.sql import SparkSession

import stoker

SCRATCH = tempfile.mkdtemp(prefix="stoker-tests-")
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)
BASE = {
    "spark.app.name": "tests",
    "spark.master": "local[2]",
    "spark.driver.memory": "2g",
    "spark.driver.host": "127.0.0.1",
    # Tests are short, so the optimising compiler would cost more than it gains.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.local.dir": SCRATCH,
    "spark.sql.warehouse.dir": f"{SCRATCH}/warehouse",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
    "spark.stoker.minInputBytes": "0",
}
_current = {}


def session(**settings):
    """A session with these settings on top of BASE. The last one is stopped if its settings differ."""
    wanted = BASE | settings
    if _current.get("settings") != wanted:
        stop()
        os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
        spark = stoker.configure(SparkSession.builder.config(map=wanted)).getOrCreate()
        _current.update(settings=wanted, spark=spark)
    return _current["spark"]


@contextmanager
def logging_to(spark, path, level="warn"):
    """Sends the JVM's log to a file."""
    settings = path.with_suffix(".properties")
    lines = ["appender.f.type=File", "appender.f.name=f", f"appender.f.fileName={path}", f"rootLogger.level={level}"]
    settings.write_text("\n".join([*lines, "rootLogger.appenderRef.f.ref=f"]))
    context = spark._jvm.org.apache.logging.log4j.LogManager.getContext(False)
    context.setConfigLocation(spark._jvm.java.net.URI(settings.as_uri()))
    try:
        yield
    finally:
        spark.sparkContext.setLogLevel("OFF")


def stop():
    if _current:
        jvm = _current["spark"]._jvm
        _current["spark"].stop()
        for key in _current["settings"]:  # The first session's settings became the JVM's properties.
            jvm.System.clearProperty(key)
        _current.clear()
