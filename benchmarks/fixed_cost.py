"""Where the milliseconds of a tiny offloaded query go, cold and warm. Run it on an idle machine.

It fails if a warm lookup or count takes over 30 ms beyond Spark's own planning.
"""

import argparse
import json
import shlex
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.timing import session
from stoker.tpch import ensure_data, queries
from stoker.tpch.data import register

BOUND_MS = 30
SCALE = 0.01
SPARKS = "Spark's own planning"
BEYOND = "Beyond Spark's planning"


def clocked_python(folder, log):
    script = Path(folder, "python")
    command = shlex.join([sys.executable, str(Path(__file__).with_name("process_clocks.py")), str(log)])
    script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    script.chmod(0o700)
    return str(script)


def lap(action):
    began = time.perf_counter()
    result = action()
    return (time.perf_counter() - began) * 1000, result


class Accountant:
    def __init__(self, spark, log):
        self._spark, self._log = spark, log
        self._context = spark.sparkContext._jsc.sc()
        self._planner = spark._jsparkSession.sessionState().planner()
        self._jit = spark._jvm.java.lang.management.ManagementFactory.getCompilationMXBean()

    def _pythons_times(self):
        """Since this was last asked."""
        times = Counter()
        for name, seconds in map(json.loads, self._log):
            times[name] += seconds * 1000
        return times

    def _jobs_time(self, first):
        self._context.listenerBus().waitUntilEmpty()
        jobs = map(self._context.statusStore().job, range(first, self._context.dagScheduler().numTotalJobs()))
        return sum(job.completionTime().get().getTime() - job.submissionTime().get().getTime() for job in jobs)

    def account(self, text):
        """Each step's milliseconds. Stoker plans only whole queries, so a bare plan takes Spark's time alone."""
        self._pythons_times()
        compiled, jobs = self._jit.getTotalCompilationTime(), self._context.dagScheduler().numTotalJobs()
        analysis, frame = lap(lambda: self._spark.sql(text))
        query = frame._jdf.queryExecution()
        optimiser, logical = lap(query.optimizedPlan)
        stock, _ = lap(lambda: self._planner.plan(logical).next())
        both, _ = lap(query.sparkPlan)
        stock_again, _ = lap(lambda: self._planner.plan(logical).next())
        preparation, region = lap(query.executedPlan)
        planning = self._pythons_times()
        collect, _ = lap(frame.collect)
        running = self._pythons_times()
        compiled = self._jit.getTotalCompilationTime() - compiled
        if region.nodeName() != "StokerRegion" or region.metrics().apply("reruns").value():
            sys.exit(f"This did not run natively: {text}")
        native = region.metrics().apply("nativeTime").value()
        worker = running["worker"]
        job = max(self._jobs_time(jobs), worker)
        stages = running["Start"] + running["Advance"]
        return {
            SPARKS: analysis + optimiser + stock + preparation,
            "  parsing and analysis": analysis,
            "  the optimiser": optimiser,
            "  the physical plan": stock + preparation,
            BEYOND: both - stock_again + collect,
            "  exporting the plan": both - stock_again - planning["PlanRequest"],
            "  the planner: choosing regions": planning["PlanRequest"] - planning["footers"],
            "  the planner: footers": planning["footers"],
            "  the planner: stages": stages,
            "  listing files, and calls": native - stages - job,
            "  the job, if there is one": job - worker,
            "  the worker": worker,
            "  Spark's events, and the rows": collect - native,
            "Meanwhile, Java's compilers": compiled,
        }


def summary(accounts, middle):
    return {step: middle(account[step] for account in accounts) for step in accounts[0]}


def measure(accountant, repeats):
    first, *others = map(accountant.account, queries(SCALE).values())
    lookups = [accountant.account(f"SELECT * FROM supplier WHERE s_suppkey = {n % 100}") for n in range(2 * repeats)]
    counts = [accountant.account("SELECT count(*) FROM supplier") for _ in range(repeats)]
    return {
        "First query": first,
        "Next 21": summary(others, statistics.mean),
        "Warm lookup": summary(lookups[repeats:], statistics.median),
        "Warm count": summary(counts, statistics.median),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100, help="of each warm query")
    parser.add_argument("--data", type=Path, help="a folder for TPC-H's tables")
    options = parser.parse_args()
    tables = ensure_data(SCALE, options.data)
    with tempfile.TemporaryDirectory() as folder, Path(folder, "times").open("w+") as log:
        spark = session({"spark.stoker.python": clocked_python(folder, log.name), "spark.stoker.minInputBytes": "0"})
        register(spark, tables)
        columns = measure(Accountant(spark, log), options.repeats)
        spark.stop()
    print(f"{'ms':<34}", *(f"{title:>12}" for title in columns))
    for step in columns["First query"]:
        print(f"{step:<34}", *(f"{column[step]:12.1f}" for column in columns.values()))
    if (worst := max(columns["Warm lookup"][BEYOND], columns["Warm count"][BEYOND])) > BOUND_MS:
        sys.exit(f"A warm query takes {worst:.1f} ms beyond Spark's planning. The bound is {BOUND_MS}.")


if __name__ == "__main__":
    main()
