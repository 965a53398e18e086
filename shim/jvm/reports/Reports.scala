package org.apache.spark.sql.execution.stoker

import java.lang.ref.WeakReference

import com.fasterxml.jackson.databind.JsonNode

import org.apache.spark.scheduler.{SparkListener, SparkListenerEvent}
import org.apache.spark.sql.catalyst.expressions.{Alias, Expression, ToPrettyString}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.adaptive.{AdaptiveSparkPlanExec, QueryStageExec}
import org.apache.spark.sql.execution.command.DataWritingCommandExec
import org.apache.spark.sql.execution.exchange.ReusedExchangeExec
import org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionEnd
import org.apache.spark.util.Utils

/**
 * What ran where. Actions such as `show`, `count` and `write` run a query of their own around the DataFrame's, so the
 * last few executions are remembered, under the logical plans that they were asked to run.
 */
class Reports extends SparkListener {
  private var recent = List.empty[(Seq[WeakReference[LogicalPlan]], String)]

  override def onOtherEvent(event: SparkListenerEvent): Unit = event match {
    case end: SparkListenerSQLExecutionEnd if end.qe != null && end.executionFailure.isEmpty && !DeltaLogs.isQuery(end.qe.analyzed) =>
      val subjects = Seq(end.qe.logical, end.qe.analyzed).flatMap(subjectsOf).map(new WeakReference(_))
      val report = Reports.of(end.qe)
      synchronized { recent = ((subjects, report) :: recent).take(Reports.Remembered) }
    case _ => ()
  }

  private def subjectsOf(plan: LogicalPlan): Seq[LogicalPlan] = plan +: (plan match {
    case _: GlobalLimit | _: LocalLimit | _: Tail => plan.children
    case Project(columns, child) if columns.exists(_.exists(_.isInstanceOf[ToPrettyString])) => Seq(child)
    case count: Aggregate if count.groupingExpressions.isEmpty && count.aggregateExpressions.forall(isCount) => plan.children
    case _: Command => plan.children ++ plan.innerChildren.collect { case query: LogicalPlan => query }
    case _ => Nil
  }).flatMap(subjectsOf)

  private def isCount(result: Expression): Boolean = PartialFunction.cond(result) { case Alias(_, "count") => true }

  private def last(query: QueryExecution): Option[String] = synchronized {
    val own = Seq(query.logical, query.analyzed, query.commandExecuted)
    recent.collectFirst { case (subjects, report) if subjects.exists(s => own.exists(_ eq s.get)) => report }
  }
}

object Reports {
  private val Remembered = 32
  private val Reasons = TreeNodeTag[Map[String, String]]("stoker.reasons")

  def nameOf(plan: SparkPlan): String = plan match {
    case _: FileSourceScanExec | _: RowDataSourceScanExec => plan.nodeName.split(" ").take(2).mkString(" ").trim
    case _ => plan.getClass.getSimpleName.stripSuffix("Exec")
  }

  /** Notes why an operator stays on Spark. The note goes on its logical plan, which outlives adaptive re-planning. */
  def explain(plan: SparkPlan, reason: String): Unit = plan.logicalLink.foreach { link =>
    link.setTagValue(Reasons, link.getTagValue(Reasons).getOrElse(Map.empty[String, String]) + (nameOf(plan) -> reason))
  }

  def explainAll(plan: SparkPlan, reason: String): SparkPlan = {
    plan.foreach(explain(_, reason))
    plan
  }

  private def reasonOf(plan: SparkPlan): Option[String] = {
    val reasons = plan.logicalLink.flatMap(_.getTagValue(Reasons)).getOrElse(Map.empty[String, String])
    reasons.get(nameOf(plan)).orElse(reasons.values.headOption)
  }

  def reasonsIn(plan: SparkPlan): Seq[String] =
    plan.collect { case operator if !operator.isInstanceOf[StokerExec] => reasonOf(operator) }.flatten.distinct

  /** The tree of the last action on this query, as JSON. */
  def json(query: QueryExecution): String = {
    Driver.active.foreach(_.spark.listenerBus.waitUntilEmpty())
    Driver.active.flatMap(_.reports.last(query)).getOrElse(of(query))
  }

  private def of(query: QueryExecution): String = {
    val pattern = query.sparkSession.sessionState.conf.stringRedactionPattern
    def tree(plan: SparkPlan): JsonNode = plan match {
      case adaptive: AdaptiveSparkPlanExec => tree(adaptive.executedPlan)
      case stage: QueryStageExec => tree(stage.plan)
      case reused: ReusedExchangeExec => tree(reused.child)
      case StokerCacheExec(scan) => tree(scan)
      case StokerCheckpointExec(child) => tree(child)
      case reused: ReusedSubqueryExec => tree(reused.child)
      case command: CommandResultExec => tree(command.commandPhysicalPlan)
      case StokerCommandExec(command, _) => tree(command)
      case DataWritingCommandExec(_, write: StokerWriteExec) => tree(write.native)
      case _: StokerArgumentsExec | _: StokerResultsExec => tree(plan.children.head)
      case _ =>
        val cached = plan.children.collect { case StokerCacheExec(scan) if Caches.isArrow(scan) => scan }
        val below = plan.children.filterNot(child => plan.isInstanceOf[StokerFillExec] || child.isInstanceOf[StokerMergeExec] || cached.map(StokerCacheExec).contains(child))
        val node = Json.obj(
          "name" -> nameOf(plan),
          "reason" -> reasonOf(plan).map(Utils.redact(pattern, _)),
          "children" -> (below ++ plan.subqueries).map(tree))
        plan match {
          case native: NativeExec =>
            val region = native.region
            node.setAll[JsonNode](Json.obj(
              "operators" -> (region.description.operators ++ cached.map(nameOf)),
              "expressions" -> (region.description.sparkExpressions ++ region.evaluated).distinct.map(Utils.redact(pattern, _)),
              "lines" -> region.description.lines.map(Utils.redact(pattern, _)),
              "notes" -> region.notes.map(Utils.redact(pattern, _)),
              "reruns" -> region.reruns.map(Utils.redact(pattern, _)),
              "metrics" -> native.metrics.map { case (key, metric) => key -> metric.value }))
          case _ => PythonOperators.described(plan).fold[JsonNode](node) { case (operator, names) =>
            val functions = names.map(Utils.redact(pattern, _))
            node.setAll[JsonNode](Json.obj("name" -> operator, "operators" -> Seq(operator), "expressions" -> functions))
          }
        }
    }
    Json.write(tree(query.executedPlan))
  }
}
