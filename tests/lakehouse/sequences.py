"""Seeded random statements for one table. `{}` stands for its name, and the column `k` tells its rows apart."""

import random
from dataclasses import dataclass, field

from tests.oracle import DISTRIBUTED, FORCE_RERUN

# Iceberg cuts the bounds of text after 16 characters, and Delta after 32.
_LONG_TEXT = ["z" * 15 + "\U0010ffff" * 20, "z" * 31 + "😀é", "z" * 16 + "a", "a" * 32 + "\x7f", "\ufffd" * 33]
VALUES = {
    "int": ["-2147483648", "-1", "0", "7", "2147483647"],
    "bigint": ["-9223372036854775808", "0", "9007199254740993", "9223372036854775807"],
    "double": ["NaN", "-Infinity", "Infinity", "-0.0", "0.0", "4.9E-324", "2.5"],
    "float": ["NaN", "-0.0", "0.0", "0.1", "-3.4028235E38"],
    "decimal(9,2)": ["-9999999.99", "-0.01", "0.00", "1.28", "9999999.99"],
    "decimal(38,10)": ["-9999999999999999999999999999.9999999999", "0.0000000001", "12345678901234567890.1234567890"],
    "string": ["", " ", "A", 'a"b', "é", "東京", *_LONG_TEXT],
    "binary": ["", "\x7f", "é" * 9, "z" * 17],
    "boolean": ["true", "false"],
    "date": ["1900-01-02", "1969-12-31", "1970-01-01", "2024-02-29", "9999-12-31"],
    "timestamp": ["1969-12-31T23:59:59.999999", "1970-01-01T00:00:00", "2024-02-29T12:00:00.000999"],
    "timestamp_ntz": ["1969-12-31T23:59:59.999001", "2024-03-10T02:30:00", "2262-04-11T00:00:00.000001"],
}
_NESTED = {
    "struct<a:int,b:string>": ["(1, 'x')", "(NULL, '')", "(NULL, NULL)", "(-5, 'é')"],
    "array<double>": ["array()", "array(NULL)", "array(-0.0D, double('NaN'))"],
    "map<string,int>": ["map()", "map('a', NULL)", "map('', 1)"],
}
_PARTITIONS = {"p": ("int", ["-1", "0", "1"]), "g": ("string", ["a/b=%", " é", ""])}
_WIDER = {"int": "bigint", "float": "double", "decimal(9,2)": "decimal(20,2)"}
_TRANSFORMS = {"string": "truncate(1, {})", "date": "years({})", "timestamp": "hours({})", "int": "bucket(2, {})"}
_SETTINGS = [{}, {}, {}, {}, DISTRIBUTED, DISTRIBUTED, DISTRIBUTED, {"spark.stoker.verify.fraction": "1"}, FORCE_RERUN]
_KEYS_A_STEP = 200


@dataclass
class Step:
    kind: str
    statement: str
    settings: dict = field(default_factory=dict)


@dataclass
class Field:
    type: str
    # The type whose values it gets, also after it has been widened.
    first_type: str
    texts: list | None = None

    def literals(self):
        if self.first_type in _NESTED:
            return [f"CAST({text} AS {self.type})" for text in _NESTED[self.first_type]]
        return [f"CAST('{text}' AS {self.type})" for text in self.texts or VALUES[self.first_type]]


