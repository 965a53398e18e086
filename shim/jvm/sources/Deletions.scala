package org.apache.spark.sql.execution.stoker

/**
 * Loads the places of a file's deleted rows, by the token that its table format listed the file with.
 * Several threads may call it at once.
 */
trait Deletions extends Serializable {

  /** In any order, and maybe more than once. */
  def foreach(path: String, token: String)(deleted: Long => Unit): Unit

  /** Whether those places are the ones to keep instead. */
  def isInverted(token: String): Boolean = false

  /** A bit for each row, from the top of each byte, which is set if the row is deleted. */
  final def bitmap(path: String, token: String, rows: Int): Array[Byte] = {
    val bits = new Array[Byte](((rows + 7L) >> 3).toInt)
    foreach(path, token) { place =>
      val index = (place >> 3).toInt
      if (place >= 0 && place < rows) bits(index) = (bits(index) | 0x80 >> (place & 7).toInt).toByte
    }
    if (isInverted(token)) bits.map(byte => (~byte).toByte) else bits
  }
}
