package org.apache.spark.sql.execution.stoker

import java.lang.Double.{doubleToLongBits, longBitsToDouble}
import java.util.Arrays

object Doubles {
  private final val Few = 2000
  private final val DigitBits = 11
  private final val Mask = (1 << DigitBits) - 1

  /** Sorts the first `count` as `Arrays.sort` does, but digit by digit, which is several times faster for many. */
  def sort(values: Array[Double], count: Int): Unit = if (count < Few) Arrays.sort(values, 0, count) else {
    var (keys, spare) = (new Array[Long](count), new Array[Long](count))
    var varying = 0L
    var index = 0
    while (index < count) {
      val bits = doubleToLongBits(values(index))
      keys(index) = bits ^ (bits >> 63 | Long.MinValue)
      varying |= keys(index) ^ keys(0)
      index += 1
    }
    while (varying != 0) {
      val shift = java.lang.Long.numberOfTrailingZeros(varying)
      deal(keys, spare, shift)
      val dealt = spare
      spare = keys
      keys = dealt
      varying &= ~(Mask.toLong << shift)
    }
    index = 0
    while (index < count) {
      values(index) = longBitsToDouble(keys(index) ^ (~keys(index) >> 63 | Long.MinValue))
      index += 1
    }
  }

  private def deal(keys: Array[Long], into: Array[Long], shift: Int): Unit = {
    val starts = new Array[Int](Mask + 2)
    var index = 0
    while (index < keys.length) {
      starts((keys(index) >>> shift & Mask).toInt + 1) += 1
      index += 1
    }
    for (digit <- 1 to Mask) starts(digit) += starts(digit - 1)
    index = 0
    while (index < keys.length) {
      val digit = (keys(index) >>> shift & Mask).toInt
      into(starts(digit)) = keys(index)
      starts(digit) += 1
      index += 1
    }
  }
}
