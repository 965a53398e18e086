package org.apache.spark.sql.execution.stoker

import java.io.ByteArrayOutputStream
import java.nio.ByteBuffer
import java.nio.channels.Channels
import java.util.{ArrayList, Collections}

import com.google.flatbuffers.FlatBufferBuilder
import org.apache.arrow.flatbuf.{MessageHeader, RecordBatch}
import org.apache.arrow.vector.ipc.WriteChannel
import org.apache.arrow.vector.ipc.message.{ArrowBuffer, ArrowFieldNode, FBSerializables, IpcOption, MessageSerializer}
import org.apache.arrow.vector.types.pojo.Schema

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types.{DataType, StructField, StructType}
import org.apache.spark.sql.util.ArrowUtils
import org.apache.spark.sql.vectorized.{ColumnarArray, ColumnarBatch}

/** Spark's rows and batches as blocks. It keeps its buffers from one block to the next. */
class ArrowEncoder(types: Seq[DataType]) {
  import ArrowEncoder._

  private val record = StructType(types.zipWithIndex.map { case (t, i) => StructField(s"c$i", t) }).asNullable
  private val tally = new Tally
  private val columns = new ColumnBuilder.Structs(record.fields.map(field => ColumnBuilder(field.dataType, tally)))
  private val mostRows = (BlockBytes / record.defaultSize.max(1)).max(1).min(BlockRows)

  /** Its metadata tells the worker that these strings have not been checked for UTF-8. */
  private val schema = written { channel =>
    val fields = ArrowUtils.toArrowSchema(record, "UTC", false, false).getFields
    MessageSerializer.serialize(channel, new Schema(fields, Collections.singletonMap("from", "spark")))
  }

  def ofRows(rows: Iterator[InternalRow]): Iterator[Array[Byte]] = blocks(rows) { row =>
    columns.addFields(row)
    columns.count += 1
  }

  def ofBatches(batches: Iterator[ColumnarBatch]): Iterator[Array[Byte]] = blocks(batches.filter(_.numRows > 0)) { batch =>
    for (index <- columns.fields.indices) columns.fields(index).addAll(new ColumnarArray(batch.column(index), 0, batch.numRows))
    columns.count += batch.numRows
  }

  /** Makes a block of the message for a batch of these types. It can be sent to a task. */
  def framing: Array[Byte] => Array[Byte] = {
    val start = schema
    message => Array.concat(start, message, EndOfStream)
  }

  private def blocks[T](parts: Iterator[T])(add: T => Unit): Iterator[Array[Byte]] =
    Iterator.continually(parts).takeWhile(_.hasNext).map { _ =>
      columns.clear()
      tally.bytes = 0
      while (columns.count < mostRows && tally.bytes < BlockBytes && parts.hasNext) add(parts.next())
      block()
    }

  private def block(): Array[Byte] = {
    def within(column: ColumnBuilder): Seq[ColumnBuilder] = column.children.flatMap(child => child +: within(child))
    val all = within(columns).toVector
    val contents = all.flatMap(_.finish()).map(bytes => ByteBuffer.wrap(bytes.array, 0, bytes.size))
    block(columns.count, all.map(column => column.count -> column.nulls), contents)
  }

  /** From each column's length with its number of NULLs, and from buffers on the heap. */
  def block(rows: Int, lengths: Seq[(Int, Int)], contents: Seq[ByteBuffer]): Array[Byte] = {
    val starts = contents.scanLeft(0)((start, bytes) => Math.addExact(start, bytes.remaining + 7 & ~7))

    val (nodes, buffers, builder) = (new ArrayList[ArrowFieldNode], new ArrayList[ArrowBuffer], new FlatBufferBuilder(256))
    lengths.foreach { case (count, nulls) => nodes.add(new ArrowFieldNode(count, nulls)) }
    contents.zip(starts).foreach { case (bytes, start) => buffers.add(new ArrowBuffer(start, bytes.remaining)) }
    RecordBatch.startNodesVector(builder, nodes.size)
    val nodesAt = FBSerializables.writeAllStructsToVector(builder, nodes)
    RecordBatch.startBuffersVector(builder, buffers.size)
    val buffersAt = FBSerializables.writeAllStructsToVector(builder, buffers)
    RecordBatch.startRecordBatch(builder)
    RecordBatch.addLength(builder, rows)
    RecordBatch.addNodes(builder, nodesAt)
    RecordBatch.addBuffers(builder, buffersAt)
    val message = MessageSerializer.serializeMessage(
      builder, MessageHeader.RecordBatch, RecordBatch.endRecordBatch(builder), starts.last, IpcOption.DEFAULT)
    val header = written(MessageSerializer.writeMessageBuffer(_, message.remaining, message, IpcOption.DEFAULT))

    val body = schema.length + header.length
    val whole = ByteBuffer.allocate(body + starts.last + EndOfStream.length).put(schema).put(header).array
    contents.zip(starts).foreach { case (bytes, start) => System.arraycopy(bytes.array, bytes.position(), whole, body + start, bytes.remaining) }
    System.arraycopy(EndOfStream, 0, whole, body + starts.last, EndOfStream.length)
    whole
  }
}

object ArrowEncoder {
  private val BlockRows = 32768
  private val BlockBytes = 16 << 20
  private val EndOfStream = Array[Byte](-1, -1, -1, -1, 0, 0, 0, 0)

  private def written(write: WriteChannel => Any): Array[Byte] = {
    val bytes = new ByteArrayOutputStream
    write(new WriteChannel(Channels.newChannel(bytes)))
    bytes.toByteArray
  }
}
