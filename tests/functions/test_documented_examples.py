"""The examples that the installed Spark gives for its functions. Every deterministic scalar stays in its region."""

import re
from collections import defaultdict
from dataclasses import dataclass
from fnmatch import fnmatch

import pytest
from pyspark.errors import AnalysisException

import stoker
from stoker import compatibility, sql_functions
from tests.oracle import STOCK, answer, assert_same, configured, place

# Otherwise Spark would compute the examples as it plans them.
RULES = ("ConstantFolding", "ConvertToLocalRelation")
UNFOLDED = {
    "spark.sql.optimizer.excludedRules": ",".join(f"org.apache.spark.sql.catalyst.optimizer.{r}" for r in RULES)
}
NOT_SCALAR = ("agg_funcs", "window_funcs", "generator_funcs", "table_funcs")
CHANGING = re.compile(r"current_|now\(|curdate|localtime|unix_timestamp\(\)|aes_encrypt")
TOGETHER = 25


@dataclass(frozen=True)
class Example:
    name: str
    is_scalar: bool
    query: str
    settings: tuple

    @property
    def selected(self):
        """Its expressions, if it reads no table."""
        return (
            None
            if re.search(r"\bFROM\s+(VALUES|range|\()", self.query, re.IGNORECASE)
            else self.query[len("SELECT ") :]
        )

    @property
    def text(self):
        return f"{self.query} FROM range(1)" if self.selected else self.query


def examples(spark):
    for function in sql_functions.built_in(spark):
        for example in function.examples:
            yield Example(function.name, function.group not in NOT_SCALAR, example.query, example.settings)


def planned(spark, example):
    """Its report, or None if it needs a table or a feature that is off."""
    with configured(spark, dict(example.settings)):
        try:
            frame = spark.sql(example.text)
            frame._jdf.queryExecution().sparkPlan()
        except Exception:
            return None
        return stoker.report(frame)


def compare(spark, text, example):
    """Beside others, an example must not raise. Values that PySpark can't hold are compared as text."""

    def query():
        frame = spark.sql(text)
        kinds = [field.dataType().simpleString() for field in frame._jdf.schema().fields()]
        frame = frame.toDF(*(f"c{index}" for index in range(len(kinds))))
        foreign = (re.search("interval|variant|geo|time\\(", kind) for kind in kinds)
        return frame.selectExpr(*(f"string(c{index})" if own else f"c{index}" for index, own in enumerate(foreign)))

    settings = dict(example.settings)
    wanted, got = answer(spark, query, settings | STOCK), answer(spark, query, settings)
    assert not wanted.error or text == example.text
    assert_same(wanted, got, "native" if example.is_scalar and not wanted.error else place(got.report))


def faults(spark, batch):
    """Examples without a table share a query, which is halved until the one that fails stands alone."""
    text = batch[0].text if len(batch) == 1 else f"SELECT {', '.join(each.selected for each in batch)} FROM range(1)"
    try:
        compare(spark, text, batch[0])
    except (AssertionError, AnalysisException) as fault:  # Spark's parser refuses some examples beside others.
        if len(batch) == 1:
            return [f"{text}: {str(fault).splitlines()[0]}"]
        return faults(spark, batch[: len(batch) // 2]) + faults(spark, batch[len(batch) // 2 :])
    return []


@pytest.mark.long
def test_every_example_is_equal_and_every_scalar_stays_in_the_region(spark):
    engines, outside, runnable = set(), [], defaultdict(list)
    with configured(spark, UNFOLDED):
        for example in examples(spark):
            report = planned(spark, example)
            if not report or any("on chance" in reason for reason in report.reasons):
                continue
            if place(report) != "native":
                outside += [(example.name, f"{example.text}: {report.causes}")] * example.is_scalar
            elif not CHANGING.search(example.query):
                shares = example.is_scalar and example.selected and not example.settings
                runnable[None if shares else example].append(example)
                engines |= set() if report.spark_expressions else {example.name}
        batches = [own[at : at + TOGETHER] for own in runnable.values() for at in range(0, len(own), TOGETHER)]
        wrong = [fault for batch in batches for fault in faults(spark, batch)]
    names = {example.name for batch in batches for example in batch if example.is_scalar}
    print(f"{len(names)} scalar functions. Wholly by Spark's code: {' '.join(sorted(names - engines))}")
    excepted = " ".join(compatibility.EXCEPTIONS).split()
    unlisted = [text for name, text in outside if not any(fnmatch(name, pattern) for pattern in excepted)]
    assert not unlisted + wrong, "\n".join(unlisted + wrong)
    assert len(names) > 250
    if spark.version.startswith("4.3"):
        assert names - engines == set(compatibility.BY_SPARKS_CODE.split())
