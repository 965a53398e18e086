package org.apache.spark.sql.execution.stoker

import org.apache.spark.NarrowDependency
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression, IsNotNull}
import org.apache.spark.sql.catalyst.plans.QueryPlan
import org.apache.spark.sql.catalyst.plans.logical.{Filter, LogicalPlan, Project, Statistics}
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.columnar.CachedBatch
import org.apache.spark.sql.execution.{CacheManager, LeafExecNode, SparkPlan}
import org.apache.spark.sql.execution.columnar.InMemoryTableScanExec
import org.apache.spark.sql.execution.metric.SQLMetric
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.storage.{BlockId, RDDBlockId}

/**
 * A region's scan of a cache. It hides the scan from adaptive execution, which would make a stage of it, and would then
 * take that stage for the filters and projections above it too.
 */
case class StokerCacheExec(@transient scan: SparkPlan) extends LeafExecNode {
  override def nodeName: String = "StokerCache"
  override def output: Seq[Attribute] = scan.output
  override def metrics: Map[String, SQLMetric] = scan.metrics
  override def innerChildren: Seq[QueryPlan[_]] = Seq(scan)
  override protected def stringArgs: Iterator[Any] = Iterator(output)
  override protected def doCanonicalize(): SparkPlan = StokerCacheExec(scan.canonicalized)
  override protected def doExecute(): RDD[InternalRow] = scan.execute()
}

/** A stage's tasks read these `pieces` of a cache. Spark thus runs them where the blocks are, and keeps the lineage whole. */
class CacheDependency(@transient private val cache: RDD[_], @transient private val pieces: Seq[Seq[Int]]) extends NarrowDependency[Any](null) {
  override def rdd: RDD[Any] = cache.asInstanceOf[RDD[Any]]
  override def getParents(task: Int): Seq[Int] = pieces(task)
}

/** The caches and local checkpoints that a region's tasks read by themselves. */
object Caches {
  private val Kept = TreeNodeTag[Unit]("stoker.cached")

  /**
   * Whether the query is for a cache or a checkpoint. Only the caller tells that, so the query is marked for adaptive
   * execution, which plans it again later.
   */
  def isFilledBy(query: LogicalPlan): Boolean = {
    DeltaMerges.note(query)
    val isAsked = StackWalker.getInstance.walk[Boolean] {
      _.anyMatch(frame => frame.getClassName == classOf[CacheManager].getName || Checkpoints.needsOrder(frame))
    }
    if (isAsked) query.foreach(_.setTagValue(Kept, ()))
    query.exists(_.getTagValue(Kept).isDefined)
  }

  /** What a row of filters and projections reads. */
  def beneathFilters(plan: LogicalPlan): LogicalPlan = plan match {
    case _: Project | _: Filter => beneathFilters(plan.children.head)
    case _ => plan
  }

  /** A cache that the user's own serializer holds is not among them. */
  def isScan(plan: SparkPlan): Boolean = plan match {
    case scan: InMemoryTableScanExec => scan.relation.cacheBuilder.serializer.isInstanceOf[CacheSerializer]
    case _ => plan.isInstanceOf[CheckpointScanExec]
  }

  /** Whether the worker gets the scan's columns as they are stored. */
  def isArrow(plan: SparkPlan): Boolean = isScan(plan) && plan.output.forall(column => CachedColumn.holds(column.dataType)) && (plan match {
    case scan: InMemoryTableScanExec => CacheSerializer.keepsArrow(scan.relation.output, scan.relation.cachedPlan.conf)
    case _ => true
  })

  /** Of the whole cache. They are exact once it is filled. */
  def statistics(plan: SparkPlan): Option[Statistics] = Some(plan).filter(isScan).flatMap {
    case scan: InMemoryTableScanExec => Some(scan.relation.computeStats())
    case scan: CheckpointScanExec => scan.stored.statistics
  }

