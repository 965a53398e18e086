"""An application that runs for a long time."""

import gc

import pytest

import stoker
from tests import sessions
from tests.oracle import DISTRIBUTED, configured, place
from tests.queries import tables
from tests.system.processes import PLANNER, WORKER, started

MIB = 1 << 20
# Spark's own history of queries is cut short, since it would grow for the first thousand.
SETTINGS = {f"spark.{name}": "20" for name in ("sql.ui.retainedExecutions", "ui.retainedJobs", "ui.retainedStages")}


def run_queries(spark, folder, numbers):
    """No two are alike. Some are distributed, read text or write."""
    lines = spark.read.csv(str(folder / "lines.csv"), "k int, note string")
    for number in numbers:
        frame = spark.sql(f"SELECT k, sum(n + {number}) AS total FROM v GROUP BY k")
        with configured(spark, DISTRIBUTED if number % 20 == 1 else {}):
            if number % 20 == 2:
                frame.write.mode("overwrite").parquet(str(folder / "out"))
            else:
                frame = frame.join(lines, "k") if number % 20 == 3 else frame
                assert frame.collect()
        if number % 7 == 0:
            assert place(stoker.report(frame)) == "native"


def usage(spark):
    (worker,), (planner,) = started(WORKER), started(PLANNER)
    gc.collect()
    spark._jvm.System.gc()
    runtime = spark._jvm.Runtime.getRuntime()
    memory = [runtime.totalMemory() - runtime.freeMemory(), worker.memory_info().rss, planner.memory_info().rss]
    processes = (worker.parent(), worker, planner)
    return memory, [process.num_fds() for process in processes], [process.num_threads() for process in processes]


@pytest.mark.long
def test_resources_are_flat_after_2000_queries(tmp_path):
    spark = tables.register(sessions.session(**SETTINGS))
    (tmp_path / "lines.csv").write_text("".join(f"{k},a\n" for k in range(40)) + "odd,a\n")
    run_queries(spark, tmp_path, range(400))
    warm = usage(spark)
    run_queries(spark, tmp_path, range(400, 2000))
    late = usage(spark)
    print("memory, descriptors and threads of the JVM, the worker and the planner:", warm, late)
    for before, after, slack in zip(warm, late, (16 * MIB, 8, 12), strict=True):
        assert all(b - a <= slack for a, b in zip(before, after, strict=True)), (warm, late)
