"""Stoker: a drop-in accelerator for Apache Spark.

The exports load on first use, so that a worker, which imports this package too, loads no Spark.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stoker.launch.entry import configure
    from stoker.native.user_functions import udf
    from stoker.reporting import Report, report

__all__ = ["Report", "__version__", "configure", "report", "udf"]
__version__ = "0.1.0"

_MODULES = {
    "Report": "stoker.reporting",
    "configure": "stoker.launch.entry",
    "report": "stoker.reporting",
    "udf": "stoker.native.user_functions",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
