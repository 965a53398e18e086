"""Finds the Spark and the Java that a job will run on, as Spark's own scripts do."""

import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from stoker.launch.errors import StokerError, UnavailableError

OLDEST_SPARK = (3, 5)
NEWEST_SPARK = (4, 3)
KNOWN_SPARKS = "{}.{} to {}.{}".format(*OLDEST_SPARK, *NEWEST_SPARK)
OLDEST_JAVA = 17


@dataclass(frozen=True)
class Spark:
    home: Path

    @property
    def submit(self) -> Path:
        return self.home / "bin" / "spark-submit"

    @property
    def defaults_file(self) -> Path:
        return Path(os.environ.get("SPARK_CONF_DIR") or self.home / "conf") / "spark-defaults.conf"

    @property
    def jars(self) -> list[Path]:
        return sorted((self.home / "jars").glob("*.jar"))

    @property
    def version(self) -> str:
        """As in the name of Spark's core jar, with any vendor's suffix."""
        for jar in self.jars:
            if match := re.fullmatch(r"spark-core_[0-9.]+-([0-9]+\.[0-9]+\..*)", jar.stem):
                return match[1]
        raise UnavailableError(f"the Spark in {self.home} is an unknown build, without jars/spark-core_*.jar.")

    @property
    def release(self) -> tuple[int, int]:
        major, minor, _ = self.version.split(".", 2)
        return int(major), int(minor)


@dataclass(frozen=True)
class Java:
    executable: Path
    major: int


def find_spark() -> Spark:
    """`SPARK_HOME` where it is set, else the `pyspark` package."""
    if home := os.environ.get("SPARK_HOME"):
        spark = Spark(Path(home).absolute())
        if not spark.submit.is_file():
            raise StokerError(f"SPARK_HOME is {home}, which has no bin/spark-submit.")
        return spark
    spec = importlib.util.find_spec("pyspark")
    if spec and spec.origin:
        package = Path(spec.origin).parent
        # An install with PYSPARK_HADOOP_VERSION keeps its Spark in a subfolder.
        for spark in (Spark(package / "spark-distribution"), Spark(package)):
            if spark.submit.is_file():
                return spark
    raise StokerError("Spark was not found: set SPARK_HOME, or install pyspark.")


def find_java() -> Java:
    """`JAVA_HOME` where it is set, else `PATH`."""
    if home := os.environ.get("JAVA_HOME"):
        executable = shutil.which(Path(home) / "bin" / "java")
        if not executable:
            raise StokerError(f"Java was not found: JAVA_HOME is {home}, which has no bin/java.")
    elif not (executable := shutil.which("java")):
        raise StokerError(f"Java was not found: install Java {OLDEST_JAVA} or later, on PATH or under JAVA_HOME.")
    try:
        answer = subprocess.run([executable, "-version"], capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise StokerError(f"Java does not start: {error}") from None
    match = re.search(r'version "(?:1\.)?([0-9]+)', answer.stderr)
    if answer.returncode or not match:
        raise StokerError(f"Java does not start: {executable} said {(answer.stderr + answer.stdout).strip()!r}.")
    return Java(Path(executable).absolute(), int(match[1]))


def check_supported(spark: Spark, java: Java) -> None:
    if not OLDEST_SPARK <= spark.release <= NEWEST_SPARK:
        raise UnavailableError(f"{spark.home} holds Spark {spark.version}, and Stoker knows {KNOWN_SPARKS}.")
    if java.major < OLDEST_JAVA:
        # Spark 3 runs on older Javas without Stoker. Spark 4 would fail too, and less clearly.
        error = UnavailableError if spark.release < (4, 0) else StokerError
        raise error(f"{java.executable} is Java {java.major}, and Stoker needs {OLDEST_JAVA} or later.")


def use_own_pyspark(spark: Spark) -> None:
    """PySpark only drives a Spark of its own version, so another `SPARK_HOME` brings the PySpark that it ships."""
    if spark.version != importlib.metadata.version("pyspark"):
        sys.path[:0] = map(str, (spark.home / "python" / "lib").glob("*.zip"))
