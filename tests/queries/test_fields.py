"""Fields of Spark's expressions that a lowering does not understand."""

from dataclasses import replace

import pytest

from stoker.planner.expressions import Scope
from stoker.planner.fields import check_operator
from stoker.planner.messages.plans import PlanNode, SparkExpression
from stoker.planner.spark_code import Orders
from stoker.planner.spark_plan import SparkNode
from stoker.rewrite.ir.expressions import Column, Session
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.ir.types import INTEGER
from tests.oracle import answer, compare, configured

CATALYST = "org.apache.spark.sql.catalyst.expressions."
COLUMN = SparkExpression("AttributeReference", id=1)


@pytest.fixture
def table(spark, tmp_path):
    rows = "VALUES (1, 2.0D, 3.0D, array(1, 2), DATE '2020-01-02'), (2, 4.0D, 5.0D, array(3), NULL) t(g, x, y, a, d)"
    spark.sql(f"SELECT * FROM {rows}").write.parquet(str(tmp_path / "t"))
    spark.read.parquet(str(tmp_path / "t")).createOrReplaceTempView("few")


@pytest.mark.parametrize(
    ("switch", "value", "select"),
    [
        ("statisticalAggregate", "true", "stddev(x) r FROM few GROUP BY g"),
        ("statisticalAggregate", "true", "corr(x, y) OVER (PARTITION BY g) r FROM few"),
        ("followThreeValuedLogicInArrayExists", "false", "exists(a, v -> v > nullif(g, 1)) r FROM few"),
        ("negativeIndexInArrayInsert", "true", "array_insert(a, -g, 7) r FROM few"),
        ("castComplexTypesToString.enabled", "true", "transform(array(a), v -> CAST(v AS STRING)) r FROM few"),
    ],
)
@pytest.mark.usefixtures("table")
def test_a_view_keeps_its_legacy_switch(spark, switch, value, select):
    with configured(spark, {f"spark.sql.legacy.{switch}": value}):
        spark.sql(f"CREATE OR REPLACE TEMP VIEW kept AS SELECT {select}")
    assert compare(spark, "SELECT * FROM kept").spark_expressions


def _call(name):
    scope = Scope(Session(), Orders(), {1: Column(0, INTEGER)})
    return scope, SparkExpression(name, data_type="integer", children=[COLUMN], fields={})


ADDED = pytest.mark.parametrize("value", [False, 0, "text", {"unknown": "Vendor"}, {"failOnError": True}])


@ADDED
@pytest.mark.parametrize("name", ["Abs", "BitwiseNot"])
def test_a_function_with_a_field_of_any_type_is_left_to_sparks_code(name, value):
    scope, source = _call(name)
    assert not scope.translate(source).uses_spark
    assert scope.translate(replace(source, fields={"added": value})).uses_spark


@ADDED
@pytest.mark.parametrize("name", ["KnownNotNull", "Alias", "Average"])
def test_a_field_of_any_type_is_refused(name, value):
    scope, source = _call(name)
    translate = scope.function if name == "Average" else scope.translate
    assert translate(source).type == INTEGER
    with pytest.raises(Unsupported, match=f"^{name} with the field added$"):
        translate(replace(source, fields={"added": value}))


def test_an_operator_with_another_field_is_refused():
    node = PlanNode("org.apache.spark.sql.execution.FilterExec", "Filter", set_fields=["condition", "child", "added"])
    with pytest.raises(Unsupported, match=r"^Filter with the field added$"):
        check_operator(SparkNode(0, node, []))


@pytest.mark.usefixtures("table")
def test_sparks_own_bloom_filter_is_dropped(spark):
    settings = {
        "spark.sql.optimizer.runtime.bloomFilter.applicationSideScanSizeThreshold": "0",
        "spark.sql.autoBroadcastJoinThreshold": "-1",
    }
    query = "SELECT l.g FROM few l JOIN few r ON l.g = r.g AND l.y = r.y WHERE r.x = 2"
    with configured(spark, settings):
        assert "might_contain" in spark.sql(query)._jdf.queryExecution().optimizedPlan().toString()
    compare(spark, query, settings=settings)


@pytest.mark.usefixtures("table")
def test_a_users_bloom_filter_is_kept(spark):
    jvm, registry = spark._jvm, spark._jsparkSession.sessionState().functionRegistry()
    built = jvm.org.apache.spark.sql.catalyst.analysis.FunctionRegistryBase
    for name, kind in (("has", "BloomFilterMightContain"), ("bloom", "aggregate.BloomFilterAggregate")):
        tag = getattr(jvm.scala.reflect, "ClassTag$").__getattr__("MODULE$").apply(jvm.Class.forName(CATALYST + kind))
        registry.createOrReplaceTempFunction(name, built.build(name, jvm.scala.Option.empty(), tag)._2(), "built-in")
    query = "SELECT g FROM few WHERE has((SELECT bloom(xxhash64(g)) bloomFilter FROM few WHERE x = 2), xxhash64(g))"
    got = answer(spark, query)
    assert [row.g for row in got.rows] == [1]
    assert "might_contain" in got.report.spark_expressions
