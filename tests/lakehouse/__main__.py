"""Runs these tests with Delta's and Iceberg's jars: `python -m tests.lakehouse 4.1 3.5 -- PYTEST_ARGUMENTS`."""

import sys

from tests import spark_versions
from tests.lakehouse.formats import environment

sys.exit(spark_versions.main([*sys.argv[1:], "-o", "testpaths=tests/lakehouse"], environment))
