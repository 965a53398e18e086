"""How the launcher ships an archive. The archives here hold only their manifest."""

import ast
import dataclasses
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import javaproperties
import pytest

from stoker.commands import submit
from stoker.launch import package
from stoker.launch.archive import MANIFEST
from stoker.launch.driver import local_path
from stoker.launch.installation import find_spark
from stoker.launch.package import Build
from stoker.launch.properties import PLUGIN
from stoker.launch.submission import Submission
from tests.entry.processes import ROOT

PACKED = "./stoker-env/bin/python"
ARCHIVE = "-c spark.stoker.archive=stoker.tar.gz"
K8S = "--master k8s://cluster.example --deploy-mode cluster"


def write_archive(name="stoker.tar.gz", script="exit 0", **changes):
    manifest = json.dumps(dataclasses.asdict(Build.running()) | changes)
    with tarfile.open(name, "w:gz") as archive:
        for path, text in {MANIFEST: manifest, "bin/python": f"#!/bin/sh\n{script}"}.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return Path(name).absolute().as_uri()


@pytest.fixture(autouse=True)
def archive(machine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_archive()


@pytest.fixture
def submitted(cli, monkeypatch):
    """The properties that Spark would read from what `stoker submit` gives it."""

    def properties(line):
        given = []
        monkeypatch.setattr(submit.os, "execve", lambda _, words, __: given.extend(words[1:]))
        outcome = cli("submit", *line.split())
        return Submission.parse(given).properties(find_spark()) if given else outcome.refused()

    return properties


@pytest.mark.parametrize("own", ["--archives own.zip#own", "-c spark.archives=own.zip#own"])
def test_joins_the_users_archives(submitted, archive, own):
    given = submitted(f"--master spark://master.example {own} {ARCHIVE} job.py")
    assert given["spark.archives"] == f"own.zip#own,{archive}#stoker-env"
    assert (given["spark.stoker.python"], given["spark.stoker.worker.python"]) == (sys.executable, PACKED)
    assert not any("pyspark" in key or "pyFiles" in key for key in given)


def test_yarn_carries_it_and_runs_the_planner_from_it(submitted, archive):
    own = "--archives a.zip -c spark.yarn.dist.archives=b.zip"
    given = submitted(f"--master yarn --deploy-mode cluster {own} {ARCHIVE} job.py")
    assert (given["spark.archives"], given["spark.yarn.dist.archives"]) == ("a.zip", f"b.zip,{archive}#stoker-env")
    assert given["spark.stoker.python"] == PACKED
    assert given["spark.yarn.appMasterEnv.STOKER_BUILD"] == given["spark.executorEnv.STOKER_BUILD"]


def test_keeps_only_the_copies_that_are_new_or_in_use(submitted, machine):
    def unpack(number):
        write_archive(f"{number}.tar.gz")
        given = submitted(f"-c spark.stoker.archive={number}.tar.gz -c spark.stoker.udf.modules=own job.py")
        return Path(given["spark.stoker.python"]).parents[1]

    copies = [unpack(number) for number in range(6)]
    assert all(copy.exists() for copy in copies)
    with subprocess.Popen([shutil.copy("/bin/cat", copies[0] / "bin")], stdin=subprocess.PIPE):
        for number, copy in enumerate(copies):
            os.utime(copy, (number, number))
        copies.append(unpack(6))
    assert set(machine.cache.glob("unpack*/")) == {copies[0], *copies[4:]}


def test_an_archive_that_submits_leaves_a_local_job_its_python(cli, monkeypatch, tmp_path):
    Path(MANIFEST).touch()
    Path("job.py").write_text("import stoker")
    given = []
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setenv("PYTHONTZPATH", str(tmp_path / "share/zoneinfo"))
    monkeypatch.setattr(submit.os, "execve", lambda _, *rest: given.extend(rest))
    cli("submit", "job.py", "--conf", "a b")
    words, environment = given
    assert not environment.keys() & {"PYSPARK_PYTHON", "PYTHONTZPATH"}
    assert words[-3:] == ["job.py", "--conf", "a b"]
    assert f"spark.submit.pyFiles={package.python_file().as_uri()}" in words


def test_the_environment_may_name_the_cluster(submitted, monkeypatch):
    monkeypatch.setenv("MASTER", "yarn")
    monkeypatch.setenv("DEPLOY_MODE", "cluster")
    assert submitted(f"{ARCHIVE} job.py")["spark.stoker.python"] == PACKED
    assert submitted(f"--deploy-mode client {ARCHIVE} job.py")["spark.stoker.python"] == sys.executable


def test_conf_is_stable_and_submit_adapts_it(machine, cli, submitted, archive):
    printed = cli("conf", "--archive", "stoker.tar.gz").out
    assert javaproperties.loads(printed)["spark.archives"] == f"{archive}#stoker-env"
    machine.defaults(printed)
    assert cli("conf").out == printed
    given = submitted("--master yarn --deploy-mode cluster job.py")
    assert (given["spark.archives"], given["spark.yarn.dist.archives"]) == ("", f"{archive}#stoker-env")
    assert given["spark.stoker.python"] == PACKED


@pytest.mark.parametrize("change", ["stoker", "sources", "python", "duckdb", "pyarrow"])
def test_another_stokers_archive_is_refused(submitted, cli, change):
    write_archive(**{change: "other"})
    assert "Run `stoker pack` again" in submitted(f"{ARCHIVE} job.py")
    assert "Run `stoker pack` again" in cli("conf", "--archive", "stoker.tar.gz").refused()
    assert "FAIL Archive" in cli("doctor", *ARCHIVE.split()).out


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.tar.gz", "can't be read: No such file"),
        ("text.tar.gz", "is not an archive that `stoker pack` made"),
        ("other.tar.gz", "is not an archive that `stoker pack` made"),
        ("cut.tar.gz", "is not an archive that `stoker pack` made"),
        ("stoker.tar.gz#env", "must name one .tar.gz file"),
        ("local:///opt/stoker.tar.gz", "Spark does not unpack"),
    ],
)
def test_bad_archive(submitted, name, message):
    Path("text.tar.gz").write_text("text")
    Path("cut.tar.gz").write_bytes(Path("stoker.tar.gz").read_bytes()[:40])
    with tarfile.open("other.tar.gz", "w:gz") as other:
        other.add("text.tar.gz")
    assert message in submitted(f"-c spark.stoker.archive={name} job.py")


