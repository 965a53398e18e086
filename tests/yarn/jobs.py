"""Runs `job.py` on the cluster, from a packed archive and with a Python that has no Stoker."""

import json
import pickle
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pyspark.sql.types import StructType

from stoker.answers.rows import Answer
from stoker.reporting import Report, parse_report
from stoker.tpch import ensure_data
from tests import packed
from tests.yarn.hadoop import USER


@dataclass(frozen=True)
class Step:
    """A query whose rows are collected, or else written to `output` as Parquet."""

    query: str
    settings: Mapping[str, str] = field(default_factory=dict)
    output: str | None = None
    partition_by: Sequence[str] = ()


@dataclass(frozen=True)
class Outcome:
    seconds: float
    answer: Answer
    report: Report


@dataclass(frozen=True)
class Application:
    """`outcomes` has the keys of the steps, and `events` is the event log."""

    outcomes: Mapping[object, Outcome]
    events: Sequence[dict]


def put_tpch(hadoop, scale, data=None):
    """Each table's location. Only the jobs' user may enter their folder."""
    folder = f"{hadoop.url}/tpch-{scale:g}"
    tables = ensure_data(scale, data)
    for file in tables.values():
        hadoop.put(file, f"{folder}/{file.name}")
    hadoop.give(folder)
    return {name: f"{folder}/{file.name}" for name, file in tables.items()}


def _outcome(result):
    answer = Answer(StructType.fromJson(result["schema"]), result["rows"])
    return Outcome(result["seconds"], answer, parse_report(result["report"]))


def run(hadoop, tables, steps, mode="client", settings=None, **waiting):
    """`tables` become views, each in the format that its location ends with. `steps` run in their order."""
    local = Path(tempfile.mkdtemp(prefix="job-", dir=hadoop.folder))
    folder = f"{hadoop.url}/user/{USER}/{local.name}"
    (local / "order").write_bytes(pickle.dumps({"tables": tables, "steps": list(map(asdict, steps.values()))}))
    hadoop.put(local / "order", f"{folder}/order")
    hadoop.give(folder)
    properties = {
        "spark.stoker.archive": packed.archive(),
        "spark.pyspark.python": packed.bare_python(),
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": folder,
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
    }
    options = [f"--conf={key}={value}" for key, value in (properties | (settings or {})).items()]
    done = hadoop.submit("--deploy-mode", mode, *options, Path(__file__).with_name("job.py"), folder, **waiting)
    assert done.returncode == 0, f"{done.stdout[-6000:]}\n{hadoop.kills()}\n{hadoop.container_logs()}"
    left = hadoop.get(folder, local / "left")
    results, (log,) = pickle.loads((left / "results").read_bytes()), left.glob("application_*")
    assert not results["has_stoker"]
    outcomes = dict(zip(steps, map(_outcome, results["steps"]), strict=True))
    return Application(outcomes, list(map(json.loads, log.read_text().splitlines())))
