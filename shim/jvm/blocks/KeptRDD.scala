package org.apache.spark.sql.execution.stoker

import org.apache.spark.{InterruptibleIterator, Partition, SparkContext, SparkEnv, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.execution.stoker.Failures.Survivable

/** A copy of blocks, which no lost executor takes with it. */
class KeptRDD private (spark: SparkContext, val store: Store, @transient private val kept: Seq[KeptPartition])
  extends RDD[Array[Byte]](spark, Nil) {

  override protected def getPartitions: Array[Partition] = kept.toArray[Partition]

  override def compute(partition: Partition, context: TaskContext): Iterator[Array[Byte]] =
    new InterruptibleIterator(context, store.read(partition.asInstanceOf[KeptPartition]))
}

object KeptRDD {
  /** Copies the blocks in one job, to the first store that takes them. All that is not small is better off the driver. */
  def of(blocks: RDD[Array[Byte]], result: RunResult): KeptRDD = {
    val spark = blocks.sparkContext
    val (driver, shared) = (() => DriverStore.open(spark, result.bytes), () => SharedStore.open(spark, result.bytes))
    val stores = if (result.isSmall) Iterator(driver, shared) else Iterator(shared, driver)
    stores.map(open => unlessFailing(spark)(open().map(copy(blocks, _)))).collectFirst { case Some(kept) => kept }
      .getOrElse(throw new NativeFailure("neither the driver nor a checkpoint folder could keep a copy of its result"))
  }

  /** Another store may do better, but not if the blocks themselves are gone. */
  private def unlessFailing(spark: SparkContext)(attempt: => Option[KeptRDD]): Option[KeptRDD] =
    try attempt
    catch { case Survivable(error) if !Failures.isCancellation(spark, error) && Failures.loss(error).isEmpty => None }

  private def copy(blocks: RDD[Array[Byte]], store: Store): KeptRDD =
    try {
      val kept = Parcels.collect(blocks) { own =>
        val attempt = TaskContext.get().taskAttemptId()
        KeptPartition(TaskContext.getPartitionId(), attempt, SparkEnv.get.blockManager.blockManagerId, store.write(attempt, own))
      }
      store.secure(blocks.sparkContext, kept)
      new KeptRDD(blocks.sparkContext, store, kept)
    } catch {
      case error: Throwable =>
        store.clear()
        throw error
    }
}
