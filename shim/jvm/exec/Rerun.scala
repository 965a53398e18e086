package org.apache.spark.sql.execution.stoker

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution.{LimitExec, QueryExecution, SortExec, SparkPlan, TakeOrderedAndProjectExec}
import org.apache.spark.sql.execution.adaptive.{AdaptiveExecutionContext, AdaptiveSparkPlanExec, InsertAdaptiveSparkPlan}
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.execution.joins.BaseJoinExec
import org.apache.spark.sql.execution.window.WindowExecBase

/** Runs a region's original operators on Spark. */
object Rerun {

  /** Keeps Stoker out of whatever Spark plans during `body`. */
  def offline[T](native: StokerExec)(body: => T): T = {
    val spark = native.session.sparkContext
    val before = spark.getLocalProperty(StokerStrategy.Rerunning)
    spark.setLocalProperty(StokerStrategy.Rerunning, "true")
    try native.session.withActive(body)
    finally spark.setLocalProperty(StokerStrategy.Rerunning, before)
  }

  /**
   * Whether Spark too would compute every row of an input. A limit may spare it a row with an error, and so may a join.
   * That is too rare to call a Python function twice for.
   */
  def readsWhole(region: Region, input: Int, collected: Boolean): Boolean = {
    val isPython = region.description.pythonInputs.exists(_.input == input)
    val above = region.original.collect { case plan if plan.children.exists(_.exists(_ eq region.inputs(input))) => plan }
    val waits = above.exists {
      case sort: SortExec => sort.global
      case _: BaseAggregateExec | _: WindowExecBase | _: TakeOrderedAndProjectExec => true
      case _ => false
    }
    !above.exists(_.isInstanceOf[LimitExec]) &&
      (if (isPython) waits || collected || region.description.write.isDefined else waits && !above.exists(_.isInstanceOf[BaseJoinExec]))
  }

  /** Runs all but the last stage of a plan, which then reuses them. */
  def shuffles(native: StokerExec, plan: SparkPlan): Unit = offline(native) {
    plan match {
      case adaptive: AdaptiveSparkPlanExec => adaptive.finalPhysicalPlan
      case _ => plan.execute().foreachPartition(_ => ())
    }
  }

  /** The operators were caught before Spark prepared them, so its usual preparations add the exchanges. */
  def plan(native: StokerExec, inputRows: Int => RDD[InternalRow]): SparkPlan = offline(native) {
    val region = native.region
    def substituted(plan: SparkPlan): SparkPlan = region.inputs.indexWhere(_ eq plan) match {
      case -1 => plan.mapChildren(substituted)
      case input => StokerRowsExec(native.children(input).output, () => inputRows(input))
    }
    val session = native.session
    val whole = substituted(region.original)
    // Adaptive execution plans again from the logical plan, so that has to be just these operators.
    val logical = region.original.getTagValue(SparkPlan.LOGICAL_PLAN_TAG).filter(_ => region.inputs.isEmpty)
    val adaptive = logical.fold(whole) { link =>
      InsertAdaptiveSparkPlan(AdaptiveExecutionContext(session, session.sessionState.executePlan(link)))(whole.clone())
    }
    QueryExecution.prepareExecutedPlan(session, adaptive)
  }
}
