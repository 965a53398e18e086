import json
import sys
from decimal import Decimal
from types import SimpleNamespace

import pytest
from pyspark.sql.types import DecimalType, StringType, StructField, StructType

from stoker.answers.rows import Answer, exact_difference
from stoker.tpch import benchmark, command
from stoker.tpch.results import QueryResult, Results

SCHEMA = StructType([StructField("name", StringType()), StructField("value", DecimalType(10, 2))])
A, B, C = ("a", Decimal("2.00")), ("b", Decimal("1.00")), ("c", Decimal("1.00"))


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        ([A, B, C], None),
        ([A, C, B], None),
        ([B, A, C], "row 1 is ('b',"),
        ([A, B, B], "row 2 is ('b',"),
        ([A, B, ("c", Decimal("1.01"))], "Decimal('1.01')"),
        ([A, B, ("c", Decimal("1.0"))], "Decimal('1.0')"),
        ([A, B], "there are 2 rows, and Spark has 3"),
    ],
)
def test_only_tied_rows_may_swap(rows, fault):
    found = exact_difference(Answer(SCHEMA, [A, B, C]), Answer(SCHEMA, rows), ["value"])
    assert fault in found if fault else found is None


def test_nullability_counts():
    strict = StructType([SCHEMA[0], StructField("value", DecimalType(10, 2), nullable=False)])
    assert "the schema is" in exact_difference(Answer(SCHEMA, [A]), Answer(strict, [A]), [])


def test_a_difference_is_shown_and_fails_the_command(machine, cli, tmp_path, monkeypatch):
    measured = [
        QueryResult("q1", 8.0, 1.0, None, ["Sort"], [], []),
        QueryResult("q2", 2.0, 1.0, "row 1 is [odd]", ["Filter"], ["Sort"], []),
        QueryResult("q3", 1.0, 2.0, None, ["Sort"], [], ["overflow"]),
        QueryResult("q4", 1.0, 1.0, None, [], ["Sort"], []),
    ]
    monkeypatch.setattr(command, "_benchmark", lambda *_: Results(0.001, 1, "local", 1, "4.3.0", "0", measured))
    outcome = cli("tpch", "--scale", "0.001", "--json", tmp_path / "out.json", "--chart", tmp_path / "out.svg")
    lines = [" ".join(line.split()) for line in outcome.out.splitlines()]
    assert outcome.status == 1
    assert {
        "q1 8.00 1.00 8.0x native equal",
        "q2 2.00 1.00 2.0x mixed DIFFERENT",
        "q3 1.00 2.00 0.5x rerun equal",
        "q4 1.00 1.00 1.0x Spark equal",
        "Total 12.00 5.00 2.4x 1 of 4 native 3 of 4 equal",
        "q2 differs: row 1 is [odd]",
        "q3 was rerun on Spark: overflow",
    } <= set(lines)
    document = json.loads((tmp_path / "out.json").read_text())
    assert (document["speedup"], document["equal"]) == (2.4, False)
    assert [query["equal"] for query in document["queries"]] == [True, False, True, True]
    assert "differs" in (tmp_path / "out.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--queries 1,23", "the queries are q1 to q22"),
        ("--queries 0", "the queries are q1 to q22"),
        ("--rounds 0", "must be 1 or more"),
        ("--scale 0", "the scale must be"),
        ("--json absent/out.json", "not a file in a writable folder"),
        ("--json .", "not a file in a writable folder"),
        ("--chart out.doc", "must end in"),
        ("--format hudi", "invalid choice"),
        ("--format delta --against duckdb", "takes no other --format"),
        ("--conf spark.ui.enabled", "KEY=VALUE"),
        ("--conf spark.stoker.enable=true", "Did you mean"),
    ],
)
def test_bad_arguments(machine, cli, line, message):
    outcome = cli("tpch", *line.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err.splitlines()[-1]


def test_missing_extra(machine, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "rich", None)
    assert "rich is missing. Install Stoker with its tpch extra" in cli("tpch").refused()


def test_a_format_needs_a_spark_that_it_fits(machine, cli):
    machine.install("4.3.0")
    assert "the Iceberg tables need Spark 3.5 or 4.1" in cli("tpch", "--format", "iceberg").refused()


def test_refuses_to_compare_spark_with_itself(machine, cli):
    machine.install("3.4.0")
    assert "Stoker knows 3.5 to 4.3" in cli("tpch").refused()


def test_a_format_and_parquet_take_turns_to_follow_spark(monkeypatch):
    order = []

    def run(session, _, *, enabled):
        order.append(session if enabled else "spark")
        report = SimpleNamespace(native_operators=[session], spark_operators=[], reruns=[])
        return SimpleNamespace(seconds=len(session), answer=Answer(SCHEMA, [A]), report=report)

    monkeypatch.setattr(benchmark, "_run", run)
    result = benchmark.measure("delta", "q2", "SELECT 1", 2, "parquet", turn=1)
    assert order == ["spark", "parquet", "delta", "spark", "delta", "parquet"]
    assert result == QueryResult("q2", len("delta"), len("delta"), None, ["delta"], [], [], len("parquet"))
