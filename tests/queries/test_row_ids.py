"""`monotonically_increasing_id` and the index of the pandas API: native only where the answer stays Spark's."""

import pandas as pd
import pytest

import stoker
from tests.oracle import DISTRIBUTED, STOCK, compare, configured, place

BOTH = ({}, DISTRIBUTED)
# Spark cuts the files into several pieces, and reads their short ends last.
SMALL_PIECES = {"spark.sql.files.maxPartitionBytes": "9000", "spark.sql.files.openCostInBytes": "0"}
ID = "monotonically_increasing_id()"
NUMBERED = f"(SELECT *, {ID} o FROM t)"
SUMS = f"(SELECT g, sum(id) total, count(g) DIV 1000 tied, {ID} o FROM t GROUP BY g)"
long = pytest.mark.long


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT id, lag(id) OVER (ORDER BY o), rank() OVER (PARTITION BY g ORDER BY o DESC) FROM {NUMBERED}",
        f"SELECT u.id, row_number() OVER (ORDER BY {ID}) FROM t JOIN u USING (k)",
        f"SELECT g, lag(total) OVER (ORDER BY p) FROM (SELECT *, {ID} p FROM (SELECT * FROM {SUMS} ORDER BY g, o))",
        f"SELECT g FROM {SUMS} ORDER BY total DESC, o LIMIT 3",
    ],
    ids=["scan", "broadcast join", "groups sorted by their key", "top groups"],
)
def test_an_id_that_only_orders_rows_is_native(spark, query):
    compare(spark, query, ordered="PARTITION" not in query, settings=SMALL_PIECES, variants=BOTH)


@pytest.mark.parametrize(
    ("query", "scans"),
    [
        (f"SELECT g, max(o) FROM {NUMBERED} JOIN (SELECT k FROM u) USING (k) GROUP BY g", (1, 1)),
        (f"SELECT id, count(*) OVER (ORDER BY o RANGE 900 PRECEDING) FROM {NUMBERED}", (1, 0)),
        (f"SELECT g, lag(total) OVER (ORDER BY o) FROM {SUMS}", (1, 0)),
    ],
    ids=["values show", "distances show", "order of groups shows"],
)
def test_an_id_that_shows_holds_back_only_what_is_beneath_it(spark, query, scans):
    report = compare(spark, query, "mixed")
    assert (report.spark_operators.count("Scan parquet"), report.native_operators.count("Scan parquet")) == scans


@pytest.mark.runs("Untied")
def test_tied_groups_come_in_sparks_order(spark):
    report = compare(spark, f"SELECT g FROM {SUMS} ORDER BY tied, o LIMIT 3", "rerun", ordered=True)
    assert report.reruns == ["sorted groups tie, and their order shows"]


def test_spark_sorts_by_its_own_ids_over_a_region(spark):
    query = f"""SELECT id, collect_set(other) OVER (ORDER BY o ROWS 1 PRECEDING)
                FROM (SELECT t.id, u.id other, {ID} o FROM t JOIN u USING (k))"""
    assert "BroadcastHashJoin" in compare(spark, query, "mixed", variants=BOTH).native_operators


@pytest.mark.parametrize(
    ("value", "threshold", "where"),
    [
        (f"row_number() OVER (ORDER BY {ID})", "10m", "mixed"),
        pytest.param(f"row_number() OVER (ORDER BY {ID})", "25k", "native", marks=long),
        pytest.param("rand(1)", "10m", "spark", marks=long),
        pytest.param("rand(1)", "25k", "mixed", marks=long),
    ],
)
def test_spark_may_swap_a_joins_sides_if_both_are_small(spark, tmp_path, value, threshold, where):
    wide, narrow = (str(tmp_path / name) for name in ("wide", "narrow"))
    with configured(spark, STOCK):
        spark.range(3000, numPartitions=1).selectExpr("id AS k", "xxhash64(id) AS h").write.parquet(wide)
        spark.range(3000, numPartitions=1).toDF("k").write.parquet(narrow)
    counts = f"(SELECT k, count(*) FROM parquet.`{narrow}` GROUP BY k)"
    query = f"SELECT *, {value} FROM parquet.`{wide}` JOIN {counts} USING (k)"
    compare(spark, query, where, settings={"spark.sql.autoBroadcastJoinThreshold": threshold})


def sums(sales):
    return sales.groupby("g")["id"].sum()


def case(name, call, where="native", ordered=True, marks=long):
    return pytest.param(call, where, ordered, id=name, marks=marks)


