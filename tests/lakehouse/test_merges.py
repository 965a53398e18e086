"""Each statement changes one table with Stoker off and its twin with Stoker on. Rows and metrics must agree."""

import itertools

import pytest

import stoker
from stoker.causes import STORES_VECTORS
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, configured

VERIFIED = {"spark.stoker.verify.fraction": "1"}
ROWS = """
    SELECT id k, IF(id % 11 = 0, NULL, id * 3) v, named_struct('a', id % 5, 'b', concat('b', id)) n, int(id % 2) p
    FROM range(0, 3000, 1, 2)"""
CHANGES = """
    SELECT IF(id % 97 = 0, NULL, id * 3) k, IF(id % 13 = 0, NULL, id * 10 - 500) v, int(id * 3 % 2) p,
        named_struct('a', id, 'b', string(NULL)) n, IF(id % 7 = 0, 'D', 'U') op, id seq FROM range(0, 1500, 1, 2)"""
LATEST = "(SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY seq DESC) r FROM changes) WHERE r = 1)"
MERGE = f"MERGE INTO {{}} t USING {LATEST} s ON t.k = s.k "
UPSERT = f"""{MERGE} WHEN MATCHED AND s.op = 'D' THEN DELETE WHEN MATCHED AND s.v > t.v THEN UPDATE SET *
    WHEN NOT MATCHED AND s.op <> 'D' THEN INSERT *"""
SYNC = f"""{MERGE} WHEN MATCHED AND soundex(t.n.b) = 'B000' AND s.seq % 2 = 0 THEN UPDATE SET v = 100 div (s.seq + 1)
    WHEN NOT MATCHED BY SOURCE AND t.k % 10 = 1 THEN DELETE
    WHEN NOT MATCHED BY SOURCE AND t.v > 6000 THEN UPDATE SET v = t.v - 1"""
INSERT = f"""{MERGE} WHEN NOT MATCHED AND s.op = 'D' AND s.v > 0 THEN INSERT *
    WHEN NOT MATCHED AND s.seq < 700 THEN INSERT (k, v, n, p) VALUES (s.k, -1, s.n, 0)"""
TWICE = "MERGE INTO {} t USING changes s ON t.k = s.k div 6 WHEN MATCHED AND s.seq > 20 THEN UPDATE SET v = s.v"
UPDATE = "UPDATE {} SET v = v + 1 WHERE v % 4 = 0"
DELETE = "DELETE FROM {} WHERE v % 5 = 0"
# These depend on the time, or on how rows are cut into files.
VARYING = ("Time", "Bytes", "Files", "Vectors", "Partitions", "numTargetRowsCopied", "numCopiedRows")
_numbers = itertools.count()


@pytest.fixture(autouse=True)
def changes(spark, tmp_path):
    with configured(spark, STOCK):
        spark.sql(CHANGES).write.parquet(f"{tmp_path}/changes")
    spark.read.parquet(f"{tmp_path}/changes").createOrReplaceTempView("changes")


class Twins:
    def __init__(self, spark, using, partitioned=True, **properties):
        self.spark, self.is_delta, self.properties = spark, using == "delta", properties
        self.names = [f"{'' if self.is_delta else 'ice.db.'}merged{next(_numbers)}" for _ in range(2)]
        pairs = ", ".join(f"'{key}' = '{value}'" for key, value in {"made": "here", **properties}.items())
        layout = "PARTITIONED BY (p)" * partitioned
        with configured(spark, STOCK):
            for name in self.names:
                spark.sql(f"CREATE TABLE {name} USING {using} {layout} TBLPROPERTIES ({pairs}) AS {ROWS}")

    def _state(self, name, skipped):
        sql = self.spark.sql
        if self.is_delta:
            last = sql(f"DESCRIBE HISTORY {name} LIMIT 1").first()
            metrics = {k: v for k, v in last.operationMetrics.items() if not any(part in k for part in skipped)}
        else:
            summary = sql(f"SELECT summary FROM {name}.snapshots ORDER BY committed_at DESC").first().summary
            metrics = {
                k: v for k, v in summary.items() if k.startswith("spark.merge") or k.endswith("position-deletes")
            }
        rows = sql(f"SELECT * FROM {name}").collect()
        if "delta.enableChangeDataFeed" in self.properties:
            feed = sql(f"SELECT * FROM table_changes('{name}', {last.version})")
            rows += feed.drop("_commit_timestamp").collect()
            rows += sql(f"SELECT k, _metadata.row_commit_version FROM {name}").collect()
        return metrics, sorted(map(repr, rows))

    def run(self, statement, settings=None, skipped=VARYING):
        """The report of the statement's run with Stoker."""
        stock, own = self.names
        with configured(self.spark, (settings or {}) | STOCK):
            wanted = self.spark.sql(statement.format(stock)).collect(), self._state(stock, skipped)
        with configured(self.spark, settings or {}):
            frame = self.spark.sql(statement.format(own))
            result, report = frame.collect(), stoker.report(frame)
        with configured(self.spark, STOCK):
            assert (result, self._state(own, skipped)) == wanted
        assert not any(reason.startswith("bug") for reason in (*report.reasons, *report.reruns)), report
        return report

    def natively(self, statement, settings=None, skipped=VARYING):
        report = self.run(statement, settings, skipped)
        assert report.native_operators, report
        assert not report.reruns, report
        assert not any(name.endswith(("Join", "Window", "MergeRows")) for name in report.spark_operators), report
        return report

    def fails(self, statement, condition, settings=None):
        for name, own in zip(self.names, (STOCK, settings or {}), strict=True):
            with configured(self.spark, own), pytest.raises(Exception, match=condition):
                self.spark.sql(statement.format(name))


