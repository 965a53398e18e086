package org.apache.spark.sql.execution.stoker

import org.apache.arrow.vector.FieldVector

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types._
import org.apache.spark.unsafe.Platform

/** For any type of a fixed width, as whole numbers: a float by its bits, and a decimal without its scale. */
private final class NumberWriter(dataType: DataType) extends ArrowWriter {
  private val digits = Some(dataType).collect { case t: DecimalType => t.precision }.getOrElse(0)
  private val scale = Some(dataType).collect { case t: DecimalType => t.scale }.getOrElse(0)
  private val isLarge = digits > Decimal.MAX_LONG_DIGITS
  private val size = if (digits > 0) 8 else dataType.defaultSize
  private val isBoolean = dataType == BooleanType
  private val isFloat = dataType == FloatType || dataType == DoubleType
  private var values = new Array[Long](64)
  /** The upper halves of large decimals. */
  private var highs = new Array[Long](64)

  private def reserve(more: Int): Unit = if (count + more > values.length) {
    values = ArrowWriter.atLeast(values, count + more)
    if (isLarge) highs = ArrowWriter.atLeast(highs, values.length)
  }

  override protected def addFiller(): Unit = reserve(1)

  override protected def addValue(row: InternalRow, place: Int): Unit = {
    reserve(1)
    values(count) =
      if (isLarge) {
        val unscaled = row.getDecimal(place, digits, scale).toJavaBigDecimal.unscaledValue
        highs(count) = unscaled.shiftRight(64).longValue
        unscaled.longValue
      } else if (digits > 0) row.getDecimal(place, digits, scale).toUnscaledLong
      else if (size == 8) { if (isFloat) java.lang.Double.doubleToRawLongBits(row.getDouble(place)) else row.getLong(place) }
      else if (size == 4) { if (isFloat) java.lang.Float.floatToRawIntBits(row.getFloat(place)) else row.getInt(place) }.toLong
      else if (size == 2) row.getShort(place).toLong
      else if (!isBoolean) row.getByte(place).toLong
      else if (row.getBoolean(place)) 1L
      else 0L
  }

  override protected def addValues(vector: FieldVector, from: Int, length: Int): Unit = {
    reserve(length)
    val address = vector.getDataBufferAddress
    if (size == 8 && digits == 0) Platform.copyMemory(null, address + 8L * from, values, Platform.LONG_ARRAY_OFFSET + 8L * count, 8L * length)
    else {
      var row = 0
      while (row < length) {
        val place = from + row
        if (isLarge) highs(count + row) = Platform.getLong(null, address + 16L * place + 8)
        values(count + row) =
          if (digits > 0) Platform.getLong(null, address + 16L * place)
          else if (size == 4) Platform.getInt(null, address + 4L * place).toLong
          else if (size == 2) Platform.getShort(null, address + 2L * place).toLong
          else if (!isBoolean) Platform.getByte(null, address + place).toLong
          else if (ArrowWriter.bit(address, place)) 1L
          else 0L
        row += 1
      }
    }
  }

  override protected def clear(): Unit = ()

  override protected def contents(): (Array[Byte], Any, Any, Long) = {
    if (nulls > 0) fillNulls()
    var low = Long.MaxValue
    var high = Long.MinValue
    var isWide = false
    var row = 0
    while (row < count) {
      low = Math.min(low, values(row))
      high = Math.max(high, values(row))
      if (isLarge) isWide |= highs(row) != values(row) >> 63
      row += 1
    }
    val (lower, upper) =
      if (nulls == count) (null, null) else if (isWide) wideBounds else if (isFloat) floatBounds else (valueOf(low), valueOf(high))
    (if (isWide) wide else narrow(low, high), lower, upper, size.toLong * (count - nulls))
  }

  /** With a value of the column, so that they don't widen its range. */
  private def fillNulls(): Unit = {
    var known = 0
    while (known < count && isNull(known)) known += 1
    var row = 0
    while (row < count) {
      if (isNull(row)) {
        values(row) = if (known < count) values(known) else 0L
        if (isLarge) highs(row) = if (known < count) highs(known) else 0L
      }
      row += 1
    }
  }

  private def narrow(low: Long, high: Long): Array[Byte] = {
    val width = Seq(1, 2, 4).find(own => own < size && (high - low) >>> 8 * own == 0).getOrElse(size)
    val base = if (width < size) low else 0L
    val (bytes, codes) = begin(width, 0, base, low, high, 0)
    pack(values, base, width, bytes, codes)
    bytes
  }

  private def wide: Array[Byte] = {
    val (bytes, codes) = begin(16, 0, 0, 0, 0, 0)
    for (row <- 0 until count) {
      Platform.putLong(bytes, codes + 16L * row, values(row))
      Platform.putLong(bytes, codes + 16L * row + 8, highs(row))
    }
    bytes
  }

  private def valueOf(number: Long): Any =
    if (digits > 0) CachedColumn.decimal(number, number >> 63, digits, scale)
    else if (isBoolean) Boolean.box(number != 0)
    else if (size == 1) Byte.box(number.toByte)
    else if (size == 2) Short.box(number.toShort)
    else if (size == 4) Int.box(number.toInt)
    else Long.box(number)

  private def wideBounds: (Any, Any) = {
    def isBelow(a: Int, b: Int) = if (highs(a) != highs(b)) highs(a) < highs(b) else java.lang.Long.compareUnsigned(values(a), values(b)) < 0
    def at(row: Int) = CachedColumn.decimal(values(row), highs(row), digits, scale)
    var (least, greatest) = (0, 0)
    for (row <- 1 until count) if (isBelow(row, least)) least = row else if (isBelow(greatest, row)) greatest = row
    at(least) -> at(greatest)
  }

  /** As in Spark's own cache, NaN has no part in them. */
  private def floatBounds: (Any, Any) = {
    var lower = if (size == 4) Float.MaxValue.toDouble else Double.MaxValue
    var upper = -lower
    var row = 0
    while (row < count) {
      val value = if (size == 4) java.lang.Float.intBitsToFloat(values(row).toInt).toDouble else java.lang.Double.longBitsToDouble(values(row))
      if (value < lower) lower = value
      if (value > upper) upper = value
      row += 1
    }
    if (size == 4) (Float.box(lower.toFloat), Float.box(upper.toFloat)) else (Double.box(lower), Double.box(upper))
  }
}
