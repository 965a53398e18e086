"""What is particular to HDFS's files, from a local session."""

import getpass

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stoker
from tests.oracle import DISTRIBUTED, STOCK, answer, assert_same_rows, compare, configured, place
from tests.queries import tables
from tests.system.processes import wait_until

pytestmark = pytest.mark.long
BLOCK_BYTES = 4096
# A client would otherwise wait for seconds, three times, before it gives up on a block.
IMPATIENT = {"fs.hdfs.impl.disable.cache": "true", "dfs.client.retry.window.base": "1"}


@pytest.fixture
def folder(hadoop, request):
    """With a name that a URI has to quote."""
    location = f"{hadoop.url}/{request.node.originalname} é 50%"
    hadoop.files.delete(hadoop.path(location), True)
    hadoop.files.mkdirs(hadoop.path(location))
    hadoop.give(location, getpass.getuser())
    return location


@pytest.fixture
def numbers(hadoop, folder, tmp_path):
    """Gives a function that stores a file whose row groups straddle many blocks. All such files have one size."""

    def store(first=0, **placement):
        table = pa.table({"n": pa.array(range(first, first + 20_000), pa.int64())})
        pq.write_table(table, tmp_path / "n", row_group_size=3000, compression="none", use_dictionary=False)
        hadoop.put(tmp_path / "n", f"{folder}/n.parquet", BLOCK_BYTES, **placement)
        return f"{folder}/n.parquet"

    return store


def totals(spark, path):
    table = spark.read.options(**IMPATIENT).parquet(path)
    return lambda: table.where("n >= 10000").selectExpr("count(*)", "sum(n)")


def damage(hadoop, path, node):
    """Changes a byte of a value, in the node's replica of a block in the middle of the file."""
    block = hadoop.files.getClient().getLocatedBlocks(hadoop.path(path).toUri().getPath(), 0, 1 << 30).get(30)
    (replica,) = (hadoop.folder / node).rglob(block.getBlock().getBlockName())
    content = bytearray(replica.read_bytes())
    content[100] ^= 1
    replica.write_bytes(content)


def test_reads_cross_blocks_and_leave_no_stream_open(spark, numbers, hadoop):
    table = spark.read.parquet(numbers())
    compare(spark, lambda: table.selectExpr("count(*)", "sum(n)"), variants=({}, DISTRIBUTED))
    wait_until(lambda: not any(node.getActiveTransferThreadCount() for node in hadoop.data_nodes.values()))


@pytest.mark.parametrize("kind", ["parquet", "orc", "csv", "json"])
def test_writes_are_committed_and_read_back(spark, folder, hadoop, kind):
    frame = tables.register(spark).sql("SELECT id, n, d, s FROM t WHERE s <> ''")
    frame.limit(7).write.format(kind).save(out := f"{folder}/out")
    frame.write.mode("overwrite").partitionBy("s").format(kind).save(out)
    assert place(stoker.report(frame)) == "native"
    written = spark.read.schema(frame.schema).format(kind).load(out)
    with configured(spark, STOCK):
        assert_same_rows(frame.select("*").collect(), written.collect())
    where = "mixed" if kind == "orc" else "native"
    compare(spark, lambda: written.groupBy("s").agg({"n": "sum"}), where, variants=({}, DISTRIBUTED))
    names = {own.getPath().getName() for own in hadoop.files.listStatus(hadoop.path(out))}
    assert {name for name in names if not name.startswith("s=")} == {"_SUCCESS"}
    assert not hadoop.files.listOpenFiles().hasNext()


def test_a_write_to_another_users_folder_is_refused(spark, folder, hadoop):
    hadoop.give(folder, "somebody", "755")
    for settings in (STOCK, {}):
        with configured(spark, settings), pytest.raises(Exception, match="Permission denied"):
            tables.register(spark).sql("SELECT id + 1 FROM t").write.parquet(f"{folder}/out")
    assert not hadoop.files.listStatus(hadoop.path(folder))


def test_a_damaged_replica_is_passed_over_and_a_damaged_block_is_sparks_error(spark, numbers, hadoop):
    query = totals(spark, path := numbers())
    damage(hadoop, path, "node1")
    assert answer(spark, query).rows == [(10_000, sum(range(10_000, 20_000)))]
    compare(spark, query)
    query = totals(spark, path := numbers(nodes=["node2"]))
    damage(hadoop, path, "node2")
    got, wanted = answer(spark, query), answer(spark, query, STOCK)
    assert wanted.error
    assert (got.error, place(got.report)) == (wanted.error, "rerun")


def test_a_file_replaced_by_one_of_equal_size_and_time_is_read_afresh(spark, numbers, hadoop):
    for first in (-20_000, 0):
        hadoop.files.setTimes(hadoop.path(path := numbers(first)), 1_000_000, -1)
        compare(spark, totals(spark, path))


def test_a_known_footer_does_not_outlive_the_right_to_read(spark, numbers, hadoop):
    table = spark.read.parquet(path := numbers())
    compare(spark, lambda: table.selectExpr("count(*)"))
    hadoop.give(path, "somebody", "600")
    wanted = answer(spark, lambda: table.selectExpr("count(*)"), STOCK).error
    compare(spark, lambda: table.selectExpr("count(*)"), "rerun", raises=wanted or "an error")


def test_the_last_line_of_a_file_that_is_still_being_written(spark, folder, hadoop):
    out = hadoop.files.createFile(hadoop.path(f"{folder}/log.csv")).blockSize(BLOCK_BYTES).build()
    for text in (b"123456\n" * 600 + b"123", b"456\n"):  # The name node hears only of a block's first flush.
        out.write(text)
        out.hflush()
    table = spark.read.csv(folder, "n long")
    got, wanted = (answer(spark, lambda: table.groupBy("n").count(), own) for own in ({}, STOCK))
    assert got.rows == wanted.rows
    assert got.report.reruns == ["a file changed after Spark listed it"]
    out.close()
    compare(spark, lambda: spark.read.csv(folder, "n long").groupBy("n").count())
