package org.apache.spark.sql.execution.stoker

import java.io.{IOException, RandomAccessFile}
import java.nio.file.{Files, Paths}

import scala.annotation.tailrec
import scala.collection.mutable

import org.apache.spark.{SparkEnv, TaskContext}
import org.apache.spark.storage.ShuffleBlockId
import org.apache.spark.util.Utils

/** Puts a read's blocks in order, however they arrive. Fails unless each comes once, and each task's from one attempt. */
private class BlockReader(read: BlockRange, shuffle: BlockShuffle, context: TaskContext) {
  import BlockReader._

  private val (tasks, partitions) = (read.firstTask until read.endTask, read.firstPartition until read.endPartition)
  private val attempts = mutable.Map.empty[Int, Long]
  private val early = new Early[Place](context)

  private val arriving: Iterator[Block] =
    try {
      // Spark asks for all tasks in this way, and some managers have to sort their files for any other range.
      val end = if (tasks.size == shuffle.tasks) Int.MaxValue else read.endTask
      val metrics = context.taskMetrics().createTempShuffleReadMetrics()
      SparkEnv.get.shuffleManager
        .getReader[Int, Block](shuffle.shuffleHandle, read.firstTask, end, read.firstPartition, read.endPartition, context, metrics)
        .read()
        .map(record => checked(record._2))
    } catch { case _: UnsupportedOperationException | _: NotImplementedError => throw noRanges }

  /** Each task and partition that has a series of blocks. */
  private def series: Iterator[(Int, Int)] =
    if (!BlockShuffle.isSparks) tasks.iterator.flatMap(task => partitions.iterator.map(task -> _))
    else SparkEnv.get.mapOutputTracker
      .getMapSizesByExecutorId(shuffle.shuffleId, read.firstTask, read.endTask, read.firstPartition, read.endPartition)
      .flatMap(_._2.iterator.map { case (id, _, task) => task -> id.asInstanceOf[ShuffleBlockId].reduceId })
      .toVector.sorted.iterator

  /** By task, then by partition, then as written. */
  def blocks: Iterator[Array[Byte]] = carried.map(bytes => shuffle.shelf.fold(bytes)(_.get(bytes)))

  /** The same for a spool, in which a block on the shelf may be just its path. `mapped` is asked for each of those. */
  def forSpool(mapped: () => Boolean): Iterator[Array[Byte]] =
    carried.map(bytes => shuffle.shelf.fold(bytes)(shelf => shelf.path(bytes).filter(_ => mapped()).getOrElse(shelf.get(bytes))))

  private def carried: Iterator[Array[Byte]] = series.flatMap { case (task, partition) =>
    Iterator.from(0).map(Place(task, partition, _)).map(place => early.remove(place).getOrElse(await(place))).takeWhile(_.nonEmpty)
  } ++ {
    val surplus = arriving.take(1).toList.nonEmpty || !early.isEmpty
    early.close()
    if (surplus) throw repeated else Iterator.empty
  }

  private def checked(block: Block): Block =
    if (!tasks.contains(block.task) || !partitions.contains(block.partition)) throw noRanges
    else if (block.number == Block.Failed) throw new NativeFailure("the task that wrote some blocks had failed")
    else if (attempts.getOrElseUpdate(block.task, block.attempt) == block.attempt) block
    else throw new NativeFailure("the shuffle mixed the blocks of two attempts of a task")

  @tailrec private def await(wanted: Place): Array[Byte] = {
    if (!arriving.hasNext) throw new NativeFailure("the shuffle lost a block")
    val block = arriving.next()
    val place = Place(block.task, block.partition, block.number)
    if (place == wanted) block.bytes
    else {
      early.add(place, block.bytes)
      await(wanted)
    }
  }
}

private object BlockReader {
  private val HeldBytes = 16L << 20

  private case class Place(task: Int, partition: Int, number: Int)

  private def repeated = new NativeFailure("the shuffle repeated a block")

  private def noRanges = new NativeFailure("the shuffle manager can't read a part of a stage's output", lasting = true)

  /** The blocks that came before their turn: a few in memory, and the rest in a file that has no name. */
  class Early[Key](context: TaskContext) {
    private val blocks = mutable.Map.empty[Key, Either[(Long, Int), Array[Byte]]]
    private var held = 0L
    private var file: Option[RandomAccessFile] = None

    def isEmpty: Boolean = blocks.isEmpty

    def close(): Unit = file.foreach(_.close())

    def add(place: Key, bytes: Array[Byte]): Unit =
      if (blocks.contains(place)) throw repeated
      else if (held + bytes.length <= HeldBytes) {
        held += bytes.length
        blocks(place) = Right(bytes)
      } else onDisk { disk =>
        val stored = LocalDisk.encrypted(bytes)
        blocks(place) = Left(disk.length -> stored.length)
        disk.seek(disk.length)
        disk.write(stored)
        context.taskMetrics().incDiskBytesSpilled(bytes.length)
      }

    def remove(place: Key): Option[Array[Byte]] = blocks.remove(place).map {
      case Right(bytes) =>
        held -= bytes.length
        bytes
      case Left((offset, length)) => onDisk { disk =>
        val bytes = new Array[Byte](length)
        disk.seek(offset)
        disk.readFully(bytes)
        LocalDisk.decrypted(bytes)
      }
    }

    private def onDisk[T](use: RandomAccessFile => T): T =
      try {
        if (file.isEmpty) {
          val path = Files.createTempFile(Paths.get(Utils.getLocalDir(SparkEnv.get.conf)), "stoker-early-", ".blocks")
          try file = Some(new RandomAccessFile(path.toFile, "rw"))
          finally Files.delete(path)
          context.addTaskCompletionListener[Unit](_ => close())
        }
        use(file.get)
      } catch { case _: IOException => throw new NativeFailure("blocks could not be put in order on disk") }
  }
}
