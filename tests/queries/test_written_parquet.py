"""Natively written Parquet opens wherever Spark's does: it has the same schema, and no encoding that Spark's lacks."""

import duckdb
import pyarrow.parquet as pq
import pytest

import stoker
from tests.oracle import STOCK, answer, assert_same_rows, configured, place

pytestmark = pytest.mark.long
QUERY = """
    SELECT *, binary(s) raw, tinyint(i) tiny, smallint(k) small, float(x) real, n * m wide,
        CAST(id AS DECIMAL(18, 2)) long, 1 one, array(1, 2) always,
        map('key', struct(true yes, s)) pairs, array(array(0), array(k)) lists,
        if(b, struct(7 seven, 'x' text, array(1.5) numbers, struct(2D two) inner), NULL) sometimes {}
    FROM t ORDER BY id"""
READERS = [
    {},
    {"spark.sql.parquet.enableVectorizedReader": "false"},
    {"spark.sql.sources.useV1SourceList": "", "spark.sql.parquet.enableNestedColumnVectorizedReader": "false"},
]


def declared(file):
    """Each field's type in the old and the new notation, with its repetition, and the format's version."""
    fields = "name, type, repetition_type, num_children, converted_type, field_id"
    query = f"SELECT {fields} FROM parquet_schema($1) OFFSET 1"
    footer = pq.read_metadata(file)
    leaves = [(leaf.path, leaf.length, leaf.logical_type.to_json()) for leaf in footer.schema]
    return duckdb.execute(query, [str(file)]).fetchall(), leaves, footer.format_version


def encodings(file):
    group = pq.read_metadata(file).row_group(0)
    return {name for leaf in range(group.num_columns) for name in group.column(leaf).encodings}


@pytest.mark.parametrize(("unit", "more"), [("INT96", ""), ("TIMESTAMP_MICROS", ", CAST(ts AS TIMESTAMP_NTZ) clock")])
def test_schema_and_encodings_are_sparks(spark, tmp_path, unit, more):
    for name, settings, where in (("stock", STOCK, "spark"), ("own", {}, "native")):
        with configured(spark, settings | {"spark.sql.parquet.outputTimestampType": unit}):
            frame = spark.sql(QUERY.format(more)).coalesce(1)
            frame.write.parquet(str(tmp_path / name))
            assert place(stoker.report(frame)) == where
    stock, own = (next(tmp_path.glob(f"{name}/*.parquet")) for name in ("stock", "own"))
    for wanted, got in zip(declared(stock), declared(own), strict=True):
        assert got == wanted
    assert encodings(own) <= encodings(stock)
    for reader in READERS:
        wanted, got = (
            answer(spark, f"SELECT hash(to_json(struct(*))) FROM parquet.`{file}`", STOCK | reader)
            for file in (stock, own)
        )
        assert_same_rows(wanted.rows, got.rows, ordered=True)
    texts = (
        duckdb.execute("SELECT t::VARCHAR FROM read_parquet($1) t", [str(file)]).fetchall() for file in (stock, own)
    )
    assert next(texts) == next(texts)
