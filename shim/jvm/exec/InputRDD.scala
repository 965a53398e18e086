package org.apache.spark.sql.execution.stoker

import org.apache.spark.{Partition, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.execution.stoker.Failures.Survivable
import org.apache.spark.sql.vectorized.ColumnarBatch
import org.apache.spark.util.{CollectionAccumulator, LongAccumulator}

case class CountedBlock(rows: Int, bytes: Array[Byte])

/** The rows of one of Spark's operators, as blocks. Its errors stay exceptions, and are counted in `errors`. */
class InputRDD(
    items: RDD[_],
    encode: Iterator[Any] => Iterator[Array[Byte]],
    statuses: CollectionAccumulator[TaskStatus],
    errors: LongAccumulator)
  extends RDD[(Int, Block)](items) {

  override protected def getPartitions: Array[Partition] = firstParent[Any].partitions

  override def compute(partition: Partition, context: TaskContext): Iterator[(Int, Block)] = {
    var (total, bytes) = (0L, 0L)
    def blame(error: Throwable): Nothing = {
      errors.add(1L)
      throw error
    }
    val source = try firstParent[Any].iterator(partition, context) catch { case error: Throwable => blame(error) }
    val counted = new Iterator[Any] {
      override def hasNext: Boolean = try source.hasNext catch { case error: Throwable => blame(error) }
      override def next(): Any = {
        val item = try source.next() catch { case error: Throwable => blame(error) }
        total += (item match {
          case batch: ColumnarBatch => batch.numRows
          case block: CountedBlock => block.rows
          case _ => 1
        })
        item
      }
    }
    lazy val blocks = encode(counted)

    Block.numbered(partition.index, 1, context, TaskStatus.report(statuses, partition.index, context)) { () =>
      try if (blocks.hasNext) {
        val block = blocks.next()
        bytes += block.length
        Some(0 -> block)
      } else {
        statuses.add(TaskStatus(partition.index, Right(Json.write(InputOutcome(total, bytes)))))
        None
      } catch { case Survivable(error) if errors.isZero && !Failures.concernsScheduler(context, error) => throw Failures.bug(error) }
    }
  }
}
