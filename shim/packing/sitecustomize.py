"""Runs as the archive's Python starts. That is isolated, since its environment is set up for the job's own Python."""

import os
import sys

sys.executable = f"{sys.prefix}/bin/python"
# Last, so that it supplies the user's modules and Spark's PySpark, and replaces none of the archive's libraries.
sys.path += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
os.environ.setdefault("PYTHONTZPATH", f"{sys.prefix}/share/zoneinfo")