CALLS = [
    case("rolling", lambda t, _: t["i"].rolling(3).sum(), marks=()),
    case("merge", lambda t, u: t.merge(u[["k", "x"]], on="k")),
    case("rolling groups", lambda t, _: sums(t).sort_index().rolling(2).mean().dropna(), marks=()),
    case("index of unsorted groups", lambda t, _: sums(t).reset_index(), "spark", marks=()),
    case("index of sorted groups", lambda t, _: sums(t).sort_index().reset_index()),
    case("index of groups sorted by value", lambda t, _: sums(t).sort_values().reset_index()),
    case("nlargest", lambda t, _: sums(t).nlargest(3)),
    case("tied nlargest", lambda t, _: t.groupby("g")["i"].max().nlargest(3), "rerun"),
    case("diff of unsorted groups", lambda t, _: sums(t).diff(), "mixed"),
    case("merge and groupby", lambda t, u: t.merge(u[["k", "x"]], on="k").groupby("g")["i"].sum(), ordered=False),
    case("left merge", lambda t, u: t.merge(u[["k", "x"]], on="k", how="left")),
    case("outer merge", lambda t, u: t.merge(u[["k", "x"]], on="k", how="outer"), "spark"),
    case("merge and cumsum", lambda t, u: t.merge(u[["k", "x"]], on="k").sort_values("i")["id"].cumsum()),
    case("filter", lambda t, _: t[t["i"] > 3]),
    case("filter and index", lambda t, _: t[t["i"] > 3].reset_index(drop=True)),
    case("shift", lambda t, _: t["i"].shift(2)),
    case("cumsum", lambda t, _: t["i"].cumsum()),
    case("cumsum in groups", lambda t, _: t.groupby("g")["i"].cumsum(), ordered=False),
    case("rank", lambda t, _: t["id"].rank(ascending=False), ordered=False),
    case("value_counts", lambda t, _: t["s"].value_counts(), ordered=False),
    case("sort_values", lambda t, _: t.sort_values("i")),
    case("sort_values and head", lambda t, _: t.sort_values("g").head(7)),
    case("head", lambda t, _: t.head(7)),
    case("head of groups", lambda t, _: t.groupby("g").head(2), ordered=False),
    case("drop_duplicates", lambda t, _: t.drop_duplicates(["k"], keep="last"), ordered=False),
    case("fillna", lambda t, _: t[["i", "k"]].fillna(0)),
    case("ffill", lambda t, _: t["i"].ffill()),
    case("idxmax", lambda t, _: t.groupby("g")["i"].idxmax(), ordered=False),
    case(
        "pivot_table",
        lambda t, _: t.dropna().pivot_table(index=["k"], columns="g", values="i", aggfunc="sum"),
        ordered=False,
    ),
]


def frames(spark):
    return [spark.table(name).select("id", "k", "g", "i", "x", "s").pandas_api() for name in "tu"]


def with_index(result):
    frame = result.to_frame() if result.ndim == 1 else result
    return frame.to_spark(index_col="place")


@pytest.fixture
def pandas_api(spark):
    if spark.version < "4.1":
        with configured(spark, {"spark.sql.ansi.enabled": "false"}):
            yield pytest.importorskip("pyspark.pandas", exc_type=(ImportError, AttributeError))
    else:
        yield pytest.importorskip("pyspark.pandas")


@pytest.mark.usefixtures("pandas_api")
@pytest.mark.parametrize(("call", "where", "ordered"), CALLS)
def test_the_pandas_api(spark, call, where, ordered):
    result = with_index(call(*frames(spark)))
    compare(spark, lambda: result.select("*"), where, ordered, SMALL_PIECES, variants=BOTH)


@long
@pytest.mark.parametrize("format_", ["csv", "parquet"])
def test_the_index_of_a_table_in_folders(spark, pandas_api, tmp_path, format_):
    with configured(spark, STOCK):
        rows = spark.range(12000, numPartitions=3).selectExpr("id", "id % 500 AS k", "id % 4 AS folder")
        rows.write.partitionBy("folder").option("parquet.block.size", 1000).format(format_).save(str(tmp_path / "rows"))
    rows = spark.read.format(format_).schema("id long, k long, folder int").load(str(tmp_path / "rows"))
    pieces = SMALL_PIECES | {"spark.sql.files.maxPartitionBytes": "5000"}
    for chosen in (rows, rows.where("folder > 1")):
        compare(spark, lambda c=chosen: with_index(c.pandas_api()), ordered=True, settings=pieces, variants=BOTH)


@long
@pytest.mark.usefixtures("pandas_api")
def test_describe_and_a_written_frame(spark, tmp_path):
    def outcome(settings):
        with configured(spark, settings):
            t, _ = frames(spark)
            path = str(tmp_path / str(len(settings)))
            with_index(t["i"].cumsum()).write.parquet(path)
            assert place(stoker.report(with_index(t["i"].cumsum()))) == ("spark" if settings else "native")
            return t[["i", "k"]].describe().to_pandas(), pd.read_parquet(path)

    for wanted, got in zip(outcome(STOCK), outcome({}), strict=True):
        pd.testing.assert_frame_equal(wanted, got)
