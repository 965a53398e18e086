package org.apache.spark.sql.execution.stoker

import org.apache.spark.SparkContext
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.plans.{FullOuter, LeftOuter, RightOuter}
import org.apache.spark.sql.execution.{LimitExec, QueryExecution, SortExec, SparkPlan, TakeOrderedAndProjectExec}
import org.apache.spark.sql.execution.adaptive.{AdaptiveExecutionContext, AdaptiveSparkPlanExec, InsertAdaptiveSparkPlan, QueryStageExec}
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.execution.joins.BaseJoinExec
import org.apache.spark.sql.execution.window.WindowExecBase

/** Runs a region's original operators on Spark. */
object Rerun {

  /** Keeps Stoker out of whatever Spark plans during `body`. */
  def offline[T](plan: SparkPlan)(body: => T): T =
    withProperty(plan.session.sparkContext, StokerStrategy.Rerunning)(plan.session.withActive(body))

  def withProperty[T](spark: SparkContext, key: String)(body: => T): T = {
    val before = spark.getLocalProperty(key)
    spark.setLocalProperty(key, "true")
    try body
    finally spark.setLocalProperty(key, before)
  }

  /** Tells the report, the UI and the event log why Spark takes over. */
  def report(native: StokerExec, failure: NativeFailure): Unit = {
    val reason = failure.getMessage
    Driver.active.foreach { driver =>
      if (failure.lasting) driver.giveUp(reason)
      if (reason.startsWith("bug")) driver.warn(s"Stoker reran a region on Spark ($reason). Please report it.", failure)
    }
    native.region.reruns = Seq(reason)
    native.metrics("reruns").add(1)
    EventLogs.post(native.session.sparkContext, "rerun", Seq(reason))
  }

  /** Whether Spark too would compute every row of an input. A limit may spare it a row with an error, and so may a join. */
  def readsWhole(region: Region, input: Int, collected: Boolean): Boolean = {
    val isPython = region.description.pythonInputs.exists(_.input == input)
    def holdsInput(plan: SparkPlan) = plan.exists(_ eq region.inputs(input))
    val above = region.original.collect { case plan if plan.children.exists(holdsInput) => plan }
    val spares = above.exists {
      case join: BaseJoinExec => !isPython || !keptSides(join).exists(holdsInput)
      case plan => plan.isInstanceOf[LimitExec]
    }
    val waits = above.exists {
      case sort: SortExec => sort.global
      case _: BaseAggregateExec | _: WindowExecBase | _: TakeOrderedAndProjectExec => true
      case _ => false
    }
    !spares && (waits || isPython && (collected || region.description.write.isDefined))
  }

  /** Those that Spark reads even if the other has no rows. */
  private def keptSides(join: BaseJoinExec): Seq[SparkPlan] = join.joinType match {
    case LeftOuter => Seq(join.left)
    case RightOuter => Seq(join.right)
    case FullOuter => join.children
    case _ => Nil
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
    val rereads = region.inputs.size == region.description.directInputs.size
    prepared(native, if (rereads) region.original else substituted(region.original), adapts = rereads)
  }

  /** The inputs' operators too. Only adaptive execution skips one side of a join because the other is empty. */
  def withInputs(native: StokerExec): Option[SparkPlan] =
    Some(native.region.original).filterNot(_.exists(_.isInstanceOf[QueryStageExec])).map(all => offline(native)(prepared(native, all, adapts = true)))

  /** Adaptive execution plans again from the logical plan, so it `adapts` only if that is just these operators. */
  private def prepared(native: StokerExec, whole: SparkPlan, adapts: Boolean): SparkPlan = {
    val session = native.session
    val logical = native.region.original.getTagValue(SparkPlan.LOGICAL_PLAN_TAG).filter(_ => adapts)
    val adaptive = logical.fold(whole) { link =>
      InsertAdaptiveSparkPlan(AdaptiveExecutionContext(session, session.sessionState.executePlan(link)))(whole.clone())
    }
    QueryExecution.prepareExecutedPlan(session, adaptive)
  }
}
