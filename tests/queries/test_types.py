"""Types that engines hold as others: intervals, times, variants, collated strings, user-defined types and so on."""

import re
from pathlib import Path
from types import SimpleNamespace

import pyspark
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql.types import ArrayType, DoubleType, StructField, StructType, UserDefinedType

from stoker.native.cudf import support
from stoker.rewrite.ir.nodes import Unsupported
from tests import sessions
from tests.oracle import DISTRIBUTED, FORCE_RERUN, STOCK, compare, configured, region_of
from tests.queries.test_spark_code import with_functions

SPARK = tuple(map(int, pyspark.__version__.split(".")[:2]))
EVERY_WAY = ({}, DISTRIBUTED, FORCE_RERUN)
PREVIEWS = {
    "spark.sql.timeType.enabled": "true",
    "spark.sql.geospatial.enabled": "true",
    "spark.sql.timestampNanosTypes.enabled": "true",
}
POINT = "X'0101000000000000000000F03F0000000000000040'"
# Each column, with the first release that has its type.
COLUMNS = {
    "daytime": ((3, 5), "make_dt_interval(i, 1, 2, 3.5)"),
    "yearmonth": ((3, 5), "make_ym_interval(i, 1)"),
    "calendar": ((3, 5), "make_interval(i, 1, 0, k, 0, 0, 1.5)"),
    "nothing": ((3, 5), "assert_true(id >= 0)"),
    "hollow": ((3, 5), "if(b, struct(), NULL)"),
    "vector": ((3, 5), "if(b, NULL, vector_of(array(id, 2.5D)))"),
    "variant": ((4, 0), "parse_json(to_json(r))"),
    "collated": ((4, 0), "CAST(s AS STRING COLLATE UTF8_LCASE)"),
    "time": ((4, 1), "make_time(CAST(g AS INT), abs(i), 1.25)"),
    "shape": ((4, 2), f"st_geomfromwkb(if(b, {POINT}, NULL))"),
    "nanos": ((4, 3), "CAST(concat(d, ' 01:02:03.123456789') AS TIMESTAMP_NTZ(9))"),
}
KNOWN = {name: text for name, (since, text) in COLUMNS.items() if since <= SPARK}
MADE = ", ".join(f"{text} AS {name}" for name, text in KNOWN.items())
IN_PARQUET = [name for name in ("daytime", "yearmonth", "vector", "collated", "time") if name in KNOWN]
needs_collations = pytest.mark.skipif(SPARK < (4, 0), reason="this Spark has no collations")


class ComplexType(UserDefinedType):
    sqlType = classmethod(lambda _: ArrayType(DoubleType(), False))
    module = classmethod(lambda _: __name__)

    def serialize(self, obj):
        return [obj.real, obj.imag]

    def deserialize(self, datum):
        return complex(*datum)


def each(form, names=KNOWN):
    return ", ".join(f"{form.replace('#', name)} AS {name}" for name in names)


def stored(spark, name, frame):
    folder = str(Path(sessions.SCRATCH, "types", name))
    with configured(spark, STOCK):
        frame.write.parquet(folder)
    spark.read.parquet(folder).createOrReplaceTempView(name)


@pytest.fixture
def spark(spark):
    with configured(spark, PREVIEWS):
        if not hasattr(spark, "test_types"):
            with_functions(spark)
            spark.sql(f"SELECT id, k, g, b, {MADE} FROM u WHERE id % 5 = g").createOrReplaceTempView("made")
            stored(spark, "kept", spark.sql(f"SELECT id, k, g, b, {each('#', IN_PARQUET)} FROM made"))
            spark.test_types = True
        yield spark


def in_jvm(spark, query):
    """Python has no values for several of the types, so rows are compared as the JVM prints them."""

    def build():
        frame = spark.sql(query)._jdf
        return SimpleNamespace(
            _jdf=frame, sparkSession=spark, schema=frame.schema().json(), collect=lambda: lines(frame)
        )

    def lines(frame):
        text = spark._jvm.org.apache.commons.lang3.StringUtils.join(frame.collectAsList(), "\n")
        return [(line,) for line in re.sub(r"Geometry@\w+", "Geometry", text).splitlines()]

    return build


ALL = each("#")
AS_TEXT = each("CAST(# AS STRING)").replace("CAST(shape AS STRING)", "hex(st_asbinary(shape))")
NESTED = each("named_struct('items', array(#, NULL), 'pairs', map(id, #), 'own', #)")


