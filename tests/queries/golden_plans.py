"""Plans that are kept as text, so that a change to one shows in a diff. `make golden` writes them anew."""

import os
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "golden"


def skip_other_sparks(spark):
    if not spark.version.startswith("4.3"):
        pytest.skip("the plans are those of Spark 4.3")


def assert_golden(name, lines):
    path = FOLDER / f"{name}.txt"
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text("\n".join(lines) + "\n", "utf-8")
    assert list(lines) == path.read_text("utf-8").splitlines(), "if the change is meant, run: make golden"
