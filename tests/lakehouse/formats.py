"""The releases of Delta and Iceberg for each Spark, and a session that has both."""

import json
import subprocess
import sys

from tests import downloads, sessions, spark_versions
from tests.lakehouse import other_readers

JARS = {
    "4.1": (
        "io.delta:delta-spark_4.1_2.13:4.4.1",
        *(
            f"io.delta:delta-{part}:4.4.1"
            for part in ("storage", "kernel-api", "kernel-defaults", "kernel-unitycatalog")
        ),
        *(f"io.unitycatalog:unitycatalog-{part}:0.6.0" for part in ("client", "hadoop")),
        "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0",
    ),
    "3.5": (
        "io.delta:delta-spark_2.12:3.3.2",
        "io.delta:delta-storage:3.3.2",
        "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.12.0",
    ),
}
READERS = {"delta": "deltalake", "iceberg": "pyiceberg"}
VARIABLE = "STOKER_TEST_LAKEHOUSE"
SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension,"
    "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.ice.type": "hadoop",
    "spark.sql.catalog.ice.warehouse": f"{sessions.SCRATCH}/iceberg",
    "spark.databricks.delta.snapshotPartitions": "1",
}


def environment(release):
    """Variables under which that Spark's driver and executors find the jars."""
    jars = ":".join(str(downloads.maven_jar(name)) for name in JARS[release])
    return spark_versions.environment(release) | {"SPARK_DIST_CLASSPATH": jars, VARIABLE: release}


def session(**settings):
    return sessions.session(**SETTINGS | settings)


def by_other_reader(using, folders, conditions, key, columns="*"):
    """For each table, its `rows` and the `keys` that meet each condition, or else the reader's `refusal`."""
    packages = {"PYTHONPATH": str(downloads.python_packages(READERS[using], READERS[using]))}
    question = json.dumps([list(map(str, folders)), using, list(conditions), key, columns])
    return json.loads(subprocess.check_output([sys.executable, other_readers.__file__, question], env=packages))


def ids_by_other_reader(using, folder, conditions):
    (found,) = by_other_reader(using, [folder], conditions, "id", "id")
    assert "refusal" not in found, found
    return found["keys"]
