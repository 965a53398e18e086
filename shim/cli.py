"""The `stoker` command. Each subcommand is a module with `run(arguments) -> int`, loaded only when it is used."""

import argparse
import importlib
import signal
import sys
from collections.abc import Sequence

from stoker import __version__
from stoker.launch.errors import StokerError
from stoker.settings import SettingError

COMMANDS = {
    "bench": ("stoker.tpch.bench.command", "run a suite of queries or jobs on Stoker, Spark and other engines"),
    "conf": ("stoker.commands.conf", "print the properties that turn Stoker on, as lines for spark-defaults.conf"),
    "doctor": ("stoker.commands.doctor", "check Java, Spark, the bridge and the executors, and say how to mend each"),
    "jar": ("stoker.commands.jar", "print the path of the bridge's jar, building it if need be"),
    "pack": ("stoker.commands.pack", "make one archive with Python and Stoker, for nodes that have neither"),
    "replay": ("stoker.commands.replay", "run saved fragments again without Spark, and compare two engines on them"),
    "report": ("stoker.commands.report", "sum up an event log: what ran natively, and what stayed on Spark"),
    "submit": ("stoker.commands.submit", "run spark-submit with Stoker's properties merged into yours"),
    "tpcds": ("stoker.tpch.tpcds", "run TPC-DS on Stoker and on other engines"),
    "tpch": ("stoker.tpch.command", "run TPC-H on Spark and on Stoker, and compare the answers and the times"),
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="stoker", description="A drop-in accelerator for Apache Spark.")
    parser.add_argument("--version", action="version", version=f"stoker {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    module, _ = COMMANDS[parser.parse_args(arguments[:1]).command]
    try:
        status: int = importlib.import_module(module).run(arguments[1:])
    except (SettingError, StokerError) as error:
        print(f"stoker: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status
