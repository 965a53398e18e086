"""`stoker bench lakehouse`, with the jars that these tests have."""

import pytest

from stoker.tpch.bench import jobs
from tests.entry.test_bench import assert_all_equal, bench


@pytest.mark.long
def test_jobs(tmp_path):
    assert_all_equal(bench(tmp_path, "lakehouse", "--conf", "spark.jars.packages="), jobs.names("lakehouse"))
