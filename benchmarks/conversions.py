"""Measures the constants of the cost rule in shim/planner/costs.py, in nanoseconds. Run it on an idle machine."""

import tempfile

from benchmarks.timing import session, timed

ROWS, WIDTH = 4_000_000, 8
COLUMNS = ", ".join(f"c{index}" for index in range(WIDTH))
EVERY_VALUE = "SELECT max(" + COLUMNS.replace(",", " +") + ") FROM {}"
# COALESCE keeps what is below it apart from what is above, and costs nothing itself.
FROM_SPARK = f"(SELECT /*+ COALESCE(64) */ {COLUMNS} FROM lines)"
OPERATORS = {
    "aggregate, few groups": "SELECT c1 % 100, sum(c2) FROM t GROUP BY 1",
    "aggregate, many groups": "SELECT max(s) FROM (SELECT c1, sum(c2) s FROM t GROUP BY 1)",
    "join": "SELECT max(a.c2 + b.c2) FROM t a JOIN t b ON a.c0 = b.c0",
    "sort": "SELECT max(c2) FROM (SELECT c2 FROM t ORDER BY c1 LIMIT 2147483640)",
    "window": "SELECT max(r) FROM (SELECT rank() OVER (PARTITION BY c1 % 1000 ORDER BY c2) r FROM t)",
}


def main():
    spark = session({"spark.stoker.minInputBytes": "0"})

    def extra(query, rounds=3):
        """Stoker's best time less Spark's, for each row."""

        def run():
            spark.sql(query).write.format("noop").mode("overwrite").save()

        times = [timed(spark, enabled, run)[0] for enabled in (False, True) * rounds]
        return (min(times[1::2]) - min(times[::2])) * 1e9 / ROWS

    with tempfile.TemporaryDirectory() as folder:
        values = ["id AS c0", *(f"pmod(xxhash64(id, {index}), 1000000) AS c{index}" for index in range(1, WIDTH))]
        spark.range(ROWS).selectExpr(*values).write.parquet(f"{folder}/t")
        spark.read.parquet(f"{folder}/t").createOrReplaceTempView("t")
        # A metadata column keeps this scan on Spark.
        spark.read.parquet(f"{folder}/t").where("_metadata.file_size > c0 - 1e9").createOrReplaceTempView("lines")

        scanned = extra(EVERY_VALUE.format("t")) / WIDTH
        print(f"saved for a value scanned: {-scanned:.0f}")
        print(f"cost of a value to native: {extra(EVERY_VALUE.format(FROM_SPARK)) / WIDTH:.0f}")
        print(f"cost of a value to Spark: {extra('SELECT * FROM t') / WIDTH - scanned:.0f}")
        for name, query in OPERATORS.items():
            sides = 2 if name == "join" else 1
            print(f"saved for a row into {name}: {-extra(query, 2) / sides + 2 * scanned:.0f}")


if __name__ == "__main__":
    main()
