"""Random statements change one table with Stoker off and its twin with Stoker on. Every snapshot must agree."""

import json
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import stoker
from tests import sessions
from tests.lakehouse.formats import by_other_reader
from tests.lakehouse.sequences import VALUES, DeltaSequence, IcebergSequence
from tests.oracle import FORCE_RERUN, STOCK, configured, place

STEPS = 7
MATCHED_TWICE = ("MERGE_CARDINALITY_VIOLATION", "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE")
# Readers differ in how they compare these, or have no literals for them.
ONLY_FOR_SPARK = ("double", "float", "binary", "boolean", "timestamp_ntz")


def rows_of(spark, query, settings=STOCK):
    with configured(spark, settings):
        return spark.sql(query).collect()


def spelt(rows):
    """Tells -0.0 from 0.0, and takes NaN for itself."""
    return sorted(repr(tuple(row)) for row in rows)


class Table:
    """Rows are cut into other files on each twin. So metrics of files, ids of rows and numbers of versions differ."""

    def __init__(self, spark, name, sequence):
        self.spark, self.name, self.properties = spark, self.prefix + name, sequence.properties
        self.folder = Path(sessions.SCRATCH, self.parent, name)
        self.version, self._lineage = None, {}

    def apply(self, step, settings):
        """The report, or the error for a row that is matched twice."""
        with configured(self.spark, step.settings | settings):
            try:
                frames = [self.spark.sql(statement) for statement in step.statement.format(self.name).split(";")]
            except Exception as error:
                if known := [condition for condition in MATCHED_TWICE if condition in str(error)]:
                    return known[0]
                raise
            return stoker.report(frames[-1])

    def state(self, step):
        before, (self.version, metrics) = self.version, self.last_commit(step)
        rows = rows_of(self.spark, f"SELECT *, {self.lineage or 'k, 0'} FROM {self.name}")
        old, self._lineage = self._lineage, {row.k: row[-2:] for row in rows}
        assert len({row[-2] for row in rows}) == len(rows), "ids of rows are not unique"
        changes = self.version != before and step.kind not in ("alter", "compact")
        return {
            "rows": spelt(row[:-2] for row in rows),
            "new ids": {key for key, own in self._lineage.items() if key in old and own[0] != old[key][0]},
            "new versions": {key for key, own in self._lineage.items() if key in old and own[1] != old[key][1]},
            "metrics": {key: int(value) for key, value in metrics.items() if changes and int(value)},
            "feed": self.feed() if changes else [],
        }


class DeltaTable(Table):
    prefix, parent = "", "warehouse"

    @property
    def lineage(self):
        return "delta.enableRowTracking" in self.properties and "_metadata.row_id, _metadata.row_commit_version"

    def last_commit(self, _step):
        newest = max(self.folder.glob("_delta_log/*[0-9].json"))
        actions = map(json.loads, newest.read_text().splitlines())
        metrics = next(own["commitInfo"] for own in actions if "commitInfo" in own).get("operationMetrics", {})
        copied = sum(int(metrics.get(key, 0)) for key in ("numTargetRowsCopied", "numCopiedRows"))
        rows = {key: value for key, value in metrics.items() if "Rows" in key and "Copied" not in key}
        if "numOutputRows" in rows:
            rows["numOutputRows"] = int(rows["numOutputRows"]) - copied
        return int(newest.stem), rows

    def feed(self):
        if "delta.enableChangeDataFeed" not in self.properties:
            return []
        rows = rows_of(self.spark, f"SELECT * FROM table_changes('{self.name}', {self.version})")
        return spelt(row[:-2] for row in rows)


class IcebergTable(Table):
    prefix, parent = "ice.db.", "iceberg/db"

    @property
    def lineage(self):
        return self.properties["format-version"] == 3 and "_row_id, _last_updated_sequence_number"

    def last_commit(self, step):
        number = (self.folder / "metadata/version-hint.text").read_text().strip()
        last = json.loads((self.folder / f"metadata/v{number}.metadata.json").read_text())["snapshots"][-1]
        counted = "spark.merge" if step.kind in ("merge", "update", "delete") else "added-records"
        metrics = {key: value for key, value in last["summary"].items() if key.startswith(counted)}
        return last["snapshot-id"], {key: value for key, value in metrics.items() if "copied" not in key}

    def feed(self):
        return []


