package org.apache.spark.sql.execution.stoker

import java.nio.ByteBuffer

import scala.reflect.classTag

import org.apache.spark.{Partition, SparkContext, SparkEnv, TaskContext}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.network.buffer.NioManagedBuffer
import org.apache.spark.network.util.JavaUtils
import org.apache.spark.rdd.RDD
import org.apache.spark.storage.{BlockManagerId, BroadcastBlockId, StorageLevel}

private case class KeptPartition(index: Int, attempt: Long, blocks: Int) extends Partition

/**
 * Blocks in the driver's disk store, which no lost executor takes with it. They are named as parts of the `owner`, so
 * Spark removes them once that is garbage.
 */
class KeptRDD private (spark: SparkContext, owner: Broadcast[_], driver: BlockManagerId, @transient private val kept: Seq[KeptPartition])
  extends RDD[Array[Byte]](spark, Nil) {

  override protected def getPartitions: Array[Partition] = kept.toArray[Partition]

  override def compute(partition: Partition, context: TaskContext): Iterator[Array[Byte]] = {
    val own = partition.asInstanceOf[KeptPartition]
    Iterator.range(0, own.blocks).map { number =>
      val name = KeptRDD.nameOf(owner.id, own.attempt, number).name
      JavaUtils.bufferToArray(KeptRDD.transfer.fetchBlockSync(driver.host, driver.port, driver.executorId, name, null).nioByteBuffer())
    }
  }
}

object KeptRDD {
  private val ShareOfDisk = 0.25

  private def transfer = SparkEnv.get.blockManager.blockTransferService

  private def nameOf(owner: Long, attempt: Long, number: Int) = BroadcastBlockId(owner, s"kept_${attempt}_$number")

  /** Spark's upload of a block has a header that a strict Kryo refuses. */
  def isPossible(spark: SparkContext, bytes: Long): Boolean = !spark.conf.getBoolean("spark.kryo.registrationRequired", false) &&
    bytes <= ShareOfDisk * spark.env.blockManager.diskBlockManager.localDirs.map(_.getUsableSpace).min

  /** Copies the blocks, in one job. */
  def apply(blocks: RDD[Array[Byte]]): KeptRDD = {
    val spark = blocks.sparkContext
    val owner = spark.broadcast(Array.emptyByteArray)
    val (id, driver) = (owner.id, spark.env.blockManager.blockManagerId)
    val kept = Parcels.collect(blocks) { own =>
      val task = TaskContext.get()
      own.foldLeft(KeptPartition(task.partitionId(), task.taskAttemptId(), 0)) { (sent, block) =>
        val (name, bytes) = (nameOf(id, sent.attempt, sent.blocks), new NioManagedBuffer(ByteBuffer.wrap(block)))
        transfer.uploadBlockSync(driver.host, driver.port, driver.executorId, name, bytes, StorageLevel.DISK_ONLY, classTag[Array[Byte]])
        sent.copy(blocks = sent.blocks + 1)
      }
    }
    new KeptRDD(spark, owner, driver, kept)
  }
}
