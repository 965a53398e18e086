"""Stands in for Stoker's Python, as `fixed_cost.py` sets it up, and appends the planner's times to a file."""

import json
import runpy
import sys
import time
from pathlib import Path

from stoker.native.io import footers


def clocked(function, name, log):
    def timed(*arguments):
        began = time.perf_counter()
        try:
            return function(*arguments)
        finally:
            print(json.dumps([name(*arguments), time.perf_counter() - began]), file=log, flush=True)

    return timed


def main():
    path, _, module = sys.argv[1:]
    with Path(path).open("a") as log:
        footers.read_footer = clocked(footers.read_footer, lambda *_: "footers", log)
        from stoker.planner.service import Service  # Only now, so that the planner's modules import the clocked one.

        Service.call = clocked(Service.call, lambda _, kind, __: kind, log)
        runpy.run_module(module, run_name="__main__")


if __name__ == "__main__":
    main()
