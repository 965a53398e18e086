"""Reading CSV, writing Parquet and reading from S3, on Spark and on Stoker. Run it on an idle machine."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

import duckdb

import stoker
from benchmarks.timing import session, timed
from stoker.tpch import ensure_data, queries
from stoker.tpch.data import register
from tests.integration.object_store import hadoop_aws, s3a_settings, seaweedfs
from tests.oracle import assert_same_rows, place

WIDTH = 199


def both(spark, name, action, rounds=1, rows_of=list):
    """The last round's seconds. `action` gives a DataFrame and a result, whose rows are compared afterwards."""
    (stock, (_, wanted)), (native, (frame, got)) = [timed(spark, on, action) for on in (False, True) * rounds][-2:]
    assert_same_rows(rows_of(wanted), rows_of(got))
    assert place(stoker.report(frame)) == "native", stoker.report(frame)
    print(f"{name}: Spark {stock:.2f} s, Stoker {native:.2f} s, {stock / native:.1f} times", flush=True)
    return stock, native


def collected(frame):
    return frame, frame.collect()


def csv(spark, folder, options):
    """Click logs have this shape: counters, short tokens of 2,000 kinds, and gaps."""
    kinds = ("(hash(i, {0}) % 1000)::INT", "hex(hash(i, {0}) % 2000 * 25)", "nullif(hash(i, {0}) % 4, 0)::INT")
    columns = ", ".join(f"{kinds[n % 3].format(n)} AS c{n}" for n in range(WIDTH))
    duckdb.sql(f"SELECT {columns} FROM range({options.rows}) t(i)").write_csv(str(folder / "wide.csv"), header=True)
    schema = ", ".join(f"c{n} {'string' if n % 3 == 1 else 'int'}" for n in range(WIDTH))
    table = spark.read.csv(str(folder / "wide.csv"), schema, header=True)
    name = f"distinct values of 3 of {WIDTH} columns, {(folder / 'wide.csv').stat().st_size / 2**20:,.0f} MiB"
    both(spark, name, lambda: collected(table.unpivot([], ["c4", "c100", "c196"], "name", "value").distinct()), 2)


def write(spark, folder, options):
    path = ensure_data(options.scale, options.data)["lineitem"]

    def action():
        frame = spark.read.parquet(str(path)).where("l_shipdate >= '1995-01-01' AND l_quantity < 25")
        frame.write.mode("overwrite").partitionBy("l_shipmode").parquet(out := tempfile.mkdtemp(dir=folder))
        return frame, out

    def totals(out):
        query = "SELECT l_shipmode, count(*), sum(l_extendedprice) FROM read_parquet(?) GROUP BY ALL"
        return duckdb.sql(query, params=[f"{out}/*/*.parquet"]).fetchall()

    both(spark, "filtering lineitem into partitioned Parquet", action, 2, totals)


def s3(spark, _folder, options):
    path, hadoop = spark._jvm.org.apache.hadoop.fs.Path, spark._jsc.hadoopConfiguration()
    tables = ensure_data(options.scale, options.data)
    for name, file in tables.items():
        path("s3a://data/").getFileSystem(hadoop).copyFromLocalFile(
            path(file.as_uri()), path(f"s3a://data/{name}.parquet")
        )
    register(spark, {name: f"s3a://data/{name}.parquet" for name in tables})
    texts = queries(options.scale)
    both(spark, "warming up", lambda: collected(spark.sql(texts["q6"])))
    times = [both(spark, name, lambda text=text: collected(spark.sql(text))) for name, text in texts.items()]
    stock, native = map(sum, zip(*times, strict=True))
    print(f"TPC-H from S3: Spark {stock:.0f} s, Stoker {native:.0f} s, {stock / native:.1f} times")


def main():
    benchmarks = {"csv": csv, "write": write, "s3": s3}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=benchmarks)
    parser.add_argument("--scale", type=float, default=10, help="of TPC-H")
    parser.add_argument("--data", type=Path, help="a folder for TPC-H's tables")
    parser.add_argument("--rows", type=int, default=2_000_000, help="of the CSV file")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder, settings = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        if "s3" in options.names:
            store = s3a_settings(stack.enter_context(seaweedfs(folder)))
            settings = {f"spark.hadoop.{key}": value for key, value in store.items()} | {
                "spark.jars.packages": hadoop_aws()
            }
        spark = stack.enter_context(session(settings))
        for name in options.names:
            benchmarks[name](spark, folder, options)


if __name__ == "__main__":
    main()
