"""Reads tables without Spark: `python other_readers.py FORMAT FOLDERS CONDITIONS`, with lists in JSON.

For each folder it prints the rows, and then the keys that meet each condition; or the reader's refusal.
"""

import json
import os
import sys
from pathlib import Path

import pyarrow as pa


def by_deltalake(folder):
    import deltalake

    query = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(folder))
    return lambda columns, condition: pa.table(query.execute(f"SELECT {columns} FROM t WHERE {condition}").read_all())


def by_pyiceberg(folder):
    from pyiceberg.table import StaticTable

    version = Path(folder, "metadata", "version-hint.text").read_text().strip()
    table = StaticTable.from_metadata(f"{folder}/metadata/v{version}.metadata.json")
    return lambda columns, condition: table.scan(condition, (columns,)).to_arrow()


def answers(using, folder, conditions):
    try:
        read = (by_deltalake if using == "delta" else by_pyiceberg)(folder)
        rows = read("*", "true")
    except Exception as error:
        return {"refusal": f"{type(error).__name__}: {error}"}
    keys = [sorted(read("k", condition)["k"].to_pylist()) for condition in conditions]
    return {"rows": sorted(map(repr, rows.to_pylist())), "keys": keys}


if __name__ == "__main__":
    folders, conditions = map(json.loads, sys.argv[2:])
    print(json.dumps([answers(sys.argv[1], folder, conditions) for folder in folders]), flush=True)
    os._exit(0)  # deltalake's threads can abort an orderly exit.
