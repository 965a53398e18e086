"""HDFS and YARN on loopback: Hadoop's own daemons in one JVM, in the release that Spark was built with."""

import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from xml.etree import ElementTree

import psutil
from py4j.java_gateway import GatewayParameters, JavaGateway
from py4j.protocol import Py4JJavaError

from stoker.launch.installation import find_java, find_spark
from stoker.launch.properties import format_properties
from tests import downloads
from tests.integration.object_store import free_ports, hadoop_version
from tests.system.processes import wait_until

NODES = {"node1": "127.0.0.2", "node2": "127.0.0.3"}
# Jobs run under this name. Neither it nor the account that runs the tests is HDFS's superuser.
USER = "analyst"
# Short runs would spend more on the optimising compiler than they gain.
QUICK_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

_SPARKS_JARS = re.compile(r"hadoop-client-|slf4j-api|commons-logging|jcl-|log4j-|py4j|.*(activation|xml\.bind)|leveldb")
_RESOURCE_MANAGER = ("address", "scheduler.address", "resource-tracker.address", "admin.address", "webapp.address")
_KILL = re.compile(r"containerID=(\w+)\] is running (.*beyond .*)")
_USE = re.compile(r"container-id (\S+): (\S+) (\w+) of (\S+) (\w+) physical memory used")
_UNITS = {"B": 2**-20, "KB": 2**-10, "MB": 1, "GB": 2**10}
_LOG = """
appender.f.type=Console
appender.f.name=f
appender.f.target=SYSTEM_ERR
appender.f.layout.type=PatternLayout
appender.f.layout.pattern=%d %p %c{1} %m%n
rootLogger.level=warn
rootLogger.appenderRef.f.ref=f
logger.use.name=org.apache.hadoop.yarn.server.nodemanager.containermanager.monitor.ContainersMonitorImpl.audit
logger.use.level=debug
"""


def _site(port, manager_ports, largest):
    """What clients and daemons share. Containers are rounded up by little, so that rounding hides no overdraft."""
    addresses = zip(_RESOURCE_MANAGER, manager_ports, strict=True)
    return {f"yarn.resourcemanager.{name}": f"127.0.0.1:{own}" for name, own in addresses} | {
        "fs.defaultFS": f"hdfs://127.0.0.1:{port}",
        "dfs.replication": len(NODES),
        "hadoop.security.group.mapping": "org.apache.hadoop.security.NullGroupsMapping",
        "yarn.scheduler.minimum-allocation-mb": 128,
        "yarn.scheduler.maximum-allocation-mb": largest,
        "yarn.scheduler.maximum-allocation-vcores": 64,
    }


def _masters(folder):
    return {
        "hadoop.tmp.dir": folder / "masters",
        "dfs.namenode.http-address": "127.0.0.1:0",
        "dfs.namenode.fs-limits.min-block-size": 0,
        "dfs.namenode.metrics.logger.period.seconds": 0,
        "dfs.namenode.resource.du.reserved": 0,
        "yarn.scheduler.capacity.root.queues": "default,small",
        "yarn.scheduler.capacity.root.default.capacity": 50,
        "yarn.scheduler.capacity.root.default.user-limit-factor": 2,
        "yarn.scheduler.capacity.root.small.capacity": 50,
        "yarn.scheduler.capacity.root.small.maximum-allocation-mb": 2048,
        "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
        "yarn.scheduler.capacity.per-node-heartbeat.multiple-assignments-enabled": "false",
        "yarn.resourcemanager.am.max-attempts": 1,
    }


def _node(folder, name, largest, inherited):
    return {
        "hadoop.tmp.dir": folder / name,
        "dfs.datanode.hostname": name,
        "dfs.datanode.metrics.logger.period.seconds": 0,
        **{f"dfs.datanode.{own}": "127.0.0.1:0" for own in ("address", "ipc.address", "http.address")},
        **{f"yarn.nodemanager.{own}": f"{name}:0" for own in ("address", "localizer.address", "webapp.address")},
        "yarn.nodemanager.log-dirs": folder / name / "logs",
        "yarn.nodemanager.env-whitelist": ",".join(inherited),
        "yarn.nodemanager.resource.memory-mb": largest + 1024,
        "yarn.nodemanager.resource.cpu-vcores": 64,
        "yarn.nodemanager.pmem-check-enabled": "true",
        # Otherwise some releases leave the killing to cgroups, even where they use none.
        "yarn.nodemanager.resource.memory.enforced": "false",
        # At Hadoop's default ratio, the address space of stock Spark's own executors is over the limit.
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.nodemanager.container-monitor.interval-ms": 1000,
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
    }


