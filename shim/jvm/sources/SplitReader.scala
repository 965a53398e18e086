package org.apache.spark.sql.execution.stoker

import java.net.URI

import org.apache.hadoop.fs.Path

import org.apache.spark.{Partition, SparkEnv, TaskContext, TaskContextImpl}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.executor.TaskMetrics
import org.apache.spark.paths.SparkPath
import org.apache.spark.rdd.{InputFileBlockHolder, RDD}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution.datasources.{FilePartition, PartitionedFile}
import org.apache.spark.util.Utils

/** A task's readers by the slots of their scans, each a parcel, and its `pieces` by slot and number. */
case class TaskReaders(parcels: Map[Int, Broadcast[Array[Byte]]], pieces: Map[(Int, Int), Partition])

/** Reads splits with one of Spark's readers, one after another, on one thread of a task. */
class SplitReader(readers: TaskReaders, slot: Int, task: TaskContext) extends AutoCloseable {
  SplitReader.served.set(task)

  private val reader = SplitReader.unpack[SparkReader](readers.parcels(slot))
  private var context: Option[TaskContextImpl] = None
  private var blocks: Iterator[Seq[Array[Byte]]] = Iterator.empty

  InputFileBlockHolder.initialize()

  /** Each split has a context of its own. So its reader is closed when it ends, and counts its bytes undisturbed. */
  def open(split: SplitOrder): Unit = {
    close()
    val own = new TaskContextImpl(
      task.stageId(),
      task.stageAttemptNumber(),
      split.piece.filter(_ => reader.cache.isDefined).getOrElse(task.partitionId()),
      task.taskAttemptId(),
      task.attemptNumber(),
      reader.partitions.getOrElse(task.numPartitions()),
      task.taskMemoryManager(),
      task.getLocalProperties,
      SparkEnv.get.metricsSystem,
      TaskMetrics.empty)
    context = Some(own)
    TaskContext.setTaskContext(own)
    val rdd: RDD[_] = reader.forgiving.filter(_ => split.isUnreadable).getOrElse(reader.rdd)
    blocks = reader.answers(rdd.iterator(split.piece.fold[Partition](range(split))(number => readers.pieces(slot -> number)), own))
  }

  private def range(split: SplitOrder): FilePartition = {
    val path = new Path(if (split.path.startsWith("/")) new URI("file", null, split.path, null, null) else new URI(split.path))
    val file = PartitionedFile(InternalRow.empty, SparkPath.fromPath(path), split.start, split.end - split.start, fileSize = split.size)
    FilePartition(0, Array(file))
  }

  /** The split's next block, or none at its end. */
  def next(): Seq[Array[Byte]] =
    if (blocks.hasNext) blocks.next()
    else {
      close()
      Nil
    }

  override def close(): Unit = context.foreach { own =>
    context = None
    blocks = Iterator.empty
    try own.markTaskCompleted(None)
    finally TaskContext.setTaskContext(task)
    task.synchronized(task.taskMetrics().inputMetrics.incBytesRead(own.taskMetrics.inputMetrics.bytesRead)) // The worker counts rows.
  }
}

object SplitReader {
  private val served = new ThreadLocal[TaskContext]

  /** Whether this thread serves a region's task. */
  def isReading: Boolean = served.get != null

  /** The parcel's accumulators join those of the task that this thread serves, as they are unpacked. */
  def unpack[T](parcel: Broadcast[Array[Byte]]): T = {
    val (own, task) = (TaskContext.get(), served.get)
    TaskContext.setTaskContext(task)
    try task.synchronized(Parcels.unpack[T](parcel.value, Utils.getContextOrSparkClassLoader))
    finally TaskContext.setTaskContext(own)
  }
}
