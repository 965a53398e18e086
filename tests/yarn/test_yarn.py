"""Jobs on YARN that read and write HDFS. Their settings are the defaults, memory included, where a test names none."""

import itertools
import sys
from collections import defaultdict

import duckdb
import pyarrow as pa
import pytest
from pyarrow import orc, parquet

from stoker.answers.rows import exact_difference
from stoker.launch.installation import find_spark
from stoker.tpch import queries
from stoker.tpch.workload import sort_columns
from tests.oracle import STOCK, place
from tests.system.processes import wait_until
from tests.yarn import jobs
from tests.yarn.hadoop import NODES, USER
from tests.yarn.jobs import Step

pytestmark = pytest.mark.long
SCALE = 0.1
QUERIES = queries(SCALE)
MODES = ["client", "cluster"]
KINDS = ("o_orderkey + {}", "o_totalprice * {}", "concat(o_clerk, '{}')", "date_add(o_orderdate, {})")
WRITES = {
    "partitioned": ("SELECT *, year(l_shipdate) AS year FROM lineitem", ["year"]),
    "wide": (f"SELECT {', '.join(f'{KINDS[n % 4].format(n)} AS c{n}' for n in range(300))} FROM orders", []),
}
# At this scale a query is otherwise one task.
IN_STAGES = {"spark.stoker.singleTask.maxBytes": "0", "spark.stoker.task.bytes": "4m"}
OVERDRAWN = """
import time

held = b"x" * (1 << 30)
time.sleep(60)
"""


def steps(name, settings):
    writes = {own: Step(query, settings, f"{name}/{own}", keys) for own, (query, keys) in WRITES.items()}
    reads = {own: Step(text, settings) for own, text in QUERIES.items()}
    return {(name, own): step for own, step in (reads | writes).items()}


@pytest.fixture(scope="module")
def tpch(hadoop):
    return jobs.put_tpch(hadoop, SCALE)


@pytest.fixture(scope="module")
def outcomes(hadoop, tpch):
    """By the run's name and the step's. The applications must have lost no container and left nothing behind."""
    staged = {("stages", name): Step(text, IN_STAGES) for name, text in QUERIES.items()}
    found, kills = {}, hadoop.kills()
    by_mode = {"client": steps("client", {}) | steps("spark", STOCK), "cluster": steps("cluster", {}) | staged}
    for mode, own in by_mode.items():
        application = jobs.run(hadoop, tpch, own, mode)
        assert hadoop.kills() == kills
        assert not [event for event in application.events if event["Event"] == "SparkListenerExecutorRemoved"]
        wait_until(lambda: not hadoop.processes() and not any(hadoop.folder.glob("*/*/usercache/*/appcache/*")))
        found |= application.outcomes
    return found


def test_a_container_over_its_limit_is_killed(hadoop, tmp_path):
    (job := tmp_path / "overdrawn.py").write_text(OVERDRAWN)
    options = ["--deploy-mode=cluster", "--driver-memory=512m", f"--conf=spark.pyspark.python={sys.executable}"]
    kills = hadoop.kills()
    done = hadoop.submit(*options, job, launcher=[find_spark().submit])
    assert done.returncode
    assert "physical memory used" in done.stdout, done.stdout[-6000:]
    assert len(hadoop.kills()) == len(kills) + 1


@pytest.mark.parametrize("run", [*MODES, "stages"])
def test_tpch(outcomes, run):
    for name, text in QUERIES.items():
        wanted, got = outcomes["spark", name], outcomes[run, name]
        assert (place(wanted.report), place(got.report)) == ("spark", "native"), (name, got.report)
        assert exact_difference(wanted.answer, got.answer, sort_columns(text)) is None, name


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", WRITES)
def test_write(hadoop, outcomes, tmp_path, mode, name):
    def contents(run):
        assert hadoop.files.getFileStatus(hadoop.path(f"/user/{USER}/{run}/{name}/_SUCCESS")).getOwner() == USER
        table = duckdb.read_parquet(f"{hadoop.get(f'/user/{USER}/{run}/{name}', tmp_path / run)}/**/*.parquet")
        return table.description, table.query("t", "SELECT count(*), sum(hash(t)) FROM t").fetchall()

    assert place(outcomes[mode, name].report) == "native", outcomes[mode, name].report
    assert contents(mode) == contents("spark")


def test_tasks_run_where_their_blocks_are(hadoop, tmp_path):
    """Parquet is read by the worker, and ORC by Spark's reader. Each file is told by its number of rows."""
    tables, homes = {}, {}
    for rows, (node, writer) in enumerate(itertools.product(NODES, [parquet, orc]), 1001):
        kind = writer.__name__.rpartition(".")[2]
        writer.write_table(pa.table({"n": range(rows)}), tmp_path / "file")
        tables[f"t{rows}"], homes[rows] = f"{hadoop.url}/placed/{node}.{kind}", node
        hadoop.put(tmp_path / "file", tables[f"t{rows}"], nodes=[node])
    settings = {
        "spark.stoker.minInputBytes": "0",
        "spark.locality.wait": "1h",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "1h",
        "spark.executor.memory": "2500m",  # No node has room for two of these.
    }
    sums = {(name, turn): Step(f"SELECT sum(n) FROM {name}") for name in tables for turn in range(2)}
    application = jobs.run(hadoop, tables, sums, settings=settings)
    assert {place(own.report) for own in application.outcomes.values()} == {"native", "mixed"}
    ran = defaultdict(set)
    for task in (event for event in application.events if event["Event"] == "SparkListenerTaskEnd"):
        rows = task["Task Metrics"]["Input Metrics"]["Records Read"]
        ran[rows].add((task["Task Info"]["Host"], task["Task Info"]["Locality"]))
    assert {rows: ran[rows] for rows in homes} == {rows: {(node, "NODE_LOCAL")} for rows, node in homes.items()}
