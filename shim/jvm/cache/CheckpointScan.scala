package org.apache.spark.sql.execution.stoker

import org.apache.spark.{Partition, SparkException, TaskContext}
import org.apache.spark.errors.SparkCoreErrors
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeSet, Expression, SortOrder}
import org.apache.spark.sql.catalyst.planning.PhysicalOperation
import org.apache.spark.sql.catalyst.plans.QueryPlan
import org.apache.spark.sql.catalyst.plans.logical.{LogicalPlan, Statistics}
import org.apache.spark.sql.catalyst.plans.physical.{Partitioning, UnknownPartitioning}
import org.apache.spark.sql.columnar.CachedBatch
import org.apache.spark.sql.execution.{LeafExecNode, LogicalRDD, SparkPlan, SparkPlanner, SparkStrategy}
import org.apache.spark.sql.execution.metric.{SQLMetric, SQLMetrics}
import org.apache.spark.sql.types.{DoubleType, FloatType}
import org.apache.spark.storage.{RDDBlockId, StorageLevel}
import org.apache.spark.util.LongAccumulator

/** The rows of a local checkpoint. Their `batches` are stored in their place. */
class CheckpointRows private (parent: RDD[CachedBatch], selection: Selection, rows: LongAccumulator, bytes: LongAccumulator)
  extends RDD[InternalRow](parent) {

  def batches: RDD[CachedBatch] = firstParent[CachedBatch]

  def statistics: Option[Statistics] = if (batches.isCheckpointed) Some(Statistics(bytes.sum, Some(BigInt(rows.sum)))) else None

  override protected def getPartitions: Array[Partition] = batches.partitions

  override def compute(partition: Partition, context: TaskContext): Iterator[InternalRow] = selection.rows(read(partition, context))

  /** A lost block is named after this RDD, which is the one that its owner knows. Delta's MERGE then starts again. */
  def read(partition: Partition, context: TaskContext): Iterator[CachedBatch] =
    try batches.iterator(partition, context)
    catch {
      case lost: SparkException if lost.getMessage.contains(RDDBlockId(batches.id, partition.index).name) =>
        throw SparkCoreErrors.checkpointRDDBlockIdNotFoundError(RDDBlockId(id, partition.index))
    }

  override def isCheckpointed: Boolean = batches.isCheckpointed
  override def getStorageLevel: StorageLevel = batches.getStorageLevel
  override def persist(level: StorageLevel): this.type = { batches.persist(level); this }
  override def unpersist(blocking: Boolean): this.type = { batches.unpersist(blocking); this }
  override def localCheckpoint(): this.type = { batches.localCheckpoint(); this }
}

object CheckpointRows {
  def apply(batches: ArrowBatches, output: Seq[Attribute]): CheckpointRows = {
    val (rows, bytes) = (batches.sparkContext.longAccumulator, batches.sparkContext.longAccumulator)
    val counted = batches.map { batch =>
      rows.add(batch.numRows)
      bytes.add(batch.sizeInBytes)
      batch
    }
    new CheckpointRows(counted, Selection(output, output), rows, bytes)
  }
}

private class CheckpointBatches(stored: CheckpointRows) extends RDD[CachedBatch](stored) {
  override protected def getPartitions: Array[Partition] = stored.partitions
  override def compute(partition: Partition, context: TaskContext): Iterator[CachedBatch] = stored.read(partition, context)
}

/** Reads some of `all` the columns of a local checkpoint, from the batches in which the `predicates` may hold. */
case class CheckpointScanExec(
    output: Seq[Attribute],
    predicates: Seq[Expression],
    all: Seq[Attribute],
    @transient stored: CheckpointRows,
    override val outputPartitioning: Partitioning,
    override val outputOrdering: Seq[SortOrder])
  extends LeafExecNode {

  override def producedAttributes: AttributeSet = AttributeSet(all)
  override protected def stringArgs: Iterator[Any] = Iterator(output, predicates)

  override lazy val metrics: Map[String, SQLMetric] = Map("numOutputRows" -> SQLMetrics.createMetric(sparkContext, "number of output rows"))

  override protected def doCanonicalize(): SparkPlan = {
    def normal[T <: Expression](expressions: Seq[T]) = expressions.map(QueryPlan.normalizeExpressions(_, all))
    CheckpointScanExec(normal(output), normal(predicates), normal(all), stored, UnknownPartitioning(0), Nil)
  }

  override protected def doExecute(): RDD[InternalRow] = Caches.batches(this, new CheckpointBatches(stored)).mapPartitionsInternal(Selection(all, output).rows)
}

/** Spark would read every column of an RDD. */
class CheckpointScans(sparkPlanner: () => SparkPlanner) extends SparkStrategy {
  override def apply(plan: LogicalPlan): Seq[SparkPlan] = plan match {
    case _ if !isChainOverOne(plan) => Nil
    case PhysicalOperation(columns, filters, leaf: LogicalRDD) =>
      // The bounds of floats leave NaN out. Spark skips no row of a checkpoint, so none may be lost, nor a draw of `rand`.
      val hasFloats = (filter: Expression) => filter.references.exists(column => column.dataType == FloatType || column.dataType == DoubleType)
      val skipping = if (filters.forall(_.deterministic)) filters.filterNot(hasFloats).filterNot(Tables.needsSubquery) else Nil
      val stored = leaf.rdd.asInstanceOf[CheckpointRows]
      Seq(sparkPlanner().pruneFilterProject(
        columns, filters, identity, CheckpointScanExec(_, skipping, leaf.output, stored, leaf.outputPartitioning, leaf.outputOrdering)))
    case _ => Nil
  }

  private def isChainOverOne(plan: LogicalPlan): Boolean = Caches.beneathFilters(plan) match {
    case leaf: LogicalRDD => leaf.rdd.isInstanceOf[CheckpointRows]
    case _ => false
  }
}
