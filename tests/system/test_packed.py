"""Jobs that run from an archive of `stoker pack`, beside an older Python that has no Stoker."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from stoker.launch.installation import find_spark
from tests import packed, sessions
from tests.entry.processes import ROOT, STOKER, run
from tests.system import standalone

pytestmark = pytest.mark.long

JOB = """
import json, sys
import stoker
from pyspark import SparkFiles
from pyspark.sql import SparkSession

spark = stoker.configure(SparkSession.builder.config("spark.plugins", "")).getOrCreate()
numbers = spark.range(1000).selectExpr("id % 2 AS k", "id", "timestamp_seconds(id) AS t")
numbers.write.mode("overwrite").parquet(sys.argv[1])
spark.read.parquet(sys.argv[1]).createTempView("numbers")

def answer(query):
    frame = spark.sql(query)
    rows, report = [list(row) for row in frame.collect()], stoker.report(frame)
    return [rows, bool(report.native_operators) and not report.spark_operators, report.reruns]

def node(_):
    import helper
    files = [open(SparkFiles.get(name)).read() for name in ("a.txt", "own/b.txt")]
    return [list(sys.version_info[:2]), helper.NAME, *files]

seen = {"sums": answer("SELECT k, sum(id) FROM numbers WHERE t >= timestamp_seconds(0) GROUP BY k ORDER BY k")}
if spark.conf.get("spark.stoker.udf.modules", ""):
    query = "SELECT max(shout(concat('a', k))) FROM numbers"
    seen["native"] = answer(query)
    spark.conf.set("spark.stoker.enabled", "false")
    seen["on Spark"] = answer(query)
    seen["node"] = spark.sparkContext.parallelize([0], 1).map(node).collect()[0]
print("seen", json.dumps(seen))
"""
SUMS = [[[0, 249500], [1, 250000]], True, []]
QUICK = {key: sessions.BASE[key] for key in sessions.BASE if "JavaOptions" in key or "ui." in key or "minInput" in key}


def options(settings):
    return [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]


def seen(done):
    return json.loads(done.stdout.partition("seen ")[2].splitlines()[0])


@pytest.fixture(autouse=True)
def node_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPARK_HOME", str(find_spark().home))
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PYSPARK_PYTHON", str(packed.bare_python()))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    Path("job.py").write_text(JOB)


@pytest.fixture(scope="module")
def unpacked():
    """Where any user can read it, and none can write."""
    with tempfile.TemporaryDirectory(prefix="stoker image ") as folder:
        run("tar", "-xzf", packed.archive(), "-C", folder)
        run("chmod", "755", folder)
        yield Path(folder)


def test_standalone_job_keeps_its_python_and_its_own_files(tmp_path):
    """The executors' environment is meant for the job's Python, and has a NumPy that would not load in ours."""
    for name, text in {
        "a.txt": "a",
        "own/b.txt": "b",
        "helper.py": "NAME = 'h'",
        "job/numpy.py": "raise ImportError",
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    shutil.make_archive("own", "gztar", "own")
    shutil.copy(ROOT / "tests/system/user_code/pricing.py", "job")
    Path("odd name #1").mkdir()
    shutil.copy(packed.archive(), "odd name #1")
    settings = QUICK | {
        "spark.stoker.archive": "odd name #1/stoker.tar.gz",
        "spark.stoker.udf.modules": "pricing",
        "spark.executorEnv.PYTHONHOME": packed.bare_python().parents[1],
        "spark.executorEnv.PYTHONPATH": tmp_path / "job",
    }
    own = ["--files", "a.txt", "--archives", "own.tar.gz#own", "--py-files", "helper.py"]
    planners = os.environ | {"PYTHONPATH": str(ROOT / "tests/system/user_code")}
    with standalone.cluster(tmp_path, [("127.0.0.1", "")]) as cluster:
        done = run(*STOKER, "submit", *options(settings | cluster), *own, "job.py", tmp_path / "data", env=planners)
    assert seen(done) == {
        "sums": SUMS,
        "native": [[["A1!"]], True, []],
        "on Spark": [[["A1!"]], False, []],
        "node": [[3, 10], "h", "a", "b"],
    }
