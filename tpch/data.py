"""The eight tables as Parquet files, generated where they are missing."""

import math
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.dataset as ds

from stoker.launch.cache import cache_folder
from stoker.launch.errors import StokerError
from stoker.tpch.extra import generator

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SMALLEST_SCALE = 0.001
LARGEST_SCALE = 100_000

_FIXED_ROWS = {"nation": 25, "region": 5}
_ROWS_PER_SCALE = {
    "supplier": 10_000,
    "customer": 150_000,
    "part": 200_000,
    "partsupp": 800_000,
    "orders": 1_500_000,
    "lineitem": 6_000_000,
}
TABLES = (*_ROWS_PER_SCALE, *_FIXED_ROWS)


def ensure_data(scale: float, folder: Path | None = None) -> dict[str, Path]:
    """Each table's path by name, in the given folder or else in the user's cache. No file there is ever replaced."""
    if not SMALLEST_SCALE <= scale <= LARGEST_SCALE:
        raise StokerError(f"the scale must be from {SMALLEST_SCALE} to {LARGEST_SCALE}, not {scale:g}.")
    folder = (folder or cache_folder() / f"tpch-{scale:g}").absolute()
    tables = {name: folder / f"{name}.parquet" for name in TABLES}
    with keeping(folder):
        missing = [name for name, path in tables.items() if not path.exists()]
        for name, path in tables.items():
            if name not in missing:
                _check(name, path, scale)
    if missing:
        generate("tpch", missing, scale, folder)
    return tables


def register(spark: "SparkSession", tables: Mapping[str, Path | str]) -> None:
    """Makes a view of each table."""
    for name, path in tables.items():
        literal = re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", str(path))  # Spark takes a path for a glob
        spark.read.parquet(literal).createOrReplaceTempView(name)


def _check(name: str, path: Path, scale: float) -> None:
    try:
        rows = ds.dataset(path, format="parquet").count_rows()
    except (pa.ArrowException, OSError):
        raise StokerError(f"{path} is not readable as Parquet. Remove it, or choose another folder.") from None
    expected = _FIXED_ROWS.get(name) or round(_ROWS_PER_SCALE[name] * scale)
    # An order has a random number of lines, and a fractional scale is rounded before a part gets its four suppliers.
    if not math.isclose(
        rows, expected, rel_tol=0.03 if name == "lineitem" else 0, abs_tol=4 * (name in _ROWS_PER_SCALE)
    ):
        raise StokerError(
            f"{path.parent} holds other data than scale {scale:g}: {path.name} has {rows:,} rows, not {expected:,}. "
            "Choose another folder or scale."
        )


def generate(suite: str, names: Collection[str], scale: float, folder: Path) -> None:
    command = [generator(), suite, "parquet", f"--scale-factor={scale}", f"--tables={','.join(names)}"]
    with making(names, folder) as scratch:
        print(f"Generating TPC-{suite[3:].upper()} at scale {scale:g} in {folder}", file=sys.stderr)
        if status := subprocess.run(command, cwd=scratch, check=False).returncode:
            raise StokerError(f"tpcgen-cli failed with status {status}.")


@contextmanager
def keeping(folder: Path) -> Iterator[None]:
    """Names the folder in any error of the disk's."""
    try:
        yield
    except OSError as error:
        raise StokerError(f"the data can't be kept in {folder}: {error.strerror or error}.") from None


@contextmanager
def making(names: Collection[str], folder: Path) -> Iterator[Path]:
    """A folder to write these tables in. Each gets its name only when it is whole, so one with a name is sound."""
    with keeping(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".generating-", dir=folder) as scratch:
            yield Path(scratch)
            for name in names:
                target = folder / f"{name}.parquet"
                if not target.exists():  # another process may have made it meanwhile
                    Path(scratch, target.name).rename(target)
