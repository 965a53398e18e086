import pytest

from tests.oracle import DISTRIBUTED, STOCK, answer, compare
from tests.queries import tables

pytestmark = pytest.mark.long
MERGE_ON_READ = ", ".join(f"'write.{kind}.mode' = 'merge-on-read'" for kind in ("delete", "update"))
KINDS = {
    "plain": ("delta PARTITIONED BY (b)", "native"),
    "vectors": ("delta TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')", "native"),
    "mapped": ("delta TBLPROPERTIES ('delta.columnMapping.mode' = 'name')", "native"),
    "ice.db.rows": (f"iceberg TBLPROPERTIES ('format-version' = '2', {MERGE_ON_READ})", "native"),
}


@pytest.mark.parametrize("name", KINDS)
def test_deleted_rows_never_come_back(spark, name):
    """Stoker is on while the table changes, so the format's own queries go through it too."""
    tables.register(spark)
    using, where = KINDS[name]
    spark.sql(f"CREATE TABLE {name} USING {using} AS SELECT id, g, n, s, ts, b FROM u")
    spark.sql(f"DELETE FROM {name} WHERE id % 3 = 0")
    spark.sql(f"UPDATE {name} SET s = 'new' WHERE g = 1")
    query = "SELECT id, sum(n), max(s), min(ts) FROM {} WHERE b GROUP BY id"
    compare(spark, query.format(name), where, variants=({}, DISTRIBUTED))
    source = "(SELECT id, n, IF(g = 1, 'new', s) s, ts, b FROM u WHERE id % 3 > 0)"
    assert sorted(answer(spark, query.format(name)).rows) == sorted(answer(spark, query.format(source), STOCK).rows)
    if name == "plain":
        compare(spark, query.format("plain VERSION AS OF 0"))
