"""A standalone master and its workers, on loopback."""

import json
import os
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from stoker.launch.installation import find_spark
from tests import sessions
from tests.integration.object_store import free_ports
from tests.system.processes import wait_until

_EAGER = {
    "multiplier": "0",
    "quantile": "0.1",
    "interval": "10ms",
    "minTaskRuntime": "1ms",
    "efficiency.enabled": "false",
}


def _is_listening(process, port):
    return any(link.laddr.port == port for link in psutil.Process(process.pid).net_connections())


@contextmanager
def cluster(folder, workers, master_options=""):
    """Gives the settings for a session. Each of the `workers` is its host's name and its options for Java."""
    sessions.stop()
    port, home = free_ports(1)[0], find_spark().home
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": str(home), "SPARK_DAEMON_MEMORY": "512m"}
    with ExitStack() as stack:

        def launch(name, host, options, *arguments):
            command = [Path(home, "bin", "spark-class"), f"org.apache.spark.deploy.{name}", "--webui-port", "0"]
            options = f"-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false {options}"
            own = environment | {"SPARK_DAEMON_JAVA_OPTS": options}
            daemon = subprocess.Popen([*command, "--host", host, *arguments], env=own, stderr=subprocess.DEVNULL)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)
            return daemon

        master, url = (
            launch("master.Master", "127.0.0.1", master_options, "--port", str(port)),
            f"spark://127.0.0.1:{port}",
        )
        wait_until(lambda: _is_listening(master, port))
        for number, (host, options) in enumerate(workers):
            launch("worker.Worker", host, options, "-c", "1", "-m", "1g", "-d", str(folder / str(number)), url)
        stack.callback(sessions.stop)
        yield {"spark.master": url, "spark.executor.memory": "1g"}


@contextmanager
def speculating(folder):
    """Spark never starts a second attempt on the host of the first, so the two workers go by different names."""
    with cluster(folder, [("127.0.0.1", ""), ("localhost", "")]) as settings:
        yield (
            settings
            | {f"spark.speculation.{key}": value for key, value in _EAGER.items()}
            | {
                "spark.speculation": "true",
                "spark.locality.wait": "0",
                "spark.cores.max": "2",
                "spark.scheduler.minRegisteredResourcesRatio": "1",
                "spark.eventLog.enabled": "true",
                "spark.eventLog.dir": folder.as_uri(),
                "spark.eventLog.compress": "false",
                "spark.eventLog.rolling.enabled": "false",
            }
        )


def writing_stages_with_second_attempts(spark, folder):
    spark._jsc.sc().listenerBus().waitUntilEmpty(60_000)
    (log,) = folder.glob("app-*")
    events = map(json.loads, log.read_text().split("\n")[:-1])
    tasks = [event for event in events if "Task Info" in event and "Stage ID" in event]
    writing = (task for task in tasks if task.get("Task Metrics", {}).get("Output Metrics", {}).get("Records Written"))
    return {task["Stage ID"] for task in writing} & {t["Stage ID"] for t in tasks if t["Task Info"]["Speculative"]}
