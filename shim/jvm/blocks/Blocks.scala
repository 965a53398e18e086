package org.apache.spark.sql.execution.stoker

import java.io.{DataInputStream, DataOutputStream, InputStream, OutputStream}
import java.nio.ByteBuffer

import scala.reflect.ClassTag

import org.apache.spark._
import org.apache.spark.rdd.RDD
import org.apache.spark.serializer.{DeserializationStream, SerializationStream, Serializer, SerializerInstance}
import org.apache.spark.shuffle.sort.SortShuffleManager

/**
 * A record of a shuffle. The blocks that a task writes to a partition are numbered from 0, and one with no bytes closes
 * the series. A task that fails leaves the number `Block.Failed` in each partition.
 */
case class Block(task: Int, attempt: Long, partition: Int, number: Int, bytes: Array[Byte])

object Block {
  val Failed: Int = -1

  /** A task's records. `next` gives each block with its partition. If it throws a NativeFailure, that goes to `report`. */
  def numbered(task: Int, partitions: Int, context: TaskContext, report: NativeFailure => Unit)(
      next: () => Option[(Int, Array[Byte])]): Iterator[(Int, Block)] = {
    val counts = new Array[Int](partitions)
    var failed = false
    def record(partition: Int, number: Int, bytes: Array[Byte]) =
      partition -> Block(task, context.taskAttemptId(), partition, number, bytes)
    def step(): Option[(Int, Block)] =
      try next().map { case (partition, bytes) =>
        counts(partition) += 1
        record(partition, counts(partition) - 1, bytes)
      } catch {
        case failure: NativeFailure =>
          failed = true
          report(failure)
          None
      }
    Iterator.continually(step()).takeWhile(_.isDefined).map(_.get) ++ {
      val all = failed || !BlockShuffle.isSparks
      val closed = Iterator.range(0, partitions).filter(all || counts(_) > 0)
      closed.map(partition => record(partition, if (failed) Failed else counts(partition), Array.emptyByteArray))
    }
  }
}

class BlockShuffle(records: RDD[(Int, Block)], partitions: Int, val shelf: Option[Shelf] = None)
  extends ShuffleDependency[Int, Block, Block](BlockShuffle.carried(records, shelf), new HashPartitioner(partitions), BlockSerializer) {
  val tasks: Int = records.getNumPartitions
  shelf.foreach(_.clearOnceGarbage(this))
}

object BlockShuffle {
  private def carried(records: RDD[(Int, Block)], shelf: Option[Shelf]): RDD[(Int, Block)] =
    shelf.fold(records)(own => records.map { case (partition, block) => partition -> own.put(block) })

  /**
   * Spark's own shuffle knows which partitions each task has left empty. Of any other nothing is assumed: tasks close
   * their empty partitions too, and blocks are checked while a rerun is still possible.
   */
  def isSparks: Boolean = {
    val env = SparkEnv.get
    env.shuffleManager.getClass == classOf[SortShuffleManager] && !env.conf.contains("spark.shuffle.sort.io.plugin.class")
  }
}

private case class BlocksPartition(index: Int, reads: Seq[BlockRange]) extends Partition

/** A finished stage's blocks. */
class BlocksRDD(spark: SparkContext, shuffle: BlockShuffle, @transient private val reads: Seq[Seq[BlockRange]])
  extends RDD[Array[Byte]](spark, Seq(shuffle).filter(_ => reads.exists(_.nonEmpty))) {

  override protected def getPartitions: Array[Partition] = Array.tabulate(reads.size)(i => BlocksPartition(i, reads(i)))

  override protected def getPreferredLocations(partition: Partition): Seq[String] =
    partition.asInstanceOf[BlocksPartition].reads.take(1).flatMap { read =>
      val tracker = SparkEnv.get.mapOutputTracker.asInstanceOf[MapOutputTrackerMaster]
      tracker.getMapLocation(shuffle, read.firstTask, read.endTask)
    }

  override def compute(partition: Partition, context: TaskContext): Iterator[Array[Byte]] =
    partition.asInstanceOf[BlocksPartition].reads.iterator.flatMap(new BlockReader(_, shuffle, context).blocks)

  /** Why these blocks can't be read, if the shuffle is not Spark's own and a trial shows it. */
  def fault(): Option[NativeFailure] =
    if (BlockShuffle.isSparks) None
    else Parcels.collect(this) { blocks =>
      try {
        blocks.foreach(_ => ())
        None
      } catch { case failure: NativeFailure => Some(failure) }
    }.flatten.headOption
}

/** Keys only choose the partition, and are not written. */
object BlockSerializer extends Serializer with Serializable {
  override def supportsRelocationOfSerializedObjects: Boolean = true

  override def newInstance(): SerializerInstance = new SerializerInstance {
    override def serializeStream(stream: OutputStream): SerializationStream = new SerializationStream {
      private val out = new DataOutputStream(stream)

      override def writeKey[T: ClassTag](key: T): SerializationStream = this
      override def flush(): Unit = out.flush()
      override def close(): Unit = out.close()
      override def writeObject[T: ClassTag](value: T): SerializationStream = {
        val block = value.asInstanceOf[Block]
        out.writeInt(block.task)
        out.writeLong(block.attempt)
        out.writeInt(block.partition)
        out.writeInt(block.number)
        out.writeInt(block.bytes.length)
        out.write(block.bytes)
        this
      }
    }

    override def deserializeStream(stream: InputStream): DeserializationStream = new DeserializationStream {
      private val in = new DataInputStream(stream)

      override def readKey[T: ClassTag](): T = 0.asInstanceOf[T]
      override def close(): Unit = in.close()

      /** Spark takes an EOFException for the end of the stream. A block that is cut short is thus a missing one. */
      override def readObject[T: ClassTag](): T = {
        val block = Block(in.readInt(), in.readLong(), in.readInt(), in.readInt(), new Array[Byte](in.readInt()))
        in.readFully(block.bytes)
        block.asInstanceOf[T]
      }
    }

    override def serialize[T: ClassTag](value: T): ByteBuffer = throw new UnsupportedOperationException
    override def deserialize[T: ClassTag](bytes: ByteBuffer): T = throw new UnsupportedOperationException
    override def deserialize[T: ClassTag](bytes: ByteBuffer, loader: ClassLoader): T = deserialize(bytes)
  }
}
