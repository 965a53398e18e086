"""Runs tests on other Sparks: `python -m tests.spark_versions 3.5 4.0 -- PYTEST_ARGUMENTS`."""

import os
import subprocess
import sys

from tests import downloads


def environment(release):
    """Variables under which `import pyspark` and Spark's scripts find that release."""
    folder = downloads.python_packages(f"spark-{release}", "--no-deps", f"pyspark=={release}.*")
    return os.environ | {"PYTHONPATH": str(folder), "SPARK_HOME": str(folder / "pyspark")}


def main(arguments, environment=environment):
    cut = arguments.index("--")
    command = [sys.executable, "-m", "pytest", *arguments[cut + 1 :]]
    failed = [release for release in arguments[:cut] if subprocess.run(command, env=environment(release)).returncode]
    return f"Tests failed on Spark {', '.join(failed)}." if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
