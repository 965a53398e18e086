"""Stoker's processes give way to the others in their container. A small Python process stands for the JVM."""

import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import msgspec
import pytest

from stoker.native.container import ContainerGauge
from stoker.native.messages import Container, UserCodeLists
from stoker.planner.messages.calls import PlannerLaunch
from stoker.rewrite.ir import plans
from stoker.rewrite.policy import MIB
from tests.system.processes import wait_until
from tests.worker.process import Worker

CONTAINER = Container("YARN", heap=64, overhead=384, rounding=320, runs_python=True)
# Each line makes a child that holds so many MiB, as a Python UDF might, until the input closes.
JVM = """
import subprocess, sys
hold = "import sys; held = b'x' * (int(sys.argv[1]) << 20); print(flush=True); sys.stdin.read()"
children = [subprocess.Popen([sys.executable, "-c", hold, line], stdin=subprocess.PIPE) for line in sys.stdin]
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@pytest.fixture
def jvm():
    with subprocess.Popen([sys.executable, "-c", JVM], **PIPES) as running:
        yield running


def take(jvm, mebibytes):
    print(mebibytes, file=jvm.stdin, flush=True)
    jvm.stdout.readline()


@contextmanager
def planner(container):
    with subprocess.Popen([sys.executable, "-m", "stoker.planner"], stderr=subprocess.STDOUT, **PIPES) as process:
        print(
            msgspec.json.encode(PlannerLaunch("s", UserCodeLists(), container)).decode(), file=process.stdin, flush=True
        )
        yield process


def test_the_gauge_counts_the_jvms_descendants_alone(jvm):
    gauge = ContainerGauge(replace(CONTAINER, jvm=jvm.pid))
    take(jvm, 200)
    wait_until(lambda: 450 * MIB < gauge.headroom() < 500 * MIB)


def test_the_gauge_follows_a_limit_on_virtual_memory(jvm):
    gauge = ContainerGauge(replace(CONTAINER, jvm=jvm.pid, virtual_percent=25))
    assert gauge.headroom() > 0
    take(jvm, 200)
    wait_until(lambda: gauge.headroom() < 0)


@pytest.mark.long
def test_an_idle_worker_ends_when_python_needs_its_memory(jvm, tmp_path):
    with Worker(tmp_path / "worker", replace(CONTAINER, jvm=jvm.pid)) as worker:
        take(jvm, 200)
        assert worker.run(plans.Range(0, 10, 1)).rows == 10
        take(jvm, 500)
        assert worker.process.wait(60) == 1


@pytest.mark.long
def test_the_planner_leaves_a_full_container_and_does_not_come_back(jvm):
    container = replace(CONTAINER, jvm=jvm.pid)
    with planner(container) as first:
        assert first.stdout.readline().strip().isdigit()
        take(jvm, 700)
        assert first.wait(60) == 1
    with planner(container) as second:
        assert "raise spark.driver.memoryOverhead" in second.stdout.readline()
