"""An archive from `stoker pack`, and a Python like a node's own."""

import shutil
import sys
import time

from stoker.launch.package import Build
from tests import downloads

_A_DAY = 24 * 3600


def archive():
    """Of the sources as they are now."""
    for old in downloads.FOLDER.glob("packed-*/"):
        if old.stat().st_mtime < time.time() - _A_DAY:
            shutil.rmtree(old, ignore_errors=True)

    def pack(folder):
        folder.mkdir(exist_ok=True)
        return [sys.executable, "-m", "stoker", "pack", "--output", folder / "stoker.tar.gz"]

    return downloads.installed(f"packed-{Build.running()}", pack).resolve() / "stoker.tar.gz"


def bare_python(version="3.10"):
    """With neither Stoker nor PySpark. Spark 4.1 and later need 3.10."""
    create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge", f"python={version}", "--prefix"]
    return downloads.installed(f"python-{version}", lambda folder: [*create, folder]).resolve() / "bin" / "python"
