package org.apache.spark.sql.execution.stoker

import org.apache.spark.sql.catalyst.expressions.{DynamicPruningSubquery, Expression, SubqueryExpression, UserDefinedExpression}
import org.apache.spark.sql.catalyst.expressions.aggregate.{AggregateFunction, Count, Max, Min}
import org.apache.spark.sql.catalyst.optimizer.BuildLeft
import org.apache.spark.sql.catalyst.plans.logical.{Aggregate, Filter, Join, LocalRelation, LogicalPlan, Project}
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution.{InSubqueryExec, QueryExecution, SparkPlan}
import org.apache.spark.sql.execution.adaptive.PlanAdaptiveDynamicPruningFilters
import org.apache.spark.sql.execution.columnar.InMemoryRelation
import org.apache.spark.sql.execution.datasources.{HadoopFsRelation, LogicalRelation}
import org.apache.spark.sql.execution.datasources.v2.{BatchScanExec, DataSourceV2ScanRelation}
import org.apache.spark.sql.execution.joins.BroadcastHashJoinExec

/** Spark prunes a scan's partitions by the keys of a join's broadcast. It gives that up if a region has taken the join. */
object DynamicPruning {
  private val Taken = TreeNodeTag[Unit]("stoker.takenSubquery")

  /** The scan, which now finds those keys by a query of its own. */
  def kept(scan: SparkPlan, region: SparkPlan): SparkPlan = scan.transformExpressions {
    case pruning: DynamicPruningSubquery if pruning.onlyInBroadcast && isBroadcast(pruning, region) && isSteady(pruning.buildQuery) =>
      // `onlyInBroadcast` is its one flag. The arguments of `copy` differ between releases.
      pruning.makeCopy(pruning.productIterator.map { case _: Boolean => java.lang.Boolean.FALSE; case other => other.asInstanceOf[AnyRef] }.toArray)
  }

  /** For a scan that the engine reads: runs its subqueries, and has Spark narrow it by them. Returns whether there were any. */
  def applied(scan: BatchScanExec, region: SparkPlan): Boolean = scan.runtimeFilters.nonEmpty && {
    val ready = prepared(kept(scan, region))
    val narrows = ready.runtimeFilters.exists(_.exists(_.isInstanceOf[InSubqueryExec]))
    if (narrows) if (ready.supportsColumnar) ready.executeColumnar() else ready.execute()
    narrows
  }

  private def prepared(scan: SparkPlan): BatchScanExec =
    scan.session.withActive(QueryExecution.prepareExecutedPlan(scan.session, scan)).collectFirst { case ready: BatchScanExec => ready }.get

  private def subqueries(plan: SparkPlan): Seq[LogicalPlan] = plan match {
    case scan: BatchScanExec => scan.runtimeFilters.flatMap(_.collect { case subquery: SubqueryExpression => subquery.plan })
    case _ => Nil
  }

  /** Notes that a region has taken the scan, and with it its subqueries. */
  def take(scan: SparkPlan): Unit = subqueries(scan).foreach(_.setTagValue(Taken, ()))

  /** Adaptive execution knows only the subqueries of its first plan. So a scan that a later plan gives back to Spark brings its own. */
  def givenBack(plan: SparkPlan): SparkPlan = plan.transformUp {
    case scan: BatchScanExec if subqueries(scan).exists(_.getTagValue(Taken).isDefined) => prepared(scan)
  }

  /** Whether this is such a query. Spark asserts that its plan is adaptive, which a plan without a shuffle is not. */
  def isPlanning(root: LogicalPlan): Boolean = root.isInstanceOf[Aggregate] &&
    StackWalker.getInstance.walk[Boolean](_.anyMatch(_.getClassName == classOf[PlanAdaptiveDynamicPruningFilters].getName))

  /** Spark prunes by each of these only if it is planned as the join's broadcast is. */
  def broadcastQueries(plan: SparkPlan): Seq[LogicalPlan] =
    plan.flatMap(_.expressions).flatMap(_.collect { case pruning: DynamicPruningSubquery if pruning.onlyInBroadcast => pruning.buildQuery })

  private def isBroadcast(pruning: DynamicPruningSubquery, region: SparkPlan): Boolean = region.exists {
    case join: BroadcastHashJoinExec =>
      (if (join.buildSide == BuildLeft) join.leftKeys else join.rightKeys).corresponds(pruning.buildKeys)(_ semanticEquals _)
    case _ => false
  }

  /** Whether a second run gives the same rows, and goes unnoticed. */
  private def isSteady(plan: LogicalPlan): Boolean = {
    val known = plan match {
      case _: Filter | _: Project | _: Join | _: LocalRelation | _: InMemoryRelation => true
      case files: LogicalRelation => files.relation.isInstanceOf[HadoopFsRelation]
      case source: DataSourceV2ScanRelation => Readers.isOfFiles(source.scan)
      case _ => false
    }
    known && hasSteadyParts(plan)
  }

  private def hasSteadyParts(plan: LogicalPlan): Boolean =
    plan.children.forall(isSteady) && plan.expressions.forall(e => e.deterministic && !e.exists(mayVary))

  private def mayVary(e: Expression): Boolean = e match {
    case _: Min | _: Max | _: Count | _: DynamicPruningSubquery => false
    case _: UserDefinedExpression | _: AggregateFunction => true
    case subquery: SubqueryExpression => !(if (subquery.plan.isInstanceOf[Aggregate]) hasSteadyParts(subquery.plan) else isSteady(subquery.plan))
    case _ => false
  }
}
