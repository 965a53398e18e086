"""A job for `test_memory.py`. Its arguments are a file for the results, and then its steps, as `name=number`."""

import json
import sys
import time
from pathlib import Path

from pyspark.resource import ExecutorResourceRequests, ResourceProfileBuilder
from pyspark.sql import SparkSession
from pyspark.sql.functions import udf

import stoker

spark = SparkSession.builder.config("spark.stoker.minInputBytes", "0").getOrCreate()


def query(rows):
    """Its groups take the worker about 60 bytes a row."""
    frame = spark.range(rows).groupBy("id").count().selectExpr("max(count)", "sum(id)")
    right = tuple(frame.collect()[0]) == (1, rows * (rows - 1) // 2)
    report = stoker.report(frame)
    return {"right": right, "native": bool(report.native_operators and not report.reruns), "report": str(report)}


def fill(limit):
    """A UDF takes all but 120 MiB of what the JVM and Python's processes leave of the container, for some seconds."""

    def hold(_):
        import psutil

        own = psutil.Process()
        sparks = [own, own.parent(), own.parent().parent()]
        amount = (limit - 120 << 20) - sum(process.memory_info().rss for process in sparks)
        held = b"x" * amount
        time.sleep(5)
        return len(held) >> 20

    spark.conf.set("spark.stoker.enabled", "false")
    held = spark.range(1, numPartitions=1).select(udf(hold, "long", useArrow=False)("id")).collect()[0][0]
    spark.conf.unset("spark.stoker.enabled")
    return held


def profile(heap):
    wanted = ResourceProfileBuilder().require(ExecutorResourceRequests().memory(f"{heap}m").cores(1)).build
    return spark.sparkContext.parallelize([1, 2], 1).withResources(wanted).sum()


results = [globals()[name](int(number)) for name, number in (step.split("=") for step in sys.argv[2:])]
Path(sys.argv[1]).write_text(json.dumps(results))
spark.stop()
