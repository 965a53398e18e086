"""What a worker tells `stoker doctor` about its machine."""

import platform
import shutil
from collections.abc import Callable
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from stoker.native.failures import Rerun
from stoker.native.messages import Executor
from stoker.native.worker import resources
from stoker.native.worker.tasks import Runner
from stoker.rewrite.ir.fragments import WorkerOptions


def _failure(attempt: Callable[[], object]) -> str | None:
    try:
        attempt()
    except Rerun as reason:
        return str(reason)
    return None


def facts(options: WorkerOptions, executor: Executor, disk: Path, runner: Callable[[], Runner]) -> dict[str, Any]:
    return {
        "python": platform.python_version(),
        "stoker": metadata.version("spark-stoker"),
        "executor": asdict(executor),
        "share": resources.share(executor),
        "budget": resources.budget(options, executor),
        "room": resources.room(options, executor),
        "folder": str(disk),
        "free": shutil.disk_usage(disk).free,
        "engine": _failure(runner),
        "gpu": _failure(lambda: runner().cudf(options)) if options.engine == "cudf" else None,
    }
