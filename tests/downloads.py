"""What the longer tests install, kept under build/ between runs."""

import subprocess
import sys
from pathlib import Path

from filelock import FileLock

FOLDER = Path(__file__).parents[1] / "build" / "downloads"


def installed(name, command):
    """`command` takes the folder, and gives the arguments that fill it."""
    folder = FOLDER / name
    FOLDER.mkdir(parents=True, exist_ok=True)
    with FileLock(FOLDER / f"{name}.lock"):
        if not (folder / "_READY").exists():
            subprocess.run(list(map(str, command(folder))), check=True)
            (folder / "_READY").touch()
    return folder


def python_packages(name, *arguments):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--upgrade", *arguments, "--target"]
    return installed(name, lambda folder: [*pip, folder])


def conda_program(package, program):
    create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge", package, "--prefix"]
    return installed(package, lambda folder: [*create, folder]) / "bin" / program


def maven_jar(coordinates):
    copy = ["mvn", "--quiet", "--batch-mode", "dependency:copy", f"-Dartifact={coordinates}"]
    folder = installed("-".join(coordinates.split(":")[1:]), lambda folder: [*copy, f"-DoutputDirectory={folder}"])
    return next(folder.glob("*.jar"))
