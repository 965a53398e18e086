"""Installs conda-forge's Python in a folder, and in it the running Stoker with the libraries that it has here."""

import asyncio
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

import rattler

from stoker import __version__
from stoker.launch import package
from stoker.launch.cache import cache_folder
from stoker.launch.errors import StokerError

# The oldest that DuckDB's and Arrow's wheels run on.
GLIBC = (2, 28)

# What only a job, or `stoker pack` itself, needs.
_LEFT_OUT = {"conda-pack", "pandas", "pip", "py-rattler", "pyspark"}
_SECRET_IN_URL = re.compile(r"(?<=://)[^/\s]*@|(?<=/)t/[^/\s]+/")


def install_python(prefix: Path, version: str, processor: str, channel: str) -> None:
    subdir = rattler.Subdir("linux-aarch64" if processor == "aarch64" else "linux-64")
    system = {"__unix": "0", "__linux": "4.18", "__glibc": "{}.{}".format(*GLIBC)}
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(release), rattler.BuildString("0"))
        for name, release in system.items()
    ]
    cache = cache_folder() / "conda"

    async def install() -> None:
        gateway = rattler.Gateway(cache / "index")
        records = await rattler.solve(
            [channel], [f"python {version}.*"], gateway, [subdir, "noarch"], virtual_packages=virtual
        )
        await rattler.install(records, prefix, cache / "packages", platform=subdir, show_progress=False)

    try:
        asyncio.run(install())
    except Exception as error:  # The errors of rattler have no base of their own.
        cause = _SECRET_IN_URL.sub("", " ".join(str(error).split()))
        raise StokerError(f"Python {version} can't be fetched from the conda channel: {cause}") from None


def install_packages(folder: Path, requirements: Sequence[str], processor: str, scratch: Path) -> None:
    """`requirements` are for pip, which takes the wheels that run on the oldest nodes, whatever this machine is."""
    systems = [*(f"manylinux_2_{minor}" for minor in range(GLIBC[1], 4, -1)), "manylinux2014", "linux"]
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-user", "--no-warn-conflicts"]
    command += ["--only-binary=:all:", *(f"--platform={system}_{processor}" for system in systems)]
    command += ["--target", str(folder), str(_wheel(scratch)), *requirements]
    pip = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False
    )
    if pip.returncode:
        lines = pip.stderr.strip().splitlines()
        errors = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR: ")] or lines[-1:]
        raise StokerError(f"pip can't install the archive's packages: {' '.join(errors)}")


def _wheel(folder: Path) -> Path:
    """As a wheel, Stoker also satisfies a package of the user's that depends on it."""
    name = f"spark_stoker-{__version__}"
    lines = ["Metadata-Version: 2.1", "Name: spark-stoker", f"Version: {__version__}"]
    lines += [f"Requires-Dist: {library}=={metadata.version(library)}" for library in _libraries()]
    about = {
        "METADATA": "\n".join(lines),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
        "RECORD": "",
    }
    wheel = folder / f"{name}-py3-none-any.whl"
    package.write_zip(
        wheel, package.files() | {f"{name}.dist-info/{key}": text.encode() for key, text in about.items()}
    )
    return wheel


def _libraries() -> Iterator[str]:
    for requirement in metadata.requires("spark-stoker") or ():
        name = re.split(r"[^\w.-]", requirement)[0]
        if "extra ==" not in requirement and name not in _LEFT_OUT:
            yield name
