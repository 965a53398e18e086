package org.apache.spark.sql.execution.stoker

import java.math.{BigDecimal => JavaDecimal, BigInteger}
import java.nio.ByteBuffer
import java.util.Arrays

import org.apache.spark.sql.types.{DataType, Decimal, DecimalType}
import org.apache.spark.sql.vectorized.{ColumnarArray, ColumnarMap, ColumnVector}
import org.apache.spark.unsafe.Platform
import org.apache.spark.unsafe.types.UTF8String

/** One column of one cached batch, read in place. `stoker.native.io.cached_columns` describes the `bytes`. */
final class CachedColumn(dataType: DataType, bytes: Array[Byte]) extends ColumnVector(dataType) {
  import CachedColumn._

  private val rows = Platform.getInt(bytes, Origin)
  private val nulls = Platform.getInt(bytes, Origin + 4)
  private val width = Platform.getInt(bytes, Origin + 8)
  private val entries = Platform.getInt(bytes, Origin + 12)
  private val base = Platform.getLong(bytes, Origin + 16)
  private val codes = Origin + HeaderBytes + (if (nulls > 0) padded(rows + 7 >> 3) else 0)
  private val offsets = codes + padded(rows * width)
  private val data = (offsets + padded(4 * entries + 4) - Origin).toInt

  override def close(): Unit = ()
  override def hasNull: Boolean = nulls > 0
  override def numNulls: Int = nulls
  override def isNullAt(row: Int): Boolean = nulls > 0 && (bytes(HeaderBytes + (row >> 3)) >> (row & 7) & 1) == 0

  override def getLong(row: Int): Long =
    if (width == 8) Platform.getLong(bytes, codes + 8L * row)
    else if (width == 4) base + (Platform.getInt(bytes, codes + 4L * row) & 0xffffffffL)
    else if (width == 2) base + (Platform.getShort(bytes, codes + 2L * row) & 0xffff)
    else base + (Platform.getByte(bytes, codes + row) & 0xff)

  override def getBoolean(row: Int): Boolean = getLong(row) != 0
  override def getByte(row: Int): Byte = getLong(row).toByte
  override def getShort(row: Int): Short = getLong(row).toShort
  override def getInt(row: Int): Int = getLong(row).toInt
  override def getFloat(row: Int): Float = java.lang.Float.intBitsToFloat(getInt(row))
  override def getDouble(row: Int): Double = java.lang.Double.longBitsToDouble(getLong(row))

  override def getDecimal(row: Int, precision: Int, scale: Int): Decimal =
    if (isNullAt(row)) null
    else if (width < 16) decimal(getLong(row), getLong(row) >> 63, precision, scale)
    else decimal(Platform.getLong(bytes, codes + 16L * row), Platform.getLong(bytes, codes + 16L * row + 8), precision, scale)

  private def entry(row: Int): Int = if (width == 0) row else getInt(row)
  private def start(entry: Int): Int = data + Platform.getInt(bytes, offsets + 4L * entry)

  override def getUTF8String(row: Int): UTF8String = if (isNullAt(row)) null else {
    val own = entry(row)
    UTF8String.fromBytes(bytes, start(own), start(own + 1) - start(own))
  }

  override def getBinary(row: Int): Array[Byte] =
    if (isNullAt(row)) null else Arrays.copyOfRange(bytes, start(entry(row)), start(entry(row) + 1))

  override def getArray(row: Int): ColumnarArray = throw new UnsupportedOperationException
  override def getMap(row: Int): ColumnarMap = throw new UnsupportedOperationException
  override def getChild(place: Int): ColumnVector = throw new UnsupportedOperationException
}

object CachedColumn {
  val Origin: Long = Platform.BYTE_ARRAY_OFFSET
  final val HeaderBytes = 40

  /** Spark's operators read other types fastest from its own format, which holds each value as their rows do. */
  def holds(dataType: DataType): Boolean = dataType match {
    case t: DecimalType => t.scale >= 0
    case t => Storage.Scalars(t)
  }

  def padded(count: Int): Int = count + 7 & ~7

  /** From the two halves of its unscaled value. */
  def decimal(low: Long, high: Long, precision: Int, scale: Int): Decimal =
    if (precision <= Decimal.MAX_LONG_DIGITS) Decimal.createUnsafe(low, precision, scale)
    else if (high == low >> 63) Decimal(JavaDecimal.valueOf(low, scale), precision, scale)
    else Decimal(new JavaDecimal(new BigInteger(ByteBuffer.allocate(16).putLong(high).putLong(low).array), scale), precision, scale)
}