QUERIES = {
    "join": "SELECT v.id, made.* FROM v FULL JOIN made ON v.g = made.g AND v.id < made.k",
    "arguments": f"SELECT id, {AS_TEXT} FROM (SELECT * FROM made ORDER BY g, id LIMIT 30)",
}
MORE_QUERIES = {
    "nested": f"SELECT id, {NESTED} FROM made",
    "union": f"SELECT {ALL} FROM made WHERE b UNION ALL SELECT {each('if(k > 90, #, NULL)')} FROM made",
    "explode": f"SELECT {each('item.#')} FROM made LATERAL VIEW explode(array(struct({ALL}), NULL)) AS item",
    "aggregate": f"SELECT g, {each('struct(first(#), last(#, true), count(#), max_by(#, k))')} FROM made GROUP BY g",
    "lists": f"SELECT {each('collect_list(#)')} FROM made",
    "window": f"SELECT id, {each('lag(#) OVER (PARTITION BY g ORDER BY k)')} FROM made",
    "lookups": f"SELECT {each('array(map(1, #, 2, NULL)[g], get(filter(array(#), x -> x IS NOT NULL), 0))')} FROM made",
    "subquery": f"SELECT id, (SELECT struct({ALL}) FROM made WHERE k > 0 ORDER BY id LIMIT 1) AS one FROM v",
}


@pytest.mark.parametrize("name", [*QUERIES, *(pytest.param(name, marks=pytest.mark.long) for name in MORE_QUERIES)])
def test_values_pass_through(spark, name):
    query = in_jvm(spark, (QUERIES | MORE_QUERIES)[name])
    compare(spark, query, variants=EVERY_WAY if name == "join" else ({}, DISTRIBUTED))


def test_values_come_from_and_go_to_sparks_operators(spark):
    given = f"SELECT /*+ COALESCE(1) */ id, g, {NESTED} FROM made"
    joined = f"SELECT /*+ COALESCE(1) */ v.id AS other, m.* FROM v JOIN ({given}) m ON v.g = m.g"
    compare(spark, in_jvm(spark, joined), "mixed", variants=EVERY_WAY)


def test_constants_pass_through(spark):
    rows = "VALUES (5, 2, 3, 4, true, 'Ab', DATE '2020-01-02', struct(1)), (6, 2, 3, 4, false, NULL, NULL, NULL)"
    constants = f"SELECT {MADE} FROM {rows} c(id, i, k, g, b, s, d, r)"
    assert not compare(spark, in_jvm(spark, f"SELECT v.id, c.* FROM v, ({constants}) c")).spark_expressions


def test_parquet_is_read_natively(spark):
    stored(spark, "nests", spark.sql(f"SELECT id, {each('array(struct(#), NULL)', IN_PARQUET)} FROM kept"))
    query = "SELECT * FROM kept JOIN nests USING (id) WHERE kept.daytime > INTERVAL 2 DAYS OR kept.yearmonth IS NULL"
    settings = {"spark.sql.parquet.enableNestedColumnVectorizedReader": "false"}  # In 3.5 it fails on nested vectors.
    report = compare(spark, in_jvm(spark, query), settings=settings, variants=EVERY_WAY[::-1])
    assert not report.spark_expressions


@pytest.mark.skipif(SPARK < (4, 0), reason="this Spark has no variants")
def test_spark_reads_variants_for_a_region(spark):
    stored(spark, "documents", spark.sql("SELECT g, variant FROM made"))
    query = "SELECT v.id, variant, variant_get(variant, concat('$.', if(b, 'p', 'q')), 'string') FROM documents JOIN v"
    compare(spark, query + " USING (g)", "mixed", variants=EVERY_WAY)


def test_intervals_in_text_are_left_to_spark(spark, tmp_path):
    with configured(spark, STOCK):
        spark.sql("SELECT id, daytime FROM kept").write.csv(str(tmp_path / "csv"))
    compare(spark, lambda: spark.read.csv(str(tmp_path / "csv"), "id LONG, d INTERVAL DAY TO SECOND"), "spark")


@pytest.mark.long
def test_pythons_own_types(spark):
    rows = [(n, Vectors.sparse(4, {n % 4: -0.0}), complex(n / 2, 1)) for n in range(9)]
    fields = spark.createDataFrame([row[:2] for row in rows], ["g", "vector"]).schema.fields
    schema = StructType([*fields, StructField("p", ComplexType())])
    stored(spark, "points", spark.createDataFrame(rows, schema, verifySchema=False))
    compare(spark, "SELECT v.id, p, vector, items_of(vector) FROM points JOIN v USING (g)", variants=EVERY_WAY)


