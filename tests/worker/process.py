"""A real worker without Spark, and tasks for it."""

import os
import re
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import msgspec

from stoker.native.failures import OutOfMemory, Rerun
from stoker.native.io import blocks
from stoker.native.messages import Executor, Spool, TaskRequest, UserCodeLists, WorkerLaunch, WorkerRequest
from stoker.native.worker import server
from stoker.rewrite.ir import codec
from stoker.rewrite.ir.fragments import Files, Fragment, Outcome, Sink, Split, WorkerOptions
from stoker.rewrite.policy import MIB

SECRET = "secret"
# As `PythonProcess.scala` sets them.
ALLOCATORS = {
    "MALLOC_MMAP_THRESHOLD_": str(16 * MIB),
    "MALLOC_TRIM_THRESHOLD_": str(64 * MIB),
    "MIMALLOC_PURGE_DELAY": "1000",
}


def spool(path, table):
    """As the bridge spools a shuffle's blocks."""
    with path.open("wb") as out:
        for batch in table.to_batches(max(1, table.num_rows * 4 * MIB // table.nbytes)):
            block = blocks.encode(batch)
            out.writelines([struct.pack(">q", len(block)), block, bytes(-len(block) % 8)])
    return path


class Worker:
    """With no `folder`, it is as under Spark's encryption."""

    def __init__(self, folder, container=None, **options):
        self.folder, self._options = folder, WorkerOptions(**options)
        if folder:
            folder.mkdir()
        self.process = subprocess.Popen(
            [sys.executable, "-m", "stoker.native.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | ALLOCATORS,
        )
        launch = WorkerLaunch(SECRET, folder and str(folder), Executor(2, container=container), UserCodeLists())
        print(msgspec.json.encode(launch).decode(), file=self.process.stdin, flush=True)
        self._port = int(self.process.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.process.__exit__(*failure)

    def memory(self, figure="VmHWM"):
        """The most that has been resident, unless another of the kernel's figures is named."""
        return int(re.search(rf"{figure}:\s*([0-9]+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) << 10

    @contextmanager
    def submit(self, plan, sink=None, files=(), inputs=(), is_one_of_many=False):
        """Gives the task's connection. `files` and `inputs` have a path for each slot."""
        sizes = [path.stat().st_size for path in files]
        splits = [(Split(str(path), size, 0, size),) for path, size in zip(files, sizes, strict=True)]
        task = TaskRequest(
            codec.dumps(Fragment(plan, sink or Sink(), self._options, is_one_of_many)),
            codec.dumps(Files(tuple(enumerate(splits)))),
            [Spool(slot, self.folder and str(path)) for slot, path in enumerate(inputs)],
        )
        with socket.create_connection(("127.0.0.1", self._port)) as connection:
            for message in (SECRET.encode(), msgspec.json.encode(WorkerRequest(task))):
                connection.sendall(len(message).to_bytes(4, "big") + message)
            yield connection

    def run(self, plan, sink=None, files=(), inputs=(), is_one_of_many=False, on_block=lambda *_: None):
        with self.submit(plan, sink, files, inputs, is_one_of_many) as connection, connection.makefile("rb") as frames:
            while header := frames.read(8):
                tag, length = struct.unpack(">ii", header)
                payload = frames.read(length)
                if tag >= 0:
                    on_block(tag, payload)
                if tag == server.DONE:
                    return codec.loads(payload.decode(), Outcome)
                if tag == server.NEEDS_SPOOL:
                    _pour(inputs[int(payload)], connection)
                if tag in (server.FAILED, server.UNUSABLE, server.TOO_LARGE):
                    raise (OutOfMemory if tag == server.TOO_LARGE else Rerun)(payload.decode())
        raise Rerun("the worker died")


def _pour(path, connection):
    with path.open("rb") as file:
        while piece := file.read(MIB):
            connection.sendall(len(piece).to_bytes(4, "big") + piece)
    connection.sendall(bytes(4))
