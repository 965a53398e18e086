"""A real S3 server on loopback, and the settings with which Spark reaches it."""

import json
import re
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from stoker.launch.installation import find_spark
from tests import downloads
from tests.system.processes import accepts, wait_until

ACCESS_KEY, SECRET_KEY = "made-up-access-key", "made-up-secret-key"


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in sockets]
    for listener in sockets:
        listener.close()
    return ports


def hadoop_version():
    """Of Spark's own Hadoop."""
    names = (re.fullmatch(r"hadoop-client-api-(.*)", jar.stem) for jar in find_spark().jars)
    return next(found[1] for found in names if found)


def hadoop_aws():
    return f"org.apache.hadoop:hadoop-aws:{hadoop_version()}"


def s3a_settings(port):
    """Only these keys are tried, so that nothing looks for an instance's credentials."""
    return {
        "fs.s3a.endpoint": f"http://127.0.0.1:{port}",
        "fs.s3a.endpoint.region": "us-east-1",
        "fs.s3a.path.style.access": "true",
        "fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "fs.s3a.access.key": ACCESS_KEY,
        "fs.s3a.secret.key": SECRET_KEY,
    }


@contextmanager
def seaweedfs(folder: Path):
    """Gives the port of a server that has the bucket `data`."""
    weed = downloads.conda_program("seaweedfs", "weed")
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    user = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = [weed, "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.config=s3.json"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0"]
    command += [
        "-master.volumeSizeLimitMB=1024",
        "-volume.max=32",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            wait_until(lambda: server.poll() is not None or accepts(ports["s3.port"]))
            assert server.poll() is None, (folder / "log").read_text()[-2000:]
            master = f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
            subprocess.run(
                [weed, "shell", master], input=b"s3.bucket.create -name data\n", stdout=log, timeout=120, check=True
            )
            yield ports["s3.port"]
        finally:
            server.kill()
