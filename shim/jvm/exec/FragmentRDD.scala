package org.apache.spark.sql.execution.stoker

import java.io.IOException

import scala.annotation.tailrec
import scala.collection.mutable

import org.apache.spark.{Partition, SparkContext, TaskContext}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.rdd.{DeterministicLevel, RDD}
import org.apache.spark.sql.execution.datasources.FilePartition
import org.apache.spark.sql.execution.stoker.Failures.Survivable
import org.apache.spark.util.{CollectionAccumulator, Utils}

private case class FragmentTask(index: Int, order: TaskOrder, pieces: Map[(Int, Int), Partition]) extends Partition

/** A task as Spark redoes it. With no `fragment`, its one reader gives the task's own rows. */
private case class SparksTask(fragment: Option[String], files: String, readers: TaskReaders)

/** A reader on the driver, which has to outlive the tasks that get its `parcel`. */
class SharedReader(val reader: SparkReader) {
  /** An RDD lists its parents when first asked. A union, as of a Hive table's partitions, can do so only on the driver. */
  private def settle(rdd: RDD[_]): Unit = rdd.dependencies.foreach(parent => settle(parent.rdd))
  if (reader.cache.isEmpty) settle(reader.rdd)

  val parcel: Broadcast[Array[Byte]] = reader.rdd.sparkContext.broadcast(Parcels.pack(reader))
}

/**
 * Runs fragments on each executor's worker. `broadcasts` hold spools, and `sources` a parcel of what is `Served`.
 * A task's status brings its blocks along if they fit in `inlineBytes`. With `inlineOnly`, the shuffle then gets none.
 */
