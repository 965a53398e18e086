"""Stoker as a user installs it, outside the checkout."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests import spark_versions
from tests.entry.processes import ROOT, STOKER, run

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    copy = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgSign=false"]
    for step in (["init"], ["add", "."], ["commit", "--message", "Copy the tree"]):
        run(*git, *step)
    return copy


def environment(folder):
    run(sys.executable, "-m", "venv", folder)
    return Path(folder).absolute() / "bin"


def run_tpch(command, scale, *options):
    run(*command, "tpch", "--scale", scale, "--json", "out.json", "--conf", "spark.stoker.minInputBytes=0", *options)
    results = json.loads(Path("out.json").read_text())
    assert [(query["equal"], query["where"]) for query in results["queries"]] == [(True, "native")] * 22
    return results


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_tpch(repository, tmp_path, monkeypatch, source):
    programs = environment("my venv")
    url = repository.as_uri().replace("file://", "git+file://localhost")  # an older pip insists on a host
    if source == "wheel":
        run(programs / "python", "-m", "pip", "wheel", "--no-deps", repository)
        (wheel,) = tmp_path.glob("*.whl")
        url = wheel.as_uri()
    run(programs / "python", "-m", "pip", "install", "--no-compile", f"spark-stoker[tpch] @ {url}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert run_tpch([programs / "stoker"], "0.1")["scale"] == 0.1
    shutil.rmtree(programs.parent)  # a gigabyte, which pytest would keep


@pytest.fixture
def spark_3_5(monkeypatch):
    """Spark 3.5 as SPARK_HOME, beside the installed pyspark."""
    monkeypatch.setenv("SPARK_HOME", spark_versions.environment("3.5")["SPARK_HOME"])


@pytest.mark.usefixtures("spark_3_5")
def test_tpch_on_spark_3_5():
    assert run_tpch(STOKER, "0.01", "--data", "data")["spark_version"].startswith("3.5.")


@pytest.mark.usefixtures("spark_3_5")
def test_submit_on_spark_3_5():
    Path("job.py").write_text("""
import stoker
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
spark.range(10).write.parquet("numbers")
frame = spark.read.parquet("numbers").selectExpr("sum(id)")
print("seen", spark.version[:3], frame.collect()[0][0], bool(stoker.report(frame).native_operators))
""")
    assert "seen 3.5 45 True" in run(*STOKER, "submit", "-c", "spark.stoker.minInputBytes=0", "job.py").stdout
