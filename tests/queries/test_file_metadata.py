"""`_metadata` and `input_file_name()` on each format, of files that Stoker wrote."""

import pytest

from tests.oracle import DISTRIBUTED, compare

pytestmark = pytest.mark.long
FACTS = "_metadata.file_path, _metadata.file_name, _metadata.file_size, _metadata.file_modification_time"
TOTALS = "SELECT {}, b, count(*), max(s) FROM files WHERE id % 3 > 0 GROUP BY ALL"


@pytest.mark.parametrize(
    ("kind", "options", "where"),
    [
        ("parquet", {}, "native"),
        ("csv", {"multiLine": True, "header": True}, "native"),
        ("json", {}, "native"),
        ("orc", {}, "mixed"),
    ],
)
def test_each_row_names_its_file(spark, tmp_path, kind, options, where):
    rows, folder = spark.sql("SELECT id, concat(s, '\\n', s) AS s, b FROM u").repartition(2), tmp_path / "a b%é"
    rows.write.options(**options).save(str(folder), kind, partitionBy="b")
    if kind == "csv":
        (folder / "b=true" / "odd.csv").write_text('id,s\n1,"a\nb"\n2,5" disk\n4,c\n')
    files = spark.read.load(str(folder), kind, rows.schema, **options)
    files.select("*", "_metadata").createOrReplaceTempView("files")
    compare(spark, TOTALS.format(FACTS), where, variants=({}, DISTRIBUTED))
    files.createOrReplaceTempView("bare")
    named = "SELECT name, count(*) FROM (SELECT input_file_name() AS name, id FROM bare) WHERE id > 1 GROUP BY 1"
    compare(spark, named, where, variants=({}, DISTRIBUTED))
    compare(spark, TOTALS.format("_metadata.file_block_start, _metadata.file_block_length"), "mixed")


@pytest.mark.parametrize("function", ["input_file_name", "input_file_block_start", "input_file_block_length"])
def test_the_file_is_known_after_a_coalesce(spark, function):
    compare(spark, lambda: spark.table("u").where("id % 2 = 0").coalesce(1).selectExpr("id", f"{function}()"), "spark")
