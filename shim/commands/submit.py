"""Becomes `spark-submit`, with Stoker's properties merged into the user's."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from stoker.launch.archive import runs_from_archive
from stoker.launch.driver import local_path, obstacle_to_files
from stoker.launch.errors import StokerError, UnavailableError, warn_plain_spark
from stoker.launch.installation import Spark, find_spark
from stoker.launch.jar import bridge_jar
from stoker.launch.names import JARS, PYTHON_FILES, items
from stoker.launch.package import python_file
from stoker.launch.properties import has_plugin, stoker_properties
from stoker.launch.submission import Submission
from stoker.settings import ARCHIVE, Settings


def run(arguments: list[str]) -> NoReturn:
    spark = find_spark()
    submission = Submission.parse(arguments)
    user = submission.properties(spark)
    Settings(user)
    if submission.application:  # --help, --version, --kill and --status have none
        job, needed = submission.application[0], {}
        is_packed = user.get(ARCHIVE.key) or runs_from_archive()
        try:
            # First, since such a job needs the package even on plain Spark.
            if is_packed and not obstacle_to_files(user, job) and _imports_stoker(job):
                needed[PYTHON_FILES] = ",".join([*items(user, PYTHON_FILES), python_file().as_uri()])
            needed |= _needed(user, bridge_jar(spark), job)
        except UnavailableError as error:
            warn_plain_spark(str(error))
        if needed:
            arguments = submission.arguments(needed)
    try:
        os.execve(spark.submit, [str(spark.submit), *arguments], _environment(spark, user))
    except OSError as error:
        raise StokerError(f"{spark.submit} does not start: {error.strerror}.") from None


def _needed(user: Mapping[str, str], jar: Path, job: str) -> dict[str, str]:
    needed = stoker_properties(user, jar)
    if obstacle := obstacle_to_files(user, job):
        if ARCHIVE.key in needed and local_path(needed[ARCHIVE.key]):
            raise StokerError(obstacle)
        if local_path(items(needed, JARS)[-1]):
            if not has_plugin(user):
                raise UnavailableError(obstacle)
            # The user has set Stoker up on the cluster, as in an image.
            return {key: value for key, value in needed.items() if key != JARS and ARCHIVE.key in needed}
    return needed


def _imports_stoker(job: str) -> bool:
    """Whether a job's own file can't start without the package. No other job's Python is given it."""
    path = local_path(job)
    if not path or path.suffix != ".py" or not os.access(path, os.R_OK):
        return False
    return bool(re.search(rb"(?m)^(import +([\w. ]+, *)*|from +)stoker\b", path.read_bytes()))


def _environment(spark: Spark, user: Mapping[str, str]) -> dict[str, str]:
    """A local job gets this Python unless the user chose one, so that it can import `stoker`.

    A cluster's Python is left alone: this one may not exist there, and the driver's must match the executors'.
    An archive's Python is never the job's, since it lacks the job's libraries.
    """
    environment = {**os.environ, "SPARK_HOME": str(spark.home)}
    local = user.get("spark.master", "local").startswith("local")
    if runs_from_archive():
        if environment.get("PYTHONTZPATH", "").startswith(f"{sys.prefix}/"):
            del environment["PYTHONTZPATH"]
    elif local and "PYSPARK_DRIVER_PYTHON" not in environment and "spark.pyspark.driver.python" not in user:
        environment.setdefault("PYSPARK_PYTHON", sys.executable)
    return environment
