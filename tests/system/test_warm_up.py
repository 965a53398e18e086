"""The made-up query that is planned in the background. It runs once in a JVM, so this starts one."""

import subprocess
import sys

import pytest

JOB = """
import pathlib, sys
from tests import sessions

spark = sessions.session()
jvm, context = spark._jvm, spark.sparkContext._jsc.sc()

def warming():
    threads = jvm.Thread.getAllStackTraces().keySet().toArray()
    return [thread for thread in threads if thread.getName() == "stoker warm-up"]

with sessions.logging_to(spark, pathlib.Path(sys.argv[1]), "debug"):
    assert not warming()
    spark.range(1)
    assert (threads := warming())
    for thread in threads:
        thread.join()
context.listenerBus().waitUntilEmpty()
assert context.dagScheduler().numTotalJobs() == 0
assert spark._jsparkSession.sharedState().statusStore().executionsCount() == 0
"""


@pytest.mark.long
def test_it_follows_the_first_frame_to_its_end_and_shows_nowhere(tmp_path):
    subprocess.run([sys.executable, "-c", JOB, str(tmp_path / "log")], check=True)
    log = (tmp_path / "log").read_text()
    assert "The warm-up ended early" not in log
    assert "Stoker l" not in log
