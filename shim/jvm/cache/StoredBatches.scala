package org.apache.spark.sql.execution.stoker

import java.util.WeakHashMap

import org.apache.spark.{InterruptibleIterator, Partition, SparkEnv, TaskContext}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.columnar.CachedBatch
import org.apache.spark.storage.RDDBlockId

/** A cache's blocks, for a region's tasks. Its lineage is slow to pack and to unpack, and only a lost block needs it. */
class StoredBatches(@transient private val stored: RDD[CachedBatch]) extends RDD[CachedBatch](stored.sparkContext, Nil) {
  private val number = stored.id
  private val lineage = StoredBatches.lineageOf(stored)

  override protected def getPartitions: Array[Partition] = stored.partitions

  override def compute(partition: Partition, context: TaskContext): Iterator[CachedBatch] =
    SparkEnv.get.blockManager.get[CachedBatch](RDDBlockId(number, partition.index)) match {
      case Some(block) =>
        context.taskMetrics().inputMetrics.incBytesRead(block.bytes)
        new InterruptibleIterator(context, block.data.asInstanceOf[Iterator[CachedBatch]])
      case None => SplitReader.unpack[RDD[CachedBatch]](lineage).iterator(partition, context)
    }
}

private object StoredBatches {
  private val lineages = new WeakHashMap[RDD[_], Broadcast[Array[Byte]]]

  private def lineageOf(cache: RDD[_]): Broadcast[Array[Byte]] =
    synchronized(lineages.computeIfAbsent(cache, _ => cache.sparkContext.broadcast(Parcels.pack(cache))))
}