def writer_of(path):
    return "spark" if pq.read_metadata(path).created_by.startswith("parquet-mr version") else "native"


def conditions(sequence):
    """Pairs of a condition for Spark and, if there is one, the same for the other reader. Each may skip files."""
    for name, own in sequence.fields.items():
        yield (test := f"{name} IS {sequence.choice.choice(['', 'NOT '])}NULL"), own.first_type in VALUES and test
        for operator in ("<=", ">=") if own.first_type in VALUES else ():
            text = sequence.choice.choice(own.texts or VALUES[own.first_type])
            literal = f"CAST('{text}' AS {own.type})"
            plain = text if own.type.endswith("int") else f"'{text}{'+00:00' * (own.type == 'timestamp')}'"
            yield f"{name} {operator} {literal}", own.type not in ONLY_FOR_SPARK and f"{name} {operator} {plain}"


def keys_meeting(table, tests, settings=STOCK):
    parts = (f"SELECT {number} n, k FROM {table.name} WHERE {test}" for number, test in enumerate(tests))
    rows = rows_of(table.spark, " UNION ALL ".join(parts), settings)
    return {test: sorted(row.k for row in rows if row.n == number) for number, test in enumerate(tests)}


def check_filters(sequence, stock, own):
    pairs = sequence.choice.sample(list(conditions(sequence)), 8)
    tests = [test for test, _ in pairs]
    wanted = keys_meeting(stock, tests)
    assert keys_meeting(own, tests) == wanted
    assert keys_meeting(own, tests, {}) == wanted

    shared = {test: plain for test, plain in pairs if plain}
    theirs, ours = by_other_reader(sequence.using, [stock.folder, own.folder], shared.values(), "k")
    if "refusal" in theirs:
        assert "delta.enableTypeWidening" in sequence.properties, theirs
        return
    assert ours.get("rows") == theirs["rows"], ours.get("refusal")
    assert dict(zip(shared, ours["keys"], strict=True)) == {test: wanted[test] for test in shared}


def check(spark, using, seed):
    """Counts the steps by where they ran, and the data files by who encoded them."""
    draw, twin = {"delta": (DeltaSequence, DeltaTable), "iceberg": (IcebergSequence, IcebergTable)}[using]
    sequence = draw(seed, spark.version)
    stock, own = (twin(spark, f"{name}{seed}", sequence) for name in ("stock", "own"))
    places, snapshots = Counter(), []
    for step in sequence.steps(STEPS):
        print(step)
        wanted, got = stock.apply(step, STOCK), own.apply(step, {})
        print(got)
        if isinstance(wanted, str) or isinstance(got, str):
            assert got == wanted
        elif step.kind not in ("alter", "compact") and not step.settings.items() >= FORCE_RERUN.items():
            assert (got.table.rpartition(".")[2], got.format) == (own.folder.name, using)
            assert not got.metrics.get("differences")
            places[place(got)] += 1
        state = stock.state(step)
        assert own.state(step) == state
        if step.kind not in ("alter", "compact") and own.version not in dict(snapshots):
            snapshots.append((own.version, state["rows"]))

    assert spelt(rows_of(spark, f"SELECT * FROM {own.name}", {})) == state["rows"]
    version, rows = sequence.choice.choice(snapshots)
    assert spelt(rows_of(spark, f"SELECT * FROM {own.name} VERSION AS OF {version}", {})) == rows
    check_filters(sequence, stock, own)
    files = (path for path in own.folder.rglob("[!.]*.parquet") if "_delta_log" not in path.parts)
    return places, Counter(map(writer_of, files))


@pytest.mark.long
@pytest.mark.parametrize("using", ["delta", "iceberg"])
def test_sequences(spark, using):
    counts = [check(spark, using, seed) for seed in range(6)]
    places, writers = (sum(own, Counter()) for own in zip(*counts, strict=True))
    assert writers["native"] >= 0.3 * writers.total(), writers
    assert places["native"] + places["mixed"] >= 0.7 * places.total(), places
