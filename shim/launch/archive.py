"""The properties that ship an archive of `stoker pack`, and run Stoker's processes from it."""

import json
import subprocess
import sys
import tarfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from stoker.launch.driver import in_cluster_mode, local_path, manager
from stoker.launch.errors import StokerError
from stoker.launch.names import ARCHIVES, BUILD_VARIABLE, YARN_ARCHIVES, items
from stoker.launch.package import Build
from stoker.launch.unpacked import unpacked
from stoker.settings import ARCHIVE, PYTHON, UDF_EXTENSIONS, UDF_MODULES, WORKER_PYTHON

# The archive's first member, so that it is read without unpacking the rest.
MANIFEST = "BUILD.json"
SUFFIXES = (".tar.gz", ".tgz")

_FOLDER = "stoker-env"
_PACKED_PYTHON = f"./{_FOLDER}/bin/python"


def archive_properties(user: Mapping[str, str]) -> dict[str, str]:
    """What to set on top of the user's properties. Raises `StokerError` if their archive is not this Stoker's."""
    if not (named := user.get(ARCHIVE.key, "").strip()):
        return {}
    needed = {}
    location = checked_location(named)
    # YARN's own cache unpacks an archive once for each node, and not in each executor.
    carrier = YARN_ARCHIVES if manager(user) == "yarn" else ARCHIVES
    for key in (ARCHIVES, YARN_ARCHIVES):
        listed = [item for item in items(user, key) if not item.endswith(f"#{_FOLDER}")]
        listed += [f"{location}#{_FOLDER}"] * (key == carrier)
        if key == carrier or listed != items(user, key):
            needed[key] = ",".join(listed)
    has_functions = bool(items(user, UDF_MODULES.key) or items(user, UDF_EXTENSIONS.key))
    if has_functions and manager(user) == "yarn":
        needed["spark.yarn.isPython"] = "true"  # Spark ships its PySpark, for the queries that stay on Spark.
    planner = _PACKED_PYTHON if in_cluster_mode(user) else has_functions and _unpacked_python(location)
    return needed | {
        ARCHIVE.key: location,
        PYTHON.key: planner or sys.executable,
        WORKER_PYTHON.key: _PACKED_PYTHON,
        f"spark.executorEnv.{BUILD_VARIABLE}": str(Build.running()),
    }


def runs_from_archive() -> bool:
    """Whether this process was started by an archive's own `bin/stoker`."""
    return Path(sys.prefix, MANIFEST).is_file()


def checked_location(named: str) -> str:
    """As a URI. An archive that is not on this machine compares itself with `BUILD_VARIABLE` when it runs."""
    if not named.endswith(SUFFIXES):
        raise StokerError(f"{ARCHIVE.key} must name one .tar.gz file that `stoker pack` made, not {named!r}.")
    if named.startswith("local:"):
        raise StokerError(f"Spark does not unpack {named}: unpack it yourself, and name its Python in {PYTHON.key}.")
    if not (path := local_path(named)):
        return named
    packed, running = _build_of(path), Build.running()
    if packed != running:
        raise StokerError(f"{path} holds {packed}, and this is {running}. Run `stoker pack` again.")
    return path.as_uri()


def _unpacked_python(location: str) -> str | None:
    """A planner on this machine imports the user's functions too. None if the archive can't run here."""
    if not (path := local_path(location)):
        return None
    python = str(unpacked(path) / "bin" / "python")
    return None if subprocess.run([python, "-c", ""], capture_output=True, check=False).returncode else python


def _build_of(path: Path) -> Build:
    try:
        with tarfile.open(path, "r:gz") as archive:
            first = archive.next()
            if first and first.name == MANIFEST and (manifest := archive.extractfile(first)):
                return Build(**json.load(manifest))
    except (tarfile.TarError, zlib.error, EOFError, ValueError, TypeError):
        pass
    except OSError as error:
        raise StokerError(f"the archive {path} can't be read: {error.strerror}. `stoker pack` makes one.") from None
    raise StokerError(f"{path} is not an archive that `stoker pack` made.")
