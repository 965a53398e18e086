"""`stoker tpch --format`, each run in a JVM of its own."""

import json
import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from stoker.tpch.formats import FORMATS

pytestmark = pytest.mark.long


def tpch(folder, *options, **environment):
    command = [sys.executable, "-m", "stoker", "tpch", "--scale", "0.01", "--data", folder / "my data", *options]
    return subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("name", FORMATS)
def test_answers_are_equal_and_native(tmp_path, name):
    options = ["--format", name, "--queries", "3,21", "--conf", "spark.stoker.minInputBytes=0", "--json", "out.json"]
    done = tpch(tmp_path, *options)
    assert done.returncode == 0, done.stderr
    assert "on plain Parquet" in done.stdout
    results = json.loads((tmp_path / "out.json").read_text())
    assert [(query["where"], query["equal"]) for query in results["queries"]] == [("native", True)] * 2
    assert results["format"] == name
    assert results["parquet_seconds"] > 0
    (table,) = tmp_path.glob(f"my data/{name}-*/lineitem")
    if name == "delta":
        actions = map(json.loads, max(table.glob("_delta_log/*.json")).read_text().splitlines())
        deleted = sum(action["add"]["deletionVector"]["cardinality"] for action in actions if "add" in action)
    else:
        deleted = sum(pq.read_metadata(file).num_rows for file in table.glob("data/*-deletes.parquet"))
    assert 500 < deleted < 700


def test_missing_jars_are_named(tmp_path):
    done = tpch(tmp_path, "--format", "delta", SPARK_DIST_CLASSPATH="")
    assert done.returncode == 2
    assert "spark.jars.packages=io.delta:delta-spark_" in done.stderr
