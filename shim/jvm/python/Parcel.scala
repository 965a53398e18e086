package org.apache.spark.sql.execution.stoker

import org.apache.spark.TaskContext
import org.apache.spark.sql.execution.vectorized.ConstantColumnVector
import org.apache.spark.sql.types.{BinaryType, DataType}

/** A batch's passed columns, as one that Spark's operator hands on. It can be opened once. */
private class Parcel(rows: Int, val open: () => Columns) extends ConstantColumnVector(rows, BinaryType)

private object Parcel {
  private val MostHeldBytes = 64L << 20

  /** Within a task. Spark sends narrow arguments far ahead of Python's answers, so wide columns may have to wait on disk. */
  def packer(types: Seq[DataType]): Columns => Parcel = {
    val (encoder, spilled) = (new ArrowEncoder(types.map(Storage.of)), new BlockReader.Early[AnyRef](TaskContext.get()))
    var held = 0L
    part => {
      val (bytes, key) = (part.bytes, new Object)
      if (held + bytes <= MostHeldBytes) {
        held += bytes
        new Parcel(part.rows, () => { held -= bytes; part })
      } else {
        spilled.add(key, part.block(encoder))
        new Parcel(part.rows, () => Columns.read(spilled.remove(key).get, types))
      }
    }
  }
}