class Sequence:
    """What the formats share. `fields` follows the table's schema as the steps are drawn."""

    using = None

    def __init__(self, seed, spark_version):
        self.choice, self.is_spark_4 = random.Random(f"{self.using} {seed}"), not spark_version.startswith("3")
        self.fields = {name: Field(type_, type_, texts) for name, (type_, texts) in _PARTITIONS.items()}
        self._names = (f"c{number}" for number in range(100))
        for type_ in self.choice.sample([*VALUES, *_NESTED], 6):
            self.fields[next(self._names)] = Field(type_, type_)
        self.fixed, self._keys = {*_PARTITIONS}, 0
        self.properties, self.layout = self.table()

    def chance(self, share=0.5):
        return self.choice.random() < share

    def _value(self, own):
        """Some of its values, so that files differ in their bounds."""
        literals = [*own.literals(), f"CAST(NULL AS {own.type})"]
        some = self.choice.sample(literals, self.choice.randint(1, min(4, len(literals))))
        return f"array({', '.join(some)})[pmod(hash(id, {self.choice.randrange(1000)}), {len(some)})]"

    def rows(self, keys=None, key="id", **given):
        """Without `keys`, they are new."""
        if keys is None:
            keys = f"{self._keys}, {self._keys + self.choice.choice([1, 60, *[_KEYS_A_STEP] * 6])}, 1"
            self._keys += _KEYS_A_STEP
        values = (f"{given.get(name) or self._value(own)} {name}" for name, own in self.fields.items())
        return f"SELECT {key} k, {', '.join(values)} FROM range({keys}, 2)"

    def condition(self, prefix=""):
        name = self.choice.choice([name for name, own in self.fields.items() if own.first_type in VALUES])
        literal = self.choice.choice(self.fields[name].literals())
        tests = [
            f"{prefix}k % {self.choice.randint(2, 7)} = 1",
            f"{prefix}k BETWEEN {(low := self.choice.randrange(self._keys))} AND {low + 90}",
            f"{prefix}{name} {self.choice.choice(['=', '<=', '>='])} {literal}",
            f"{prefix}{name} IS NULL",
        ]
        return f"({self.choice.choice([' AND ', ' OR ']).join(self.choice.sample(tests, self.choice.randint(1, 2)))})"

    def _assignments(self, *sources):
        def value(name):
            return self.choice.choice(
                ["NULL", *self.fields[name].literals()[:2], *(own.format(name) for own in sources)]
            )

        return ", ".join(f"{name} = {value(name)}" for name in self.choice.sample(list(self.fields), 2))

    def create(self):
        pairs = ", ".join(f"'{key}' = '{value}'" for key, value in self.properties.items())
        table = f"USING {self.using} {self.layout} TBLPROPERTIES ({pairs})"
        if "delta.enableChangeDataFeed" not in self.properties:  # Delta refuses that together with column mapping.
            return Step("create", f"CREATE TABLE {{}} {table} AS {self.rows()}")
        columns = ", ".join(f"{name} {own.type}" for name, own in self.fields.items())
        return Step("create", f"CREATE TABLE {{0}} (k bigint, {columns}) {table};INSERT INTO {{0}} {self.rows()}")

    def append(self):
        return Step("append", f"INSERT INTO {{}} {self.rows()}")

    def overwrite(self):
        mode = self.choice.choice(["static", "dynamic"])
        return Step(
            "overwrite", f"INSERT OVERWRITE {{}} {self.rows()}", {"spark.sql.sources.partitionOverwriteMode": mode}
        )

    def merge(self):
        """The source has some old keys and some new ones. Now and then it has each twice, which is an error."""
        self._keys += _KEYS_A_STEP
        clauses = [
            f"MATCHED AND {self.condition('s.')} THEN DELETE",
            f"MATCHED AND {self.condition('t.')} THEN UPDATE SET {self._assignments('s.{}', 'coalesce(s.{0}, t.{0})')}",
            "MATCHED THEN UPDATE SET *",
            f"NOT MATCHED AND {self.condition('s.')} THEN INSERT (k, p) VALUES (s.k, s.p)",
            "NOT MATCHED THEN INSERT *",
            f"NOT MATCHED BY SOURCE AND {self.condition('t.')} THEN DELETE",
            f"NOT MATCHED BY SOURCE AND {self.condition('t.')} THEN UPDATE SET {self._assignments()}",
        ]
        kept = [clause for clause in clauses if self.chance(0.3 if "SOURCE" in clause else 0.55)] or clauses[4:5]
        source = self.rows(f"{self.choice.randrange(9)}, {self._keys}, {self.choice.randint(1, 5)}")
        if self.chance(0.1):
            source, kept = self.rows(f"0, {2 * self._keys}, 1", "id div 2"), clauses[2:3]
        return Step("merge", f"MERGE INTO {{}} t USING ({source}) s ON t.k = s.k WHEN {' WHEN '.join(kept)}")

    def update(self):
        return Step(
            "update", f"UPDATE {{}} SET {self._assignments('IF(k % 2 = 0, {}, NULL)')} WHERE {self.selection()}"
        )

    def delete(self):
        return Step("delete", f"DELETE FROM {{}} WHERE {self.selection()}")

    def selection(self):
        return self.condition()

    def _add(self, name):
        type_ = self.choice.choice([*VALUES, *_NESTED])
        self.fields[name] = Field(type_, type_)
        return f"ADD COLUMN {name} {type_}"

    def change_schema(self, by_id=True, widens=True):
        """A new column may take the name of one that is dropped or renamed, and must not get its values."""
        free = [name for name in self.fields if name not in self.fixed]
        narrow = [name for name in free if self.fields[name].type in _WIDER and widens]
        old, new = self.choice.choice(free), next(self._names)
        if narrow and self.chance():
            own = self.fields[name := self.choice.choice(narrow)]
            own.type = _WIDER[own.type]
            changes = [f"ALTER COLUMN {name} TYPE {own.type}"]
        elif not by_id or self.chance(0.2):
            changes = [self._add(new)]
        elif self.chance():
            self.fields = {new if name == old else name: own for name, own in self.fields.items()}
            changes = [f"RENAME COLUMN {old} TO {new}", self._add(old)]
        else:
            del self.fields[old]
            changes = [f"DROP COLUMN {old}", self._add(old)]
        return Step("alter", ";".join(f"ALTER TABLE {{0}} {change}" for change in changes))

    def steps(self, count):
        others = [self.append, self.overwrite, self.merge, self.update, self.delete, self.change_schema, self.compact]
        for make in [self.create, *self.choice.choices(others, [2, 1, 4, 2, 2, 2, 2], k=count - 1)]:
            step = make()
            step.settings |= self.choice.choice(_SETTINGS)
            yield step


