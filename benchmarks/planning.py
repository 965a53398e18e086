"""How the time that Stoker adds to planning grows with a plan's size. Run it on an idle machine."""

import functools
import tempfile

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import stoker
from benchmarks.timing import session, timed
from tests.oracle import place


def wide(table, size):
    return table.selectExpr(*(f"id + {n} AS c{n}" for n in range(size))).groupBy("c0").max()


def chained(table, size):
    for n in range(size):
        before = F.col(table.columns[-1])
        table = table.withColumn(f"c{n}", F.when(before > n, before - 1).otherwise(n))
    return table


def listed(table, size):
    return table.where(f"id IN ({', '.join(str(7 * n) for n in range(size))})")


def unions(table, size):
    return functools.reduce(DataFrame.union, (table.where(F.col("id") > n) for n in range(size))).groupBy().sum()


def main():
    spark = session({"spark.stoker.minInputBytes": "0"})
    with tempfile.TemporaryDirectory() as folder:
        spark.range(10).write.mode("overwrite").parquet(folder)
        for shape, largest in ((wide, 1000), (chained, 300), (listed, 10_000), (unions, 200)):
            added = []
            for size in (largest // 4, largest // 2, largest):
                built, times = shape(spark.read.parquet(folder), size), []
                for enabled in (False, True) * 3:
                    frame = built.select("*")
                    query = frame._jdf.queryExecution()
                    query.optimizedPlan()
                    times.append(timed(spark, enabled, query.sparkPlan)[0])
                added.append(f"{size}: {1000 * (min(times[1::2]) - min(times[::2])):.0f} ms")
            print(f"{shape.__name__} ({place(stoker.report(frame))}): {', '.join(added)}", flush=True)


if __name__ == "__main__":
    main()
