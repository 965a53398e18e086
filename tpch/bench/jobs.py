"""The suites of PySpark jobs.

A job is a module with `generate(spark, data_dir, rows)`, and `run(spark, data_dir, out_dir)` for its answer as a frame.
"""

import importlib
import pkgutil
import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from stoker.launch.errors import StokerError
from stoker.launch.installation import Spark
from stoker.tpch.data import keeping
from stoker.tpch.formats import FORMATS
from stoker.tpch.peers.contestant import Contestant
from stoker.tpch.peers.engines import Job, Rig

_READY = "_READY"


def names(suite: str) -> list[str]:
    folders = importlib.import_module(f"{__package__}.{suite}").__path__
    return [module.name for module in pkgutil.iter_modules(folders) if not module.name.startswith("_")]


def lakehouse_properties(spark: Spark) -> dict[str, str]:
    """The Iceberg job sets up a catalog of its own."""
    return {
        "spark.jars.packages": ",".join(format_.package_for(spark) for format_ in FORMATS.values()),
        "spark.sql.extensions": ",".join(format_.extension for format_ in FORMATS.values()),
        **FORMATS["delta"].properties(Path()),
        "spark.databricks.delta.snapshotPartitions": "2",
    }


def ensure_jobs(suite: str, chosen: Iterable[str], rows: int, folder: Path, rig: Rig) -> dict[str, Job]:
    """Each job by name. Stock Spark generates the data of those that have none, or whose making was interrupted."""
    jobs = {name: Job(f"{__package__}.{suite}.{name}", str(folder / name)) for name in chosen}
    if all((folder / name / _READY).exists() for name in jobs):
        return jobs
    with keeping(folder), FileLock(folder / ".lock"), Contestant("spark", rig) as spark:
        for name, job in jobs.items():
            if not (ready := folder / name / _READY).exists():
                print(f"Generating {rows:,} rows for {name} in {job.data}", file=sys.stderr)
                shutil.rmtree(job.data, ignore_errors=True)
                if failure := spark.ask(replace(job, generate=rows), None).get("failure"):
                    raise StokerError(f"Spark could not generate the data of {name}: {failure}")
                ready.touch()
    return jobs
