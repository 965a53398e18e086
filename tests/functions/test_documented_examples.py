"""The examples that the installed Spark gives for its functions. They also count the SQL names that run natively."""

import re

import pytest

from tests.oracle import STOCK, answer, assert_same, configured, place

# Otherwise Spark would compute the examples as it plans them.
RULES = ("ConstantFolding", "ConvertToLocalRelation")
UNFOLDED = {
    "spark.sql.optimizer.excludedRules": ",".join(f"org.apache.spark.sql.catalyst.optimizer.{r}" for r in RULES)
}


def examples(spark):
    registry = spark._jsparkSession.sessionState().functionRegistry()
    names = registry.listFunction()
    for name in (names.apply(index) for index in range(names.size())):
        text = registry.lookupFunction(name).get().getExamples()
        if name.funcName().isidentifier():
            for query in re.findall(r"> (SELECT .*);$", text, re.MULTILINE)[:3]:
                yield (
                    name.funcName(),
                    query if re.search(r"\bFROM (VALUES|range|\()", query) else f"{query} FROM range(1)",
                )


@pytest.mark.long
def test_at_least_250_names_are_native_and_equal(spark):
    native, wrong = set(), []
    with configured(spark, UNFOLDED):
        for name, query in examples(spark):
            try:
                frame = spark.sql(query)
                planned = frame._jdf.queryExecution().sparkPlan().nodeName()
            except Exception:  # Some examples need a setting or a table.
                continue
            if planned == "StokerRegion" and not re.search(
                "current_|now|curdate|localtime|unix_timestamp\\(\\)", query
            ):
                wanted, got = answer(spark, query, STOCK), answer(spark, query)
                try:
                    assert_same(wanted, got, place(got.report))
                except AssertionError as fault:
                    wrong.append(f"{query}: {fault}")
                native |= {name} if place(got.report) == "native" else set()
    print(f"{len(native)} names")
    assert not wrong, "\n".join(wrong)
    assert len(native) >= 250
