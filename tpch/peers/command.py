"""The options and the output of a run against other engines."""

import argparse
import dataclasses
import importlib.util
import json
import os
from collections.abc import Mapping
from pathlib import Path

from stoker import settings
from stoker.launch.errors import StokerError
from stoker.launch.installation import find_spark
from stoker.native.worker.resources import machine_memory
from stoker.tpch import options as shared
from stoker.tpch.peers import display
from stoker.tpch.peers.engines import COMET_SPARK, ENGINES, Rig, Work
from stoker.tpch.peers.standings import contest

_SAIL_NEEDS = {"pysail": "pysail", "grpc": "grpcio", "grpc_status": "grpcio-status", "zstandard": "zstandard"}


def _engines(text: str) -> list[str]:
    if not set(names := text.split(",")) <= ENGINES.keys():
        raise argparse.ArgumentTypeError(f"the engines are {', '.join(ENGINES)}, not {text!r}")
    return list(dict.fromkeys(["stoker", *names]))


def add_options(parser: argparse.ArgumentParser, default: str | None) -> None:
    add = parser.add_argument_group("against other engines").add_argument
    add("--against", type=_engines, default=default, metavar="NAMES", help="any of spark,duckdb,sail,comet")
    add("--memory", type=settings.size, metavar="SIZE", help="each engine's total (default: half the machine's)")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="the limit for one query (default: 600)")
    add("--warm", action="store_true", help="run everything once before the timed rounds, not just the first")


def check_installed(engines: list[str]) -> None:
    missing = [package for module, package in _SAIL_NEEDS.items() if not importlib.util.find_spec(module)]
    if "sail" in engines and missing:
        raise StokerError(f"Sail needs more packages: pip install {' '.join(missing)}")
    if "comet" in engines and find_spark().release != COMET_SPARK:
        raise StokerError("Comet needs Spark {}.{}: point SPARK_HOME at one, for all the engines.".format(*COMET_SPARK))


def rig_for(options: argparse.Namespace, tables: Mapping[str, Path], properties: dict[str, str]) -> Rig:
    cores, memory = os.cpu_count() or 1, (options.memory or machine_memory() // 2) >> 20
    return Rig({name: str(path) for name, path in tables.items()}, cores, memory, properties)


def run_against(subject: str, options: argparse.Namespace, rig: Rig, suite: Mapping[str, Work], ranked: bool) -> int:
    """The status is 1 if Stoker fails a query or a job, or differs from Spark."""
    standings = contest(options.against, rig, suite, options.rounds, options.timeout, options.warm)
    title = f"{subject}, {rig.cores} cores, {rig.memory / 1024:.1f} GiB"
    display.print_table(title, standings, ranked)
    with shared.writing_results():
        if options.json:
            document = {"title": title, "spark_version": find_spark().version, "engines": standings}
            options.json.write_text(json.dumps(document, indent=2, default=dataclasses.asdict) + "\n", "utf-8")
        if options.chart:
            display.save_chart(title, standings, ranked, options.chart)
    return int(any(timing.failure or timing.differs for timing in standings["stoker"].values()))
