package org.apache.spark.sql.execution.stoker

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{And, Attribute, Expression, SortOrder}
import org.apache.spark.sql.catalyst.planning.PhysicalOperation
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{SparkPlan, SparkPlanner, SparkStrategy, UnaryExecNode}
import org.apache.spark.sql.execution.columnar.{DefaultCachedBatchSerializer, InMemoryRelation, InMemoryTableScanExec}
import org.apache.spark.storage.StorageLevel

/** In `rand(7) < 0.5 AND id > 100`, a skipped batch takes no draws. So such a filter needs the batches of Spark's own cache. */
class SeededFilters(sparkPlanner: () => SparkPlanner) extends SparkStrategy {
  override def apply(plan: LogicalPlan): Seq[SparkPlan] = plan match {
    case _ if !isChainOverArrow(plan) => Nil
    case PhysicalOperation(columns, filters, cache: InMemoryRelation) if drawsFirst(filters) =>
      val all = InMemoryTableScanExec(cache.output, Nil, cache)
      Seq(sparkPlanner().pruneFilterProject(columns, filters, identity, SparksBatchesExec(_, filters.filterNot(Tables.needsSubquery), all)))
    case _ => Nil
  }

  private def drawsFirst(filters: Seq[Expression]) =
    filters.dropWhile(_.deterministic).reduceOption[Expression](And(_, _)).exists(_.exists(_.isInstanceOf[And]))

  private def isChainOverArrow(plan: LogicalPlan): Boolean = Caches.beneathFilters(plan) match {
    case cache: InMemoryRelation =>
      cache.cacheBuilder.serializer.isInstanceOf[CacheSerializer] && CacheSerializer.keepsArrow(cache.output, cache.cachedPlan.conf)
    case _ => false
  }
}

/** Cuts rows into batches as Spark's cache does, and skips those that it would skip. */
case class SparksBatchesExec(output: Seq[Attribute], predicates: Seq[Expression], child: SparkPlan) extends UnaryExecNode {
  override def outputPartitioning: Partitioning = child.outputPartitioning
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  override protected def withNewChildInternal(other: SparkPlan): SparkPlan = copy(child = other)

  override protected def doExecute(): RDD[InternalRow] = {
    val sparks = new DefaultCachedBatchSerializer
    val batches = sparks.convertInternalRowToCachedBatch(child.execute(), child.output, StorageLevel.NONE, conf)
    val kept = if (conf.inMemoryPartitionPruning) batches.mapPartitionsWithIndexInternal(sparks.buildFilter(predicates, child.output)) else batches
    sparks.convertCachedBatchToInternalRow(kept, child.output, output, conf)
  }
}
