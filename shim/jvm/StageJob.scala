package org.apache.spark.sql.execution.stoker

import java.util.concurrent.TimeoutException

import scala.concurrent.duration.DurationInt

import com.fasterxml.jackson.databind.JsonNode

import org.apache.spark.{HashPartitioner, ShuffleDependency, SparkContext, TaskContext}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution.stoker.Json.Access
import org.apache.spark.sql.types.DataType
import org.apache.spark.util.{CollectionAccumulator, ThreadUtils}

/** Native code could not finish. A `lasting` failure would meet every later task too. */
class NativeFailure(reason: String, val lasting: Boolean = false) extends Exception(reason)

/** How a task ended. A failure is a status and no exception, so that Spark neither retries nor blames the executor. */
case class TaskStatus(task: Int, outcome: Either[NativeFailure, String], inline: Option[Seq[(Int, Array[Byte])]] = None)

/** A shuffle map stage that writes blocks, submitted as a job of its own. */
class StageJob private (rdd: RDD[(Int, Array[Byte])], partitions: Int, statuses: CollectionAccumulator[TaskStatus]) {
  private val spark = rdd.sparkContext
  private val tasks = rdd.getNumPartitions
  val dependency = new ShuffleDependency[Int, Array[Byte], Array[Byte]](rdd, new HashPartitioner(partitions), BlockSerializer)
  private val job = if (tasks == 0) None else Some(spark.submitMapStage(dependency))
  private var finished: Option[Seq[TaskStatus]] = None
  private var shared: Option[Broadcast[Array[Array[Byte]]]] = None

  def succeeded: Boolean = finished.isDefined

  private def reported: Seq[TaskStatus] = {
    val all = statuses.value.toArray(Array.empty[TaskStatus]).toVector
    all.foreach(_.outcome.left.foreach(failure => throw failure))
    all
  }

  /** What the tasks wrote, for the planner. Throws as soon as one reports a failure. */
  def await(): JsonNode = {
    while (job.exists(!_.isCompleted)) {
      try ThreadUtils.awaitReady(job.get, 500.millis)
      catch { case _: TimeoutException => reported }
    }
    val sizes = job.fold(Seq.fill(partitions)(0L))(_.value.get.fold(error => throw failed(error), _.bytesByPartitionId.toSeq))
    finished = Some(reported.map(status => status.task -> status).toMap.values.toVector.sortBy(_.task))
    Json.obj("outcomes" -> finished.get.flatMap(_.outcome.toOption), "bytes" -> sizes)
  }

  /** Spark 4 passes on a task's own exception. */
  private def failed(error: Throwable) = error match {
    case known: org.apache.spark.SparkException => known
    case _ => new NativeFailure("a stage failed")
  }

  def cancel(): Unit = job.filterNot(_.isCompleted).foreach(_.cancel())

  /** The blocks in order, if every task sent its own along. */
  def inline: Option[Seq[Array[Byte]]] =
    finished.filter(_.forall(_.inline.isDefined)).map(_.flatMap(_.inline.get.sortBy(_._1).map(_._2)))

  /** The blocks, in one partition for each task. */
  def byTask: RDD[Array[Byte]] =
    new BlocksRDD(spark, dependency, (0 until tasks).map(task => Seq(Read(0, task, task + 1, 0, partitions))))

  def broadcast: Broadcast[Array[Array[Byte]]] = {
    if (shared.isEmpty) shared = Some(spark.broadcast(inline.fold(byTask.collect())(_.toArray)))
    shared.get
  }

  def release(): Unit = spark.cleaner.filter(_ => !spark.isStopped).foreach { cleaner =>
    shared.foreach(_.destroy())
    cleaner.doCleanupShuffle(dependency.shuffleId, blocking = false)
  }
}

object StageJob {
  /** All the tasks of a stage together send at most this much along with their results. */
  private val InlineBytes = 4 << 20

  private def newStatuses(spark: SparkContext) = spark.collectionAccumulator[TaskStatus]

  def ofRows(rows: RDD[InternalRow], types: Seq[DataType]): StageJob = {
    val statuses = newStatuses(rows.sparkContext)
    val blocks = rows.mapPartitions { partition =>
      var (count, bytes) = (0L, 0L)
      val written = ArrowRows.encode(partition.map { row => count += 1; row }, types).map { block =>
        bytes += block.length
        0 -> block
      }
      written ++ {
        statuses.add(TaskStatus(TaskContext.getPartitionId(), Right(s"[$count,$bytes]")))
        Iterator.empty
      }
    }
    new StageJob(blocks, 1, statuses)
  }

  def ofFragments(spark: SparkContext, stage: JsonNode, earlier: Int => StageJob, sources: Option[Broadcast[Vector[Source]]]): StageJob = {
    val tasks = stage.get("tasks").items.zipWithIndex.map { case (task, index) => FragmentTask.from(task, index) }
    val read = tasks.flatMap(_.reads.values.flatten.map(_.stage)).distinct
    val shared = tasks.flatMap(_.broadcasts.values).distinct
    val statuses = newStatuses(spark)
    val partitions = stage.get("partitions").asInt
    val rdd = new FragmentRDD(
      spark,
      stage.get("fragments").texts,
      tasks,
      read.map(number => number -> earlier(number).dependency).toMap,
      shared.map(number => number -> earlier(number).broadcast).toMap,
      sources,
      partitions,
      if (stage.get("collected").asBoolean) InlineBytes / tasks.size else 0,
      stage.get("repeatable").asBoolean,
      statuses)
    new StageJob(rdd, partitions, statuses)
  }
}
