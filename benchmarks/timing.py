"""What the benchmarks share."""

import os
import time

from pyspark.sql import SparkSession

import stoker

SETTINGS = {
    "spark.master": "local[2]",
    "spark.driver.memory": "8g",
    "spark.log.level": "OFF",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "8",
}


def session(settings):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    return stoker.configure(SparkSession.builder.config(map=SETTINGS | settings)).getOrCreate()


def timed(spark, enabled, action):
    """The action's seconds, and its result."""
    spark.conf.set("spark.stoker.enabled", str(enabled).lower())
    began = time.perf_counter()
    result = action()
    return time.perf_counter() - began, result
