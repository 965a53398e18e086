"""Has a result copied to the staging folder, and another to a checkpoint folder. The facts go to a file."""

import json
import sys
from pathlib import Path

from pyspark.sql import SparkSession

import stoker

spark = SparkSession.builder.getOrCreate()
java = spark._jvm
files = java.org.apache.hadoop.fs.FileSystem.get(spark._jsc.hadoopConfiguration())


def matching(pattern):
    return list(files.globStatus(java.org.apache.hadoop.fs.Path(pattern)))


def copied(root):
    frame = spark.sql("SELECT id % 500, max(concat('planted', id)) FROM range(1000) GROUP BY 1")
    rows = frame.rdd
    parts = (files.open(file.getPath()) for file in matching(f"{root}/*/stoker-????????-*/*"))
    stored = b"".join(map(java.org.apache.commons.io.IOUtils.toByteArray, parts))
    return {
        "modes": [folder.getPermission().toString() for folder in matching(f"{root}/*/stoker-????????-*")],
        "bytes": len(stored),
        "clear": b"planted" in stored,
        "right": sorted(rows.collect()) == [(n, f"planted{max(str(n), str(n + 500))}") for n in range(500)],
        "reruns": stoker.report(frame).reruns,
    }


staged = copied(".sparkStaging")
spark.sparkContext.setCheckpointDir("checkpoints")
Path(sys.argv[1]).write_text(json.dumps([staged, copied("checkpoints")]))
spark.stop()
