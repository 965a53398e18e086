import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from stoker.cli import main
from stoker.launch import errors, jar

JAVA = """
import os, pathlib, sys
if sys.argv[1:] == ["-version"]:
    print('openjdk version "%s" 2025-04-15' % os.environ.get("FAKE_JAVA_VERSION", "17.0.15"), file=sys.stderr)
    sys.exit()
with open(os.environ["FAKE_BUILDS"], "a") as builds:
    print("build", file=builds)
pathlib.Path(sys.argv[sys.argv.index("-d") + 1]).write_text("a jar")
if "FAKE_COMPILE_ERROR" in os.environ:
    sys.exit(os.environ["FAKE_COMPILE_ERROR"])
"""

SPARK_SUBMIT = """
import json, os, sys
print(json.dumps({"arguments": sys.argv[1:], "python": os.environ.get("PYSPARK_PYTHON")}))
sys.exit(int(os.environ.get("FAKE_STATUS", 0)))
"""


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """Hides the developer's own Spark, and whatever a session in this process has exported."""
    for name in list(os.environ):
        if name.startswith(("SPARK_", "PYSPARK_")) or name in ("DEPLOY_MODE", "MASTER"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    errors.warn_plain_spark.cache_clear()


@dataclass
class Machine:
    """A Spark and a Java that only record how they are called, so that no JVM starts."""

    spark: Path
    cache: Path
    sources: Path
    build_log: Path

    @property
    def builds(self):
        return len(self.build_log.read_text().split())

    @property
    def jar(self):
        (built,) = self.cache.glob("*.jar")
        return built

    def install(self, version):
        for old in (self.spark / "jars").iterdir():
            old.unlink()
        (self.spark / "jars" / f"spark-core_2.13-{version}.jar").touch()

    def defaults(self, text):
        (self.spark / "conf" / "spark-defaults.conf").write_text(text, "utf-8")


def write_program(path, code):
    path.parent.mkdir(parents=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-ISc", code])} "$@"\n')
    path.chmod(0o755)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path / "my spark", tmp_path / "cache" / "stoker", tmp_path / "sources", tmp_path / "builds")
    write_program(machine.spark / "bin" / "spark-submit", SPARK_SUBMIT)
    write_program(tmp_path / "my java" / "bin" / "java", JAVA)
    for folder in (machine.spark / "jars", machine.spark / "conf", machine.sources):
        folder.mkdir()
    (machine.sources / "Bridge.scala").write_text("class Bridge")
    machine.build_log.touch()
    machine.install("4.3.0")
    monkeypatch.setattr(jar, "SOURCES", machine.sources)
    monkeypatch.setenv("SPARK_HOME", str(machine.spark))
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "my java"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(machine.cache.parent))
    monkeypatch.setenv("FAKE_BUILDS", str(machine.build_log))
    return machine


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def refused(self):
        """The one line with which the command gave up."""
        assert (self.status, self.out) == (2, "")
        (line,) = self.err.splitlines()
        return line


@pytest.fixture
def cli(capfd):
    """Runs the `stoker` command in this process."""

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capfd.readouterr())

    return run
