"""Sessions with the shuffle manager and the file system of `user_code/Environment.scala`."""

from functools import cache
from pathlib import Path

from pyspark import SparkContext

from stoker.launch import jar, session
from stoker.launch.installation import find_java, find_spark
from tests import sessions

STRICT_KRYO = {
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.kryo.registrationRequired": "true",
}


@cache
def classes():
    source, built = Path(__file__).parent / "user_code" / "Environment.scala", Path(sessions.SCRATCH, "environment.jar")
    jar._build({source.name: source.read_bytes()}, find_spark(), find_java(), built)
    if not SparkContext._jvm:
        sessions.session()
    session._add_to_driver(built)
    return str(built)


def flaky_files():
    return {
        "spark.executor.extraClassPath": classes(),
        "spark.hadoop.fs.flaky.impl": "org.apache.spark.testing.FlakyFileSystem",
    }


def odd_session(**settings):
    """Its Kryo refuses every class that Spark has not registered, and a task may fail once."""
    own = {
        "spark.master": "local[2,2]",
        "spark.shuffle.manager": "org.apache.spark.testing.OddShuffleManager",
        "spark.executor.extraClassPath": classes(),
        "spark.hadoop.fs.slow.impl": "org.apache.spark.testing.SlowFileSystem",
    }
    return sessions.session(**own | STRICT_KRYO | settings)
