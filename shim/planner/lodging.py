"""Keeps the planner from filling the driver's container, in cluster deploy mode."""

import os
import sys
import time
from threading import Thread

from stoker.native.container import ContainerGauge, offer_to_the_kernel
from stoker.native.messages import Container

# The planner with its libraries loaded.
_AT_REST = 128 << 20
_LOOK_SECONDS = 0.1
_FULL = "the driver's container has no room for the planner: raise spark.driver.memoryOverhead"


def move_in(container: Container) -> None:
    """Ends the process, now or later, rather than have the container killed. Spark then does the work."""
    gauge = ContainerGauge(container)
    if gauge.headroom() < _AT_REST:
        sys.exit(_FULL)
    offer_to_the_kernel()

    def watch() -> None:
        while gauge.headroom() >= 0:
            time.sleep(_LOOK_SECONDS)
        print(_FULL, flush=True)
        os._exit(1)

    Thread(target=watch, daemon=True).start()
