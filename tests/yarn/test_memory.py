"""The sizes of real containers, and who gets their memory. YARN's largest has 4,096 MiB."""

import json
import sys
from pathlib import Path

import pytest

from tests.packed import archive
from tests.yarn.hadoop import USER, cluster

pytestmark = pytest.mark.long

_FAIR_SCHEDULER = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"
_FAIR = f"""<allocations>
  <queue name="{USER}"><maxContainerAllocation>2048 mb,4 vcores</maxContainerAllocation></queue>
</allocations>"""


@pytest.fixture
def run(hadoop, tmp_path):
    """Gives the steps' results, and the sizes of the executors' containers. None may have been killed."""

    def submit(steps, mode="client", **settings):
        before, kills = hadoop.peaks(), hadoop.kills()
        own = {"spark.pyspark.python": sys.executable, "spark.executor.instances": 1, "spark.task.maxFailures": 1}
        options = [f"--conf={key}={value}" for key, value in (own | settings).items()]
        job, results = Path(__file__).with_name("memory_job.py"), tmp_path / "results"
        done = hadoop.submit("--deploy-mode", mode, *options, job, results, *steps)
        assert done.returncode == 0, f"{done.stdout[-6000:]}\n{hadoop.kills()}\n{hadoop.container_logs()}"
        assert hadoop.kills() == kills
        _master, *sizes = (limit for name, (_, limit) in sorted(hadoop.peaks().items()) if name not in before)
        return json.loads(results.read_text()), sizes

    return submit


def test_an_executor_that_only_just_fits_starts(run):
    (query,), sizes = run(["query=1000"], **{"spark.executor.memory": "3712m"})
    assert (query["right"], query["native"], sizes) == (True, False, [4096])
    assert "YARN's largest container is 4096 MiB" in query["report"]


def test_an_executor_grows_no_further_than_its_queue_allows(run):
    """Only the resource manager has that limit."""
    (query,), sizes = run(["query=1000"], **{"spark.yarn.queue": "small"})
    assert (query["right"], query["native"], sizes) == (True, True, [2048]), query


def test_doctor_tells_the_budget_from_an_archive_in_hdfs(hadoop):
    hadoop.put(archive(), "/apps/stoker.tar.gz")
    settings = {"stoker.archive": "hdfs:///apps/stoker.tar.gz", "yarn.queue": "small", "executor.instances": 1}
    options = [f"--conf=spark.{key}={value}" for key, value in settings.items()]
    done = hadoop.submit(*options, launcher=(sys.executable, "-m", "stoker", "doctor"))
    for line in ("on YARN has 2,048 MiB", "ok   Python on executor 1", "A test query: ran natively"):
        assert line in done.stdout, done.stdout


class TestFairScheduler:
    """A rule puts the job in a queue that it does not name."""

    @pytest.fixture
    def hadoop(self, tmp_path):
        (tmp_path / "fair.xml").write_text(_FAIR)
        scheduler = {
            "yarn.resourcemanager.scheduler.class": _FAIR_SCHEDULER,
            "yarn.scheduler.fair.allocation.file": tmp_path / "fair.xml",
            "yarn.scheduler.increment-allocation-mb": 128,
        }
        with cluster(tmp_path / "hadoop", scheduler=scheduler) as running:
            yield running

    def test_an_executor_grows_no_further_than_its_queue_allows(self, run):
        (query,), sizes = run(["query=1000"], "cluster")
        assert (query["right"], query["native"], sizes) == (True, True, [2048]), query


def test_python_udfs_get_back_what_the_worker_has_borrowed(run):
    steps = ["query=12000000", "fill=4096", "query=1000"]
    (first, held, second), sizes = run(steps, **{"spark.executor.memoryOverhead": "3g"})
    assert [(own["right"], own["native"]) for own in (first, second)] == [(True, True)] * 2, (first, second)
    assert (held > 2600, sizes) == (True, [4096])


def test_only_the_default_profile_grows(run):
    """The other profile only just fits, and would not with the larger overhead."""
    dynamic = {f"spark.dynamicAllocation.{name}": "true" for name in ("enabled", "shuffleTracking.enabled")}
    settings = dynamic | {"spark.dynamicAllocation.maxExecutors": 1, "spark.executor.memory": "896m"}
    (query, total), sizes = run(["query=1000", "profile=3712"], "cluster", **settings)
    assert (query["right"], query["native"], total, sizes) == (True, True, 3, [896 + 384 + 768, 4096]), query
