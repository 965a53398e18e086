"""`stoker doctor`."""

import json

import pytest

from stoker import __version__
from stoker.commands.doctor import executor_findings
from tests.entry.processes import STOKER, run

GIB = 1 << 30
HEALTHY = {"python": "3.11.2", "stoker": __version__, "budget": GIB, "room": 2 * GIB, "folder": "/scratch"}
HEALTHY |= {"free": 50 * GIB, "engine": None, "gpu": None}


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
    findings = executor_findings({"executor": "1", "facts": json.dumps(HEALTHY | change)}, wants_gpu=True)
    assert [finding.subject.split()[0] for finding in findings if finding.remedy] == subjects


@pytest.mark.long
def test_real_spark():
    healthy = run(*STOKER, "doctor", "--master", "local[1]", "-c", "spark.ui.enabled=false").stdout
    assert "ok   A test query: ran natively" in healthy
    options = ["--master", "local-cluster[1,1,1024]", "-c", "spark.stoker.worker.python=/no/such/python"]
    assert "FAIL Python on executor 0" in run(*STOKER, "doctor", *options, status=1).stdout
