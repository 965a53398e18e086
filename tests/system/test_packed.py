"""Jobs that run from an archive of `stoker pack`, beside an older Python that has no Stoker."""

import json
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest

from stoker.launch.cache import cache_folder
from stoker.launch.installation import find_spark
from stoker.launch.names import BUILD_VARIABLE
from stoker.launch.package import Build
from tests import packed, sessions, spark_versions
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
if "a.txt" in spark.conf.get("spark.files", ""):
    seen["node"] = spark.sparkContext.parallelize([0], 1).map(node).collect()[0]
print("planner", spark.conf.get("spark.stoker.python"))
print("seen", json.dumps(seen))
"""
SUMS = [[[0, 249500], [1, 250000]], True, []]
SHOUTS = {"native": [[["A1!"]], True, []], "on Spark": [[["A1!"]], False, []]}
QUICK = {key: sessions.BASE[key] for key in sessions.BASE if "JavaOptions" in key or "ui." in key or "minInput" in key}


def options(settings):
    return [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]


def seen(done):
    if copy := re.search("planner .*/(unpacked-[0-9-]+)/bin/python", done.stdout):
        shutil.rmtree(cache_folder() / copy[1])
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
    """Where any user can read it."""
    with tempfile.TemporaryDirectory(prefix="stoker-image-") as folder:
        run("tar", "-xzf", packed.archive(), "-C", folder)
        Path(folder).chmod(0o755)
        yield Path(folder)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def test_archive_has_this_stoker_and_no_pyspark(unpacked):
    code = """
