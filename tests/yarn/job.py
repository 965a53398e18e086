"""A job that imports no Stoker. Its argument is a folder in HDFS, with its `order`. It leaves its `results` there."""

import importlib.util
import pickle
import sys
import time

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
java, folder = spark._jvm, sys.argv[1]
path = java.org.apache.hadoop.fs.Path
files = path(folder).getFileSystem(spark._jsc.hadoopConfiguration())
order = pickle.loads(java.org.apache.commons.io.IOUtils.toByteArray(files.open(path(folder, "order"))))
bridge = java.org.apache.spark.util.Utils.getContextOrSparkClassLoader().loadClass("io.stoker.Access").newInstance()


def run(step):
    for key, value in step["settings"].items():
        spark.conf.set(key, value)
    began = time.perf_counter()
    frame, rows = spark.sql(step["query"]), []
    if step["output"]:
        frame.write.partitionBy(*step["partition_by"]).parquet(step["output"])
    else:
        rows = [tuple(row) for row in frame.collect()]
    seconds = time.perf_counter() - began
    report = bridge.json(frame._jdf.queryExecution())
    for key in step["settings"]:
        spark.conf.unset(key)
    return {"seconds": seconds, "schema": frame.schema.jsonValue(), "rows": rows, "report": report}


for name, location in order["tables"].items():
    spark.read.format(location.rpartition(".")[2]).load(location).createOrReplaceTempView(name)
results = {"steps": list(map(run, order["steps"])), "has_stoker": importlib.util.find_spec("stoker") is not None}
out = files.create(path(folder, "results"))
out.write(pickle.dumps(results))
out.close()
spark.stop()
