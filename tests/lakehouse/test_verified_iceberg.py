"""Shadow verification of natively encoded Iceberg files, and of the positions that a write deletes."""

import pytest

from tests.lakehouse.iceberg_twins import Twins
from tests.lakehouse.test_iceberg_writes import AWKWARD, MERGE, create
from tests.oracle import DISTRIBUTED
from tests.queries import tables

pytestmark = pytest.mark.long
VERIFY = {"spark.stoker.verify.fraction": "1"}


def assert_verified(report):
    assert report.metrics["verified"], report
    assert not report.reruns, report


def test_every_type_in_transformed_partitions(spark):
    query = f"SELECT * FROM ({AWKWARD}) WHERE id < 300"
    statement = create("PARTITIONED BY (bucket(2, k), truncate(1, s))", query)
    assert_verified(Twins(tables.register(spark)).run(statement, VERIFY, same_files=False))


@pytest.mark.parametrize(
    ("version", "mode", "settings"),
    [(2, "merge-on-read", DISTRIBUTED), (3, "merge-on-read", {}), (3, "copy-on-write", {})],
)
def test_changes_of_rows(spark, version, mode, settings):
    properties = {f"write.{kind}.mode": mode for kind in ("merge", "delete")} | {"format-version": version}
    twins = Twins(tables.register(spark)).on_spark(create("PARTITIONED BY (g)", **properties))
    for statement in (MERGE, "DELETE FROM {} WHERE k % 7 = 1"):
        assert_verified(twins.run(statement, VERIFY | settings, same_files=False))
