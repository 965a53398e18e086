"""The Spark properties that turn Stoker on, merged with the user's, and the files that hold properties."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import javaproperties

from stoker.launch.archive import archive_properties
from stoker.launch.driver import driver_properties, local_path
from stoker.launch.errors import StokerError
from stoker.launch.installation import Spark
from stoker.launch.jar import JAR_PREFIX
from stoker.launch.names import JARS, PLUGINS, items
from stoker.settings import PYTHON

PLUGIN = "io.stoker.StokerPlugin"

_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r"})


def stoker_properties(user: Mapping[str, str], jar: Path) -> dict[str, str]:
    """What to set on top of the user's properties. Applied to its own result, it changes nothing."""
    plugins = items(user, PLUGINS)
    # A bridge named by an earlier `stoker conf` may be for another Stoker or Spark.
    jars = [item for item in items(user, JARS) if not PurePosixPath(item).name.startswith(JAR_PREFIX)]
    return {
        PLUGINS: ",".join(plugins if PLUGIN in plugins else [*plugins, PLUGIN]),
        JARS: ",".join([*jars, _copy_of(jar, user) or _location(jar)]),
        PYTHON.key: user.get(PYTHON.key) or sys.executable,
        **driver_properties(user),
        **archive_properties(user),
    }


def has_plugin(properties: Mapping[str, str]) -> bool:
    return PLUGIN in items(properties, PLUGINS)


def _copy_of(jar: Path, user: Mapping[str, str]) -> str | None:
    """The user may have put this very bridge where a driver on another machine can read it."""
    copies = (item for item in items(user, JARS) if PurePosixPath(item).name == jar.name)
    return next((item for item in copies if not (path := local_path(item)) or os.access(path, os.R_OK)), None)


def _location(jar: Path) -> str:
    """Spark reads a jar's location as a URI where it can, so `#`, `?` and `%` in a path need quoting."""
    return str(jar) if quote(bytes(jar)) == str(jar) else jar.as_uri()


def read_properties(path: Path) -> dict[str, str]:
    """A properties file, read as `spark-submit` reads it."""
    try:
        properties = javaproperties.loads(path.read_text("utf-8", errors="replace"))
    except OSError as error:
        raise StokerError(f"the properties file {path} can't be read: {error.strerror}.") from None
    except javaproperties.InvalidUEscapeError as error:
        raise StokerError(f"the properties file {path} is invalid: {error}.") from None
    return {key: value.strip() for key, value in properties.items()}


def read_defaults(spark: Spark) -> dict[str, str]:
    return read_properties(spark.defaults_file) if spark.defaults_file.is_file() else {}


def format_properties(properties: Mapping[str, str]) -> str:
    """Lines for `spark-defaults.conf`. Only what must be is escaped, so that they also suit `--conf`."""
    return "".join(f"{key} {value.translate(_ESCAPES)}\n" for key, value in properties.items())
