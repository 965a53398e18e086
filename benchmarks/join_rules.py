"""Time and shuffle bytes with measured broadcasts and semi-join reduction on and off. Run it on an idle machine."""

import argparse
import itertools
from pathlib import Path

from benchmarks.timing import session, timed
from stoker.tpch import ensure_data, queries
from stoker.tpch.data import register

CLUSTER = {"spark.master": "local-cluster[2,1,5120]", "spark.driver.memory": "2g", "spark.executor.memory": "5g"}


def shuffled(spark):
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    executors = context.statusStore().executorList(True)
    return sum(executors.apply(index).totalShuffleWrite() for index in range(executors.size()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=10)
    parser.add_argument("--data", type=Path, help="a folder for TPC-H's tables")
    options = parser.parse_args()
    spark = session(CLUSTER | {"spark.stoker.singleTask.maxBytes": "0"})
    register(spark, ensure_data(options.scale, options.data))
    texts = queries(options.scale)
    spark.sql(texts["q7"]).collect()
    for name, broadcast, reduction in itertools.product(("q17", "q7"), ("true", "false"), ("true", "false")):
        spark.conf.set("spark.stoker.broadcast.enabled", broadcast)
        spark.conf.set("spark.stoker.semiJoinReduction.enabled", reduction)
        before = shuffled(spark)
        seconds, _ = timed(spark, True, lambda name=name: spark.sql(texts[name]).collect())
        moved = (shuffled(spark) - before) / 2**20
        print(f"{name} broadcast={broadcast} reduction={reduction}: {seconds:.1f} s, {moved:,.1f} MiB")


if __name__ == "__main__":
    main()
