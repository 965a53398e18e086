"""`stoker report` on real event logs."""

import json
import shutil

import pytest

from stoker.cli import main
from tests import sessions
from tests.oracle import FORCE_RERUN, configured
from tests.queries import tables

NAME = "<b>nightly</b> \x1b[31m é"
NATIVE = "SELECT g, sum(n) FROM t GROUP BY g"


def logged(folder, **settings):
    logging = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": folder.as_uri(), "spark.app.name": NAME}
    spark = tables.register(sessions.session(**logging, **settings))
    spark.sql(NATIVE).collect()
    spark.sql("SELECT g, max(id) FROM t WHERE rand(1) < 0.5 GROUP BY g").collect()
    with configured(spark, FORCE_RERUN):
        spark.sql(NATIVE).collect()
    spark.table("v").rdd.count()
    spark.sql(f"CREATE TABLE totals USING parquet LOCATION '{folder}/.totals' AS SELECT id FROM v")
    sessions.stop()
    (log,) = (path for path in folder.iterdir() if not path.name.startswith("."))
    return log


@pytest.fixture(scope="module")
def plain_log(tmp_path_factory):
    settings = {"spark.eventLog.compress": "false", "spark.eventLog.rolling.enabled": "false"}
    return logged(tmp_path_factory.mktemp("logs"), **settings)


@pytest.fixture
def report(capsys):
    def run(log, kind="json"):
        assert main(["report", str(log), "--format", kind]) == 0
        text = capsys.readouterr().out
        return json.loads(text) if kind == "json" else text

    return run


def check(receipt):
    assert receipt["gaps"] == []
    assert 0 < receipt["native_seconds"] < receipt["seconds"]
    assert [(cause["reason"], cause["count"]) for cause in receipt["reruns"]] == [
        ("spark.stoker.debug.forceRerun is set", 1)
    ]
    (chance,) = (cause for cause in receipt["stayed"] if "rand" in cause["reason"])
    assert chance["reason"].startswith("the function rand")
    assert "a hash of a key" in chance["remedy"]
    costs = [cause["estimated_seconds"] for cause in receipt["stayed"]]
    assert costs == sorted(costs, reverse=True)
    accounted = receipt["native_seconds"] + sum(costs) + receipt["reruns"][0]["estimated_seconds"]
    assert accounted == pytest.approx(receipt["seconds"])


def test_three_formats(plain_log, report):
    check(report(plain_log))
    text, page = report(plain_log, "text"), report(plain_log, "html")
    assert "Seconds (estimate)" in text
    assert "\x1b" not in text
    assert "<svg" in page
    assert "&lt;b&gt;nightly" in page
    assert not any(word in page for word in ("<b>", "<script", "src=", "href="))


def test_a_write_is_listed_with_its_queries(plain_log, report):
    (change,) = report(plain_log)["changes"]
    assert change["statement"] == {"kind": "write", "table": "spark_catalog.default.totals", "format": "parquet"}
    assert 0 < change["native_seconds"] < change["seconds"]
    assert f"Write on spark_catalog.default.totals (parquet): query {change['queries'][0]}" in report(plain_log, "text")


def test_a_log_from_before_tables_were_named(plain_log, report, tmp_path):
    lines = plain_log.read_text().splitlines(keepends=True)
    (tmp_path / "old").write_text("".join(line for line in lines if "StokerStatement" not in line))
    assert report(tmp_path / "old") == report(plain_log) | {"changes": []}


def test_regions_metrics_are_in_the_log(plain_log):
    assert "number of row groups skipped" in plain_log.read_text()


def test_truncated_log(plain_log, report, tmp_path):
    (tmp_path / "cut").write_bytes(plain_log.read_bytes()[:-3000])
    assert "it stops before the application's end" in report(tmp_path / "cut")["gaps"]
    assert "truncated" in report(tmp_path / "cut", "text")


@pytest.mark.parametrize("codec", ["zstd", *(pytest.param(name, marks=pytest.mark.long) for name in ("lz4", "snappy"))])
def test_compressed_rolling_log(report, tmp_path, codec):
    settings = {"compress": "true", "compression.codec": codec, "rolling.enabled": "true"}
    log = logged(tmp_path, **{f"spark.eventLog.{key}": value for key, value in settings.items()})
    check(report(log))
    (first,) = log.glob("events_1_*")
    third = shutil.copy(first, first.with_name(first.name.replace("events_1", "events_3")))
    third.write_bytes(first.read_bytes()[:-300])
    assert "some of its files are missing" in report(log)["gaps"]


def test_log_without_stoker(report, tmp_path, monkeypatch):
    monkeypatch.setattr("stoker.configure", lambda builder: builder.config("spark.plugins", ""))
    log = logged(tmp_path, **{"spark.eventLog.compress": "false"})
    receipt = report(log)
    assert (receipt["with_stoker"], receipt["native_seconds"]) == (False, 0)
    assert [query["eligible"] for query in receipt["queries"]].count("wholly") >= 3
    assert "Estimate:" in report(log, "text")


@pytest.mark.parametrize(
    ("content", "message"), [(None, "there is no event log"), (b"\x89PNG\n", "holds no Spark events")]
)
def test_no_log(tmp_path, capsys, content, message):
    if content:
        (tmp_path / "log").write_bytes(content)
    assert main(["report", str(tmp_path / "log")]) == 2
    assert message in capsys.readouterr().err
