"""Iceberg's own S3 client, with keys that only its catalog has. The client's jar needs a JVM of its own."""

import os
import subprocess
import sys

import pytest

from tests import downloads
from tests.integration import object_store
from tests.lakehouse import formats
from tests.lakehouse.test_iceberg_scans import BOTH, MERGE_ON_READ, ROWS, by_icebergs_reader, on_spark
from tests.oracle import compare


def read_from_s3(port):
    catalog = {
        "io-impl": "org.apache.iceberg.io.ResolvingFileIO",
        "client.region": "us-east-1",
        "s3.endpoint": f"http://127.0.0.1:{port}",
        "s3.path-style-access": "true",
        "s3.access-key-id": object_store.ACCESS_KEY,
        "s3.secret-access-key": object_store.SECRET_KEY,
    }
    spark = formats.session(**{f"spark.sql.catalog.ice.{key}": value for key, value in catalog.items()})
    on_spark(
        spark,
        "CREATE TABLE ice.db.t USING iceberg PARTITIONED BY (part)"
        f" TBLPROPERTIES ('write.data.path' = 's3://data/t', {MERGE_ON_READ}) AS {ROWS.format(0, 3000)}",
        "DELETE FROM ice.db.t WHERE id % 5 = 0",
    )
    report = compare(spark, "SELECT *, _file FROM ice.db.t WHERE _file LIKE 's3:%' ORDER BY id", variants=BOTH)
    assert not by_icebergs_reader(report)
    assert object_store.SECRET_KEY not in str(report)
    assert spark.sql("SELECT id FROM ice.db.t WHERE _file LIKE 's3:%'").count() == 2400


@pytest.mark.long
def test_files_come_through_icebergs_s3_client(tmp_path):
    jars = f"{os.environ['SPARK_DIST_CLASSPATH']}:{downloads.maven_jar('org.apache.iceberg:iceberg-aws-bundle:1.12.0')}"
    environment = os.environ | {"SPARK_DIST_CLASSPATH": jars, "AWS_EC2_METADATA_DISABLED": "true"}
    with object_store.seaweedfs(tmp_path) as port:
        program = f"from {__name__} import read_from_s3; read_from_s3({port})"
        subprocess.run([sys.executable, "-c", program], env=environment, check=True)
