"""Runs as the archive's Python starts. That is isolated, since its environment is set up for the job's own Python."""

import os
import sys
from importlib.machinery import PathFinder


class _WithoutPandas:
    """Arrow imports pandas if it finds any, and the job's may not load beside the archive's NumPy."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("No module named 'pandas': `stoker pack pandas` adds it", name=name)


if not PathFinder.find_spec("pandas"):
    sys.meta_path.insert(0, _WithoutPandas)
sys.executable = f"{sys.prefix}/bin/python"
# Last, so that it supplies the user's modules and Spark's PySpark, and replaces none of the archive's libraries.
sys.path += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
os.environ.setdefault("PYTHONTZPATH", f"{sys.prefix}/share/zoneinfo")
