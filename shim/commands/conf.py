"""Prints the properties that turn Stoker on, merged with those in spark-defaults.conf, as lines for that file."""

import argparse
import sys

from stoker.launch.errors import UnavailableError, warn_plain_spark
from stoker.launch.installation import find_spark
from stoker.launch.jar import bridge_jar
from stoker.launch.properties import format_properties, read_defaults, stoker_properties
from stoker.settings import ARCHIVE, Settings


def run(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="stoker conf", description=__doc__)
    parser.add_argument("--archive", metavar="FILE", help=f"from `stoker pack`, as in {ARCHIVE.key}")
    archive = parser.parse_args(arguments).archive
    spark = find_spark()
    defaults = read_defaults(spark) | ({ARCHIVE.key: archive} if archive else {})
    Settings(defaults)
    try:
        sys.stdout.write(format_properties(stoker_properties(defaults, bridge_jar(spark))))
    except UnavailableError as error:
        warn_plain_spark(str(error))
    return 0
