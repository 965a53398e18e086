package org.apache.spark.sql.execution.stoker

import java.nio.{ByteBuffer, ByteOrder}

import scala.collection.mutable.ArrayBuffer

import org.apache.arrow.flatbuf.{Message => ArrowMessage, RecordBatch}

import org.apache.spark.sql.execution.stoker.Failures.Survivable
import org.apache.spark.sql.types.DataType

/** A block taken apart. Picking and adding columns copies nothing. */
private class Columns(val rows: Int, val columns: Seq[Column]) {
  def bytes: Long = columns.map(_.bytes).sum

  def select(places: Seq[Int]): Columns = new Columns(rows, places.map(columns))

  def take(places: Array[Int]): Columns = Columns.gather(Seq(this -> places))

  /** `encoder` is one for their types. */
  def block(encoder: ArrowEncoder): Array[Byte] = Columns.guarded {
    val all = columns.flatMap(_.all)
    encoder.block(rows, all.map(column => column.count -> column.nulls), all.flatMap(_.buffers))
  }

  /** With the columns of some blocks added, which together have as many rows. */
  def beside(blocks: Iterator[Array[Byte]], types: Seq[DataType]): Iterator[Columns] = {
    var done = 0
    blocks.map(Columns.read(_, types)).map { added =>
      done += added.rows
      new Columns(added.rows, take(Array.range(done - added.rows, done)).columns ++ added.columns)
    }
  }
}

private object Columns {
  private val MostBatchBytes = 64L << 20

  private def guarded[T](body: => T): T =
    try body
    catch { case Survivable(error) => throw Failures.bug(error) }

  /** The block's schema and its batch each follow a mark and a length. */
  def read(block: Array[Byte], types: Seq[DataType]): Columns = guarded {
    val bytes = ByteBuffer.wrap(block).order(ByteOrder.LITTLE_ENDIAN)
    val header = 16 + bytes.getInt(4)
    val body = header + bytes.getInt(header - 4)
    bytes.position(header)
    val batch = ArrowMessage.getRootAsMessage(bytes).header(new RecordBatch).asInstanceOf[RecordBatch]
    val nodes = Iterator.tabulate(batch.nodesLength)(batch.nodes(_)).map(node => node.length.toInt -> node.nullCount.toInt)
    val spans = Iterator.tabulate(batch.buffersLength)(batch.buffers(_))
    val buffers = spans.map(span => ByteBuffer.wrap(block, body + span.offset.toInt, span.length.toInt))
    new Columns(batch.length.toInt, types.toVector.map(dataType => Column.read(Storage.of(dataType), nodes, buffers)))
  }

  private def gather(parts: Seq[(Columns, Array[Int])]): Columns = guarded {
    val (first, rows) = (parts.head._1, parts.map(_._2.length).sum)
    if (parts.size == 1 && rows == first.rows) first
    else new Columns(rows, first.columns.indices.map(place => Column.gather(parts.map(part => part._1.columns(place) -> part._2))))
  }

  /** The same rows, in batches of `size` as Spark would make them. Batches of very large rows have fewer. */
  def batches(source: Iterator[Columns], size: Int): Iterator[Columns] = {
    val rest = source.filter(_.rows > 0).buffered
    var start = 0
    Iterator.continually(rest).takeWhile(_.hasNext).map { _ =>
      val parts = ArrayBuffer.empty[(Columns, Array[Int])]
      var (rows, bytes) = (0, 0L)
      while (rows < size && bytes < MostBatchBytes && rest.hasNext) {
        val (whole, count) = (rest.head, (rest.head.rows - start).min(size - rows))
        parts += whole -> Array.range(start, start + count)
        rows += count
        bytes += whole.bytes * count / whole.rows
        start = (start + count) % whole.rows
        if (start == 0) rest.next()
      }
      gather(parts.toList)
    }
  }
}
