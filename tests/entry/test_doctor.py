"""`stoker doctor`."""

import json
from pathlib import Path

import pytest

from stoker import __version__
from stoker.commands.doctor import executor_findings
from stoker.native.messages import Container, Executor
from stoker.native.worker import probe
from stoker.rewrite.ir.fragments import WorkerOptions
from tests.entry.processes import STOKER, run

GIB = 1 << 30
HEALTHY = {"python": "3.11.2", "stoker": __version__, "budget": GIB, "room": 2 * GIB, "folder": "/scratch"}
HEALTHY |= {"free": 50 * GIB, "engine": None, "gpu": None, "share": 4 * GIB, "executor": {"cores": 2}}


@pytest.mark.parametrize(
    ("variable", "value", "subject"),
    [
        ("FAKE_JAVA_VERSION", "11.0.2", "Java"),
        ("SPARK_HOME", "/no/such", "Spark"),
        ("FAKE_COMPILE_ERROR", "no", "Bridge"),
    ],
)
def test_broken_installation(machine, cli, monkeypatch, variable, value, subject):
    monkeypatch.setenv(variable, value)
    outcome = cli("doctor")
    *_, fault, remedy = outcome.out.splitlines()
    assert (outcome.status, fault.split(":")[0], remedy.split(":")[0].strip()) == (1, f"FAIL {subject}", "To mend it")


def test_misspelt_setting(machine, cli):
    assert "Did you mean spark.stoker.enabled?" in cli("doctor", "-c", "spark.stoker.enabeld=true").out


@pytest.mark.parametrize(
    ("change", "subjects"),
    [
        ({}, []),
        ({"stoker": "0.0.1"}, ["Python"]),
        ({"budget": 3 * GIB}, ["Memory"]),
        ({"budget": GIB // 8, "engine": "too little"}, ["Memory"]),
        ({"engine": "a module can't be imported"}, ["Engine"]),
        ({"free": 1000}, ["Spill"]),
        ({"gpu": "no GPU could be opened"}, ["GPU"]),
    ],
)
def test_executor(change, subjects):
    findings = executor_findings({"executor": "1", "facts": json.dumps(HEALTHY | change)}, WorkerOptions("cudf"))
    assert [finding.subject.split()[0] for finding in findings if finding.remedy] == subjects


def memory_finding(container, **settings):
    options, executor = WorkerOptions(**settings), Executor(2, container=container)
    facts = HEALTHY | probe.facts(options, executor, Path(), lambda: None)
    (finding,) = (
        own for own in executor_findings({"executor": "1", "facts": json.dumps(facts)}, options) if own.details
    )
    return str(finding)


def test_explains_the_budget():
    container = Container("YARN", 4096, 409, rounding=615, added=2048, runs_python=True)
    assert " ".join(memory_finding(container).split()) == (
        "ok Memory on executor 1: a budget of 1,896 MiB The container on YARN has 7,168 MiB: 4,096 MiB of heap, "
        "409 MiB of overhead, 615 MiB from YARN's rounding, 2,048 MiB added by Stoker. Of the overhead, Stoker leaves "
        "409 MiB for the JVM beside its heap, 615 MiB for the job's Python processes. That leaves 2,048 MiB for the "
        "worker. Its budget is less, since it may exceed that by 8% before it ends."
    )


@pytest.mark.parametrize(
    ("container", "settings", "words"),
    [
        (
            Container("YARN", 3712, 384, note="it is full"),
            {},
            ["since it is full", "move some of spark.executor.memory"],
        ),
        (Container("Kubernetes", 8192, 819), {}, ["budget of 0 MiB", "larger by spark.stoker.worker.memory"]),
        (Container("Kubernetes", 1024, 2048), {"memory": 4 * GIB}, ["asks for 4,096 MiB", "lower spark.stoker.worker"]),
    ],
)
def test_too_small_a_container_has_a_remedy(container, settings, words):
    text = memory_finding(container, **settings)
    assert [word for word in ["FAIL Memory", *words] if word not in text] == []


@pytest.mark.long
def test_real_spark():
    healthy = run(*STOKER, "doctor", "--master", "local[1]", "-c", "spark.ui.enabled=false").stdout
    assert "ok   A test query: ran natively" in healthy
    options = ["--master", "local-cluster[1,1,1024]", "-c", "spark.stoker.worker.python=/no/such/python"]
    assert "FAIL Python on executor 0" in run(*STOKER, "doctor", *options, status=1).stdout
