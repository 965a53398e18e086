import sys
import tomllib

import pytest

import stoker
from tests.entry.processes import ROOT, STOKER, run


@pytest.mark.parametrize(
    "module", ["stoker", "stoker.cli", "stoker.native.worker.server", "stoker.planner.service", "stoker.tpch.command"]
)
def test_import_loads_no_spark(module):
    code = f"import sys, {module}; print(sorted({{'pyspark', 'py4j'}} & set(sys.modules)))"
    assert run(sys.executable, "-c", code).stdout.strip() == "[]"


def test_exports():
    assert callable(stoker.configure)
    assert callable(stoker.report)
    assert isinstance(stoker.Report, type)
    assert set(stoker.__all__) <= set(dir(stoker))
    assert not hasattr(stoker, "configured")


def test_version():
    assert run(*STOKER, "--version").stdout == f"stoker {stoker.__version__}\n"


@pytest.mark.parametrize("arguments", [[], ["confg"], ["conf", "extra"], ["jar", "--force"]])
def test_bad_usage(cli, arguments):
    outcome = cli(*arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert outcome.err.startswith("usage: stoker")


def test_every_source_folder_is_packaged():
    setup = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join([package, *source.parent.relative_to(ROOT / folder).parts])
        for package, folder in setup["package-dir"].items()
        for source in (ROOT / folder).rglob("*.py")
    }
    assert found | {"stoker.jvm"} == set(setup["packages"])
