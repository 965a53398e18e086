package org.apache.spark.sql.execution.stoker

import java.nio.{ByteBuffer, ByteOrder}

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, BoundReference, JoinedRow, UnsafeProjection}
import org.apache.spark.sql.columnar.CachedBatch
import org.apache.spark.sql.execution.columnar.{DefaultCachedBatch, SparksColumns}
import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.{ColumnarBatch, ColumnVector}

/** Reads some columns of `ArrowBatches`, each with its place and its type. */
class Selection private (columns: List[(Int, DataType)]) extends Serializable {
  private val (arrow, sparks) = columns.partition(column => CachedColumn.holds(column._2))

  private def buffers(batch: CachedBatch) = batch.asInstanceOf[DefaultCachedBatch].buffers

  /** For the worker: the number of rows, and then the columns as they are stored. */
  def parts(batch: CachedBatch): Seq[Array[Byte]] =
    ByteBuffer.allocate(4).order(ByteOrder.LITTLE_ENDIAN).putInt(batch.numRows).array :: arrow.map(column => buffers(batch)(column._1))

  def vectors(batch: CachedBatch): ColumnarBatch =
    new ColumnarBatch(arrow.map { case (place, own) => new CachedColumn(own, buffers(batch)(place)) }.toArray[ColumnVector], batch.numRows)

  /** A row is valid until the next one is asked for. */
  def rows(batches: Iterator[CachedBatch]): Iterator[InternalRow] = {
    val held = arrow ++ sparks
    lazy val project = UnsafeProjection.create(columns.map(column => BoundReference(held.indexOf(column), column._2, true)))
    lazy val read = SparksColumns.reader(sparks.map(_._1).toArray, sparks.map(_._2).toArray)
    batches.flatMap { batch =>
      def others = read(batch.asInstanceOf[DefaultCachedBatch])
      if (arrow.isEmpty && sparks.nonEmpty) others else new Selection.Rows(vectors(batch), if (sparks.isEmpty) None else Some(others), project)
    }
  }
}

object Selection {
  def apply(all: Seq[Attribute], wanted: Seq[Attribute]): Selection = {
    val ids = all.map(_.exprId)
    new Selection(wanted.map(column => ids.indexOf(column.exprId) -> column.dataType).toList)
  }

  private class Rows(batch: ColumnarBatch, others: Option[Iterator[InternalRow]], project: UnsafeProjection) extends Iterator[InternalRow] {
    private val joined = new JoinedRow
    private var place = 0

    override def hasNext: Boolean = place < batch.numRows && (others.isEmpty || others.get.hasNext)

    override def next(): InternalRow = {
      val own = batch.getRow(place)
      place += 1
      project(if (others.isEmpty) own else joined(own, others.get.next()))
    }
  }
}
