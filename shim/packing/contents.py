"""Chooses the files of an installed environment that the nodes need, and adds those that start it."""

import dataclasses
import json
import py_compile
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from conda_pack import CondaEnv, File

from stoker.launch import package
from stoker.launch.archive import MANIFEST
from stoker.launch.names import BUILD_VARIABLE
from stoker.launch.package import Build

# Patterns between spaces, by the folder that they apply in.
_UNUSED = {
    # The records in conda-meta hold the channel's URL, and so perhaps its password.
    "": "CACHEDIR.TAG bin/* conda-meta/* include/* man/* share/* *compiler_compat/* *-conda-linux-gnu/* *.a *.pyc",
    "lib/": "libpython* libtcl* libtk* pkgconfig/* terminfo* itcl* tcl* tk*",
    "lib/python3.??/": "config-* ensurepip/* idlelib/* lib2to3/* pydoc_data/* test/* tkinter/* turtledemo/*",
    # A package of the user's may bring PySpark, which would hide that of the job's Spark.
    "*/site-packages/": "bin/* numpy/*tests/* numpy/*/include/* pyspark/* pyspark-*",
    # Stoker reads object stores through Spark's file systems.
    "*/site-packages/pyarrow/": "*_azure*.so* *_gcs*.so* *_s3*.so* *flight* *.px[di] *.pyx include/* src/* tests/*",
}

_PYTHON = """\
#!/bin/sh
if [ "${{{variable}:-{build}}}" != "{build}" ]; then
  echo "the archive holds {build}, and the job came from ${variable}. Run \\`stoker pack\\` again." >&2
  exit 1
fi
exec "${{0%/*}}/python{build.python}" -I "$@"
"""
_STOKER = """\
#!/bin/sh
exec "$(dirname "$(readlink -f "$0")")/python" -m stoker "$@"
"""


def site_packages(build: Build) -> str:
    return f"lib/python{build.python}/site-packages"


def contents(prefix: Path, build: Build) -> CondaEnv:
    environment = CondaEnv.from_prefix(prefix)
    for folder, patterns in _UNUSED.items():
        for pattern in patterns.split():
            environment = environment.exclude(folder + pattern)
    environment = environment.include(f"bin/python{build.python}").include("share/zoneinfo/*")
    added = list(_start(prefix, build))
    added += _compile(prefix, [*added, *(file.target for file in environment)])
    return CondaEnv(environment.prefix, [*environment, *(File(prefix / target, target, False) for target in added)])


def _start(prefix: Path, build: Build) -> Iterator[str]:
    texts = {
        MANIFEST: json.dumps(dataclasses.asdict(build)),
        "bin/python": _PYTHON.format(variable=BUILD_VARIABLE, build=build),
        "bin/stoker": _STOKER,
        f"lib/python{build.python}/sitecustomize.py": package.files()["stoker/packing/sitecustomize.py"].decode(),
    }
    for target, text in texts.items():
        (prefix / target).unlink(missing_ok=True)
        (prefix / target).write_text(text)
        (prefix / target).chmod(0o755 if target.startswith("bin/") else 0o644)
        yield target
    package.write_zip(prefix / "stoker.zip", package.files())
    yield "stoker.zip"


def _compile(prefix: Path, targets: list[str]) -> Iterator[str]:
    """Python can't keep its byte code in a read-only folder, and unpacking may change the sources' times."""
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    for source in (Path(target) for target in targets if target.endswith(".py")):
        code = source.parent / "__pycache__" / f"{source.stem}.{sys.implementation.cache_tag}.pyc"
        with warnings.catch_warnings(action="ignore"):
            if py_compile.compile(str(prefix / source), str(prefix / code), str(source), False, 0, mode, quiet=2):
                yield str(code)
