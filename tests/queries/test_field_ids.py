"""Columns that are found by their field ids."""

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import types as t

from tests.oracle import compare

BY_ID = {"spark.sql.parquet.fieldId.read.enabled": "true"}


def stored(name, type_, number):
    return pa.field(name, type_, metadata={"PARQUET:field_id": str(number)})


def wanted(name, type_, number):
    return t.StructField(name, type_, metadata={"parquet.field.id": number})


def test_names_do_not_count(spark, tmp_path):
    def write(file, fields, *rows):
        pq.write_table(pa.Table.from_pylist(list(rows), pa.schema(fields)), tmp_path / file, store_schema=False)

    def point(x, y):
        return pa.list_(pa.struct([stored(x, pa.int32(), 4), stored(y, pa.int32(), 5)]))

    first = [stored("a", pa.int32(), 1), stored("b", pa.int32(), 2), stored("p", point("x", "y"), 3)]
    second = [stored("a", pa.int32(), 2), stored("b", pa.int32(), 6), stored("q", point("y", "x"), 3)]
    write("1.parquet", first, {"a": 1, "b": 2, "p": [{"x": 3, "y": 4}, None]})
    write("2.parquet", second, {"a": 5, "b": 6, "q": [{"x": 7, "y": 8}]}, {})
    points = t.ArrayType(t.StructType([wanted("x", t.IntegerType(), 5), wanted("z", t.IntegerType(), 9)]))
    schema = t.StructType([wanted("b", t.IntegerType(), 1), wanted("c", t.IntegerType(), 2), wanted("p", points, 3)])

    def query():
        return spark.read.schema(schema).parquet(str(tmp_path)).orderBy("c")

    settings = BY_ID | {"spark.sql.parquet.enableNestedColumnVectorizedReader": "false"}
    compare(spark, query, settings=settings)
    write("3.parquet", [pa.field("c", pa.int32())], {"c": 9})
    report = compare(spark, query, settings=settings | {"spark.sql.parquet.fieldId.read.ignoreMissing": "true"})
    assert "a file has no field ids" in str(report)
