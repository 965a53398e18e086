package org.apache.spark.sql.execution.columnar

import org.apache.spark.network.util.JavaUtils
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution.stoker.ColumnWriter
import org.apache.spark.sql.types.{DataType, UserDefinedType}

/** Single columns in the format of Spark's own cache, whose code is visible only in this package. */
object SparksColumns {
  private val FirstRows = 64

  /** `grown` is told of the bytes that each value adds. */
  def writer(dataType: DataType, compressed: Boolean, grown: Long => Unit): ColumnWriter = new ColumnWriter {
    private def empty = ColumnBuilder(dataType, FirstRows, "", compressed)
    private var builder = empty

    override def add(row: InternalRow, place: Int): Unit = {
      val before = builder.columnStats.sizeInBytes
      builder.appendFrom(row, place)
      grown(builder.columnStats.sizeInBytes - before)
    }

    override def finish(): (Array[Byte], Seq[Any]) = {
      val full = builder
      builder = empty
      JavaUtils.bufferToArray(full.build()) -> full.columnStats.collectedStatistics.toSeq
    }
  }

  /** Gives the rows that a batch has in these `places`. */
  def reader(places: Array[Int], types: Array[DataType]): DefaultCachedBatch => Iterator[InternalRow] = {
    val held = types.map {
      case own: UserDefinedType[_] => own.sqlType
      case other => other
    }
    val rows = GenerateColumnAccessor.generate(held.toList)
    batch => {
      rows.initialize(Iterator(batch), held, places)
      rows
    }
  }
}
