"""The share of the worker's processor time that holds Python's lock, by workload. It needs Linux and a C compiler.

Only threads' own processor clocks are read, so other work on the machine matters little.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import psutil
from pyspark.sql.functions import col

import stoker
from benchmarks.timing import session
from stoker.tpch import ensure_data, queries
from stoker.tpch.data import register
from tests.oracle import configured, place

# Two threads, of which one holds the lock and one hashes without it. It prints the first's share by their own clocks.
KNOWN_CASE = """
import hashlib, sys, threading, time
spent = {}
def spend(seconds, work):
    while time.thread_time() < seconds:
        work()
    spent[seconds] = time.thread_time()
data = bytes(1 << 20)
print(flush=True), input()
works = [(0.1, lambda: sum(range(10_000))), (0.4, lambda: hashlib.sha256(data))]
threads = [threading.Thread(target=spend, args=work) for work in works]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(spent[0.1] / sum(spent.values()), flush=True), input()
"""


class LockClock:
    """Counts for all processes that `python` starts."""

    def __init__(self, folder):
        self._sums, self.python, library = folder / "sums", folder / "python", folder / "lock_clock.so"
        self._sums.mkdir()
        source = Path(__file__).with_name("lock_clock.c")
        subprocess.run(
            [os.environ.get("CC", "cc"), "-O2", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True
        )
        command = ["env", f"LD_PRELOAD={library}", f"LOCK_CLOCK_FOLDER={self._sums}", sys.executable]
        self.python.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        self.python.chmod(0o700)

    def _read(self):
        running = [file for file in self._sums.iterdir() if psutil.pid_exists(int(file.name))]
        held = sum(int.from_bytes(file.read_bytes(), sys.byteorder) for file in running) / 1e9
        return held, sum(sum(psutil.Process(int(file.name)).cpu_times()[:2]) for file in running)

    def measure(self, action):
        """The share that held the lock, the processor's seconds, and the action's result."""
        before, result = self._read(), action()
        held, seconds = (after - earlier for after, earlier in zip(self._read(), before, strict=True))
        return held / seconds, seconds, result

    def check(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        with subprocess.Popen([self.python, "-c", KNOWN_CASE], **pipes) as case:
            case.stdout.readline()
            share, _, known = self.measure(lambda: (case.stdin.write("\n"), float(case.stdout.readline()))[1])
            case.stdin.write("\n")
        print(f"A case whose share is {known:.1%} measures {share:.1%}.\n")
        if abs(share - known) > 0.02:
            sys.exit("The lock of this Python can't be followed.")


def _native(frame):
    assert place(report := stoker.report(frame)) == "native", report


def workloads(spark, folder, options):
    """Each is a function that takes whether it is only to warm up."""
    tables = ensure_data(options.scale, options.data)
    texts, lineitem = queries(options.scale), str(tables["lineitem"])
    distributed = {"spark.stoker.singleTask.maxBytes": "0"}

    def collect(frame):
        frame.collect()
        _native(frame)

    def tpch(paths, settings):
        def run(warming):
            register(spark, paths)
            with configured(spark, settings):
                for name in ["q3"] if warming else options.queries or texts:
                    collect(spark.sql(texts[name]))

        return run

    def shuffle(_):
        rows = spark.read.parquet(lineitem)
        with configured(spark, distributed):
            joined = rows.join(
                spark.read.parquet(str(tables["orders"])).hint("merge"), rows.l_orderkey == col("o_orderkey")
            )
            collect(joined.selectExpr("max(l_comment)", "max(o_comment)", "sum(l_extendedprice)", "max(l_shipdate)"))

    def scan(kind):
        def run(warming):
            path = folder / f"lineitem.{kind}"
            if warming:
                duckdb.execute(
                    f"COPY (FROM read_parquet($1) LIMIT {options.rows}) TO $2 (FORMAT {kind})", [lineitem, str(path)]
                )
            reader = spark.read.schema(spark.read.parquet(lineitem).schema).options(
                **{"header": "true"} if kind == "csv" else {}
            )
            reader.format(kind).load(str(path)).createOrReplaceTempView("lineitem")
            collect(spark.sql(texts["q1"]))

        return run

    def write(kind, *columns):
        def run(warming):
            frame = spark.read.parquet(str(tables["customer" if warming else "orders"]))
            frame.write.mode("overwrite").partitionBy(*() if warming else columns).format(kind).save(
                str(folder / "out")
            )
            _native(frame)

        return run

    def calls(_):
        collect(spark.read.parquet(lineitem).selectExpr("count(DISTINCT soundex(l_shipinstruct))"))

    remote = {name: f"viewfs://data/root{path}" for name, path in tables.items()}
    return {
        "tpch": ("TPC-H, in one task", tpch(tables, {})),
        "distributed": ("TPC-H, in stages", tpch(tables, distributed)),
        "shuffle": ("A join that shuffles both tables whole", shuffle),
        "remote": ("TPC-H, read through Hadoop", tpch(remote, {})),
        "csv": ("A scan of CSV", scan("csv")),
        "json": ("A scan of JSON", scan("json")),
        "write-parquet": ("A write of partitioned Parquet", write("parquet", "o_orderpriority")),
        "write-csv": ("A write of CSV", write("csv")),
        "calls": ("Spark's code for every row", calls),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of workloads; all by default")
    parser.add_argument("--scale", type=float, default=1, help="of TPC-H")
    parser.add_argument("--queries", nargs="+", help="of TPC-H, such as q3")
    parser.add_argument("--data", type=Path, help="a folder for TPC-H's tables")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the CSV and JSON files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        clock = LockClock(folder := Path(temporary))
        clock.check()
        settings = {
            "spark.driver.memory": "2g",
            "spark.stoker.worker.python": str(clock.python),
            "spark.stoker.worker.memory": "3g",
            "spark.stoker.minInputBytes": "0",
            "spark.hadoop.fs.viewfs.mounttable.data.link./root": "file:///",
        }
        with session(settings) as spark:
            known = workloads(spark, folder, options)
            print("| Name | Workload | Worker's seconds | Holding the lock | One process can use, in cores |")
            for name in options.names or known:
                title, run = known[name]
                run(True)
                share, seconds, _ = clock.measure(lambda run=run: run(False))
                print(f"| {name} | {title} | {seconds:.2f} | {share:.1%} | {1 / share:.0f} |", flush=True)


if __name__ == "__main__":
    main()
