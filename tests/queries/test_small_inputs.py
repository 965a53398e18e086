"""`minInputBytes` counts the rows that a query makes, as well as those that it reads."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stoker
from stoker.causes import TOO_SMALL
from tests.oracle import compare, configured

# The largest table has a fifth of this.
LEAST = {"spark.stoker.minInputBytes": "512k"}


@pytest.mark.parametrize(
    "source",
    [
        "t a JOIN t b ON a.g = b.g AND a.id < b.id",
        "(SELECT id, g + 1 h, n FROM t UNION ALL SELECT id, g, n FROM t) a CROSS JOIN u b",
        "t a JOIN u b ON a.i < b.i",
        "(SELECT n, explode(sequence(1, 500)) FROM t) a",
    ],
)
def test_small_input_that_makes_many_rows(spark, source):
    compare(spark, f"SELECT sum(a.n) FROM {source}", settings=LEAST)


@pytest.mark.parametrize(
    "source",
    [
        "t a JOIN t b ON a.id = b.id",
        "t a JOIN t b ON a.g = b.id",
        "t a JOIN u b ON a.k = b.id",
        "t a JOIN (SELECT g, max(i) FROM t GROUP BY g) b ON a.g = b.g",
        "t a SEMI JOIN t b ON a.g = b.g AND a.id < b.id",
        "t a JOIN (SELECT max(i) most FROM u) b ON a.i < b.most",
        "v a CROSS JOIN v b",
        "(SELECT n, explode(a) FROM t) a",
    ],
)
def test_small_input_that_stays_small(spark, source):
    with configured(spark, LEAST):
        report = stoker.report(spark.sql(f"SELECT sum(a.n) FROM {source}"))
    assert not report.native_operators
    assert report.causes == [TOO_SMALL]


def test_small_file_of_many_rows(spark, tmp_path):
    pq.write_table(pa.table({"n": [n * n % 251 for n in range(200_000)]}), tmp_path / "n.parquet", compression="none")
    assert (tmp_path / "n.parquet").stat().st_size < 256 << 10
    compare(spark, f"SELECT sum(n) FROM parquet.`{tmp_path}`", settings=LEAST)
