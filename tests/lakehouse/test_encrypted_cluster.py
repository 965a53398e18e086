"""Under `spark.io.encryption.enabled`, on a cluster: table writers, retried tasks and the driver's copy of a result."""

import secrets

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stoker
from tests import sessions
from tests.lakehouse import formats
from tests.oracle import DISTRIBUTED, STOCK, answer, compare, configured, place
from tests.queries.test_task_retries import with_bad_text
from tests.system import standalone
from tests.system.local_files import Search
from tests.system.test_encryption import ENCRYPTED, SMALL_AND_UNPACKED

pytestmark = pytest.mark.long
ROWS, VALUE = 4000, secrets.token_hex(8)
KEEPS_DELETES = {"delta": "'delta.enableDeletionVectors' = 'true'", "iceberg": "'write.delete.mode' = 'merge-on-read'"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.fixture(scope="module")
def spark(tmp_path_factory, folder):
    for name in ("t", "odd"):
        (folder / name).mkdir()
        for part in range(4):
            ids = range(part, ROWS, 4)
            table = pa.table({"id": ids, "s": [f"{number} {VALUE}" for number in ids]})
            pq.write_table(table, folder / name / f"{part}.parquet", compression="none")
    with_bad_text(folder / "odd/3.parquet", ROWS // 4)
    places = {"spark.sql.catalog.ice.warehouse": str(folder / "ice"), "spark.sql.warehouse.dir": str(folder / "own")}
    workers = [("127.0.0.1", f"-Dspark.local.dir={sessions.SCRATCH}")]
    with standalone.cluster(tmp_path_factory.mktemp("cluster"), workers) as cluster:
        spark = formats.session(**cluster | places | SMALL_AND_UNPACKED | ENCRYPTED)
        for name in ("t", "odd"):
            spark.read.parquet(str(folder / name)).createOrReplaceTempView(name)
        yield spark


@pytest.fixture
def search(folder):
    with Search(VALUE, folder).running() as running:
        yield running
    assert any("/shuffle_" in name for name in running.seen)
    assert not running.found


@pytest.mark.usefixtures("search")
@pytest.mark.parametrize(("using", "table"), [("delta", "d"), ("iceberg", "ice.i")])
def test_writes(spark, folder, using, table):
    spark.sql(f"CREATE TABLE {table} (id long, s string) USING {using} TBLPROPERTIES ({KEEPS_DELETES[using]})")
    spark.sql(f"INSERT INTO {table} SELECT * FROM t")
    spark.sql(f"DELETE FROM {table} WHERE id % 3 = 0")
    files = (folder / ("own" if using == "delta" else "ice")).rglob("*.parquet")
    writers = {pq.read_metadata(file).created_by.split()[0] for file in files if "-deletes" not in file.name}
    assert writers == {"parquet-cpp-arrow"}
    wanted = answer(spark, "SELECT * FROM t WHERE id % 3 > 0", STOCK)
    assert sorted(answer(spark, f"SELECT * FROM {table}", STOCK).rows) == sorted(wanted.rows)


def test_the_drivers_copy_of_a_result(spark, search):
    frame = spark.sql("SELECT max(id), s FROM t GROUP BY s")
    with configured(spark, DISTRIBUTED):
        assert sorted(frame.toLocalIterator()) == [(number, f"{number} {VALUE}") for number in range(ROWS)]
    assert place(stoker.report(frame)) == "native"
    assert any("_kept_" in name for name in search.seen)


@pytest.mark.usefixtures("search")
def test_a_task_that_spark_redoes(spark):
    assert "redid" in str(compare(spark, "SELECT binary(s), length(s) FROM odd", settings=DISTRIBUTED))