class FragmentRDD(
    spark: SparkContext,
    fragments: Seq[String],
    @transient private val tasks: Seq[TaskOrder],
    shuffles: Map[Int, BlockShuffle],
    broadcasts: Map[Int, Broadcast[Array[Byte]]],
    sources: Option[Broadcast[Array[Byte]]],
    @transient private val readers: Map[Int, SharedReader],
    @transient private val locality: Locality,
    outputs: Int,
    inlineBytes: Int,
    inlineOnly: Boolean,
    shelf: Option[Shelf],
    repeatable: Boolean,
    statuses: CollectionAccumulator[TaskStatus])
  extends RDD[(Int, Block)](spark, shuffles.values.toList ++ Caches.dependencies(readers, tasks)) {

  private val varies = !repeatable || super.getOutputDeterministicLevel == DeterministicLevel.INDETERMINATE

  // These change only between jobs. Spark sends the RDD anew each time that it submits its tasks.
  private var parcels = readers.map { case (slot, shared) => slot -> shared.parcel }
  private var redone = Map.empty[Int, SparksTask]
  @transient private var held = List.empty[SharedReader]

  def addReaders(more: Map[Int, SharedReader]): Unit = {
    held ++= more.values
    parcels ++= more.map { case (slot, shared) => slot -> shared.parcel }
  }

  def redo(task: RedoneTask, scans: Map[Int, SparksScan]): Unit = {
    val pieces = task.reads.flatMap(read => read.ranges.zipWithIndex.map { case (range, n) => (read.slot, n) -> scans(read.slot).partition(range) })
    held ++= scans.values.map(_.shared)
    redone += task.task -> SparksTask(task.fragment, task.files, TaskReaders(scans.map { case (slot, own) => slot -> own.shared.parcel }, pieces.toMap))
  }

  override protected def getPartitions: Array[Partition] = Array.tabulate(tasks.size) { index =>
    val pieces = tasks(index).pieces.flatMap(own => own.numbers.map(n => (own.slot, n) -> readers(own.slot).reader.rdd.partitions(n)))
    FragmentTask(index, tasks(index), pieces.toMap)
  }

  override protected def getPreferredLocations(partition: Partition): Seq[String] = locality.hosts(tasks(partition.index), readers)

  override protected def getOutputDeterministicLevel: DeterministicLevel.Value =
    if (varies) DeterministicLevel.INDETERMINATE else DeterministicLevel.UNORDERED

  override def compute(partition: Partition, context: TaskContext): Iterator[(Int, Block)] = {
    if (varies) Restarts.refuseSecondRun(context)
    val task = partition.asInstanceOf[FragmentTask]
    val inline = mutable.Queue.empty[(Int, Array[Byte])]
    var bytes = 0L
    lazy val next: () => Either[String, (Int, Array[Byte])] = redone.get(task.index) match {
      case Some(SparksTask(None, _, own)) => bySpark(own, context)
      case Some(SparksTask(Some(fragment), files, own)) =>
        submit(fragment, task.order.copy(files = files), TaskReaders(parcels ++ own.parcels, task.pieces ++ own.pieces), context).next _
      case None => submit(fragments(task.order.fragment), task.order, TaskReaders(parcels, task.pieces), context).next _
    }

    @tailrec def step(): Option[(Int, Array[Byte])] = if (bytes > inlineBytes && inline.nonEmpty) Some(inline.dequeue()) else next() match {
      case Right(block) if inlineOnly =>
        bytes += block._2.length
        inline += block
        step()
      case Right(block) =>
        bytes += block._2.length
        if (bytes <= inlineBytes) inline += block else inline.clear()
        Some(block)
      case Left(outcome) =>
        statuses.add(TaskStatus(task.index, Right(outcome), Some(inline.toVector).filter(_ => bytes <= inlineBytes)))
        None
    }

    Block.numbered(task.index, outputs, context, TaskStatus.report(statuses, task.index, context)) { () =>
      try step()
      catch {
        case Survivable(error) if !Failures.concernsScheduler(context, error) => throw (error match {
          case failure: NativeFailure => failure
          case failure: StartFailure => new NativeFailure(failure.getMessage, lasting = true)
          case _: IOException => Failures.workerDied
          case _ => Failures.bug(error)
        })
      }
    }
  }

  /** Answers as a worker does. Spark's error only fails the task, since the region's rerun will meet it again. */
  private def bySpark(own: TaskReaders, context: TaskContext): () => Either[String, (Int, Array[Byte])] = {
    val reader = Parcels.unpack[SparkReader](own.parcels.values.head.value, Utils.getContextOrSparkClassLoader)
    val files = own.pieces.toList.sortBy(_._1).flatMap(_._2.asInstanceOf[FilePartition].files)
    lazy val blocks = reader.blocks(reader.rdd.iterator(FilePartition(context.partitionId(), files.toArray), context))
    var (rows, bytes) = (0L, 0L)
    () =>
      try if (blocks.hasNext) {
        val block = blocks.next()
        rows += ArrowRows.count(block)
        bytes += block.length
        Right(0 -> block)
      } else Left(Json.write(InputOutcome(rows, bytes)))
      catch { case Survivable(error) if !Failures.concernsScheduler(context, error) => throw new NativeFailure("Spark's code raised an error") }
  }

  private def submit(fragment: String, task: TaskOrder, own: TaskReaders, context: TaskContext): WorkerCall = {
    val call = new WorkerCall(context)
    val paths = Iterator.from(0)
    val spools = task.slots.map { input =>
      val shared = input.broadcast.map(broadcasts)
      def blocks = input.reads.iterator.flatMap(read => new BlockReader(read, shuffles(read.stage), context).forSpool(() => paths.next() < Shelf.MostMapped))
      Spool(input.slot, call.spool(input.slot)(out => shared.fold(WorkerCall.write(blocks, out))(spool => out.write(spool.value))), shared.map(_.id.toString))
    }
    val server = SourceServer.forTask(sources, own, context)
    val folder = shelf.filter(_.hasRoom).map(_.folder.getAbsolutePath)
    val request = TaskRequest(fragment, task.files, spools, server, own.parcels.keys.toList, folder)
    call.send(WorkerRequest(Some(request), None))
    call
  }
}
