package org.apache.spark.sql.execution.stoker

import java.io.IOException

import org.slf4j.LoggerFactory

import org.apache.spark.{Partition, TaskContext}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, SortOrder}
import org.apache.spark.sql.catalyst.plans.QueryPlan
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{FileSourceScanExec, SparkPlan, UnaryExecNode}
import org.apache.spark.sql.execution.metric.{SQLMetric, SQLMetrics}
import org.apache.spark.sql.execution.stoker.Failures.Survivable
import org.apache.spark.sql.types.DataType

/**
 * Fills a cache of a scan, with its filters and projections. It has the partitions of Spark's own plan, its `child`,
 * and their rows in the same order. So each is computed only when it is wanted, and Spark can take over at any row.
 */
case class StokerFillExec(region: Region, child: SparkPlan) extends UnaryExecNode with NativeExec {
  override def output: Seq[Attribute] = child.output
  override def outputPartitioning: Partitioning = child.outputPartitioning
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  override def innerChildren: Seq[QueryPlan[_]] = region.outline
  override protected def stringArgs: Iterator[Any] = Iterator(output)
  override protected def withNewChildInternal(other: SparkPlan): SparkPlan = copy(child = other)

  override lazy val metrics: Map[String, SQLMetric] = Map(
    "numOutputRows" -> SQLMetrics.createMetric(sparkContext, "number of rows computed natively"),
    "reruns" -> SQLMetrics.createMetric(sparkContext, "number of partitions finished by Spark"))

  override protected def doExecute(): RDD[InternalRow] = {
    val (rows, types) = (child.execute(), output.map(_.dataType).toList)
    order.filter(_.files.size == rows.getNumPartitions).fold(rows) { own =>
      val sources = Some(region.served).filter(_.isNeededByTasks).map(needed => sparkContext.broadcast(Parcels.pack(needed)))
      ArrowRows.rows(new FillRDD(rows, types, own.fragment, own.files, sources, metrics("numOutputRows"), metrics("reruns")), types)
    }
  }

  private def order: Option[FillOrder] = Driver.active.filter(_.givenUp.isEmpty).flatMap { driver =>
    try {
      val partitions = child.collectFirst { case scan: FileSourceScanExec => Tables.partitions(scan) }.toList.flatten
      val planner = driver.planner
      val answer = planner.await[FillOrder](planner.send(FillRequest(region.plan, partitions, region.session)), None)
      answer.left.foreach(_.warning.foreach(driver.warn(_)))
      answer.toOption
    } catch { case error @ (_: IOException | _: StartFailure) if !Failures.isCancellation(sparkContext, error) => None }
  }
}

private case class FillTask(index: Int, sparks: Partition, files: String) extends Partition

/** Blocks from the worker and, from the row at which that fails, from Spark's `rows`. */
private class FillRDD(
    rows: RDD[InternalRow],
    types: List[DataType],
    fragment: String,
    @transient private val files: Seq[String],
    sources: Option[Broadcast[Array[Byte]]],
    computed: SQLMetric,
    reruns: SQLMetric)
  extends RDD[Array[Byte]](rows) {

  override protected def getPartitions: Array[Partition] =
    firstParent[InternalRow].partitions.zip(files).map { case (own, listed) => FillTask(own.index, own, listed) }

  override def compute(partition: Partition, context: TaskContext): Iterator[Array[Byte]] = {
    val task = partition.asInstanceOf[FillTask]
    var done = 0L
    // A region's task that has lost this block holds the worker already, which might make a second task wait for it.
    var failed = SplitReader.isReading
    lazy val call = submit(task.files, context)

    def next(): Option[Array[Byte]] =
      try call.next().toOption.map { case (_, block) =>
        val count = ArrowRows.count(block)
        done += count
        computed += count
        block
      } catch {
        case Survivable(error) if !Failures.concernsScheduler(context, error) =>
          val failure = Failures.within(error).getOrElse(Failures.bug(error))
          if (failure.getMessage.startsWith("bug") && !error.isInstanceOf[IOException] && !error.isInstanceOf[StartFailure]) {
            LoggerFactory.getLogger("stoker").warn(s"Stoker left a part of a cache to Spark (${failure.getMessage}). Please report it.", failure)
          }
          failed = true
          None
      }

    def rest = {
      reruns += 1
      val all = firstParent[InternalRow].iterator(task.sparks, context)
      while (done > 0 && all.hasNext) {
        all.next()
        done -= 1
      }
      ArrowRows.encode(all, types)
    }

    Iterator.continually(if (failed) None else next()).takeWhile(_.isDefined).map(_.get) ++ (if (failed) rest else Iterator.empty)
  }

  private def submit(listed: String, context: TaskContext): WorkerCall = {
    val call = new WorkerCall(context)
    val server = SourceServer.forTask(sources, TaskReaders(Map.empty, Map.empty), context)
    call.send(WorkerRequest(Some(TaskRequest(fragment, listed, Nil, server, Nil)), None))
    call
  }
}
