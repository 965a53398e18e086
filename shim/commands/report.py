"""Says, from Spark's event log, how much of an application ran natively, and what stayed on Spark."""

import argparse
import sys
from pathlib import Path

from stoker.receipt import pages
from stoker.receipt.event_log import EventLog
from stoker.receipt.summary import summarise

_FORMATS = {"text": pages.text, "json": pages.as_json, "html": pages.html}


def run(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="stoker report", description=__doc__)
    parser.add_argument("log", type=Path, metavar="EVENT_LOG", help="an event log's file, or a rolling log's folder")
    parser.add_argument("--format", choices=_FORMATS, default="text", help="html is one self-contained page")
    options = parser.parse_args(arguments)
    sys.stdout.write(_FORMATS[options.format](summarise(EventLog(options.log))))
    return 0
