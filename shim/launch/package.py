"""The Stoker that is running, in a clone or as installed: its files, and what tells it from any other."""

import functools
import hashlib
import importlib.util
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Self

from stoker import __version__
from stoker.launch.cache import cache_folder

# A clone keeps each of these in a folder of its own.
_PACKAGES = ("stoker", "stoker.native", "stoker.rewrite", "stoker.tpch")


@functools.cache
def files() -> dict[str, bytes]:
    """By their paths in a wheel."""
    found = {}
    for package in _PACKAGES:
        spec = importlib.util.find_spec(package)
        assert spec
        folder = Path(str(spec.origin)).parent
        for path in folder.rglob("[!.]*"):
            if path.suffix in (".py", ".scala", ".sql"):
                found["/".join([*package.split("."), *path.relative_to(folder).parts])] = path.read_bytes()
    return dict(sorted(found.items()))


@dataclass(frozen=True)
class Build:
    """What the planner and the workers must agree on."""

    stoker: str
    sources: str
    python: str
    duckdb: str
    pyarrow: str

    @classmethod
    def running(cls) -> Self:
        sources = hashlib.sha256(repr(files()).encode()).hexdigest()[:12]
        python = "{}.{}".format(*sys.version_info)
        return cls(__version__, sources, python, metadata.version("duckdb"), metadata.version("pyarrow"))

    def __str__(self) -> str:
        """Only letters, digits and `.+_-`, since YARN hands it to a shell."""
        return f"stoker-{self.stoker}+{self.sources}_python-{self.python}_duckdb-{self.duckdb}_arrow-{self.pyarrow}"


def write_zip(path: Path, contents: Mapping[str, bytes]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)


def python_file() -> Path:
    """The package as a zip for `--py-files`, kept beside the bridge's jar."""
    path = cache_folder() / f"stoker-{Build.running().sources}.zip"
    if not path.exists():
        with tempfile.TemporaryDirectory(prefix="building-", dir=path.parent) as scratch:
            write_zip(Path(scratch, path.name), files())
            Path(scratch, path.name).replace(path)
    return path
