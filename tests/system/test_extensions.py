"""A DuckDB extension's function as a UDF. The extension is built here, with the system's C compiler."""

import subprocess
from pathlib import Path

import _duckdb
import duckdb
import pytest

from tests import sessions
from tests.oracle import FORCE_RERUN, compare
from tests.queries import tables


def build(folder):
    path = folder / "twice.duckdb_extension"
    source = Path(__file__).parent / "user_code" / "twice.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, source, _duckdb.__file__], check=True)
    ((platform,),) = duckdb.sql("PRAGMA platform").fetchall()
    footer = ["", "", "", "C_STRUCT", "v1", "v1.2.0", platform, "4"]
    with path.open("ab") as file:
        file.write(b"".join(field.encode().ljust(32, b"\0") for field in footer) + bytes(256))
    return path


@pytest.mark.long
def test_function_of_an_extension(tmp_path):
    spark = tables.register(sessions.session(**{"spark.stoker.udf.extensions": str(build(tmp_path))}))
    compare(spark, "SELECT twice(k), sum(twice(i)) FROM u GROUP BY 1", variants=({}, FORCE_RERUN))
    assert spark.sql("SELECT max(twice(id)) FROM v").collect()[0][0] == 22
