package org.apache.spark.sql.execution.stoker

import java.nio.{ByteBuffer, ByteOrder}
import java.nio.channels.ReadableByteChannel

import org.apache.arrow.flatbuf.{Message => ArrowMessage, RecordBatch}
import org.apache.arrow.vector.ValueVector
import org.apache.arrow.vector.ipc.ArrowStreamReader

import org.apache.spark.{Partition, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution.stoker.Failures.Survivable
import org.apache.spark.sql.types.{DataType, IntegerType}
import org.apache.spark.sql.util.ArrowUtils
import org.apache.spark.sql.vectorized.{ArrowColumnVector, ColumnarBatch, ColumnVector}

/** Between Spark's rows and blocks. A block is an Arrow IPC stream that holds one batch. */
object ArrowRows {
  private val InterpretedBytes = 64 << 10

  /** Arrow needs options of the JVM that Spark's launcher adds, and that a program which embeds Spark may lack. */
  lazy val fault: Option[String] =
    try {
      localRows(encode(Iterator(InternalRow(0)), Seq(IntegerType)).toList, Seq(IntegerType))
      None
    } catch { case Survivable(error) => Some(s"Arrow does not work in this JVM (${error.getClass.getSimpleName})") }

  /** Spark closes a batch that it has read, and a closed struct loses its fields. The next block needs them. */
  private class Lent(vector: ValueVector) extends ArrowColumnVector(vector) {
    override def close(): Unit = ()
  }

  /** Holds one block's memory at a time. Its blocks have one layout, so it reads them as a single stream. */
  class Decoder(columns: Int) extends AutoCloseable {
    private val allocator = ArrowUtils.rootAllocator.newChildAllocator("stoker", 0, Long.MaxValue)
    private var rest: Option[ByteBuffer] = None
    private val reader = new ArrowStreamReader(new ReadableByteChannel {
      override def isOpen: Boolean = true
      override def close(): Unit = ()
      override def read(into: ByteBuffer): Int = rest.filter(_.hasRemaining).fold(-1) { from =>
        val count = into.remaining.min(from.remaining)
        into.put(from.array, from.position(), count)
        from.position(from.position() + count)
        count
      }
    }, allocator)

    def decode(block: Array[Byte]): ColumnarBatch =
      try load(block)
      catch { case Survivable(error) => throw Failures.bug(error) }

    private def load(block: Array[Byte]): ColumnarBatch = {
      val bytes = ByteBuffer.wrap(block).order(ByteOrder.LITTLE_ENDIAN)
      if (rest.isDefined) bytes.position(8 + bytes.getInt(4)) // The schema follows a mark and its own length.
      rest = Some(bytes)
      require(reader.loadNextBatch())
      val root = reader.getVectorSchemaRoot
      new ColumnarBatch(Array.tabulate[ColumnVector](columns)(i => new Lent(root.getVector(i))), root.getRowCount)
    }

    override def close(): Unit = {
      reader.close()
      allocator.close()
    }
  }

  /** A row is valid until the next one is asked for. */
  class Reader(types: Seq[DataType]) extends AutoCloseable {
    // A batch's own rows serve for scalars. Its nested values lack methods that some of Spark's functions call.
    private val project = Some(types).filterNot(_.forall(Storage.Scalars)).map(Storage.unpacker(_))
    private val decoder = new Decoder(types.size)

    def rows(block: Array[Byte]): Iterator[InternalRow] = project.foldLeft(rowsOf(decoder.decode(block)))(_.map(_))

    override def close(): Unit = decoder.close()
  }

  def rowsOf(batch: ColumnarBatch): Iterator[InternalRow] = new Iterator[InternalRow] {
    private val rows = batch.rowIterator()
    override def hasNext: Boolean = rows.hasNext
    override def next(): InternalRow = rows.next()
  }

  /** The columns have their storage types. */
  def batches(blocks: RDD[Array[Byte]], columns: Int): RDD[ColumnarBatch] = blocks.mapPartitions { partition =>
    val decoder = new Decoder(columns)
    TaskContext.get().addTaskCompletionListener[Unit](_ => decoder.close())
    partition.map(decoder.decode)
  }

  def rows(blocks: RDD[Array[Byte]], types: Seq[DataType]): RDD[InternalRow] = new BlockRows(batches(blocks, types.size), types)

  /** The number of rows in a block. */
  def count(block: Array[Byte]): Long = {
    val bytes = ByteBuffer.wrap(block).order(ByteOrder.LITTLE_ENDIAN)
    bytes.position(16 + bytes.getInt(4)) // The schema and the batch each follow a mark and a length.
    ArrowMessage.getRootAsMessage(bytes).header(new RecordBatch).asInstanceOf[RecordBatch].length
  }

  def localRows(blocks: Seq[Array[Byte]], types: Seq[DataType]): Array[InternalRow] = {
    val project = Storage.unpacker(types, few = blocks.map(_.length).sum <= InterpretedBytes)
    val decoder = new Decoder(types.size)
    try blocks.iterator.flatMap(block => rowsOf(decoder.decode(block))).map[InternalRow](project(_).copy()).toArray
    finally decoder.close()
  }

  def blocks(rows: RDD[InternalRow], types: Seq[DataType]): RDD[Array[Byte]] = rows.mapPartitions(encode(_, types))

  def encode(rows: Iterator[InternalRow], types: Seq[DataType]): Iterator[Array[Byte]] =
    new ArrowEncoder(types.map(Storage.of)).ofRows(Storage.packed(rows, types))

  /** Each batch is read to its end before the next is asked for. */
  def encodeBatches(batches: Iterator[ColumnarBatch], types: Seq[DataType]): Iterator[Array[Byte]] =
    if (Storage.isPlain(types)) new ArrowEncoder(types).ofBatches(batches) else encode(batches.flatMap(rowsOf), types)
}

/** The rows of blocks. A cache takes their `batches` instead. */
class BlockRows(parent: RDD[ColumnarBatch], types: Seq[DataType]) extends RDD[InternalRow](parent) {
  def batches: RDD[ColumnarBatch] = firstParent[ColumnarBatch]

  override protected def getPartitions: Array[Partition] = batches.partitions

  override def compute(partition: Partition, context: TaskContext): Iterator[InternalRow] =
    batches.iterator(partition, context).flatMap(ArrowRows.rowsOf).map(Storage.unpacker(types))
}
