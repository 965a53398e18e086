package org.apache.spark.sql.execution.stoker

import java.nio.{ByteBuffer, ByteOrder}
import java.util.Arrays

import org.apache.arrow.vector.FieldVector

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution.stoker.CachedColumn.{padded, HeaderBytes}
import org.apache.spark.unsafe.Platform

/** Collects one column of one cached batch. */
trait ColumnWriter {
  def add(row: InternalRow, place: Int): Unit

  /** The column's bytes, and Spark's five statistics: two bounds, and the counts of NULLs, of rows and of bytes. */
  def finish(): (Array[Byte], Seq[Any])
}

/** Writes what a `CachedColumn` reads, from rows or from Arrow's vectors. After `finish` it is empty again. */
private abstract class ArrowWriter extends ColumnWriter {
  protected var count = 0
  protected var nulls = 0
  private val missing = new Bytes

  /** These write the values from `count` on, and leave `count` as it is. */
  protected def addValue(row: InternalRow, place: Int): Unit
  protected def addValues(vector: FieldVector, from: Int, length: Int): Unit
  protected def addFiller(): Unit

  protected def contents(): (Array[Byte], Any, Any, Long)
  protected def clear(): Unit

  private def markNull(row: Int): Unit = {
    missing.setBit(row)
    nulls += 1
  }

  protected final def isNull(row: Int): Boolean = (row >> 3) < missing.size && (missing.array(row >> 3) >> (row & 7) & 1) != 0

  final override def add(row: InternalRow, place: Int): Unit = {
    if (row.isNullAt(place)) {
      markNull(count)
      addFiller()
    } else addValue(row, place)
    count += 1
  }

  final def addAll(vector: FieldVector, from: Int, length: Int): Unit = {
    addValues(vector, from, length)
    if (vector.getNullCount > 0) {
      val validity = vector.getValidityBufferAddress
      var row = 0
      while (row < length) {
        if (!ArrowWriter.bit(validity, from + row)) markNull(count + row)
        row += 1
      }
    }
    count += length
  }

  /** The size is the one that Spark's own cache would report, so that Spark chooses the same joins. */
  final override def finish(): (Array[Byte], Seq[Any]) = {
    val (bytes, lower, upper, size) = contents()
    val statistics = Seq[Any](lower, upper, nulls, count, size + 4L * nulls)
    count = 0
    nulls = 0
    missing.size = 0
    clear()
    bytes -> statistics
  }

  /** The column up to its codes, whose address is returned too, with room for them and for so many `more` bytes. */
  protected final def begin(width: Int, entries: Int, base: Long, low: Long, high: Long, more: Int): (Array[Byte], Long) = {
    val codes = HeaderBytes + (if (nulls > 0) padded(count + 7 >> 3) else 0)
    val bytes = new Array[Byte](Math.addExact(codes + padded(count * width), more))
    ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN)
      .putInt(count).putInt(nulls).putInt(width).putInt(entries).putLong(base).putLong(low).putLong(high)
    Arrays.fill(bytes, HeaderBytes, codes, -1.toByte)
    var index = 0
    while (index < missing.size) {
      bytes(HeaderBytes + index) = (~missing.array(index)).toByte
      index += 1
    }
    bytes -> (CachedColumn.Origin + codes)
  }

  /** Each of the values less the base, in `width` bytes. */
  protected final def pack(values: Array[Long], base: Long, width: Int, bytes: Array[Byte], at: Long): Unit = {
    var row = 0
    if (width == 8) Platform.copyMemory(values, Platform.LONG_ARRAY_OFFSET, bytes, at, 8L * count)
    else if (width == 4) while (row < count) { Platform.putInt(bytes, at + 4L * row, (values(row) - base).toInt); row += 1 }
    else if (width == 2) while (row < count) { Platform.putShort(bytes, at + 2L * row, (values(row) - base).toShort); row += 1 }
    else while (row < count) { Platform.putByte(bytes, at + row, (values(row) - base).toByte); row += 1 }
  }
}

private object ArrowWriter {
  def bit(address: Long, place: Int): Boolean = (Platform.getByte(null, address + (place >> 3)) >> (place & 7) & 1) != 0

  def atLeast(values: Array[Long], length: Int): Array[Long] =
    if (length <= values.length) values else Arrays.copyOf(values, length.max(2 * values.length))
}