@pytest.mark.parametrize("key", [name for name in ("daytime", "yearmonth", "time") if name in KNOWN])
def test_intervals_and_times_are_keys(spark, key):
    joined = f"SELECT {key}, count(DISTINCT r.{key}), max(l.{key}) FROM kept l JOIN kept r USING ({key}) GROUP BY 1"
    report = compare(spark, in_jvm(spark, f"{joined} ORDER BY 1 DESC"), ordered=True, variants=({}, DISTRIBUTED))
    assert not report.spark_expressions


def test_functions_of_intervals(spark):
    values = (
        "hash(daytime), xxhash64(yearmonth, NULL), daytime / 3, daytime + daytime, -daytime, signum(yearmonth)",
        "CAST(daytime AS LONG), CAST(k AS INTERVAL HOUR), CAST(daytime AS INTERVAL DAY), array(daytime) = array(NULL)",
        "DATE '2020-01-31' + yearmonth, TIMESTAMP '2020-01-31 01:02:03' - daytime, extract(SECOND FROM daytime)",
        "CAST(CAST(array(k) AS ARRAY<INTERVAL YEAR>) AS STRING), CAST(concat(k) AS INTERVAL MONTH)",
    )
    compare(spark, in_jvm(spark, f"SELECT {', '.join(values)} FROM kept"))


@pytest.mark.parametrize(
    "value", ["raise_error(s)", "if(i > 0, raise_error(s), 1)", "assert_true(i < 0) IS NULL", "hash(assert_true(b))"]
)
def test_an_error_of_type_void_is_raised(spark, value):
    raised = "USER_RAISED_EXCEPTION" if SPARK >= (4, 0) else "Py4JJavaError"
    compare(spark, f"SELECT {value} FROM v", "rerun", raises=raised)


def test_an_error_that_no_row_meets_costs_nothing(spark):
    report = compare(spark, "SELECT id, if(id < 0, raise_error(s), 1), assert_true(id >= 0) FROM t")
    assert report.metrics["valuesBySpark"] == 0


def test_only_spark_compares_opaque_values(spark):
    compare(spark, "SELECT vector, count(*) FROM kept GROUP BY 1", "mixed")
    assert compare(spark, "SELECT max(vector) FROM kept").spark_expressions == ["max"]


def spelt(collation):
    """A view of words that differ in case, accents and trailing blanks."""
    words = (
        "array('pear', 'PEAR', 'Pear ', 'péar', 'fig', 'FIG', '', ' ', 'İ', 'i̇', 'ß', 'SS', 'ς', 'Σ', '😀', '\uff5a')"
    )
    return f"WITH w AS (SELECT id, g, collate(get({words}, k % 16), '{collation}') AS s FROM u WHERE k >= 0) "


COLLATED = [
    "SELECT s, count(*), (SELECT count(DISTINCT s, g) FROM w) FROM w GROUP BY s",
    "SELECT l.id, r.id FROM w l JOIN w r ON l.s = r.s AND l.id < 9",
    "SELECT id, rank() OVER (ORDER BY s), count(*) OVER (PARTITION BY s) FROM w ORDER BY s DESC, id",
]
MORE_COLLATED = [
    "SELECT /*+ MERGE(l) */ l.id, l.s, r.s FROM w l LEFT JOIN (SELECT * FROM w WHERE id < 9) r ON l.s <=> r.s",
    "SELECT id FROM w WHERE s NOT IN (SELECT s FROM w WHERE id < 5)",
    "SELECT s FROM w EXCEPT SELECT s FROM w WHERE id < 5",
    "SELECT s, coalesce(g, 9), count(*) FROM w GROUP BY ROLLUP (1, 2) HAVING s IS NOT NULL",
    "SELECT id, s FROM w WHERE s = 'Pear' OR s IN ('fig', 'ss') OR s > 'ς' ORDER BY s, id LIMIT 50",
]


