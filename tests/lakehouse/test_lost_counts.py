"""A region beneath one of Delta's counters loses its blocks, when some of its rows have been counted."""

import pytest

from tests.lakehouse import formats
from tests.oracle import STOCK, configured
from tests.system.losses import KEYS, SEVERAL_TASKS, TOTALS, removing_shuffle_files, struck, totals

pytestmark = pytest.mark.long


@pytest.mark.parametrize("adaptive", ["true", "false"])
def test_merge_counts_each_source_row_once(tmp_path, adaptive):
    spark = formats.session(**{"spark.master": "local[1]", "spark.default.parallelism": "4"})
    table = f"delta.`{tmp_path}/table`"
    with configured(spark, STOCK):
        spark.sql(f"CREATE TABLE {table} USING delta AS SELECT id k, 0L total FROM range(0, {KEYS}, 1, 1)")
    frame, spoil = totals(spark, tmp_path)
    struck(frame, tmp_path, spoil, removing_shuffle_files()).createOrReplaceTempView("changes")
    settings = {"spark.databricks.delta.merge.materializeSource": "none", "spark.sql.adaptive.enabled": adaptive}
    with configured(spark, SEVERAL_TASKS | settings):
        spark.sql(f"MERGE INTO {table} t USING changes s ON t.k = s.k WHEN MATCHED THEN UPDATE SET *")
    assert (tmp_path / "struck").exists()
    with configured(spark, STOCK):
        metrics = spark.sql(f"DESCRIBE HISTORY {table} LIMIT 1").first().operationMetrics
        assert sorted(spark.table(table).collect()) == TOTALS
    assert (metrics["numSourceRows"], metrics["numTargetRowsUpdated"]) == (str(KEYS), str(KEYS))
