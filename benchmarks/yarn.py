"""TPC-H from HDFS on a YARN of two nodes on this machine, on Spark and on Stoker. Run it on an idle machine."""

import argparse
import sys
import tempfile
from pathlib import Path

from stoker.answers.rows import exact_difference
from stoker.launch.submission import split_property
from stoker.tpch import queries
from stoker.tpch.results import QueryResult
from stoker.tpch.workload import sort_columns
from tests.oracle import STOCK
from tests.yarn import jobs
from tests.yarn.hadoop import cluster

SIDES = {"spark": STOCK, "stoker": {}}


def result(name, text, rounds, outcomes):
    """Each side's best time. The answers of every round are compared."""
    stock, native = ([outcomes[name, turn, side] for turn in range(rounds)] for side in SIDES)
    differences = (exact_difference(a.answer, b.answer, sort_columns(text)) for a, b in zip(stock, native, strict=True))
    seconds = (min(own.seconds for own in side) for side in (stock, native))
    report, reruns = native[-1].report, [reason for own in native for reason in own.report.reruns]
    where = report.native_operators, report.spark_operators, reruns
    return QueryResult(name, *seconds, next(filter(None, differences), None), *where)


def line(name, stock, native):
    return f"{name}: Spark {stock:.2f} s, Stoker {native:.2f} s, {stock / native:.1f} times"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=10)
    parser.add_argument("--data", type=Path, help="a folder for TPC-H's tables")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--deploy-mode", choices=["client", "cluster"], default="client")
    parser.add_argument("--largest", type=int, default=8192, help="YARN's largest container, in MiB")
    parser.add_argument("--conf", action="append", default=[], metavar="KEY=VALUE", help="a property of Spark's")
    options = parser.parse_args()
    texts = queries(options.scale)
    steps = {("warming up", side): jobs.Step(texts["q6"], own) for side, own in SIDES.items()}
    for name, text in texts.items():
        steps |= {(name, n, side): jobs.Step(text, own) for n in range(options.rounds) for side, own in SIDES.items()}
    settings = {"spark.scheduler.minRegisteredResourcesRatio": "1"} | dict(map(split_property, options.conf))
    with tempfile.TemporaryDirectory() as folder, cluster(Path(folder), options.largest, java_options="") as hadoop:
        tables = jobs.put_tpch(hadoop, options.scale, options.data)
        outcomes = jobs.run(hadoop, tables, steps, options.deploy_mode, settings, timeout=None).outcomes
        peaks, kills = hadoop.peaks(), hadoop.kills()
    results = [result(name, text, options.rounds, outcomes) for name, text in texts.items()]
    for own in results:
        remarks = filter(None, [own.where, *own.reruns, own.difference])
        print(line(own.name, own.spark_seconds, own.stoker_seconds), *remarks, sep=", ")
    totals = sum(own.spark_seconds for own in results), sum(own.stoker_seconds for own in results)
    print(line(f"TPC-H at scale {options.scale:g} on YARN from HDFS", *totals))
    print(f"{sum(own.equal for own in results)} of {len(results)} answers are equal. Containers killed: {len(kills)}")
    for name, (used, limit) in sorted(peaks.items()):
        print(f"{name} used at most {used:,.0f} of {limit:,.0f} MiB")
    return int(bool(kills) or not all(own.equal for own in results))


if __name__ == "__main__":
    sys.exit(main())
