package org.apache.spark.sql.execution.stoker

import java.util.Arrays

import org.apache.arrow.vector.FieldVector

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution.stoker.CachedColumn.padded
import org.apache.spark.unsafe.Platform
import org.apache.spark.unsafe.types.UTF8String

/** For strings, or else for binary values. A batch in which they repeat gets a dictionary. */
private final class TextWriter(isString: Boolean, tally: Tally) extends ArrowWriter {
  private val data = new Bytes
  /** Where each row's bytes start, and where the last row's end. */
  private var starts = new Array[Int](64)
  private var codes = new Array[Long](64)

  private def reserve(more: Int): Unit =
    if (count + more >= starts.length) starts = Arrays.copyOf(starts, (count + more + 1).max(2 * starts.length))

  private def addBytes(base: AnyRef, offset: Long, length: Int): Unit = {
    data.addFrom(base, offset, length)
    tally.bytes += length
  }

  override protected def addFiller(): Unit = {
    reserve(1)
    starts(count + 1) = data.size
  }

  override protected def addValue(row: InternalRow, place: Int): Unit = {
    val text = if (isString) row.getUTF8String(place) else UTF8String.fromBytes(row.getBinary(place))
    addBytes(text.getBaseObject, text.getBaseOffset, text.numBytes)
    addFiller()
  }

  override protected def addValues(vector: FieldVector, from: Int, length: Int): Unit = {
    reserve(length)
    val offsets = vector.getOffsetBufferAddress + 4L * from
    val first = Platform.getInt(null, offsets)
    val shift = data.size - first
    addBytes(null, vector.getDataBufferAddress + first, Platform.getInt(null, offsets + 4L * length) - first)
    var row = 1
    while (row <= length) {
      starts(count + row) = Platform.getInt(null, offsets + 4L * row) + shift
      row += 1
    }
  }

  override protected def clear(): Unit = data.size = 0

  private def length(row: Int) = starts(row + 1) - starts(row)

  /** Up to 8 bytes of a row, from this place in it. */
  private def word(row: Int, place: Int): Long = {
    val whole = Platform.getLong(data.array, CachedColumn.Origin + starts(row) + place)
    val left = length(row) - place
    if (left >= 8) whole else whole & (1L << 8 * left) - 1
  }

  private def hash(row: Int): Long = {
    var mixed = length(row).toLong
    var place = 0
    while (place < length(row)) {
      mixed = (java.lang.Long.rotateLeft(mixed, 29) ^ word(row, place)) * TextWriter.Spreader
      place += 8
    }
    mixed
  }

  private def compare(a: Int, b: Int): Int = Arrays.compareUnsigned(data.array, starts(a), starts(a + 1), data.array, starts(b), starts(b + 1))

  private def isSame(a: Int, b: Int): Boolean =
    length(a) == length(b) && word(a, 0) == word(b, 0) && (length(a) <= 8 || compare(a, b) == 0)

  /** The first row of each distinct value, if those are few. `codes` then has each row's place among them. */
  private def dictionary(): Option[Array[Int]] = {
    val most = (count / 2).min(TextWriter.MostEntries)
    val bits = 33 - Integer.numberOfLeadingZeros(most)
    val slots = new Array[Int](1 << bits)
    val firsts = new Array[Int](most + 1)
    codes = ArrowWriter.atLeast(codes, count)
    var entries = 0
    var collisions = 0
    var row = 0
    while (row < count && entries <= most && collisions <= 4 * count) {
      if (nulls > 0 && isNull(row)) codes(row) = 0
      else {
        var slot = (hash(row) >>> 64 - bits).toInt
        while (slots(slot) != 0 && !isSame(firsts(slots(slot) - 1), row)) {
          slot = slot + 1 & slots.length - 1
          collisions += 1
        }
        if (slots(slot) == 0) {
          firsts(entries) = row
          entries += 1
          slots(slot) = entries
        }
        codes(row) = slots(slot) - 1
      }
      row += 1
    }
    if (row == count && entries > 0 && entries <= most) Some(Arrays.copyOf(firsts, entries)) else None
  }

  override protected def contents(): (Array[Byte], Any, Any, Long) = {
    data.addZeros(8) // A row's last word may reach past its end.
    val distinct = dictionary()
    val entries = distinct.getOrElse(Array.range(0, count))
    var (least, greatest, size, bits) = (-1, -1, 0, 0L)
    var index = 0
    while (index < entries.length) {
      val row = entries(index)
      size += length(row)
      if (isString && !isNull(row)) {
        if (least < 0 || compare(row, least) < 0) least = row
        if (greatest < 0 || compare(row, greatest) > 0) greatest = row
        var place = 0
        while (place < length(row)) {
          bits |= word(row, place)
          place += 8
        }
      }
      index += 1
    }
    def bound(row: Int) = if (row < 0) null else UTF8String.fromBytes(Arrays.copyOfRange(data.array, starts(row), starts(row + 1)))
    val width = if (distinct.isEmpty) 0 else if (entries.length <= 256) 1 else 2
    val highest = if ((bits & TextWriter.NotAscii) == 0) 127 else 255
    (encoded(entries, width, size, highest), bound(least), bound(greatest), starts(count) + 4L * (count - nulls))
  }

  private def encoded(entries: Array[Int], width: Int, size: Int, highest: Int): Array[Byte] = {
    val (bytes, at) = begin(width, entries.length, 0, 0, highest, Math.addExact(padded(4 * entries.length + 4), size))
    val offsets = at + padded(count * width)
    val values = bytes.length - size
    if (width == 0) {
      Platform.copyMemory(starts, Platform.INT_ARRAY_OFFSET, bytes, offsets, 4L * count + 4)
      System.arraycopy(data.array, 0, bytes, values, size)
    } else {
      pack(codes, 0, width, bytes, at)
      entries.indices.foldLeft(0) { (start, index) =>
        val row = entries(index)
        System.arraycopy(data.array, starts(row), bytes, values + start, length(row))
        Platform.putInt(bytes, offsets + 4L * index + 4, start + length(row))
        start + length(row)
      }
    }
    bytes
  }
}

private object TextWriter {
  private final val MostEntries = 32767
  private final val Spreader = 0x9e3779b97f4a7c15L
  private final val NotAscii = 0x8080808080808080L
}