import json, pkgutil, zoneinfo
import stoker.native.worker.server, stoker.planner.service
from stoker.launch.package import Build
found = [module.name for module in pkgutil.iter_modules() if module.name in ("pyspark", "pandas", "pip")]
print(json.dumps([str(Build.running()), found, str(zoneinfo.ZoneInfo("Asia/Tokyo"))]))
"""
    assert json.loads(run(unpacked / "bin/python", "-c", code).stdout) == [str(Build.running()), [], "Asia/Tokyo"]


def test_archive_refuses_the_job_of_another_stoker(unpacked):
    other = os.environ | {BUILD_VARIABLE: "stoker-0.0.1"}
    refusal = run(unpacked / "bin/python", "-m", "stoker.native.worker", env=other, status=1).stderr
    assert "the job came from stoker-0.0.1. Run `stoker pack` again." in refusal


def test_job_may_import_stoker_in_the_oldest_python_that_spark_accepts(unpacked):
    libraries = Path(spark_versions.environment("3.5")["SPARK_HOME"], "python", "lib").glob("*.zip")
    path = os.pathsep.join(map(str, [unpacked / "stoker.zip", *libraries]))
    code = "import stoker; print(stoker.configure.__name__, repr(stoker.Report(())) + stoker.report.__name__)"
    assert run(packed.bare_python("3.8"), "-Bc", code, env={"PYTHONPATH": path}).stdout == "configure report\n"


def test_standalone_job_keeps_its_python_and_its_own_files(tmp_path):
    """The executors' environment is meant for the job's Python, with libraries that would not load in ours."""
    write({"a.txt": "a", "own/b.txt": "b", "helper.py": "NAME = 'h'"})
    write({f"site/{name}.py": "raise ImportError" for name in ("numpy", "duckdb")} | {"site/pandas.py": "1 / 0"})
    project = '[project]\nname = "pricing"\nversion = "1"\ndependencies = ["spark-stoker", "six"]'
    module = (ROOT / "tests/system/user_code/pricing.py").read_text() + "\nimport six\n"
    write({"my udfs/pyproject.toml": project, "my udfs/pricing.py": module})
    shutil.make_archive("own", "gztar", "own")
    Path("odd name #1").mkdir()
    run(*STOKER, "pack", "./my udfs", "-o", "odd name #1/stoker.tar.gz", umask=0o077)
    with tarfile.open("odd name #1/stoker.tar.gz") as archive:
        assert [m.name for m in archive if not m.mode & 0o004 and not m.name.startswith("bin/conda")] == []
    settings = QUICK | {
        "spark.stoker.archive": "odd name #1/stoker.tar.gz",
        "spark.stoker.udf.modules": "pricing",
        "spark.executorEnv.PYTHONHOME": packed.bare_python().parents[1],
        "spark.executorEnv.PYTHONPATH": tmp_path / "site",
    }
    own = ["--files", "a.txt", "--archives", "own.tar.gz#own", "--py-files", "helper.py"]
    with standalone.cluster(tmp_path, [("127.0.0.1", "")]) as cluster:
        done = run(*STOKER, "submit", *options(settings | cluster), *own, "job.py", tmp_path / "data")
    assert seen(done) == {
        "sums": SUMS,
        **SHOUTS,
        "node": [[3, 10], "h", "a", "b"],
    }


def test_archive_submits_a_job_in_python_3_9_to_spark_3_5(unpacked, monkeypatch):
    """As on EMR 7.0, where no Python can run Stoker."""
    monkeypatch.setenv("SPARK_HOME", spark_versions.environment("3.5")["SPARK_HOME"])
    monkeypatch.setenv("PYSPARK_PYTHON", str(packed.bare_python("3.9")))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/system/user_code"))
    settings = QUICK | {"spark.stoker.archive": packed.archive(), "spark.stoker.udf.modules": "pricing"}
    done = run(unpacked / "bin/stoker", "submit", "--master", "local[2]", *options(settings), "job.py", "data")
    assert seen(done) == {"sums": SUMS, **SHOUTS}


def test_archive_runs_the_doctor(unpacked):
    done = run(unpacked / "bin/stoker", "doctor", "--master", "local[1]", *options(QUICK))
    assert "A test query: ran natively" in done.stdout


def test_planner_runs_from_the_archive_in_cluster_mode(tmp_path):
    """A standalone master takes only JVM programs in that mode, so Spark's own runner starts the job."""
    job = """
import importlib.util, json, sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
frame = spark.range(1000).groupBy().sum()
total, plan = frame.collect()[0][0], frame._jdf.queryExecution().executedPlan().toString()
children = spark._jvm.java.lang.ProcessHandle.current().children().toArray()
pythons = [child.info().command().orElse("") for child in children]
print("seen", json.dumps([total, "Stoker" in plan, sum("stoker-env" in name for name in pythons)]))
print("Stoker is", importlib.util.find_spec("stoker"))
"""
    write({"job.py": job})
    zipfile.ZipFile("job.jar", "w").close()
    settings = QUICK | {
        "spark.stoker.archive": packed.archive(),
        "spark.submit.deployMode": "cluster",
        "spark.standalone.submit.waitAppCompletion": "true",
        "spark.master.rest.enabled": "false",
        "spark.driver.host": "127.0.0.1",
    }
    runner = ["--class", "org.apache.spark.deploy.PythonRunner", tmp_path / "job.jar", tmp_path / "job.py", ""]
    with standalone.cluster(tmp_path, [("127.0.0.1", "")] * 2) as cluster:
        run(*STOKER, "submit", *options(settings | cluster), *runner)
    (driver,) = tmp_path.glob("*/driver-*")
    log = (driver / "stderr").read_text()
    assert (driver / "stdout").read_text() == "seen [499500, true, 1]\nStoker is None\n", log[-5000:]
    assert "plain Spark" not in log


def test_kubernetes_recipe_as_a_user_who_can_only_read(unpacked):
    """The Dockerfile's steps and the file's properties, in local mode. The user has no home, like the image's."""
    shutil.copy(run(unpacked / "bin/stoker", "jar").stdout.strip(), unpacked / "bridge.jar")
    recipe = (ROOT / "spark-conf/kubernetes.conf").read_text().replace("/opt/stoker", str(unpacked))
    with tempfile.TemporaryDirectory() as home:
        os.chdir(home)
        Path(home).chmod(0o777)
        write({"job.py": JOB, "recipe.conf": recipe.replace("# spark.submit.pyFiles", "spark.submit.pyFiles")})
        local = ["--master", "local[2]", "--deploy-mode", "client", "-c", "spark.stoker.worker.memory=1g"]
        command = [find_spark().submit, "--properties-file", "recipe.conf", *local, *options(QUICK), "job.py", "data"]
        user = {"user": "nobody", "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        assert seen(run(*command, env=os.environ | {"HOME": "/nonexistent"}, **user)) == {"sums": SUMS}


def test_doctor_checks_the_workers_of_an_archive():
    settings = QUICK | {"spark.stoker.archive": packed.archive(), "spark.submit.deployMode": "cluster"}
    found = run(*STOKER, "doctor", "--master", "local[1]", *options(settings)).stdout
    assert f"ok   Archive: {packed.archive().as_uri()}" in found
    assert "ok   A test query: ran natively" in found
