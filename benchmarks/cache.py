"""Times a notebook's queries on a cached frame, against Spark's cache and against no cache. Run it on an idle machine.

It fails unless they are 4 times as fast as on Spark's cache, and as fast as Stoker is on the files.
"""

import argparse
import sys
import tempfile

from benchmarks.timing import session, timed
from stoker.answers.rows import difference_beyond_sums

COLUMNS = [
    "id",
    "pmod(xxhash64(id, 1), 150000) AS visitor",
    "pmod(xxhash64(id, 2), 4000) AS page",
    "timestamp_seconds(1700000000 + pmod(xxhash64(id, 3), 31000000)) AS moment",
    "array('Firefox', 'Chrome', 'Safari', 'Edge', NULL)[pmod(xxhash64(id, 4), 5)] AS browser",
    "concat('campaign ', pmod(xxhash64(id, 5), 300)) AS campaign",
    "CAST(pmod(xxhash64(id, 6), 100000) / 100 AS DECIMAL(9, 2)) AS price",
    "pmod(xxhash64(id, 7), 600000) / 1000 AS seconds",
]
FRAME = "SELECT * FROM files WHERE seconds > 1"
QUERIES = {
    "count": "SELECT count(*) FROM visits",
    "totals by a string": "SELECT browser, sum(price), max(seconds) FROM visits GROUP BY 1",
    "a filter": "SELECT campaign, count(*) FROM visits WHERE browser = 'Edge' GROUP BY 1",
    "distinct by month": "SELECT month(moment), count(DISTINCT visitor) FROM visits GROUP BY 1",
    "a join": "SELECT section, sum(price) FROM visits JOIN pages USING (page) GROUP BY 1",
    "the first ten": "SELECT id, price FROM visits ORDER BY price DESC, id LIMIT 10",
    "many groups": "SELECT visitor, sum(price) AS spent FROM visits GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
    "a window": """SELECT browser, sum(gap) FROM (SELECT browser,
        datediff(moment, lag(moment) OVER (PARTITION BY visitor ORDER BY moment, id)) AS gap FROM visits) GROUP BY 1""",
}
# Spark's operators read every value of it, and do little else.
EVERY_VALUE = "SELECT * FROM visits"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    spark = session({})

    def best(enabled, action):
        return min((timed(spark, enabled, action) for _ in range(options.rounds)), key=lambda run: run[0])

    def queries(enabled):
        return {name: best(enabled, lambda query=query: spark.sql(query).collect()) for name, query in QUERIES.items()}

    def fill():
        spark.catalog.clearCache()
        spark.table("visits").cache().count()

    def on_cache(enabled):
        seconds = best(enabled, fill)[0]
        megabytes = spark.sparkContext._jsc.sc().getRDDStorageInfo()[-1].memSize() / 1e6
        read = best(False, lambda: spark.sql(EVERY_VALUE).write.format("noop").mode("overwrite").save())[0]
        owner = "Stoker" if enabled else "Spark"
        print(
            f"{owner}'s cache: filled in {seconds:.2f} s, {megabytes:.0f} MB, read by Spark's operators in {read:.2f} s"
        )
        return queries(enabled)

    with tempfile.TemporaryDirectory() as folder:
        spark.conf.set("spark.stoker.enabled", "false")
        spark.range(options.rows).selectExpr(*COLUMNS).write.parquet(f"{folder}/files")
        spark.range(4000).selectExpr("id AS page", "concat('section ', id % 30) AS section").write.parquet(
            f"{folder}/pages"
        )
        for name in ("files", "pages"):
            spark.read.parquet(f"{folder}/{name}").createOrReplaceTempView(name)
        spark.sql(FRAME).createOrReplaceTempView("visits")
        ways = [on_cache(False), on_cache(True)]
        spark.catalog.clearCache()
        ways.append(queries(True))

    print("| Query | Spark's cache | Stoker's cache | Stoker, no cache |\n| --- | --- | --- | --- |")
    for name in QUERIES:
        print(f"| {name} | " + " | ".join(f"{way[name][0]:.3f}" for way in ways) + " |")
        for way in ways[1:]:
            if difference := difference_beyond_sums(ways[0][name][1], way[name][1], False):
                sys.exit(f"{name}: {difference}")
    sparks, cached, uncached = (sum(seconds for seconds, _ in way.values()) for way in ways)
    print(f"| all | {sparks:.2f} | {cached:.2f} | {uncached:.2f} |")
    print(f"{sparks / cached:.1f} times Spark's cache, and {uncached / cached:.2f} times Stoker with no cache")
    sys.exit(sparks < 4 * cached or uncached < cached)


if __name__ == "__main__":
    main()
