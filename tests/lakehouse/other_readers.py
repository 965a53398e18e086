"""Reads tables without Spark: `formats.by_other_reader` runs this file, where the readers are installed."""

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


def answers(folder, using, conditions, key, columns):
    try:
        read = (by_deltalake if using == "delta" else by_pyiceberg)(folder)
        rows = read(columns, "true")
    except Exception as error:
        return {"refusal": f"{type(error).__name__}: {error}"}
    keys = [sorted(read(key, condition)[key].to_pylist()) for condition in conditions]
    return {"rows": sorted(map(repr, rows.to_pylist())), "keys": keys}


if __name__ == "__main__":
    folders, *question = json.loads(sys.argv[1])
    print(json.dumps([answers(folder, *question) for folder in folders]), flush=True)
    os._exit(0)  # deltalake's threads can abort an orderly exit.
