"""A command's report has the queries inside it, and names its table."""

import pytest

import stoker
from stoker.receipt.event_log import EventLog
from stoker.receipt.summary import summarise
from tests import sessions
from tests.lakehouse import formats

pytestmark = pytest.mark.long
MERGE = """MERGE INTO {} t USING (SELECT id * 2 id, id v FROM range(90)) s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
TABLES = {"delta": "spark_catalog.default.reported", "iceberg": "ice.db.reported"}


def named(report):
    assert report.native_operators, report
    assert report.statement, report
    assert not any(name.endswith(("Command", "AsSelect", "V1")) for name in report.spark_operators), report
    return report.statement.kind, report.table, report.format


def test_statements_in_reports_and_in_the_event_log(tmp_path):
    logging = {"enabled": "true", "dir": tmp_path.as_uri(), "compress": "false"}
    spark = formats.session(**{f"spark.eventLog.{key}": value for key, value in logging.items()})
    frame, wanted = spark.range(100).selectExpr("id", "id % 7 v"), []
    for using, table in TABLES.items():
        frame.writeTo(table).using(using).create()
        reports = [stoker.report(frame)]
        more = spark.sql("SELECT id v, id + 500 id FROM range(9)")
        more.writeTo(table).append()
        reports.append(stoker.report(more))
        for statement in (MERGE, "UPDATE {} SET v = 0 WHERE id % 3 = 0", "DELETE FROM {} WHERE id % 5 = 0"):
            result = spark.sql(statement.format(table))
            result.show()
            reports.append(stoker.report(result))
        wanted += [(kind, table, using) for kind in ("write", "write", "MERGE", "UPDATE", "DELETE")]
        assert list(map(named, reports)) == wanted[-5:]
        assert str(reports[2]).startswith(f"MERGE on {table} ({using})\n")
        assert any(name.endswith("Join") for name in reports[2].native_operators)
        assert len(reports[2].roots) == (3 if using == "delta" else 1), reports[2]
    sessions.stop()

    (log,) = (path for path in tmp_path.iterdir() if not path.name.startswith("."))
    changes = sorted(summarise(EventLog(log)).changes, key=lambda change: change.queries)
    assert [(own.statement.kind, own.statement.table, own.statement.format) for own in changes] == wanted
    assert len(changes[2].queries) >= 3
    assert all(change.native_seconds for change in changes)


def test_a_path_loses_its_secrets_and_a_merge_is_found_by_its_source(spark, tmp_path):
    frame, path = spark.range(100).selectExpr("id", "id % 7 v"), f"{tmp_path}/copy_of://user:se/cret@bucket/t"
    frame.write.option("token", "secret").save(path, "delta")
    assert named(stoker.report(frame)) == ("write", f"{tmp_path}/copy_of://bucket/t", "delta")
    for path, shown in (
        (f"file://{tmp_path}/me@work/t", f"file://{tmp_path}/me@work/t"),
        (f"{tmp_path}/copy_of://user:secret@bucket/t?token=a@secret", f"{tmp_path}/copy_of://"),
    ):
        frame.write.save(path, "delta")
        assert stoker.report(frame).table == shown

    frame.write.save(f"{tmp_path}/t", "delta")
    source = spark.range(50).selectExpr("id", "id v")
    table = spark._jvm.io.delta.tables.DeltaTable.forPath(spark._jsparkSession, f"{tmp_path}/t").alias("t")
    table.merge(source.alias("s")._jdf, "t.id = s.id").whenMatched().updateAll().execute()
    assert named(stoker.report(source)) == ("MERGE", f"file:{tmp_path}/t", "delta")
