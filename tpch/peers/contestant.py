"""An engine's process. It is sent its rig and then queries or jobs, and answers each, all as lines of JSON."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stoker.launch.errors import StokerError
from stoker.tpch.peers.engines import Rig, Work

_START_SECONDS = 900  # Comet's jar may have to be fetched.


class Contestant(ExitStack):
    """Closing it ends the process with all that it started, and removes what it spilled."""

    def __init__(self, engine: str, rig: Rig) -> None:
        super().__init__()
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix=f"stoker-{engine}-", ignore_cleanup_errors=True))
        log = Path(folder, "log")
        self._process = self.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", "stoker.tpch.peers.engines", engine],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.enter_context(log.open("wb")),
                cwd=folder,
                env=os.environ | {"PYSPARK_PYTHON": sys.executable, "TMPDIR": folder, "SPARK_LOCAL_DIRS": folder},
                start_new_session=True,
            )
        )
        self.callback(self._kill)
        if "failure" in (answer := self.ask(rig, _START_SECONDS)):
            # A JVM that fails to start, as for want of a jar, tells why only in the log.
            last = re.findall(r"^Exception in thread .*", log.read_text("utf-8", "replace"), re.MULTILINE)[-1:]
            self.close()
            raise StokerError(" ".join([f"{engine} did not start:", answer["failure"], *last]))

    def _kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def ask(self, message: Rig | Work, seconds: float | None) -> dict[str, Any]:
        """An answer without "seconds" means that the process is of no further use."""
        assert self._process.stdin
        assert self._process.stdout
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), json.dumps(message, default=asdict).encode() + b"\n")
        if not select.select([self._process.stdout], [], [], seconds)[0]:
            return {"failure": f"it took over {seconds:g} s"}
        answer: dict[str, Any] = json.loads(self._process.stdout.readline() or '{"failure": "its process died"}')
        return answer
