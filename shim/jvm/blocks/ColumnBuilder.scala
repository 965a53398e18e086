package org.apache.spark.sql.execution.stoker

import java.util.Arrays

import org.apache.spark.sql.catalyst.expressions.SpecializedGetters
import org.apache.spark.sql.catalyst.util.ArrayData
import org.apache.spark.sql.types._
import org.apache.spark.unsafe.Platform

/** One of Arrow's buffers, on the heap. */
private final class Bytes {
  var array = new Array[Byte](64)
  var size = 0

  /** Makes room for so many more, and returns their address within `array`, which may be a new one. */
  def add(count: Int): Long = {
    val start = size
    size = Math.addExact(size, count)
    if (size > array.length) array = Arrays.copyOf(array, Math.max(size, 2 * array.length))
    Platform.BYTE_ARRAY_OFFSET.toLong + start
  }

  def addInt(value: Int): Unit = {
    val address = add(4)
    Platform.putInt(array, address, value)
  }

  def addLong(value: Long): Unit = {
    val address = add(8)
    Platform.putLong(array, address, value)
  }

  def addFrom(base: AnyRef, offset: Long, length: Int): Unit = {
    val address = add(length)
    Platform.copyMemory(base, offset, array, address, length)
  }

  def addZeros(count: Int): Unit = {
    add(count)
    Arrays.fill(array, size - count, size, 0.toByte)
  }

  /** Sets a bit. Those before it that have not been set are 0. */
  def setBit(place: Int): Unit = {
    padToBits(place + 1)
    array(place >> 3) = (array(place >> 3) | 1 << (place & 7)).toByte
  }

  def padToBits(count: Int): Unit = if ((count + 7 >> 3) > size) addZeros((count + 7 >> 3) - size)
}

/** The bytes that the strings and the elements of a block's columns take, roughly. */
private final class Tally {
  var bytes = 0L
}

/** A column in Arrow's layout. Arrow's own vectors check their bounds, and count their references, for each value. */
private abstract class ColumnBuilder(val children: ColumnBuilder*) {
  var count = 0
  var nulls = 0
  private val missing = new Bytes
  protected val values = new Bytes

  protected def addValue(from: SpecializedGetters, place: Int): Unit

  /** Fills the place of a NULL. */
  protected def addFiller(): Unit

  final def add(from: SpecializedGetters, place: Int): Unit =
    if (from.isNullAt(place)) addNull()
    else {
      val index = count
      addValue(from, place)
      count = index + 1
    }

  final def addNull(): Unit = {
    missing.setBit(count)
    addFiller()
    nulls += 1
    count += 1
  }

  final def addAll(items: ArrayData): Unit = {
    val end = items.numElements()
    var place = 0
    while (place < end) {
      add(items, place)
      place += 1
    }
  }

  /** Called once for a block. The first tells which values are not NULL, and is empty if none is. */
  final def finish(): Seq[Bytes] = {
    if (nulls > 0) missing.padToBits(count)
    for (index <- 0 until missing.size) missing.array(index) = (~missing.array(index)).toByte
    missing +: contents()
  }

  protected def contents(): Seq[Bytes] = Seq(values)

  def clear(): Unit = {
    count = 0
    nulls = 0
    missing.size = 0
    values.size = 0
    children.foreach(_.clear())
  }
}