  /** Only a comparison with a constant lets a batch be skipped, and nothing plans a subquery in here. */
  def hidden(plan: SparkPlan): SparkPlan = plan match {
    case scan: InMemoryTableScanExec => StokerCacheExec(scan.copy(predicates = scan.predicates.filterNot(Tables.needsSubquery)))
    case _ => StokerCacheExec(plan)
  }

  /** A scan's stored batches, all their columns, and the conditions on their rows. */
  private case class Source(stored: RDD[CachedBatch], isFilled: Boolean, all: Seq[Attribute], predicates: Seq[Expression])

  private def sourceOf(plan: SparkPlan): Source = plan match {
    case scan: InMemoryTableScanExec =>
      Source(scan.relation.cacheBuilder.cachedColumnBuffers, scan.isMaterialized, scan.relation.output, scan.predicates)
    case scan: CheckpointScanExec => Source(scan.stored.batches, scan.stored.isCheckpointed, scan.all, scan.predicates)
  }

  private type Skipping = (Int, Iterator[CachedBatch]) => Iterator[CachedBatch]

  /** Batches are too few for generated code to pay. */
  private def interpreted(skipping: Skipping): Skipping = { (partition, batches) =>
    val conf = new SQLConf
    conf.setConfString(SQLConf.CODEGEN_FACTORY_MODE.key, "NO_CODEGEN")
    SQLConf.withExistingConf(conf)(skipping(partition, batches))
  }

  /** Those of the `stored` batches that the scan can't skip. */
  def batches(plan: SparkPlan, stored: RDD[CachedBatch]): RDD[CachedBatch] = {
    val (source, rows) = (sourceOf(plan), plan.longMetric("numOutputRows"))
    val kept =
      if (source.predicates.forall(_.isInstanceOf[IsNotNull]) || !plan.conf.inMemoryPartitionPruning) stored
      else stored.mapPartitionsWithIndexInternal(interpreted(new CacheSerializer().buildFilter(source.predicates, source.all)))
    kept.mapPartitionsInternal(_.map { batch =>
      rows += batch.numRows
      batch
    })
  }

  /** Fills the cache first if nothing has, on all cores. A block that is lost later is computed by the task that wants it. */
  def reader(plan: SparkPlan): SparkReader = {
    val Source(stored, isFilled, all, _) = sourceOf(plan)
    if (!isFilled) stored.sparkContext.runJob(stored, (_: Iterator[CachedBatch]) => Array.emptyByteArray)
    val (types, selection) = (plan.output.map(_.dataType).toList, Selection(all, plan.output))
    if (!isArrow(plan)) {
      SparkReader(if (plan.supportsColumnar) plan.executeColumnar() else plan.execute(), plan.supportsColumnar, types, cache = Some(stored))
    } else if (plan.isInstanceOf[CheckpointScanExec] || ArrowBatches.isBehind(stored)) {
      val parts = batches(plan, new StoredBatches(stored)).mapPartitionsInternal(_.map(selection.parts))
      SparkReader(parts, columnar = true, types, cache = Some(stored), verbatim = true)
    } else throw new NativeFailure("the cache was filled while Stoker was off")
  }

  def dependencies(readers: Map[Int, SharedReader], tasks: Seq[TaskOrder]): List[CacheDependency] = readers.toList.flatMap { case (slot, shared) =>
    shared.reader.cache.map(new CacheDependency(_, tasks.map(_.pieces.filter(_.slot == slot).flatMap(_.numbers))))
  }

  /** For each partition, a number for the executor that holds it, or -1. Nothing in local mode. */
  def homes(stored: RDD[_]): Seq[Int] = if (stored.sparkContext.isLocal) Nil else {
    val blocks = Array.tabulate[BlockId](stored.getNumPartitions)(RDDBlockId(stored.id, _))
    val holders = stored.sparkContext.env.blockManager.master.getLocations(blocks).map(_.headOption).toVector
    val numbers = holders.flatten.distinct.zipWithIndex.toMap
    holders.map(_.fold(-1)(numbers))
  }
}
