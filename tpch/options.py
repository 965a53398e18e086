"""The options that the benchmarks' commands share."""

import argparse
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stoker.commands.arguments import positive
from stoker.launch.errors import StokerError
from stoker.launch.installation import find_spark
from stoker.launch.jar import bridge_jar
from stoker.launch.submission import split_property
from stoker.settings import Settings
from stoker.tpch.extra import require

_CHART_SUFFIXES = (".png", ".svg", ".pdf")


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--scale", type=float, default=1.0, metavar="N", help="scale factor, about N GB uncompressed (default: 1)")
    add("--data", type=Path, metavar="DIR", help="the tables' folder, filled if need be (default: in your cache)")
    add("--queries", nargs="+", metavar="Q", help="such as 1 q6 or 1,6 (default: all)")
    add_run_options(parser)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--conf", action="append", default=[], metavar="KEY=VALUE", help="a Spark property; may be repeated")
    add("--rounds", type=positive, default=1, metavar="N", help="run each query N times (default: 1)")
    add("--json", type=_output, metavar="FILE", help="write the results as JSON")
    add("--chart", type=_chart, metavar="FILE", help=f"draw the times, as {', '.join(_CHART_SUFFIXES)}")


def chosen_queries(parser: argparse.ArgumentParser, options: argparse.Namespace, known: Sequence[str]) -> list[str]:
    words = [word for text in options.queries or known for word in text.split(",")]
    names = {"q" + word.strip().lower().removeprefix("q").lstrip("0"): word for word in words}
    for name, word in names.items():
        if name not in known:
            parser.error(f"the queries are {known[0]} to {known[-1]}, not {word!r}")
    return list(names)


def prepare(options: argparse.Namespace) -> dict[str, str]:
    """Checks all that can be checked before any data is made, and gives Spark's properties."""
    properties = dict(map(split_property, options.conf))
    Settings(properties)
    require("rich")
    if options.chart:
        require("matplotlib")
    bridge_jar(find_spark())  # without it, this would compare Spark with itself
    return properties


@contextmanager
def writing_results() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StokerError(f"the results can't be written: {error}") from None


def _output(text: str) -> Path:
    """Refuses at the start a file that could not be written at the end."""
    path = Path(text)
    if not os.access(path.parent, os.W_OK | os.X_OK) or not path.parent.is_dir() or path.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a file in a writable folder")
    return path


def _chart(text: str) -> Path:
    if Path(text).suffix.lower() not in _CHART_SUFFIXES:
        raise argparse.ArgumentTypeError(f"{text!r} must end in one of {', '.join(_CHART_SUFFIXES)}")
    return _output(text)