private object ColumnBuilder {
  def apply(dataType: DataType, tally: Tally): ColumnBuilder = dataType match {
    case BooleanType => new ColumnBuilder {
      override def addValue(from: SpecializedGetters, place: Int): Unit = if (from.getBoolean(place)) values.setBit(count)
      override def addFiller(): Unit = ()
      override def contents(): Seq[Bytes] = {
        values.padToBits(count)
        Seq(values)
      }
    }
    case ByteType => new Fixed(1) {
      override def addValue(from: SpecializedGetters, place: Int): Unit = {
        val address = values.add(1)
        Platform.putByte(values.array, address, from.getByte(place))
      }
    }
    case ShortType => new Fixed(2) {
      override def addValue(from: SpecializedGetters, place: Int): Unit = {
        val address = values.add(2)
        Platform.putShort(values.array, address, from.getShort(place))
      }
    }
    case IntegerType | DateType => new Fixed(4) {
      override def addValue(from: SpecializedGetters, place: Int): Unit = values.addInt(from.getInt(place))
    }
    case LongType | TimestampType | TimestampNTZType => new Fixed(8) {
      override def addValue(from: SpecializedGetters, place: Int): Unit = values.addLong(from.getLong(place))
    }
    case FloatType => new Fixed(4) {
      override def addValue(from: SpecializedGetters, place: Int): Unit =
        values.addInt(java.lang.Float.floatToRawIntBits(from.getFloat(place)))
    }
    case DoubleType => new Fixed(8) {
      override def addValue(from: SpecializedGetters, place: Int): Unit =
        values.addLong(java.lang.Double.doubleToRawLongBits(from.getDouble(place)))
    }
    case t: DecimalType => new Decimals(t.precision, t.scale)
    case _: StringType => new Variable(tally) {
      override def addValue(from: SpecializedGetters, place: Int): Unit = {
        val text = from.getUTF8String(place)
        addBytes(text.getBaseObject, text.getBaseOffset, text.numBytes)
      }
    }
    case BinaryType => new Variable(tally) {
      override def addValue(from: SpecializedGetters, place: Int): Unit = {
        val bytes = from.getBinary(place)
        addBytes(bytes, Platform.BYTE_ARRAY_OFFSET, bytes.length)
      }
    }
    case t: ArrayType => new Lists(apply(t.elementType, tally), tally, t.elementType.defaultSize) {
      override def addElements(from: SpecializedGetters, place: Int): Unit = elements.addAll(from.getArray(place))
    }
    case t: MapType =>
      val entries = new Structs(Array(apply(t.keyType, tally), apply(t.valueType, tally)))
      new Lists(entries, tally, t.defaultSize) {
        override def addElements(from: SpecializedGetters, place: Int): Unit = {
          val map = from.getMap(place)
          entries.fields(0).addAll(map.keyArray())
          entries.fields(1).addAll(map.valueArray())
          entries.count += map.numElements()
        }
      }
    case t: StructType => new Structs(t.fields.map(field => apply(field.dataType, tally)))
  }

  private abstract class Fixed(width: Int) extends ColumnBuilder {
    override def addFiller(): Unit = values.addZeros(width)
  }

  private class Decimals(precision: Int, scale: Int) extends Fixed(16) {
    override def addValue(from: SpecializedGetters, place: Int): Unit = {
      val number = from.getDecimal(place, precision, scale)
      if (!number.changePrecision(precision, scale)) addNull()
      else if (precision <= Decimal.MAX_LONG_DIGITS) {
        val unscaled = number.toUnscaledLong
        values.addLong(unscaled)
        values.addLong(unscaled >> 63)
      } else {
        val unscaled = number.toJavaBigDecimal.unscaledValue
        values.addLong(unscaled.longValue)
        values.addLong(unscaled.shiftRight(64).longValue)
      }
    }
  }

  /** Its `values` are the offsets at which each row's contents end, after a 0. */
  private abstract class Spans(children: ColumnBuilder*) extends ColumnBuilder(children: _*) {
    values.addInt(0)

    protected def end: Int

    override def addFiller(): Unit = values.addInt(end)

    override def clear(): Unit = {
      super.clear()
      values.addInt(0)
    }
  }

  private abstract class Variable(tally: Tally) extends Spans {
    private val data = new Bytes

    override def end: Int = data.size
    override def contents(): Seq[Bytes] = Seq(values, data)

    protected final def addBytes(base: AnyRef, offset: Long, length: Int): Unit = {
      data.addFrom(base, offset, length)
      values.addInt(data.size)
      tally.bytes += length
    }

    override def clear(): Unit = {
      super.clear()
      data.size = 0
    }
  }

  private abstract class Lists(val elements: ColumnBuilder, tally: Tally, width: Int) extends Spans(elements) {
    protected def addElements(from: SpecializedGetters, place: Int): Unit

    override def end: Int = elements.count

    override def addValue(from: SpecializedGetters, place: Int): Unit = {
      val start = end
      addElements(from, place)
      values.addInt(end)
      tally.bytes += (end - start).toLong * width
    }
  }

  class Structs(val fields: Array[ColumnBuilder]) extends ColumnBuilder(fields.toSeq: _*) {
    override def addValue(from: SpecializedGetters, place: Int): Unit = addFields(from.getStruct(place, fields.length))
    override def addFiller(): Unit = fields.foreach(_.addNull())
    override def contents(): Seq[Bytes] = Nil

    def addFields(row: SpecializedGetters): Unit = {
      var place = 0
      while (place < fields.length) {
        fields(place).add(row, place)
        place += 1
      }
    }
  }
}
