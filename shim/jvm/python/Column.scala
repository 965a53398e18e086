package org.apache.spark.sql.execution.stoker

import java.nio.ByteBuffer

import org.apache.spark.sql.types._
import org.apache.spark.unsafe.Platform

/** Arrow's buffers for one column of a storage type, on the heap. The first tells which values are not NULL. */
private class Column(val dataType: DataType, val count: Int, val nulls: Int, val buffers: Seq[ByteBuffer], val children: Seq[Column]) {

  /** Itself and all below it, in the order of a block. */
  def all: Seq[Column] = this +: children.flatMap(_.all)

  def bytes: Long = all.flatMap(_.buffers).map(_.remaining.toLong).sum
}

private object Column {

  /** Some rows of a column, in ascending order. */
  type Part = (Column, Array[Int])

  private def childTypes(dataType: DataType): Seq[DataType] = dataType match {
    case t: ArrayType => Seq(t.elementType)
    case t: MapType => Seq(new StructType().add("key", t.keyType).add("value", t.valueType))
    case t: StructType => t.map(_.dataType)
    case _ => Nil
  }

  /** Takes what it needs from a block's lengths with their numbers of NULLs, and from its buffers. */
  def read(dataType: DataType, nodes: Iterator[(Int, Int)], buffers: Iterator[ByteBuffer]): Column = {
    val (count, nulls) = nodes.next()
    val own = List.fill(dataType match {
      case _: StructType => 1
      case _: StringType | BinaryType => 3
      case _ => 2
    })(buffers.next())
    new Column(dataType, count, nulls, own, childTypes(dataType).toList.map(read(_, nodes, buffers)))
  }

  /** These rows, one after another. */
  def gather(parts: Seq[Part]): Column = {
    val (dataType, count) = (parts.head._1.dataType, parts.map(_._2.length).sum)
    val (present, set) = if (parts.forall(_._1.nulls == 0)) (ByteBuffer.allocate(0), count) else bits(parts, 0, count)
    def column(buffers: Seq[ByteBuffer], children: Seq[Column] = Nil) = new Column(dataType, count, count - set, present +: buffers, children)
    dataType match {
      case BooleanType => column(Seq(bits(parts, 1, count)._1))
      case t: StructType => column(Nil, List.tabulate(t.size)(field => gather(parts.map(part => part._1.children(field) -> part._2))))
      case _: StringType | BinaryType =>
        val ends = offsets(parts, count)
        column(Seq(ends, text(parts, int(ends, count))))
      case _: ArrayType | _: MapType => column(Seq(offsets(parts, count)), Seq(gather(parts.map(elements))))
      case _: DecimalType => column(Seq(fixed(parts, count, 16)))
      case _ => column(Seq(fixed(parts, count, dataType.defaultSize)))
    }
  }

  private def address(buffer: ByteBuffer): Long = Platform.BYTE_ARRAY_OFFSET.toLong + buffer.position()

  private def int(buffer: ByteBuffer, place: Int): Int = Platform.getInt(buffer.array, address(buffer) + 4L * place)

  /** With the number that are set. A column without NULLs may have no bits for them. */
  private def bits(parts: Seq[Part], buffer: Int, count: Int): (ByteBuffer, Int) = {
    val into = new Array[Byte](count + 7 >> 3)
    val (_, set) = parts.foldLeft((0, 0)) { case ((before, setBefore), (column, rows)) =>
      val (from, start) = (column.buffers(buffer).array, column.buffers(buffer).position())
      val full = buffer == 0 && column.nulls == 0
      var (index, set) = (0, setBefore)
      while (index < rows.length) {
        val bit = if (full) 1 else from(start + (rows(index) >> 3)) >> (rows(index) & 7) & 1
        into(before + index >> 3) = (into(before + index >> 3) | bit << (before + index & 7)).toByte
        set += bit
        index += 1
      }
      (before + rows.length, set)
    }
    (ByteBuffer.wrap(into), set)
  }

  private def isRange(rows: Array[Int]): Boolean = rows.nonEmpty && rows.last - rows.head + 1 == rows.length

  private def fixed(parts: Seq[Part], count: Int, width: Int): ByteBuffer =
    if (!parts.forall(part => isRange(part._2))) picked(parts, count, width)
    else parts.map { case (column, rows) =>
      ByteBuffer.wrap(column.buffers(1).array, column.buffers(1).position() + rows.head * width, rows.length * width)
    } match {
      case Seq(only) => only
      case ranges => ByteBuffer.wrap(ranges.foldLeft(ByteBuffer.allocate(Math.multiplyExact(count, width)))(_.put(_)).array)
    }

  private def picked(parts: Seq[Part], count: Int, width: Int): ByteBuffer = {
    val into = new Array[Byte](Math.multiplyExact(count, width))
    parts.foldLeft(Platform.BYTE_ARRAY_OFFSET.toLong) { case (before, (column, rows)) =>
      val (from, start) = (column.buffers(1).array, address(column.buffers(1)))
      var index = 0
      while (index < rows.length) {
        val source = start + rows(index).toLong * width
        val target = before + index.toLong * width
        if (width == 8) Platform.putLong(into, target, Platform.getLong(from, source))
        else if (width == 4) Platform.putInt(into, target, Platform.getInt(from, source))
        else Platform.copyMemory(from, source, into, target, width)
        index += 1
      }
      before + rows.length.toLong * width
    }
    ByteBuffer.wrap(into)
  }

  private def offsets(parts: Seq[Part], count: Int): ByteBuffer = {
    val into = ByteBuffer.allocate(4 * (count + 1))
    parts.foldLeft(0) { case (before, (column, rows)) =>
      val from = column.buffers(1)
      var (index, end) = (0, int(into, before))
      while (index < rows.length) {
        end = Math.addExact(end, int(from, rows(index) + 1) - int(from, rows(index)))
        index += 1
        Platform.putInt(into.array, address(into) + 4L * (before + index), end)
      }
      before + rows.length
    }
    into
  }

  /** Rows that follow one another are copied at once. */
  private def text(parts: Seq[Part], size: Int): ByteBuffer = {
    val into = ByteBuffer.allocate(size)
    for ((column, rows) <- parts) {
      val (ends, from) = (column.buffers(1), column.buffers(2))
      var index = 0
      while (index < rows.length) {
        val start = int(ends, rows(index))
        while (index + 1 < rows.length && rows(index + 1) == rows(index) + 1) index += 1
        into.put(from.array, from.position() + start, int(ends, rows(index) + 1) - start)
        index += 1
      }
    }
    ByteBuffer.wrap(into.array)
  }

  private def elements(lists: Part): Part = {
    val (column, rows) = lists
    val (ends, places) = (column.buffers(1), Array.newBuilder[Int])
    rows.foreach(row => places ++= int(ends, row) until int(ends, row + 1))
    column.children.head -> places.result()
  }
}
