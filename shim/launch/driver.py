"""Where a job's driver runs, and what it lacks when that is on one of the nodes."""

import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from stoker.launch.names import BUILD_VARIABLE
from stoker.launch.package import Build

DEPLOY_MODE = "spark.submit.deployMode"
JAVA_OPTIONS = "spark.driver.extraJavaOptions"

_UPLOAD_PATH = "spark.kubernetes.file.upload.path"
_VARIABLES = {"yarn": "spark.yarn.appMasterEnv", "k8s": "spark.kubernetes.driverEnv"}
# Spark gives these to every JVM that it starts, but for a driver on a standalone worker.
_FOR_ARROW = (
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
    "-Dio.netty.tryReflectionSetAccessible=true",
)


def manager(properties: Mapping[str, str]) -> str:
    """`yarn`, `k8s`, `spark`, or else the whole master."""
    return properties.get("spark.master", "").partition(":")[0]


def in_cluster_mode(properties: Mapping[str, str]) -> bool:
    return properties.get(DEPLOY_MODE) == "cluster"


def local_path(location: str) -> Path | None:
    """None for a URI that names no file of this machine."""
    if location.startswith("file:"):
        return Path(unquote(urlsplit(location).path))
    return None if re.match("[a-zA-Z][a-zA-Z0-9+.-]*:/", location) else Path(location).absolute()


def driver_properties(user: Mapping[str, str]) -> dict[str, str]:
    if in_cluster_mode(user) and manager(user) in _VARIABLES:
        return {f"{_VARIABLES[manager(user)]}.{BUILD_VARIABLE}": str(Build.running())}
    if in_cluster_mode(user) and manager(user) == "spark":
        own = user.get(JAVA_OPTIONS, "")
        return {JAVA_OPTIONS: " ".join([*(option for option in _FOR_ARROW if option not in own), own]).strip()}
    return {}


def obstacle_to_files(user: Mapping[str, str], job: str) -> str | None:
    """Why the driver can't get this machine's files. A standalone job that is one of them implies a shared disk."""
    if in_cluster_mode(user) and manager(user) == "k8s" and not user.get(_UPLOAD_PATH):
        return f"a driver's pod gets no file from this machine unless {_UPLOAD_PATH} is set."
    if in_cluster_mode(user) and manager(user) == "spark" and not local_path(job):
        return "a standalone driver gets no file from this machine. Put Stoker's archive and jar beside the job's."
    return None
