package org.apache.spark.sql.execution.stoker

import org.apache.spark.sql.catalyst.expressions.{Expression, ScalaUDF}
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.exchange.Exchange
import org.apache.spark.sql.execution.metric.SQLMetric
import org.apache.spark.sql.execution.stoker.DeltaCalls.Package
import org.apache.spark.sql.execution.stoker.Reflection.Reflected
import org.apache.spark.sql.types.{BooleanType, IntegerType, StringType}

/** The expressions by which Delta's statements count rows, and gather the names of the files that they touch. */
object DeltaCounters {
  private val Children = Map(Package + "metric.IncrementMetric" -> 1, Package + "metric.ConditionalIncrementMetric" -> 2)

  /** It has the value of its first child, and counts the rows in which its second is true or absent. */
  def isCounter(e: Expression): Boolean = Children.get(e.className).exists(count => e.children.size == count && e.productArity == count + 1)

  def metricOf(counter: Expression): SQLMetric = counter.call[SQLMetric]("metric")

  /** It adds a file's name to a set if its second argument is true, and has the value 1. */
  def isRecorder(e: Expression): Boolean = e match {
    case udf: ScalaUDF =>
      udf.function.className.startsWith(Package + "commands.merge.ClassicMergeExecutor$$Lambda") &&
        udf.function.getClass.getDeclaredFields.map(_.getType.getName).toList == List(Package + "util.SetAccumulator") &&
        udf.children.map(_.dataType) == Seq(StringType, BooleanType) && udf.dataType == IntegerType
    case _ => false
  }

  /** On the driver, the function holds the set itself. */
  def record(recorder: Expression, file: String, isTouched: Boolean): Unit =
    if (recorder.asInstanceOf[ScalaUDF].function.asInstanceOf[(String, Boolean) => Int](file, isTouched) != 1) {
      throw new NativeFailure("Delta's function for touched files has an unknown value")
    }

  /** What the counters among some expressions have counted so far. */
  class Counts(expressions: Iterable[Expression]) {
    private val values = expressions.flatMap(_.collect { case e if isCounter(e) => metricOf(e) }).map(own => own -> own.value).toList

    /** Before the same rows are counted again. */
    def restore(): Unit = values.foreach { case (metric, value) => metric.set(value) }
  }

  object Counts {
    def ofQuery(query: LogicalPlan): Counts = new Counts(query.collectWithSubqueries { case node => node.expressions }.flatten)

    /** Of the operators that a second `execute` runs again. An exchange keeps its rows. */
    def ofLastStage(plan: SparkPlan): Counts = {
      def expressions(node: SparkPlan): Seq[Expression] = node match {
        case _: Exchange => Nil
        case native: StokerExec => native.region.counters.values.toList ++ native.children.flatMap(expressions)
        case _ => node.expressions ++ node.children.flatMap(expressions)
      }
      new Counts(expressions(plan))
    }
  }
}
