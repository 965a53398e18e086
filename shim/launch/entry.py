"""`stoker.configure`. This module also runs in a job's own Python, which may be 3.8 and have none of our libraries."""

from __future__ import annotations

import os
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from stoker.launch.names import ARCHIVES, BUILD_VARIABLE, JARS, PLUGINS, YARN_ARCHIVES, items
from stoker.settings import Settings


def configure(builder: SparkSession.Builder) -> SparkSession.Builder:
    """Adds Stoker's properties to the builder, and returns it.

    The user's own jars and plugins are kept, also those set on the builder afterwards. Raises `SettingError` for a
    misspelt or invalid `spark.stoker.*` property, and `StokerError` where Spark itself could not start.
    """
    if not _came_with_the_job():
        from stoker.launch.session import turn_on

        return turn_on(builder)
    get_or_create = builder.getOrCreate

    def keeping_stoker() -> SparkSession:
        own = {key: str(value) for key, value in builder._options.items() if value is not None}
        Settings(own)
        if "PYSPARK_GATEWAY_PORT" in os.environ:  # A Spark Connect client has no JVM.
            SparkContext._ensure_initialized()
            submitted = dict(SparkConf().getAll())
            for key in own.keys() & {PLUGINS, JARS, ARCHIVES, YARN_ARCHIVES}:
                ours = [item for item in items(submitted, key) if "stoker" in item]
                builder._options[key] = ",".join(dict.fromkeys([*items(own, key), *ours]))
        return get_or_create()

    builder.getOrCreate = keeping_stoker  # type: ignore[method-assign]
    return builder


def _came_with_the_job() -> bool:
    """Whether this module is in the zip that the job was submitted with, or the driver is on one of the nodes."""
    return not Path(__file__).exists() or BUILD_VARIABLE in os.environ
