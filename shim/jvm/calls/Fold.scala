package org.apache.spark.sql.execution.stoker

import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.{AggregateExpression, Final, Partial}
import org.apache.spark.sql.execution.aggregate.AggregationIterator
import org.apache.spark.sql.types.{BinaryType, ByteType, DataType}

/**
 * Runs Spark's code for one aggregate over the rows of one group after another, as `stoker.native.io.folds` sends them.
 * The `step` "partial" makes a buffer of a group's rows, "final" makes the value of its buffers, and "whole" does both.
 * "complete" makes the value of its rows with no buffer in between, as a window does.
 */
class Fold(bound: AggregateExpression, arguments: Seq[DataType], step: String) {
  import Fold._

  /** The last column has the marks. */
  val parameters: Seq[DataType] = (if (step == "final") Seq(BinaryType) else arguments) :+ ByteType
  val dataType: DataType = if (step == "partial") BinaryType else bound.dataType

  private val marks = parameters.size - 1
  private val (gathers, merges) = (step != "final", step == "final" || step == "whole")
  private val inputs = arguments.map(AttributeReference("argument", _)())
  private val aggregate = bound.transform { case column: BoundReference => inputs(column.ordinal) }.asInstanceOf[AggregateExpression]
  private val buffers = aggregate.aggregateFunction.inputAggBufferAttributes
  private lazy val gathering = new Step(if (step == "complete") aggregate else aggregate.copy(mode = Partial), inputs)
  private lazy val merging = new Step(aggregate.copy(mode = Final, filter = None), buffers)
  private val quantiles = if (gathers) QuantileBuilder.of(bound).orNull else null

  private def gathered(): UnsafeRow = {
    if (quantiles != null) gathering.buffer.update(0, quantiles.finish())
    gathering.finish()
  }

  private def merge(bytes: Array[Byte]): Unit = {
    val row = new UnsafeRow(buffers.size)
    row.pointTo(bytes, bytes.length)
    merging.add(row)
  }

  /** Whether the row ends its group. */
  def add(row: InternalRow): Boolean = {
    val mark = row.getByte(marks)
    if (mark != NoRows) {
      if (!gathers) merge(row.getBinary(0)) else if (quantiles != null) quantiles.add(row) else gathering.add(row)
    }
    if (merges && (mark == NoRows || (gathers && mark != Within))) merge(gathered().getBytes)
    mark >= EndsGroup
  }

  /** For the group that has ended. It is valid until the next row is added. */
  def result(): InternalRow = if (merges) merging.finish() else if (step == "partial") InternalRow(gathered().getBytes) else gathered()
}

object Fold {
  /** The mark 1 ends one of Spark's partitions within a group. */
  private final val Within = 0
  private final val EndsGroup = 2
  private final val NoRows = 3

  /** What each of Spark's aggregate operators does with one group. */
  private class Step(aggregate: AggregateExpression, inputs: Seq[Attribute])
    extends AggregationIterator(
      TaskContext.getPartitionId(), Nil, inputs, Seq(aggregate), Seq(aggregate.resultAttribute), 0, Seq(aggregate.resultAttribute),
      (expressions, schema) => MutableProjection.create(expressions, schema)) {
    private val noKey = UnsafeRow.createFromByteArray(0, 0)
    val buffer = new SpecificInternalRow(aggregateFunctions.head.aggBufferAttributes.map(_.dataType))
    initializeBuffer(buffer)

    def add(row: InternalRow): Unit = processRow(buffer, row)

    def finish(): UnsafeRow = try generateOutput(noKey, buffer) finally initializeBuffer(buffer)

    override def hasNext: Boolean = false
    override def next(): UnsafeRow = Iterator.empty.next()
  }
}
