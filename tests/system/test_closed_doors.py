"""What others on the machine, and readers of logs and reports, can get at."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
import psutil

from stoker.native.messages import Ask
from tests import sessions
from tests.oracle import answer, compare, configured, place
from tests.queries import tables
from tests.system.processes import WORKER, started, wait_until


def test_a_tasks_file_server_needs_its_secret_and_ends_with_the_task(spark, tmp_path):
    (tmp_path / "a.csv").write_text("1\n")
    compare(spark, lambda: spark.read.csv(str(tmp_path), "id long"))
    (worker,) = started(WORKER)

    def listening():
        return {link.laddr for link in worker.parent().net_connections() if link.status == psutil.CONN_LISTEN}

    before = listening()
    frame = spark.read.csv(str(tmp_path), "id long").crossJoin(spark.range(10**12).toDF("n")).where("n % 7 = id")
    with ThreadPoolExecutor() as pool:
        pool.submit(frame.count)
        try:
            wait_until(lambda: len(listening() - before) == 2)  # The planner's, and the task's.
            for host, port in listening() - before:
                assert host.endswith("127.0.0.1")
                request, reply = msgspec.json.encode(Ask("parse")), b""
                with socket.create_connection(("127.0.0.1", port), timeout=30) as link, suppress(ConnectionResetError):
                    link.sendall(b"0" * 64 + len(request).to_bytes(4, "big") + request + b"\0\0\0\2" + b"1\n")
                    reply = link.recv(100)
                assert reply == b""
        finally:
            spark.sparkContext.cancelAllJobs()
    wait_until(lambda: listening() == before)


def test_redaction_applies_to_plans_and_reports(spark, capsys):
    query = "SELECT count(*) FROM t WHERE s <> 'token-123'"
    with configured(tables.register(spark), {"spark.sql.redaction.string.regex": "token-[0-9]+"}):
        report = str(compare(spark, query))
        for mode in ("simple", "formatted"):
            spark.sql(query).explain(mode)
    for text in (report, capsys.readouterr().out):
        assert "(redacted)" in text
        assert "token-123" not in text


def test_log_holds_no_literal_and_no_secret(tmp_path):
    spark = tables.register(sessions.session(**{"spark.app.name": "a planner that is not yet connected"}))
    with sessions.logging_to(spark, tmp_path / "log", "info"):
        for settings in ({}, {"spark.stoker.noJob.maxBytes": "0"}):
            assert place(answer(spark, "SELECT count_if(s <> 'token-123') FROM t", settings).report) == "native"
    log = (tmp_path / "log").read_text()
    assert "FragmentRDD" in log
    assert not re.search("token-123|[0-9a-f]{60}", log)
