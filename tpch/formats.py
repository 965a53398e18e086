"""The eight tables as Delta or Iceberg tables, which hold the generated files, less one line item in a hundred."""

import fcntl
import os
import shutil
import sys
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stoker.launch.errors import StokerError
from stoker.launch.installation import Spark
from stoker.settings import ENABLED

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_THINNED = "lineitem"
_DELETED = "pmod(xxhash64(l_orderkey, l_linenumber), 100) = 0"
_CATALOG = "spark.sql.catalog.tpch"


def _quoted(folder: Path) -> str:
    return "`" + str(folder).replace("`", "``") + "`"


def _convert_to_delta(spark: "SparkSession", folder: Path, table: str) -> None:
    # Statistics would take a scan of every column, and rule out nothing in a table of one file.
    spark.sql(f"CONVERT TO DELTA parquet.{_quoted(folder)} NO STATISTICS")
    if folder.name == _THINNED:
        spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES (delta.enableDeletionVectors = true)")


def _add_to_iceberg(spark: "SparkSession", folder: Path, table: str) -> None:
    files = f"parquet.{_quoted(folder / 'data')}"
    properties = "'format-version' = '2', 'write.delete.mode' = 'merge-on-read'"
    spark.sql(f"CREATE TABLE {table} USING iceberg TBLPROPERTIES ({properties}) AS SELECT * FROM {files} LIMIT 0")
    literal = files.replace("\\", "\\\\").replace("'", "\\'")
    spark.sql(f"CALL tpch.system.add_files('{table}', '{literal}')")


@dataclass(frozen=True)
class Format:
    """`packages` are the tested ones, by Spark's release. A table's files lie in `files` beneath its folder."""

    name: str
    packages: Mapping[tuple[int, int], str]
    extension: str
    properties: Callable[[Path], dict[str, str]]
    files: str
    table: Callable[[Path], str]
    adopt: Callable[["SparkSession", Path, str], None]

    def package_for(self, spark: Spark) -> str:
        if spark.release not in self.packages:
            known = " or ".join(f"{major}.{minor}" for major, minor in self.packages)
            raise StokerError(f"the {self.name} tables need Spark {known}, and {spark.home} holds {spark.version}.")
        return self.packages[spark.release]


FORMATS = {
    "delta": Format(
        "Delta",
        {(3, 5): "io.delta:delta-spark_2.12:3.3.2", (4, 1): "io.delta:delta-spark_4.1_2.13:4.4.1"},
        "io.delta.sql.DeltaSparkSessionExtension",
        lambda _: {
            "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
            "spark.databricks.delta.snapshotPartitions": "1",
        },
        ".",
        lambda folder: f"delta.{_quoted(folder)}",
        _convert_to_delta,
    ),
    "iceberg": Format(
        "Iceberg",
        {
            (3, 5): "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.12.0",
            (4, 1): "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0",
        },
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        lambda warehouse: {
            _CATALOG: "org.apache.iceberg.spark.SparkCatalog",
            f"{_CATALOG}.type": "hadoop",
            f"{_CATALOG}.warehouse": str(warehouse),
        },
        "data",
        lambda folder: f"tpch.{folder.name}",
        _add_to_iceberg,
    ),
}


class Lakehouse:
    """A format's tables, in a folder beside the Parquet `files` that they are made from."""

    def __init__(self, format_: Format, package: str, files: Mapping[str, Path]) -> None:
        self.format, self._package, self._files = format_, package, files
        # Iceberg keeps absolute paths, so files that have moved or changed get new tables.
        versions = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files.values()]
        name = f"{format_.name.lower()}-{zlib.crc32(ascii(versions).encode()):08x}"
        self._folder = files["lineitem"].with_name(name)

    @property
    def properties(self) -> dict[str, str]:
        return {"spark.sql.extensions": self.format.extension} | self.format.properties(self._folder)

    def _check_jars(self, spark: "SparkSession") -> None:
        jvm: Any = spark._jvm
        if not jvm.org.apache.spark.util.Utils.classIsLoadable(self.format.extension):
            raise StokerError(
                f"Spark lacks {self.format.name}'s jars. Add --conf spark.jars.packages={self._package}, "
                "or name them in spark.jars."
            )

    def register(self, spark: "SparkSession") -> None:
        """Makes a view of each table, and first the tables, unless an earlier run has finished them."""
        self._check_jars(spark)
        try:
            with self._folder.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not (ready := self._folder / "_READY").exists():
                    self._make(spark)
                    ready.touch()
        except OSError as error:
            raise StokerError(f"the tables can't be kept in {self._folder}: {error.strerror or error}.") from None
        for name in self._files:
            spark.table(self.format.table(self._folder / name)).createOrReplaceTempView(name)

    def _make(self, spark: "SparkSession") -> None:
        print(f"Making {self.format.name} tables in {self._folder}", file=sys.stderr)
        spark.conf.set(ENABLED.key, "false")
        shutil.rmtree(self._folder, ignore_errors=True)
        for name, path in self._files.items():
            folder = self._folder / name
            (folder / self.format.files).mkdir(parents=True)
            for number, file in enumerate(sorted(path.rglob("[!._]*.parquet")) if path.is_dir() else [path]):
                _link(file, folder / self.format.files / f"part-{number}.parquet")
            self.format.adopt(spark, folder, self.format.table(folder))
        spark.sql(f"DELETE FROM {self.format.table(self._folder / _THINNED)} WHERE {_DELETED}")


def _link(file: Path, target: Path) -> None:
    try:
        os.link(file.resolve(), target)
    except OSError:
        shutil.copyfile(file, target)
