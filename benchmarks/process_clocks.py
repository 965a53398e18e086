"""Stands in for Stoker's Python in `fixed_cost.py`, and appends the planner's and the worker's times to a file."""

import json
import runpy
import sys
import time
from functools import partial
from pathlib import Path


def note(log, name, began):
    print(json.dumps([name, time.perf_counter() - began]), file=log, flush=True)


def clock_planner(record):
    def clocked(function, name):
        def timed(*arguments):
            began = time.perf_counter()
            try:
                return function(*arguments)
            finally:
                record(name(*arguments), began)

        return timed

    from stoker.native.io import footers

    footers.read_footer = clocked(footers.read_footer, lambda *_: "footers")
    from stoker.planner.service import Service  # Only now, so that the planner's modules import the clocked one.

    Service.call = clocked(Service.call, lambda _, kind, __: kind)


def clock_worker(record):
    from stoker.native.worker import server

    class Task(server.Task):
        def setup(self):
            self.began = time.perf_counter()
            super().setup()

        def _send(self, tag, payload):
            if tag == server.DONE:
                record("worker", self.began)
            super()._send(tag, payload)

    server.Task = Task


def main():
    path, _, module = sys.argv[1:]
    with Path(path).open("a") as log:
        (clock_planner if module == "stoker.planner" else clock_worker)(partial(note, log))
        runpy.run_module(module, run_name="__main__")


if __name__ == "__main__":
    main()
