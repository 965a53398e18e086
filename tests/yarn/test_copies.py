"""The copies in HDFS that outlast executors."""

import json
import sys
from pathlib import Path

import pytest

from tests.yarn.hadoop import USER

pytestmark = pytest.mark.long
SETTINGS = {
    "pyspark.python": sys.executable,
    "executor.instances": 1,
    "io.encryption.enabled": "true",
    "shuffle.compress": "false",
    "stoker.minInputBytes": 0,
    "stoker.backup.driverBytes": 0,
}


def test_copies_are_private_encrypted_and_removed(hadoop, tmp_path):
    options = [f"--conf=spark.{key}={value}" for key, value in SETTINGS.items()]
    done = hadoop.submit(*options, Path(__file__).with_name("copies_job.py"), tmp_path / "facts")
    assert done.returncode == 0, f"{done.stdout[-6000:]}\n{hadoop.container_logs()}"
    staged, checkpointed = json.loads((tmp_path / "facts").read_text())
    for facts in (staged, checkpointed):
        assert facts.pop("bytes") > 500 * len("planted"), facts
        assert facts == {"modes": ["rwx------"], "clear": False, "right": True, "reruns": []}
    assert not list(hadoop.files.globStatus(hadoop.path(f"/user/{USER}/*/*/stoker-????????-*")))
