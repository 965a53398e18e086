"""The pods that Spark's own feature steps build, against the worker's budget. No API server is involved."""

import sys
from pathlib import Path

import msgspec
import pytest
from pyspark import SparkContext

from stoker.launch.properties import read_properties
from stoker.native.container import size
from stoker.native.messages import Container, Executor
from stoker.native.worker import resources
from stoker.planner.context import worker_options
from stoker.rewrite.policy import MIB
from stoker.settings import Settings

pytestmark = pytest.mark.long
RECIPE = read_properties(Path(__file__).parents[2] / "spark-conf" / "kubernetes.conf")
BASE = {
    "spark.master": "k8s://https://cluster.invalid",
    "spark.kubernetes.container.image": "image",
    "spark.driver.host": "driver.invalid",
    "spark.executor.memory": "8g",
}
BUDGET = {"spark.stoker.worker.memory": "4000m"}
OFF_HEAP = {"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "1g"}


def mebibytes(pod):
    memory = pod.container().getResources().getLimits().get("memory")
    assert memory.getFormat() == "Mi"
    return int(memory.getAmount())


def profiles(spark):
    return spark._jvm.Class.forName("org.apache.spark.resource.ResourceProfile$").getField("MODULE$").get(None)


class Job:
    """An application that has been submitted to Kubernetes, as its driver sees it. No `language` is client mode."""

    def __init__(self, spark, language, settings):
        self._java, self._spark = spark._jvm, spark._jvm.org.apache.spark
        self._profiles = profiles(spark)
        self._none, self._hadoop = self._java.scala.Option.empty(), spark._jsc.hadoopConfiguration()
        self.conf = self._spark.SparkConf(False)
        for key, value in (BASE | settings).items():
            self.conf.set(key, value)
        if language:
            self._submit(language)
        self._profiles.clearDefaultProfile()

    def _submit(self, language):
        k8s = self._spark.deploy.k8s
        main = k8s.submit.JavaMainAppResource(self._none)
        if language == "python":
            main = k8s.submit.PythonMainAppResource("local:///job.py")
        no_arguments = SparkContext._gateway.new_array(self._java.String, 0)
        own = k8s.KubernetesConf.createDriverConf(self.conf, "id", main, "Main", no_arguments, self._none)
        step = k8s.features.BasicDriverFeatureStep(own)
        self.driver_pod = mebibytes(step.configurePod(k8s.SparkPod.initialPod()))
        self.conf.setAll(step.getAdditionalPodSystemProperties())
        self.conf.set("spark.kubernetes.resource.type", language)

    def start_plugin(self):
        """Gives the reason if Stoker is off."""
        stoker = self._spark.sql.execution.stoker
        self.containers = stoker.Containers(self.conf, self._hadoop)
        planner = stoker.Planner(sys.executable, stoker.UserCodeLists("", ""), self._none)
        try:
            refusal = self.containers.fit(planner)
        finally:
            planner.stop()
        return refusal.get() if refusal.isDefined() else None

    def profile(self, **requests):
        wanted = self._spark.resource.ExecutorResourceRequests()
        for name, amount in requests.items():
            getattr(wanted, name)(amount)
        return self._spark.resource.ResourceProfileBuilder().require(wanted).build()

    def announce(self, profile):
        self.containers.onResourceProfileAdded(self._spark.scheduler.SparkListenerResourceProfileAdded(profile))

    def default(self):
        return self._profiles.getOrCreateDefaultProfile(self.conf)

    def pod(self, profile):
        own = self._spark.deploy.k8s.KubernetesConf.createExecutorConf(self.conf, "1", "id", self._none, profile.id())
        secret_file = self._spark.internal.config.ConfigEntry.findEntry("spark.authenticate.secret.file")
        security = self._spark.SecurityManager(self.conf, self._none, secret_file)
        builder = self._spark.scheduler.cluster.k8s.KubernetesExecutorBuilder()
        return mebibytes(builder.buildFromFeatures(own, security, None, profile).pod())

    def read(self, container):
        return msgspec.json.decode(self._spark.sql.execution.stoker.Json.write(container), type=Container)


@pytest.fixture
def job(spark):
    """Spark keeps the default profile for the whole JVM, so the session's own is put back."""
    yield lambda language, settings: Job(spark, language, settings)
    profiles(spark).reInitDefaultProfile(spark._jsc.sc().conf())


@pytest.mark.parametrize(
    ("language", "settings", "growth", "budget"),
    [
        ("java", {}, 0, 0),
        ("python", {}, 0, 1137),
        (None, {}, 0, 0),
        ("java", BUDGET, 4320, 4000),
        ("python", BUDGET, 4320, 4000),
        (None, BUDGET | {"spark.executor.pyspark.memory": "2g"}, 4320, 4000),
        ("python", {"spark.executor.pyspark.memory": "2g"} | OFF_HEAP, 0, 2275),
        ("java", {"spark.kubernetes.memoryOverheadFactor": "0.3"}, 0, 1516),
        (
            "java",
            {"spark.executor.memoryOverheadFactor": "0.5", "spark.kubernetes.memoryOverheadFactor": "0.2"},
            0,
            3034,
        ),
        ("java", BUDGET | {"spark.executor.memoryOverhead": "2048"}, 0, 1137),
        ("python", {"spark.executor.memory": "1g"}, 0, 0),
        ("python", RECIPE, 8848, 8192),
    ],
)
def test_the_budget_fits_the_pod(job, language, settings, growth, budget):
    own = job(language, settings)
    stock = own.pod(own.default())
    refusal = own.start_plugin()
    pod, container = own.pod(own.default()), own.read(own.containers.of(own.default()))
    got = resources.budget(worker_options(Settings(settings)), Executor(1, container=container))
    assert (size(container), pod - stock, bool(refusal)) == (pod, growth, not budget)
    if budget:
        assert got // MIB == budget
        sparks = container.heap + container.off_heap + container.pyspark + max(384, container.heap // 10)
        assert sparks + budget * resources.MOST_OF_BUDGET <= pod
    driver = own.containers.ofDriver()
    assert size(own.read(driver.get())) == own.driver_pod if language else driver.isEmpty()


def test_the_least_overhead_counts_where_spark_has_that_setting(job, spark):
    own = job("java", {"spark.executor.minMemoryOverhead": "3g", "spark.driver.minMemoryOverhead": "1g"})
    assert bool(own.start_plugin()) == spark.version.startswith("3")
    assert size(own.read(own.containers.of(own.default()))) == own.pod(own.default())
    assert size(own.read(own.containers.ofDriver().get())) == own.driver_pod


def test_a_resource_profile_gets_the_pod_that_it_would_have_had(job):
    own = job("python", BUDGET | OFF_HEAP | {"spark.dynamicAllocation.enabled": "true"})
    profiles = [
        own.profile(memory="30g", cores=2),
        own.profile(memory="2g", memoryOverhead="6g", pysparkMemory="1g", offHeapMemory="3g"),
    ]
    stock = list(map(own.pod, profiles))
    own.start_plugin()
    for profile in profiles:
        own.announce(profile)
    assert [own.pod(profile) for profile in profiles] == stock
    assert [size(own.read(own.containers.of(profile))) for profile in profiles] == stock