@needs_collations
@pytest.mark.parametrize(
    ("collation", "query"),
    [
        *(("UTF8_LCASE", query) for query in COLLATED),
        *(pytest.param("UTF8_LCASE", query, marks=pytest.mark.long) for query in MORE_COLLATED),
        *(
            pytest.param(collation, query, marks=pytest.mark.long)
            for collation in ("UNICODE", "UNICODE_CI_AI", "UTF8_BINARY_RTRIM", "UTF8_LCASE_RTRIM", "de_CI_RTRIM")
            for query in COLLATED
        ),
    ],
)
def test_collated_keys(spark, collation, query):
    where = "mixed" if "NOT IN" in query and SPARK == (4, 0) else "native"  # That release compares the bytes there.
    compare(spark, spelt(collation) + query, where, ordered="ORDER BY s" in query, variants=({}, DISTRIBUTED))


@needs_collations
def test_the_binary_collation_is_plain_text(spark):
    report = compare(spark, spelt("UTF8_BINARY") + "SELECT s, max(upper(s)) FROM w WHERE s > 'a' GROUP BY s")
    assert not report.spark_expressions


@needs_collations
def test_spark_gets_collated_strings_in_its_own_order(spark):
    query = "SELECT min(w.s), max(w.s) FROM w JOIN v ON w.g = v.g"
    report = compare(spark, spelt("UTF8_LCASE") + query, variants=({}, DISTRIBUTED))
    assert "position" in str(report)


@pytest.mark.long
def test_spark_writes_them(spark, tmp_path):
    spark.sql(f"SELECT v.id, {each('#', IN_PARQUET)} FROM kept JOIN v USING (g)").write.parquet(str(tmp_path / "own"))
    with configured(spark, STOCK):
        spark.read.parquet(str(tmp_path / "own")).createOrReplaceTempView("written")
        wanted = spark.sql(f"SELECT v.id, {each('#', IN_PARQUET)} FROM kept JOIN v USING (g)")
        assert spark.table("written").dtypes == wanted.dtypes
        assert sorted(in_jvm(spark, "SELECT * FROM written")().collect()) == sorted(
            in_jvm(spark, f"SELECT v.id, {each('#', IN_PARQUET)} FROM kept JOIN v USING (g)")().collect()
        )


@pytest.mark.parametrize("column", IN_PARQUET)
def test_the_gpu_engine_refuses_them(spark, column):
    with pytest.raises(Unsupported, match="the type"):
        support.check(region_of(spark.sql(f"SELECT {column} FROM kept")))


@pytest.mark.long
@pytest.mark.parametrize("column", [name for name in ("daytime", "nothing", "time") if name in KNOWN])
def test_they_name_folders(spark, tmp_path, column):
    rows = spark.sql(f"SELECT g, {column} FROM made WHERE id < 40")
    with configured(spark, STOCK):
        written = spark.sql("SELECT g, '' AS nothing FROM made") if column == "nothing" else rows
        written.write.partitionBy(column).parquet(str(tmp_path / "table"))
    reader = spark.read if column == "nothing" else spark.read.schema(rows.schema)
    reader.parquet(str(tmp_path / "table")).createOrReplaceTempView("folders")
    compare(spark, in_jvm(spark, f"SELECT v.id, {column} FROM folders JOIN v USING (g)"), variants=({}, DISTRIBUTED))


@pytest.mark.long
@pytest.mark.skipif(SPARK < (4, 0), reason="this Spark's plans never show these types")
def test_char_and_varchar(spark):
    words = "SELECT id, g, CAST(s AS CHAR(8)) AS c, CAST(s AS VARCHAR(8)) AS w FROM u"
    query = f"SELECT x.*, c = 'b', length(c) FROM ({words}) x JOIN v USING (g)"
    compare(spark, in_jvm(spark, query), settings={"spark.sql.preserveCharVarcharTypeInfo": "true"})


@pytest.mark.long
def test_spark_can_group_by_what_a_region_has_held(spark):
    """It compares the bytes of its keys."""
    keys = "array(nothing, NULL, nothing) AS a"
    held = f"SELECT /*+ COALESCE(1) */ {keys} FROM made"
    own = f"SELECT {keys} FROM (SELECT /*+ COALESCE(1) */ * FROM made)"
    query = f"SELECT collect_set(1), count(*) FROM ({held} UNION ALL {own}) GROUP BY a"
    compare(spark, query, "mixed")


def test_they_are_verified(spark):
    report = compare(
        spark, in_jvm(spark, f"SELECT id, {NESTED} FROM made"), variants=({"spark.stoker.verify.fraction": "1"},)
    )
    assert (report.metrics["verified"], report.metrics["differences"]) == (1, 0)
