"""Turns Stoker on for a `SparkSession.Builder`, in the Python that it is installed in."""

import os
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from stoker.launch.errors import StokerError, UnavailableError, warn_plain_spark
from stoker.launch.installation import find_spark
from stoker.launch.jar import bridge_jar
from stoker.launch.properties import has_plugin, stoker_properties
from stoker.launch.submission import Submission
from stoker.settings import Settings


def turn_on(builder: SparkSession.Builder) -> SparkSession.Builder:
    hook = builder.getOrCreate
    if not isinstance(hook, _Hook):
        hook = _Hook(builder, hook)
    hook.merge(launch=False)
    builder.getOrCreate = hook  # type: ignore[method-assign]
    return builder


class _Hook:
    """Stands in for one builder's `getOrCreate`, since only then are all the user's properties known."""

    def __init__(self, builder: SparkSession.Builder, get_or_create: Callable[[], SparkSession]) -> None:
        self._options = builder._options
        self._get_or_create = get_or_create
        self._added: dict[str, str] = {}
        self._replaced: dict[str, Any] = {}

    def __call__(self) -> SparkSession:
        self.merge(launch=True)
        return self._get_or_create()

    def merge(self, *, launch: bool) -> None:
        self._withdraw()
        own = {key: str(value) for key, value in self._options.items() if value is not None}
        Settings(own)
        try:
            self._added = _needed(own, launch=launch)
        except StokerError as error:
            if not isinstance(error, UnavailableError) and not _jvm_is_up():
                raise
            warn_plain_spark(str(error))
        self._replaced = {key: self._options[key] for key in self._added if key in self._options}
        self._options.update(self._added)

    def _withdraw(self) -> None:
        """Leaves the builder with only what the user set."""
        for key, value in self._added.items():
            if self._options.get(key) == value:
                del self._options[key]
                if key in self._replaced:
                    self._options[key] = self._replaced[key]
        self._added = {}


def _needed(own: Mapping[str, str], *, launch: bool) -> dict[str, str]:
    if _uses_connect(own):
        raise UnavailableError("a Spark Connect client can't add a plugin. Give the server `stoker conf`'s properties.")
    if context := SparkContext._active_spark_context:
        if not has_plugin(dict(context.getConf().getAll())):
            raise UnavailableError("a SparkContext is already running without the plugin. Stop it first.")
        return {}
    spark = find_spark()
    if _jvm_is_up():
        inherited = _jvm_properties(own)
    else:
        inherited = Submission.parse(shlex.split(os.environ.get("PYSPARK_SUBMIT_ARGS", ""))).properties(spark)
    Settings({**inherited, **own})
    jar = bridge_jar(spark)
    if launch:
        # Only the JVM knows all the jars: spark-submit adds those of spark.jars.packages as it starts.
        inherited = _jvm_properties(own)
        _add_to_driver(jar)
    return stoker_properties({**inherited, **own}, jar)


def _uses_connect(own: Mapping[str, str]) -> bool:
    default_mode = "connect" if os.environ.get("SPARK_CONNECT_MODE") == "1" else "classic"
    mode = own.get("spark.api.mode") or os.environ.get("SPARK_API_MODE") or default_mode
    return "spark.remote" in own or "SPARK_REMOTE" in os.environ or mode.lower() == "connect"


def _jvm_is_up() -> bool:
    """Whether a session has run in this process, or `spark-submit` started it."""
    return SparkContext._gateway is not None or "PYSPARK_GATEWAY_PORT" in os.environ


def _jvm_properties(own: Mapping[str, str]) -> dict[str, str]:
    """What a new context would inherit from the JVM, which starts here as it would without Stoker."""
    SparkContext._ensure_initialized(conf=SparkConf().setAll(list(own.items())))
    return dict(SparkConf().getAll())


def _add_to_driver(jar: Path) -> None:
    """`spark.jars` reaches a running JVM's executors, but not its driver. Adding a jar twice does no harm."""
    jvm: Any = SparkContext._jvm
    jvm.java.lang.Thread.currentThread().getContextClassLoader().addURL(jvm.java.io.File(str(jar)).toURI().toURL())
