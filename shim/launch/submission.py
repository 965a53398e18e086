"""A `spark-submit` command line, read as Spark reads it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from stoker.launch.driver import DEPLOY_MODE, JAVA_OPTIONS
from stoker.launch.errors import StokerError
from stoker.launch.installation import Spark
from stoker.launch.names import ARCHIVES, JARS, PYTHON_FILES
from stoker.launch.properties import read_defaults, read_properties

_SWITCHES = {"--help", "-h", "--load-spark-defaults", "--supervise", "--usage-error", "--verbose", "-v", "--version"}
_PROPERTY_OPTIONS = {
    "--archives": ARCHIVES,
    "--deploy-mode": DEPLOY_MODE,
    "--driver-java-options": JAVA_OPTIONS,
    "--jars": JARS,
    "--master": "spark.master",
    "--py-files": PYTHON_FILES,
}
_VARIABLES = {"DEPLOY_MODE": DEPLOY_MODE, "MASTER": "spark.master"}


@dataclass(frozen=True)
class Submission:
    """Spark's options as (name, value) pairs, then the application's file and its own arguments."""

    options: tuple[tuple[str, str], ...]
    application: tuple[str, ...]

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> Self:
        options, rest = [], list(arguments)
        while rest and rest[0].startswith("-"):
            name, value = rest.pop(0), ""
            if name.startswith("--") and "=" in name:
                name, value = name.split("=", 1)
            elif name not in _SWITCHES:
                if not rest:
                    raise StokerError(f"the spark-submit option {name} needs a value.")
                value = rest.pop(0)
            options.append((name, value))
        return cls(tuple(options), tuple(rest))

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]

    def properties(self, spark: Spark) -> dict[str, str]:
        """The properties that the application would start with. Each source overrides those before it."""
        files = self.values("--properties-file")[-1:]
        properties = read_defaults(spark) if not files or self.values("--load-spark-defaults") else {}
        for file in files + self.values("--extra-properties-file"):
            properties |= read_properties(Path(file))
        properties |= map(split_property, self.values("--conf", "-c"))
        properties |= {_PROPERTY_OPTIONS[name]: value for name, value in self.options if name in _PROPERTY_OPTIONS}
        return {key: os.environ[name] for name, key in _VARIABLES.items() if name in os.environ} | properties

    def arguments(self, overrides: Mapping[str, str]) -> list[str]:
        """The command line with these properties on top: of a repeated option, Spark takes the last."""
        options = [*self.options, *(("--conf", f"{key}={value}") for key, value in overrides.items())]
        options += [
            (name, overrides[key]) for name, key in _PROPERTY_OPTIONS.items() if key in overrides and self.values(name)
        ]
        words = [word for name, value in options for word in ((name,) if name in _SWITCHES else (name, value))]
        return [*words, *self.application]


def split_property(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise StokerError(f"--conf takes KEY=VALUE, not {text!r}.")
    return key, value
