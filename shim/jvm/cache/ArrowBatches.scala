package org.apache.spark.sql.execution.stoker

import scala.annotation.tailrec
import scala.reflect.classTag

import org.apache.arrow.vector.FieldVector

import org.apache.spark.{Partition, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, GenericInternalRow}
import org.apache.spark.sql.columnar.CachedBatch
import org.apache.spark.sql.execution.columnar.{DefaultCachedBatch, SparksColumns}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.{BinaryType, DataType, StringType}
import org.apache.spark.sql.vectorized.{ArrowColumnVector, ColumnarBatch}

/**
 * The batches of a cache, from rows or from a region's `vectors`. They are of Spark's own class, which Kryo knows, and
 * hold a `CachedColumn` for each column of a type that it takes. Any other column is as in Spark's own cache.
 */
class ArrowBatches private (parent: RDD[_], vectors: Boolean, types: List[DataType], mostRows: Int, compressed: Boolean)
  extends RDD[CachedBatch](parent) {

  override protected def getPartitions: Array[Partition] = firstParent[Any].partitions

  override def compute(partition: Partition, context: TaskContext): Iterator[CachedBatch] = {
    val (input, writing) = (firstParent[Any].iterator(partition, context), new Writing)
    if (vectors) writing.ofVectors(input.asInstanceOf[Iterator[ColumnarBatch]]) else writing.ofRows(input.asInstanceOf[Iterator[InternalRow]])
  }

  private class Writing {
    private val tally = new Tally
    private val writers = types.map(writer).toArray
    private var count = 0

    private def writer(dataType: DataType): ColumnWriter =
      if (!CachedColumn.holds(dataType)) SparksColumns.writer(dataType, compressed, tally.bytes += _)
      else if (dataType == StringType || dataType == BinaryType) new TextWriter(dataType == StringType, tally)
      else new NumberWriter(dataType)

    private def hasRoom = count < mostRows && tally.bytes < ArrowBatches.MostBytes

    private def batches(hasMore: => Boolean)(fill: => Unit): Iterator[CachedBatch] = Iterator.continually(hasMore).takeWhile(identity).map { _ =>
      count = 0
      tally.bytes = 0
      fill
      val (columns, statistics) = writers.toVector.map(_.finish()).unzip
      DefaultCachedBatch(count, columns.toArray, new GenericInternalRow(statistics.flatten.toArray[Any]))
    }

    def ofRows(rows: Iterator[InternalRow]): Iterator[CachedBatch] = batches(rows.hasNext) {
      while (hasRoom && rows.hasNext) add(rows.next())
    }

    private def add(row: InternalRow): Unit = {
      var place = 0
      while (place < writers.length) {
        writers(place).add(row, place)
        place += 1
      }
      count += 1
    }

    def ofVectors(parts: Iterator[ColumnarBatch]): Iterator[CachedBatch] = {
      var (part, taken) = (new ColumnarBatch(Array.empty, 0), 0)
      def hasMore = {
        while (taken == part.numRows && parts.hasNext) {
          part = parts.next()
          taken = 0
        }
        taken < part.numRows
      }
      batches(hasMore) {
        while (hasRoom && hasMore) {
          val length = (part.numRows - taken).min(mostRows - count)
          for (place <- writers.indices) {
            val vector = part.column(place).asInstanceOf[ArrowColumnVector].getValueVector.asInstanceOf[FieldVector]
            writers(place).asInstanceOf[ArrowWriter].addAll(vector, taken, length)
          }
          taken += length
          count += length
        }
      }
    }
  }
}

object ArrowBatches {
  private val MostRows = 65536
  private val MostBytes = 16 << 20

  def apply(rows: RDD[InternalRow], schema: Seq[Attribute], conf: SQLConf): ArrowBatches = {
    val types = schema.map(_.dataType).toList
    val wanted = if (conf.contains(SQLConf.COLUMN_BATCH_SIZE.key)) conf.columnBatchSize else MostRows
    val mostRows = wanted.min(MostBytes / 8 / types.size.max(1)).max(1)
    rows match {
      case native: BlockRows if types.forall(CachedColumn.holds) =>
        new ArrowBatches(native.batches, vectors = true, types, mostRows, conf.useCompression)
      case _ => new ArrowBatches(rows, vectors = false, types, mostRows, conf.useCompression)
    }
  }

  /** Spark counts, stores and filters a cache's batches, each in an RDD of its own, before it asks for their rows. */
  @tailrec def isBehind(batches: RDD[_]): Boolean = batches match {
    case _: ArrowBatches => true
    case _ if batches.elementClassTag != classTag[CachedBatch] || batches.dependencies.isEmpty => false
    case _ => isBehind(batches.dependencies.head.rdd)
  }
}