def _write_xml(path, properties):
    root = ElementTree.Element("configuration")
    for key, value in properties.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = key
        ElementTree.SubElement(entry, "value").text = str(value)
    ElementTree.ElementTree(root).write(path)


def _class_path():
    fetched = [f"org.apache.hadoop:hadoop-client-minicluster:{hadoop_version()}"]
    fetched += [f"org.bouncycastle:{name}-jdk18on:1.82" for name in ("bcprov", "bcpkix", "bcutil")]
    return [*(jar for jar in find_spark().jars if _SPARKS_JARS.match(jar.name)), *map(downloads.maven_jar, fetched)]


class Hadoop:
    """A running cluster. `files` is its `FileSystem`, as the superuser has it. `environment` is for clients."""

    def __init__(self, folder, gateway, daemons, environment):
        self.folder, self.daemons, self.environment = folder, daemons, environment
        self._gateway, self._java = gateway, gateway.jvm.org.apache.hadoop
        self.data_nodes = {}

    def _configuration(self, properties):
        made = self._java.yarn.conf.YarnConfiguration(self._java.hdfs.HdfsConfiguration())
        for key, value in properties.items():
            made.set(key, str(value))
        return made

    def start(self, largest, inherited, scheduler):
        self._java.metrics2.lib.DefaultMetricsSystem.setMiniClusterMode(True)
        hdfs, yarn, masters = self._java.hdfs.server, self._java.yarn.server, _masters(self.folder)
        hdfs.namenode.NameNode.format(self._configuration(masters))
        hdfs.namenode.NameNode(self._configuration(masters))
        self._manager = self._service(yarn.resourcemanager.ResourceManager(), masters | scheduler)
        no_arguments = self._gateway.new_array(self._gateway.jvm.String, 0)
        for name in NODES:
            own = _node(self.folder, name, largest, inherited)
            self.data_nodes[name] = hdfs.datanode.DataNode.createDataNode(no_arguments, self._configuration(own))
            self._service(yarn.nodemanager.NodeManager(), own)
        self.files = self._java.fs.FileSystem.get(self._configuration({}))
        self.url = self.files.getUri().toString()
        wait_until(lambda: len(self.files.getDataNodeStats()) == len(NODES) and not self.files.isInSafeMode())
        wait_until(lambda: self._manager.getRMContext().getRMNodes().size() == len(NODES))
        self.files.mkdirs(self.path(f"/user/{USER}"))
        self.give(f"/user/{USER}")

    def _service(self, service, properties):
        service.init(self._configuration(properties))
        service.start()
        return service

    def path(self, text):
        return self._java.fs.Path(str(text))

    def give(self, path, user=USER, mode="700"):
        self.files.setOwner(self.path(path), user, None)
        self.files.setPermission(self.path(path), self._java.fs.permission.FsPermission(mode))

    def put(self, local, path, block_bytes=128 << 20, nodes=tuple(NODES)):
        """Copies a local file in, with a replica on each of the nodes."""
        java = self._gateway.jvm.java
        places = self._gateway.new_array(java.net.InetSocketAddress, len(nodes))
        for number, name in enumerate(nodes):
            places[number] = self.data_nodes[name].getXferAddress()
        file = self.files.createFile(self.path(path)).recursive().overwrite(True).blockSize(block_bytes)
        out = file.replication(len(nodes)).favoredNodes(places).build()
        self._java.io.IOUtils.copyBytes(java.io.FileInputStream(str(local)), out, 1 << 20, True)

    def get(self, path, local):
        """Copies a file or a folder out."""
        self.files.copyToLocalFile(False, self.path(path), self.path(local.as_uri()), True)
        return local

    def submit(self, *arguments, launcher=(sys.executable, "-m", "stoker", "submit"), timeout=1800):
        """Runs a job to its end. The result's `stdout` has both of the client's streams."""
        command = [*launcher, "--master", "yarn", *map(str, arguments)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, env=self.environment, cwd=self.folder, timeout=timeout, check=False, **output)

    def _log(self):
        return (self.folder / "daemons.log").read_text(errors="replace")

    def kills(self):
        """Each container that was killed for its memory, with what its node manager said."""
        return dict(_KILL.findall(self._log()))

    def peaks(self):
        """For each container, the most MiB that its node manager has seen it use, and its limit."""
        found = {}
        for name, used, unit, limit, limit_unit in _USE.findall(self._log()):
            seen = float(used) * _UNITS[unit], float(limit) * _UNITS[limit_unit]
            found[name] = max(found.get(name, seen), seen)
        return found

    def container_logs(self):
        """The end of each, to explain a failure."""
        files = sorted(self.folder.glob("*/logs/*/*/std*"))
        return "\n".join(f"--- {file}\n{file.read_text(errors='replace')[-3000:]}" for file in files)

    def processes(self):
        """All that containers have started and that still runs, also if its parent has gone."""
        marked = psutil.process_iter(["environ", "status"])
        return [own for own in marked if str(self.folder) in (own.info["environ"] or {}).get("LOCAL_DIRS", "")]


