"""Each suite here needs a JVM of its own, started with more jars, and some need another Spark."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import spark_versions
from tests.integration.object_store import hadoop_aws

pytestmark = pytest.mark.long


def run_suite(name, packages, environment):
    launch = {"PYSPARK_SUBMIT_ARGS": f"--packages {packages} pyspark-shell"} if packages else {}
    command = [sys.executable, "-m", "pytest", "--tb=short", "-rP", Path(__file__).with_name(name)]
    done = subprocess.run(command, env=environment | launch, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:]
    print(done.stdout)


def test_s3():
    run_suite("s3_suite.py", hadoop_aws(), os.environ)


@pytest.mark.parametrize(
    ("library", "release"), [("mllib", None), ("ibis", "4.0"), ("great_expectations", "4.0"), ("splink", None)]
)
def test_library(library, release):
    """Some accept no newer Spark. With `-rP`, pytest shows the `stoker report` of each."""
    run_suite(f"{library}_suite.py", None, spark_versions.environment(release) if release else os.environ)
