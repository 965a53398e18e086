"""What a launcher and the job that it starts both know of. This module also runs on Python 3.8."""

from __future__ import annotations

from collections.abc import Mapping

PLUGINS = "spark.plugins"
JARS = "spark.jars"
ARCHIVES = "spark.archives"
YARN_ARCHIVES = "spark.yarn.dist.archives"
PYTHON_FILES = "spark.submit.pyFiles"
# On the nodes, it names the Stoker that submitted the job.
BUILD_VARIABLE = "STOKER_BUILD"


def items(properties: Mapping[str, str], key: str) -> list[str]:
    return [item.strip() for item in properties.get(key, "").split(",") if item.strip()]
