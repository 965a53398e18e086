"""Times results on their way to pandas, and queries on frames that came from it. Run it on an idle machine."""

import tempfile
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.timing import session, timed

ROWS = 2_000_000
SUMMARY = "SELECT shop, count(DISTINCT item), sum(price), max(name) FROM {} GROUP BY shop"


def main():
    spark = session({"spark.sql.execution.arrow.pyspark.enabled": "true"})
    draw = np.random.default_rng(1)
    items = draw.integers(100_000, size=ROWS)
    sales = pd.DataFrame({"shop": draw.integers(50, size=ROWS), "item": items, "price": draw.random(ROWS)})
    sales["name"] = "item " + sales["item"].astype(str)
    spark.createDataFrame(sales).createOrReplaceTempView("large")
    spark.createDataFrame(sales[: ROWS // 4]).createOrReplaceTempView("small")
    with tempfile.TemporaryDirectory() as folder:
        sales.to_parquet(f"{folder}/sales.parquet")
        spark.read.parquet(folder).createOrReplaceTempView("stored")
        queries = {
            "all rows, sorted": "SELECT * FROM stored ORDER BY price",
            "a summary of a large frame": SUMMARY.format("large"),
            "a summary of a small frame": SUMMARY.format("small"),
        }
        for name, query in queries.items():
            run = partial(lambda text: spark.sql(text).toPandas(), query)
            times = [timed(spark, enabled, run)[0] for enabled in (False, True) * 2]
            print(f"{name}: Spark {min(times[::2]):.2f} s, Stoker {min(times[1::2]):.2f} s", flush=True)


if __name__ == "__main__":
    main()
