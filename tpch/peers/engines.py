"""Sets up one engine as its own docs advise, and runs its work. `Contestant` starts this, and tells its protocol."""

import atexit
import importlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from stoker.answers.rows import Rows
from stoker.launch.errors import StokerError
from stoker.launch.installation import find_spark, use_own_pyspark
from stoker.launch.names import JARS, items
from stoker.tpch.data import register

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

TIME_ZONE = "spark.sql.session.timeZone"
COMET_SPARK = (4, 1)
_PACKAGES = "spark.jars.packages"
_COMET = "org.apache.datafusion:comet-spark-spark4.1_2.13:1.2.0"
# Those in the suites' queries that DuckDB spells another way.
_SPARK_FUNCTIONS = r"""
CREATE MACRO regexp_like(text, pattern) AS regexp_matches(text, pattern);
CREATE MACRO regexp_replace(text, pattern, new) AS
    system.main.regexp_replace(text, pattern, replace(new, '$', '\'), 'g');
"""


@dataclass(frozen=True)
class Rig:
    """What every engine gets. `memory` is in MiB, and `properties` are for the engines that run in Spark."""

    tables: dict[str, str]
    cores: int
    memory: int
    properties: dict[str, str]


@dataclass(frozen=True)
class Job:
    """A PySpark job's module and the folder of its data. With `generate`, it makes that many rows there instead."""

    module: str
    data: str
    generate: int | None = None


Work = str | Job
Engine = Callable[[Work, str], Rows]  # It is given an empty folder for what a job writes.


def _on_session(builder: "SparkSession.Builder", rig: Rig) -> Engine:
    spark = builder.getOrCreate()
    register(spark, rig.tables)

    def run(work: Work, out: str) -> Rows:
        if isinstance(work, str):
            return spark.sql(work).collect()
        job = importlib.import_module(work.module)
        if work.generate:
            job.generate(spark, work.data, work.generate)
            return []
        rows: Rows = job.run(spark, work.data, out).collect()
        return rows

    return run


def _builder(rig: Rig, heap_share: float, own: dict[str, str]) -> "SparkSession.Builder":
    use_own_pyspark(find_spark())
    from pyspark.sql import SparkSession

    shared: dict[str, Any] = {
        "spark.master": f"local[{rig.cores}]",
        "spark.driver.memory": f"{int(rig.memory * heap_share)}m",
        "spark.sql.shuffle.partitions": str(4 * rig.cores),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.config(map=shared | own | rig.properties)


def _spark(rig: Rig) -> Engine:
    return _on_session(_builder(rig, 1, {}), rig)


def _stoker(rig: Rig) -> Engine:
    builder = _builder(rig, 0.25, {"spark.stoker.worker.memory": f"{rig.memory * 3 // 4}m"})
    from stoker import configure

    return _on_session(configure(builder), rig)


def _comet(rig: Rig) -> Engine:
    import pyarrow as pa
    import pyarrow.parquet as pq

    own = {
        "spark.plugins": "org.apache.spark.CometPlugin",
        "spark.shuffle.manager": "org.apache.spark.sql.comet.execution.shuffle.CometShuffleManager",
        "spark.comet.exec.forceShuffledHashJoin": "true",
        "spark.memory.offHeap.enabled": "true",
        "spark.memory.offHeap.size": f"{rig.memory * 2 // 3}m",
    }
    builder = _builder(rig, 1 / 3, own)
    if not any("comet-spark" in jar for jar in items(rig.properties, JARS)):
        builder = builder.config(_PACKAGES, ",".join([*items(rig.properties, _PACKAGES), _COMET]))
    engine = _on_session(builder, rig)
    # If its library does not load, Comet only logs that, and this would time plain Spark.
    pq.write_table(pa.table({"n": [1]}), "probe.parquet")
    if "Comet" not in engine("EXPLAIN SELECT * FROM parquet.`./probe.parquet`", "")[0][0]:
        raise StokerError("its plans hold no operator of Comet's")
    return engine


def _sail(rig: Rig) -> Engine:
    os.environ["SAIL_EXECUTION__DEFAULT_PARALLELISM"] = str(rig.cores)
    os.environ["SAIL_RUNTIME__MEMORY_POOL__TYPE"] = "fair"
    os.environ["SAIL_RUNTIME__MEMORY_POOL__FAIR__MAX_SIZE"] = str(rig.memory << 20)
    use_own_pyspark(find_spark())
    from pysail.spark import SparkConnectServer
    from pyspark import __version__
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    atexit.register(server.stop)  # This also holds the server, which would stop if it were collected.
    builder = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}")
    if zone := rig.properties.get(TIME_ZONE):
        builder = builder.config(TIME_ZONE, zone)
    try:
        builder.getOrCreate().sql("SELECT 1").collect()
    except PySparkException as error:  # It tells no more than that the session is not running.
        advice = f"Sail may not know PySpark {__version__}; point SPARK_HOME at an older Spark, such as 4.1."
        raise StokerError(f"{advice} It said: {error}") from None
    return _on_session(builder, rig)


def _duckdb(rig: Rig) -> Engine:
    import duckdb

    limits: dict[str, Any] = {"threads": rig.cores, "memory_limit": f"{rig.memory * 4 // 5}MiB"}
    database = duckdb.connect(config=limits | {"temp_directory": tempfile.gettempdir()})
    database.execute("SET GLOBAL parquet_metadata_cache = true")
    database.execute(_SPARK_FUNCTIONS)
    for name, path in rig.tables.items():
        database.read_parquet(path).create_view(name)
    return lambda query, _: database.sql(str(query).replace("`", '"')).fetchall()


ENGINES = {"stoker": _stoker, "spark": _spark, "duckdb": _duckdb, "sail": _sail, "comet": _comet}


def _plain(value: object) -> float | str:
    return float(value) if isinstance(value, Decimal) else str(value)


def _failure(error: Exception) -> dict[str, Any]:
    return {"failure": " ".join(str(error).split())[:200] or type(error).__name__}


def _answer(engine: Engine, message: str | dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as out:
        began = time.perf_counter()
        try:
            answer: dict[str, Any] = {"rows": engine(message if isinstance(message, str) else Job(**message), out)}
        except Exception as error:  # Each engine has errors of its own.
            answer = _failure(error)
        return answer | {"seconds": time.perf_counter() - began}


def main() -> None:
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # Whatever an engine prints goes to the log.
        try:
            engine = ENGINES[sys.argv[1]](Rig(**json.loads(sys.stdin.readline())))
        except Exception as error:
            print(json.dumps(_failure(error)), file=answers, flush=True)
            return
        print("{}", file=answers, flush=True)
        for line in sys.stdin:
            print(json.dumps(_answer(engine, json.loads(line)), default=_plain), file=answers, flush=True)


if __name__ == "__main__":
    main()