class DeltaSequence(Sequence):
    using = "delta"

    def table(self):
        features = ["DeletionVectors", "ChangeDataFeed", "RowTracking", *["TypeWidening"] * self.is_spark_4]
        properties = {f"delta.enable{name}": "true" for name in features if self.chance(0.4)}
        properties["delta.columnMapping.mode"] = self.choice.choice(["none", "none", "name", "id"])
        properties["delta.dataSkippingNumIndexedCols"] = self.choice.choice([32, 32, 32, 4])
        properties["delta.checkpointInterval"] = self.choice.choice([100, 100, 4])
        return properties, self.choice.choice(["", "", "PARTITIONED BY (p)", "PARTITIONED BY (g)", "CLUSTER BY (k)"])

    def overwrite(self):
        if "CLUSTER" in self.layout or self.chance():
            return Step("overwrite", f"INSERT INTO {{}} REPLACE WHERE p = 1 {self.rows(p='1')}")
        return super().overwrite()

    def change_schema(self):
        properties = self.properties
        return super().change_schema(
            properties["delta.columnMapping.mode"] != "none", "delta.enableTypeWidening" in properties
        )

    def compact(self):
        return Step("compact", "OPTIMIZE {}" + " ZORDER BY (k)" * ("CLUSTER" not in self.layout and self.chance(0.3)))


class IcebergSequence(Sequence):
    using = "iceberg"

    def table(self):
        modes = ["merge-on-read", "merge-on-read", "copy-on-write"]
        properties = {f"write.{kind}.mode": self.choice.choice(modes) for kind in ("delete", "update", "merge")}
        properties["format-version"] = self.choice.choice([2, 3])
        properties["write.metadata.metrics.default"] = self.choice.choice(
            ["truncate(16)", "truncate(16)", "full", "counts"]
        )
        properties["write.parquet.compression-codec"] = self.choice.choice(["zstd", "snappy", "gzip"])
        self._transforms = {"p": "p", "g": "g", "k": self.choice.choice(["bucket(3, k)", "truncate(150, k)"])}
        self._transforms |= {
            name: _TRANSFORMS[own.type].format(name)
            for name, own in self.fields.items()
            if own.type in _TRANSFORMS and not own.texts
        }
        self._partitions = [self._partition() for _ in range(self.choice.randrange(3))]
        return properties, f"PARTITIONED BY ({', '.join(self._partitions)})" * bool(self._partitions)

    def _partition(self):
        self.fixed.add(name := self.choice.choice(list(self._transforms)))
        return self._transforms.pop(name)

    def selection(self):
        return (
            self.condition() if self.chance(0.7) else f"k IN (SELECT id * 5 FROM range({self.choice.randint(9, 90)}))"
        )

    def change_schema(self):
        if self._transforms and len(self._partitions) < 2 and self.chance(0.3):
            self._partitions.append(self._partition())
            return Step("alter", f"ALTER TABLE {{}} ADD PARTITION FIELD {self._partitions[-1]}")
        if self._partitions and self.chance(0.2):
            return Step("alter", f"ALTER TABLE {{}} DROP PARTITION FIELD {self._partitions.pop()}")
        self._transforms = {name: own for name, own in self._transforms.items() if name in ("p", "g", "k")}
        return super().change_schema()

    def compact(self):
        procedure = self.choice.choice(["data_files", "data_files", "data_files", "position_delete_files"])
        order = ", strategy => 'sort', sort_order => 'k DESC'" * (procedure == "data_files" and self.chance(0.3))
        return Step(
            "compact",
            f"CALL ice.system.rewrite_{procedure}(table => '{{}}', options => map('rewrite-all', 'true'){order})",
        )