def test_pod_needs_a_way_to_get_the_files(submitted, archive, caplog):
    assert "spark.kubernetes.file.upload.path" in submitted(f"{K8S} {ARCHIVE} local:///job.py")
    assert "spark.plugins" not in submitted(f"{K8S} local:///job.py")
    assert "plain Spark" in caplog.text
    given = submitted(f"{K8S} {ARCHIVE} -c spark.kubernetes.file.upload.path=s3a://bucket job.py")
    assert (given["spark.archives"], given["spark.stoker.python"]) == (f"{archive}#stoker-env", PACKED)


def test_image_that_has_stoker_is_left_alone(submitted):
    file = ROOT / "spark-conf" / "kubernetes.conf"
    assert submitted(f"--properties-file {file} local:///job.py") == javaproperties.loads(file.read_text())


def test_standalone_driver_gets_copies_that_it_can_reach(machine, submitted):
    cluster = "--master spark://master.example --deploy-mode cluster"
    assert "beside the job's" in submitted(f"{cluster} {ARCHIVE} hdfs:///job.jar")
    jar = f"hdfs:///{machine.jar.name}"
    given = submitted(f"{cluster} --jars {jar} -c spark.stoker.archive=hdfs:///stoker.tar.gz hdfs:///job.jar")
    assert (given["spark.jars"], given["spark.archives"]) == (jar, "hdfs:///stoker.tar.gz#stoker-env")
    assert given["spark.plugins"] == PLUGIN


def test_standalone_driver_gets_the_options_that_arrow_needs(submitted):
    given = submitted("--master spark://master.example --deploy-mode cluster --driver-java-options=-Down job.jar")
    first, *_, last = given["spark.driver.extraJavaOptions"].split()
    assert (first, last) == ("--add-opens=java.base/java.nio=ALL-UNNAMED", "-Down")


def test_job_gets_the_package_on_plain_spark_too(submitted, monkeypatch):
    monkeypatch.setenv("FAKE_COMPILE_ERROR", "error")
    Path("job.py").write_text("import stoker")
    assert submitted(f"{ARCHIVE} job.py").keys() == {"spark.stoker.archive", "spark.submit.pyFiles"}


def test_planner_gets_the_packages_of_native_udfs_if_the_archive_runs_here(machine, submitted):
    line = f"{ARCHIVE} -c spark.stoker.udf.modules=pricing job.py"
    python = Path(submitted(line)["spark.stoker.python"])
    assert (python.parents[2], python.read_text()) == (machine.cache, "#!/bin/sh\nexit 0")
    write_archive(script="exit 126")
    assert submitted(line)["spark.stoker.python"] == sys.executable


@pytest.mark.parametrize(
    ("text", "needs"),
    [
        ("import sys\nimport stoker\n", True),
        ("import sys, stoker", True),
        ("from stoker import report", True),
        ("try:\n    import stoker\nexcept ImportError: pass", False),
        ("import stokers  # import stoker", False),
    ],
)
def test_only_a_job_that_needs_the_package_gets_it(submitted, text, needs):
    Path("job.py").write_text(text)
    own, *added = submitted(f"--py-files own.py {ARCHIVE} job.py")["spark.submit.pyFiles"].split(",")
    assert own == "own.py"
    assert [zipfile.ZipFile(local_path(file)).namelist() for file in added] == [list(package.files())] * needs


@pytest.mark.parametrize("name", ["__init__", "causes", "launch/entry", "launch/names", "reporting", "settings"])
def test_what_a_job_imports_has_the_syntax_of_python_3_8(name):
    tree = ast.parse(package.files()[f"stoker/{name}.py"], feature_version=(3, 8))
    assert "from __future__ import annotations" in map(ast.unparse, tree.body)


@pytest.mark.parametrize(
    ("output", "message"),
    [("stoker.zip", "ends in .tar.gz"), ("absent/stoker.tar.gz", "can't be written: No such file")],
)
def test_bad_output(cli, output, message):
    assert message in cli("pack", "-o", output).refused()


def test_failed_pack_leaves_the_old_archive_and_no_litter(machine, cli, tmp_path):
    before = set(tmp_path.iterdir()), Path("stoker.tar.gz").read_bytes()
    assert "can't be fetched from the conda channel" in cli("pack", "--channel", (tmp_path / "no").as_uri()).refused()
    assert (set(tmp_path.iterdir()) - {machine.cache.parent}, Path("stoker.tar.gz").read_bytes()) == before
    assert not list(machine.cache.glob("packing-*"))
