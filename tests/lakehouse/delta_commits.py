"""What a commit to a Delta table holds, read without Spark."""

import json
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pyarrow.parquet as pq


@dataclass
class Commit:
    table: Path
    actions: list

    def of(self, *kinds):
        return [action[kind] for action in self.actions for kind in kinds if kind in action]

    def file(self, action):
        return self.table / unquote(action["path"])

    @property
    def writers(self):
        """Who encoded the files: "native", "spark" or both."""
        names = (pq.read_metadata(self.file(action)).created_by for action in self.of("add", "cdc"))
        return {"spark" if name.startswith("parquet-mr version") else "native" for name in names}

    @property
    def metrics(self):
        """Those that depend on neither the machine nor the encoding."""
        (info,) = self.of("commitInfo")
        varying = ("Bytes", "TimeMs", "FileSize")
        return {key: value for key, value in info["operationMetrics"].items() if not any(w in key for w in varying)}

    @property
    def statistics(self):
        """Each added file's partition and statistics, as Delta has spelt them."""
        return sorted((json.dumps(add["partitionValues"]), add.get("stats")) for add in self.of("add"))

    @property
    def schemas(self):
        """The columns in the files, with their field ids."""
        return {pq.read_schema(self.file(action)).to_string(show_schema_metadata=False) for action in self.of("add")}


def last_commit(table):
    newest = max((table / "_delta_log").glob("*[0-9].json"))
    return Commit(table, [json.loads(line) for line in newest.read_text().splitlines()])
