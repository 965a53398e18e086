package org.apache.spark.sql.execution.stoker

import java.util.concurrent.atomic.AtomicReference

import scala.collection.mutable

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression}
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.datasources.v2.MergeRowsExec
import org.apache.spark.sql.execution.metric.SQLMetric

/**
 * Hands the counts of one run to those who would have counted on Spark. They come with the tasks' results, of which
 * one for each task is used, and are added here on the driver once the whole region has succeeded.
 */
class Counters(native: StokerExec) {
  private val expressions: Map[Int, Expression] = native.region.counters
  private val merge = native.children.collectFirst { case stand: StokerMergeExec => stand }
  private val metrics = expressions.collect { case (number, e) if DeltaCounters.isCounter(e) => number -> DeltaCounters.metricOf(e) }
  private val beforeInputs = mutable.Map.empty[Int, DeltaCounters.Counts]
  private var beforeAll: Option[DeltaCounters.Counts] = None
  private var counts = Seq.empty[Metric]
  private var added = List.empty[(SQLMetric, Long)]

  /** Keeps the counts among a run's metrics, and returns the others. */
  def keep(all: Seq[Metric]): Seq[Metric] = {
    val (own, others) = all.partition(_.key.startsWith("["))
    counts = own
    others
  }

  /** For a run of Spark's own operators whose rows are not used. */
  def uncounted[T](body: => T): T = {
    val before = new DeltaCounters.Counts(expressions.values)
    try body
    finally before.restore()
  }

  /** Starts the job of one of Spark's operators, which counts for itself. */
  def feeding(input: Int)(start: => StageJob): StageJob = {
    if (beforeAll.isEmpty) beforeAll = Some(new DeltaCounters.Counts(native.region.inputs.flatMap(_.flatMap(_.expressions))))
    beforeInputs(input) = DeltaCounters.Counts.ofLastStage(native.children(input))
    start
  }

  /** That job has failed, and the operator will run again from its first row. */
  def forget(input: Int): Unit = beforeInputs.get(input).foreach(_.restore())

  /** Spark will plan all those operators anew. */
  def forgetAll(): Unit = beforeAll.foreach(_.restore())

  def deliver(): Unit = {
    val operator = merge.map(_.replace(native.region.original))
    counts.foreach { count =>
      val key = Json.read(count.key)
      val name = key.get(0).asText
      if (!name.forall(_.isDigit)) add(operator.get.metrics(name), count.value)
      else if (metrics.contains(name.toInt)) add(metrics(name.toInt), count.value)
      else DeltaCounters.record(expressions(name.toInt), key.get(1).textValue, key.get(2).booleanValue)
    }
  }

  private def add(metric: SQLMetric, rows: Long): Unit = {
    metric.add(rows)
    added ::= metric -> rows
  }

  /** The plan will count all its rows anew. To record a file twice has no effect. */
  def leaveTo(rerun: SparkPlan): Unit = {
    added.foreach { case (metric, rows) => metric.set(metric.value - rows) }
    added = Nil
    merge.foreach(_.shown.set(Seq(rerun)))
  }
}

object Counters {
  /** What the region needs as its last child. Spark adapts a plan only if each of its nodes has a logical one. */
  def standIn(region: Region): Seq[SparkPlan] = if (!region.description.operators.contains("MergeRows")) Nil else {
    val node = StokerMergeExec(new AtomicReference(Nil))
    region.original.logicalLink.foreach(node.setTagValue(SparkPlan.LOGICAL_PLAN_INHERITED_TAG, _))
    Seq(node)
  }
}

/**
 * After a write, Spark searches the plan for its `MergeRowsExec`, whose metrics go into the table's commit. This node
 * never runs. Once its region has run, it has such an operator beneath it.
 */
case class StokerMergeExec(@transient shown: AtomicReference[Seq[SparkPlan]]) extends SparkPlan {
  override def nodeName: String = "StokerMerge"
  override def output: Seq[Attribute] = Nil
  override def children: Seq[SparkPlan] = Option(shown).fold(Seq.empty[SparkPlan])(_.get)
  override protected def stringArgs: Iterator[Any] = Iterator.empty
  override protected def withNewChildrenInternal(others: IndexedSeq[SparkPlan]): SparkPlan = this
  override protected def doExecute(): RDD[InternalRow] = sparkContext.emptyRDD

  /** Shows a fresh copy of the operator among the `replaced` ones, and returns it. */
  def replace(replaced: SparkPlan): SparkPlan = {
    val operator = replaced.collectFirst { case merge: MergeRowsExec => merge }.get
    val fresh = session.withActive(operator.withNewChildren(Seq(StokerRowsExec(operator.child.output, () => doExecute()))))
    shown.set(Seq(fresh))
    fresh
  }
}
