package org.apache.spark.sql.execution.stoker

import org.apache.spark.sql.catalyst.expressions.{CreateArray, Expression, ScalaUDF}
import org.apache.spark.sql.execution.SparkPlan

/** What makes an operator's result depend on Spark's partitions and row order, or on chance. */
object Chance {

  /** The names of such functions and, for a query's last operator, of the algorithm that will read its rows. */
  def of(plan: SparkPlan, isLast: Boolean): Seq[String] = {
    val functions = plan.expressions.filterNot(_.deterministic).map(unmarked).flatMap(in)
    (if (isLast) functions ++ MLlib.readerOf(plan) else functions).distinct
  }

  private def unmarked(e: Expression): Expression = e.transformUp {
    case udf: ScalaUDF if MLlib.isOnlyMarked(udf) => udf.copy(udfDeterministic = true)
    case counter if DeltaCounters.isCounter(counter) || DeltaCounters.isRecorder(counter) => CreateArray(counter.children)
  }

  /** The innermost functions that are not deterministic. */
  private def in(e: Expression): Seq[String] =
    if (e.deterministic) Nil else Some(e.children.flatMap(in)).filter(_.nonEmpty).getOrElse(Seq(ExpressionExport.titleOf(e)))
}
