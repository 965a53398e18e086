"""Scans and writes on a real S3 server. `test_launch.py` runs this."""

import socket
import socketserver
import threading
import time
from contextlib import suppress

import pytest

import stoker
from tests import sessions
from tests.integration.object_store import SECRET_KEY, s3a_settings, seaweedfs
from tests.oracle import DISTRIBUTED, STOCK, answer, assert_same_rows, compare, configured, place
from tests.queries import tables

FEW_RETRIES = {"fs.s3a.attempts.maximum": "1", "fs.s3a.retry.limit": "1", "fs.s3a.retry.interval": "10ms"}
REFUSAL = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Relay(socketserver.BaseRequestHandler):
    """Passes requests on, after `server.fault` has seen them. That may delay one, or refuse it by giving true."""

    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.target)) as target, suppress(OSError):
            threading.Thread(target=self.answer, args=(target,), daemon=True).start()
            while data := self.request.recv(1 << 16):
                if data.startswith(b"GET /data/t/part") and self.server.fault():
                    self.request.sendall(REFUSAL)
                    break
                target.sendall(data)

    def answer(self, target):
        with suppress(OSError):
            while data := target.recv(1 << 16):
                self.request.sendall(data)


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    with (
        seaweedfs(tmp_path_factory.mktemp("s3")) as port,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay,
    ):
        relay.target, relay.fault, relay.daemon_threads = port, lambda: False, True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay
        sessions.stop()
        relay.shutdown()


@pytest.fixture(scope="module")
def spark(relay):
    settings = s3a_settings(relay.server_address[1]) | FEW_RETRIES
    spark = tables.register(sessions.session(**{f"spark.hadoop.{key}": value for key, value in settings.items()}))
    with configured(spark, STOCK):
        spark.table("t").write.parquet("s3a://data/t")
    return spark


def totals(spark, path="s3a://data/t"):
    table = spark.read.parquet(path)
    return lambda: table.groupBy("s").agg({"n": "sum", "r": "max"})


def test_scan(spark):
    report = compare(spark, totals(spark), variants=({}, DISTRIBUTED))
    assert SECRET_KEY not in str(report)


def test_write_with_awkward_partition_values(spark):
    frame = spark.sql("SELECT id, n, s FROM v WHERE s <> ''")
    frame.write.partitionBy("s").parquet("s3a://data/by s")
    assert place(stoker.report(frame)) == "native"
    compare(spark, lambda: spark.read.parquet("s3a://data/by s"))
    assert_same_rows(frame.collect(), answer(spark, lambda: spark.read.parquet("s3a://data/by s"), STOCK).rows)


def test_csv(spark):
    spark.sql("SELECT id, s, d FROM t").write.csv("s3a://data/csv", compression="gzip")
    compare(spark, lambda: spark.read.csv("s3a://data/csv", "id long, s string, d date"))


def test_slow_object(spark, relay, monkeypatch):
    monkeypatch.setattr(relay, "fault", lambda: time.sleep(0.5))
    compare(spark, totals(spark))


def test_failing_object(spark, relay, monkeypatch):
    with configured(spark, STOCK):
        spark.table("t").write.mode("overwrite").parquet("s3a://data/t")  # so that nothing has read these yet
    table = spark.read.schema(spark.table("t").schema).parquet("s3a://data/t")
    monkeypatch.setattr(relay, "fault", lambda: True)
    wanted = answer(spark, lambda: table.select("id"), STOCK).error
    compare(spark, lambda: table.select("id"), "rerun", raises=wanted or "an error")


def test_vanished_object(spark):
    spark.table("v").write.parquet("s3a://data/gone")
    query = totals(spark, "s3a://data/gone")
    compare(spark, query)
    path = spark._jvm.org.apache.hadoop.fs.Path("s3a://data/gone")
    path.getFileSystem(spark._jsc.hadoopConfiguration()).delete(path, True)
    compare(spark, query, "rerun", raises=answer(spark, query, STOCK).error or "an error")