def _modes(mode):
    return {f"write.{kind}.mode": mode for kind in ("delete", "update", "merge")}


@pytest.mark.runs("MatchedTwice")
def test_an_upsert_into_iceberg(spark):
    assert "MergeRows" in Twins(spark, "iceberg", **_modes("merge-on-read")).natively(UPSERT).native_operators


@pytest.mark.long
@pytest.mark.parametrize(("mode", "partitioned"), [("merge-on-read", False), ("copy-on-write", True)])
def test_iceberg(spark, mode, partitioned):
    twins = Twins(spark, "iceberg", partitioned, **_modes(mode))
    twins.natively(UPSERT, VERIFIED)
    twins.natively(INSERT)
    assert twins.run(UPSERT, FORCE_RERUN).reruns
    twins.natively(SYNC, DISTRIBUTED)
    for settings in ({}, DISTRIBUTED):
        twins.fails(TWICE, "MERGE_CARDINALITY_VIOLATION", settings)
    twins.run(UPDATE)
    twins.run(DELETE)


@pytest.mark.long
def test_delta_rewrites_files(spark):
    twins = Twins(spark, "delta")
    every_count = VARYING[:-2]  # The twins' files still hold the same rows.
    twins.natively(UPSERT, VERIFIED, every_count)
    twins.natively(SYNC, DISTRIBUTED, every_count)
    twins.natively(INSERT)
    assert twins.run(UPSERT, FORCE_RERUN).reruns
    twins.fails(TWICE, "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE")
    twins.natively(UPDATE)
    twins.natively(DELETE)


@pytest.mark.long
def test_delta_with_vectors_a_change_feed_and_row_tracking(spark):
    features = {f"delta.enable{name}": "true" for name in ("DeletionVectors", "ChangeDataFeed", "RowTracking")}
    twins = Twins(spark, "delta", partitioned=False, **features)
    twins.natively(UPSERT, {"spark.databricks.delta.schema.autoMerge.enabled": "true"})
    twins.natively("MERGE INTO {} t USING changes s ON t.k = s.k div 60 WHEN MATCHED THEN DELETE")
    assert twins.natively(UPDATE).causes == [STORES_VECTORS]


@pytest.mark.long
def test_seeded_numbers_in_a_clause_meet_sparks_rows(spark):
    twins = Twins(spark, "delta")
    twins.run(f"{MERGE} WHEN MATCHED THEN UPDATE SET v = bigint(rand(7) * 1000)")


@pytest.mark.long
@pytest.mark.parametrize("using", ["delta", "iceberg"])
def test_in_each_batch_of_a_stream(spark, tmp_path, using):
    twins, reports = Twins(spark, using), []

    def upsert(batch, _):
        batch.createOrReplaceTempView("changes")
        twins.spark = batch.sparkSession
        reports.append(twins.natively(UPSERT))

    rows = spark.readStream.schema(spark.table("changes").schema).parquet(f"{tmp_path}/changes")
    writer = rows.writeStream.foreachBatch(upsert).option("checkpointLocation", f"{tmp_path}/progress")
    writer.trigger(availableNow=True).start().awaitTermination()
    assert len(reports) == 1