@contextmanager
def cluster(folder: Path, largest=4096, java_options=QUICK_JAVA, scheduler=None):
    """`largest` is YARN's largest container in MiB, and a node has 1 GiB more. Clients are not told of `scheduler`."""
    java, spark, conf = find_java().executable.resolve(), find_spark(), folder / "conf"
    conf.mkdir(parents=True)
    port, *manager_ports = free_ports(1 + len(_RESOURCE_MANAGER))
    _write_xml(conf / "core-site.xml", site := _site(port, manager_ports, largest))
    for name in ("hdfs", "yarn"):  # Each would otherwise give way to its own file of defaults.
        _write_xml(conf / f"{name}-site.xml", {key: site[key] for key in site if key.startswith(name.lstrip("h"))})
    # As on a managed cluster, the nodes have Spark's jars already.
    (conf / "spark-defaults.conf").write_text(
        format_properties({"spark.yarn.jars": f"local:{spark.home}/jars/*", "spark.ui.enabled": "false"})
    )
    # Every JVM looks names up in this file alone.
    names = {"localhost": "127.0.0.1", socket.gethostname(): "127.0.0.1"} | NODES
    (folder / "hosts").write_text("".join(f"{address} {name}\n" for name, address in names.items()))
    (folder / "log4j2.properties").write_text(_LOG)
    shared = {
        "JAVA_HOME": str(java.parents[1]),
        "JAVA_TOOL_OPTIONS": f"-Djdk.net.hosts.file={folder / 'hosts'} {java_options}",
        "HADOOP_CONF_DIR": str(conf),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    on_nodes = shared | {"PATH": os.defpath, "LANG": "C.UTF-8"}
    own = {key: value for key, value in os.environ.items() if not key.startswith(("PYSPARK_", "YARN_", "HADOOP_"))}
    for_clients = own | shared | {"HADOOP_USER_NAME": USER, "SPARK_CONF_DIR": str(conf), "SPARK_HOME": str(spark.home)}
    command = [java, *QUICK_JAVA.split(), "-Xmx1g", "--add-opens=java.base/java.lang=ALL-UNNAMED"]
    command += ["-Dlog4j2.configurationFile=log4j2.properties", f"-Djava.io.tmpdir={folder}"]
    command += ["-cp", os.pathsep.join(map(str, [conf, *_class_path()]))]
    command += ["py4j.GatewayServer", "--die-on-broken-pipe", "--enable-auth", "0"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        (folder / "daemons.log").open("w") as log,
        subprocess.Popen(command, env=on_nodes | {"HADOOP_USER_NAME": "hdfs"}, cwd=folder, stderr=log, **pipes) as jvm,
    ):
        access = GatewayParameters(port=int(jvm.stdout.readline()), auth_token=jvm.stdout.readline().strip())
        gateway = JavaGateway(gateway_parameters=access)
        hadoop = Hadoop(folder, gateway, psutil.Process(jvm.pid), for_clients)
        try:
            hadoop.start(largest, on_nodes, scheduler or {})
            yield hadoop
        except Py4JJavaError as error:  # Its text can be had only while the JVM lives.
            raise RuntimeError(str(error)) from error
        finally:
            gateway.close()
            jvm.kill()
            for process in hadoop.processes():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
